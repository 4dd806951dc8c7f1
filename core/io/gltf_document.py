"""The container of glTF 2.0: its JSON, buffers and accessors (sections 3.6 and 4.4)."""

import base64
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from core.io import validation
from core.io.textures import find_referenced_file
from core.mesh.mesh import Array
from core.storage.limits import MAX_FILE_BYTES, MAX_TRIANGLE_COUNT, MAX_VERTEX_COUNT

type Json = dict[str, Any]
COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
MAX_ELEMENTS = 8 * MAX_VERTEX_COUNT + 3 * MAX_TRIANGLE_COUNT
DRACO_EXTENSION = "KHR_draco_mesh_compression"
SUPPORTED_EXTENSIONS = {
    DRACO_EXTENSION,
    "EXT_mesh_gpu_instancing",
    "EXT_texture_webp",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
    # These change only the lighting, which a Mesh does not hold.
    "KHR_lights_punctual",
    "KHR_materials_clearcoat",
    "KHR_materials_emissive_strength",
    "KHR_materials_ior",
    "KHR_materials_sheen",
    "KHR_materials_specular",
    "KHR_materials_unlit",
}


class GltfDocument:
    """A .gltf or .glb file. It opens nothing outside its own directory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        content = path.read_bytes()
        chunks = _split_chunks(content) if content.startswith(b"glTF") else {b"JSON": content}
        self.root: Json = json.loads(bytes(chunks[b"JSON"]))
        self._binary_chunk = chunks.get(b"BIN\0")
        self._buffers: dict[int, bytes | memoryview] = {}
        self._decoded_values: dict[int, Array] = {}
        self._loaded_bytes = 0
        self._element_count = 0
        version = str(self.root["asset"].get("minVersion", self.root["asset"]["version"]))
        if version.partition(".")[0] != "2":
            raise validation.ParseError(f"it is glTF {version[:20]}, and only glTF 2 is supported")
        for name in self.root.get("extensionsRequired", []):
            if "compression" in name and name not in SUPPORTED_EXTENSIONS:
                raise validation.ParseError(
                    f"its geometry is compressed ({name[:60]}); export it again without compression"
                )
            if name not in SUPPORTED_EXTENSIONS:
                raise validation.ParseError(
                    f"it requires the extension {name[:60]}, which is not supported"
                )

    def get_item(self, collection: str, index: int) -> Json:
        items = self.root.get(collection, [])
        if not 0 <= index < len(items):
            raise validation.ParseError(
                f"it refers to {collection}[{index}], which it does not have"
            )
        return items[index]

    def read_uri(self, uri: str) -> bytes | None:
        """Return the content of a data URI or a referenced file, or None if it is missing."""
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        path = find_referenced_file(self._path, unquote(uri))
        path = path or find_referenced_file(self._path, uri)
        if path is None:
            return None
        self._loaded_bytes += path.stat().st_size
        validation.check_limit(self._loaded_bytes, "size", MAX_FILE_BYTES)
        return path.read_bytes()

    def read_view(self, view_index: int) -> memoryview:
        view = self.get_item("bufferViews", view_index)
        if view["buffer"] not in self._buffers:
            uri = self.get_item("buffers", view["buffer"]).get("uri")
            content = self._binary_chunk if uri is None else self.read_uri(uri)
            if content is None and uri is not None:
                raise validation.ParseError(f"its data file {uri[:80]!r} is not in its directory")
            self._buffers[view["buffer"]] = content or b""
        start = view.get("byteOffset", 0)
        data = memoryview(self._buffers[view["buffer"]])[start : start + view["byteLength"]]
        if start < 0 or len(data) != view["byteLength"]:
            raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
        return data

    def add_accessor(self, description: Json, values: Array) -> int:
        """Return the index of a new accessor like `description` that holds decoded `values`."""
        if values.shape[1:] != (COMPONENT_COUNTS[description["type"]],):
            raise validation.ParseError(
                f"its decoded values have the shape {values.shape}; expected {description['type']}"
            )
        accessors = self.root["accessors"]
        self._decoded_values[len(accessors)] = values
        accessors.append(description | {"count": len(values)})
        return len(accessors) - 1

    def read_accessor(self, index: int) -> Array:
        """Return (count, components) values, as float64 unless they are unnormalized integers."""
        accessor = self.get_item("accessors", index)
        shape = (accessor["count"], COMPONENT_COUNTS[accessor["type"]])
        self._element_count += abs(shape[0]) * (4 if shape[1] > 4 else 1)
        validation.check_limit(self._element_count, "values", MAX_ELEMENTS)
        dtype = np.dtype(COMPONENT_TYPES[accessor["componentType"]])
        if index in self._decoded_values:
            values = self._decoded_values[index].astype(dtype, copy=False)
        elif "bufferView" in accessor:
            values = self._read_elements(accessor, shape, dtype)
        else:
            values = np.zeros(shape, dtype)
        if sparse := accessor.get("sparse"):
            index_dtype = np.dtype(COMPONENT_TYPES[sparse["indices"]["componentType"]])
            indices = self._read_elements(sparse["indices"], (sparse["count"], 1), index_dtype)
            substitutes = self._read_elements(sparse["values"], (len(indices), shape[1]), dtype)
            values = values.copy()
            values[indices[:, 0]] = substitutes
        if dtype.kind == "f":
            return values.astype(float)
        if accessor.get("normalized"):
            return np.maximum(values / np.iinfo(dtype).max, -1)
        return values

    def _read_elements(self, source: Json, shape: tuple[int, int], dtype: np.dtype) -> Array:
        data = self.read_view(source["bufferView"])
        element_size = shape[1] * dtype.itemsize
        stride = (
            self.get_item("bufferViews", source["bufferView"]).get("byteStride") or element_size
        )
        offset = source.get("byteOffset", 0)
        end = offset + stride * (shape[0] - 1) + element_size
        if offset < 0 or stride < element_size or end > len(data):
            raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
        return np.ndarray(shape, dtype, data, offset, (stride, dtype.itemsize))


def _split_chunks(content: bytes) -> dict[bytes, bytes | memoryview]:
    """Return the first chunk of each type in a GLB file."""
    version, length = struct.unpack_from("<II", content, 4)
    if version != 2:
        raise validation.ParseError(f"it is GLB version {version}, and only version 2 is supported")
    if len(content) < length:
        raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
    chunks: dict[bytes, bytes | memoryview] = {}
    offset = 12
    while offset + 8 <= length and len(chunks) < 2:
        size, chunk_type = struct.unpack_from("<I4s", content, offset)
        if chunk_type in chunks:
            break
        chunks[chunk_type] = memoryview(content)[offset + 8 : offset + 8 + size]
        offset += 8 + size
    return chunks
