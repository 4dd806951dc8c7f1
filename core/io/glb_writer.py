"""Write GLB: glTF 2.0 with its one buffer in the same file."""

import json
import struct
from collections.abc import Mapping
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from core.io.marks import get_provenance_masks
from core.mesh.colors import convert_srgb_to_linear
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.render_buffers import RenderBuffers, build_render_buffers

GENERATOR = "Face Studio"
# Accessor component types
FLOAT = 5126
UNSIGNED_INT = 5125
# Primitive modes
POINTS = 0
TRIANGLES = 4
# Buffer view targets
ARRAY_BUFFER = 34962
ELEMENT_ARRAY_BUFFER = 34963
ACCESSOR_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3"}
SKIN_ROUGHNESS = 0.7
ROUGHNESS_BY_KEYWORD = {"lash": 1.0, "cavity": 1.0, "eye": 0.2, "teeth": 0.35, "tongue": 0.45}
"""The first keyword that a part's name contains selects its roughness."""


def build_export_buffers(mesh: Mesh) -> RenderBuffers:
    """Return buffers with all finite triangles, including filled ones, and no zero normal."""
    buffers = build_render_buffers(replace(mesh, values={}))
    if buffers.normals is None:
        return buffers
    is_unit = np.linalg.norm(buffers.normals, axis=1, keepdims=True) > 0.5
    return replace(buffers, normals=np.where(is_unit, buffers.normals, [0.0, 0.0, 1.0]))


class GlbBuilder:
    """Collects accessors and materials, and writes them as a scene of one node with one mesh."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._views: list[dict[str, int]] = []
        self._accessors: list[dict[str, Any]] = []
        self._materials: list[dict[str, Any]] = []
        self._images: list[dict[str, Any]] = []
        self._texture_indices: dict[int, int] = {}

    def add_accessor(self, values: Array, target: int | None = ARRAY_BUFFER) -> int:
        """Store (N,) or (N, D) `values` as float32 or uint32, and return the accessor's index."""
        is_float = values.dtype.kind == "f"
        packed = values.astype("<f4" if is_float else "<u4").reshape(len(values), -1)
        self._accessors.append(
            {
                "bufferView": self._add_view(packed.tobytes(), target),
                "count": len(packed),
                "type": ACCESSOR_TYPES[packed.shape[1]],
                "componentType": FLOAT if is_float else UNSIGNED_INT,
                "min": packed.min(axis=0).tolist(),
                "max": packed.max(axis=0).tolist(),
            }
        )
        return len(self._accessors) - 1

    def add_primitive(self, name: str, mesh: Mesh, buffers: RenderBuffers) -> dict[str, Any]:
        """Store the `buffers` of `mesh`, with provenance as attributes such as `_SCANNED`."""
        attributes = {"POSITION": buffers.vertices.astype(float)}
        if buffers.normals is not None:
            attributes["NORMAL"] = buffers.normals
        if buffers.uv is not None:
            attributes["TEXCOORD_0"] = buffers.uv * [1, -1] + [0, 1]
        if buffers.colors is not None:
            attributes["COLOR_0"] = convert_srgb_to_linear(buffers.colors)
        source_indices = slice(None) if buffers.source_indices is None else buffers.source_indices
        for mark, mask in get_provenance_masks(mesh).items():
            attributes[f"_{mark.upper()}"] = mask[source_indices].astype(float)
        primitive = {
            "attributes": {key: self.add_accessor(values) for key, values in attributes.items()},
            "mode": TRIANGLES if len(buffers.triangles) else POINTS,
            "material": self._add_material(name, buffers.image),
        }
        if len(buffers.triangles):
            primitive["indices"] = self.add_accessor(
                buffers.triangles.ravel(), ELEMENT_ARRAY_BUFFER
            )
        return primitive

    def serialize_scene(self, note: str, **collections: list[Any]) -> bytes:
        """Return the file. `collections` holds `nodes`, `meshes` and optionally `animations`."""
        if self._images:
            collections["images"] = self._images
            collections["textures"] = [{"source": index} for index in range(len(self._images))]
        content = {
            "asset": {"version": "2.0", "generator": GENERATOR, "extras": {"note": note}},
            "scene": 0,
            "scenes": [{"nodes": [0]}],
            "materials": self._materials,
            **collections,
            "accessors": self._accessors,
            "bufferViews": self._views,
            "buffers": [{"byteLength": len(self._buffer)}],
        }
        text = json.dumps(content, allow_nan=False).encode()
        text += b" " * (-len(text) % 4)
        chunks = [
            struct.pack("<I4s", len(text), b"JSON"),
            text,
            struct.pack("<I4s", len(self._buffer), b"BIN\0"),
            bytes(self._buffer),
        ]
        return b"".join([struct.pack("<4sII", b"glTF", 2, 12 + sum(map(len, chunks))), *chunks])

    def _add_view(self, content: bytes, target: int | None) -> int:
        view = {"buffer": 0, "byteOffset": len(self._buffer), "byteLength": len(content)}
        self._views.append(view if target is None else view | {"target": target})
        self._buffer += content + bytes(-len(content) % 4)
        return len(self._views) - 1

    def _add_material(self, name: str, image: Array | None) -> int:
        roughness = next(
            (value for keyword, value in ROUGHNESS_BY_KEYWORD.items() if keyword in name),
            SKIN_ROUGHNESS,
        )
        inputs: dict[str, Any] = {"metallicFactor": 0, "roughnessFactor": roughness}
        if image is not None:
            inputs["baseColorTexture"] = {"index": self._add_texture(image)}
        self._materials.append({"name": name, "doubleSided": True, "pbrMetallicRoughness": inputs})
        return len(self._materials) - 1

    def _add_texture(self, image: Array) -> int:
        """Store `image` losslessly, once for all the parts that share the array."""
        if id(image) not in self._texture_indices:
            content = BytesIO()
            Image.fromarray(image).save(content, "PNG", compress_level=3)
            self._texture_indices[id(image)] = len(self._images)
            view_index = self._add_view(content.getvalue(), None)
            self._images.append({"bufferView": view_index, "mimeType": "image/png"})
        return self._texture_indices[id(image)]


def serialize_parts_glb(parts: Mapping[str, Mesh], comments: list[str]) -> bytes:
    """Return one primitive per part, in order and in the parts' own unit.

    glTF has one UV per vertex, so copies of the vertices on texture seams follow a part's own.
    """
    buffers = {name: build_export_buffers(part) for name, part in parts.items()}
    vertices = np.concatenate([part_buffers.vertices for part_buffers in buffers.values()])
    node: dict[str, Any] = {"mesh": 0}
    origin: Points = np.zeros(3)
    if np.abs(vertices).max() > 20 * np.ptp(vertices, axis=0).max():
        # float32 loses detail far from the origin, whereas a node's translation is float64.
        origin = vertices.mean(axis=0)
        node["translation"] = origin.tolist()
    builder = GlbBuilder()
    primitives = [
        builder.add_primitive(
            name, parts[name], replace(part_buffers, vertices=part_buffers.vertices - origin)
        )
        for name, part_buffers in buffers.items()
    ]
    meshes = [{"primitives": primitives}]
    return builder.serialize_scene("\n".join(comments), nodes=[node], meshes=meshes)


def serialize_glb(mesh: Mesh, comments: list[str]) -> bytes:
    return serialize_parts_glb({"skin": mesh}, comments)
