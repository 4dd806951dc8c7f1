"""Decode the primitives of a glTF file that use KHR_draco_mesh_compression."""

from collections.abc import Iterator

from core.io import validation
from core.io.gltf_document import DRACO_EXTENSION, GltfDocument
from core.io.reader_process import READER_PROCESS
from core.mesh.mesh import Array

HEADER_BYTES = 11
MESH_PREFIX = b"DRACO\x02\x02\x01"
"""Bitstream version 2.2 of a triangle mesh, which the extension specifies."""
EDGEBREAKER_METHOD = 1
METADATA_FLAG = 0x80
INDEX_ACCESSOR = {"type": "SCALAR", "componentType": 5125}


def decode_draco_primitives(document: GltfDocument) -> None:
    """Point each compressed primitive of `document` at new accessors with its decoded values.

    The decoded counts are used, because some exporters declare those from before compression.
    """
    vertex_count = 0
    triangle_count = 0
    for mesh in document.root.get("meshes", []):
        for primitive in mesh["primitives"]:
            extension = primitive.get("extensions", {}).get(DRACO_EXTENSION)
            attributes = primitive["attributes"]
            if extension is None or "POSITION" not in attributes:
                continue
            position_accessor = document.get_item("accessors", attributes["POSITION"])
            if "bufferView" in position_accessor:
                continue  # The uncompressed fallback is not quantized.
            validation.check_mesh_size(vertex_count + position_accessor["count"])
            content = bytes(document.read_view(extension["bufferView"]))
            _check_declared_size(content)
            triangles, values_by_id = READER_PROCESS.call_function(_decode_in_worker, content)
            vertex_count += len(values_by_id[extension["attributes"]["POSITION"]])
            triangle_count += len(triangles)
            validation.check_mesh_size(vertex_count, triangle_count)
            for name in attributes.keys() & extension["attributes"].keys():
                accessor = document.get_item("accessors", attributes[name])
                values = values_by_id[extension["attributes"][name]]
                attributes[name] = document.add_accessor(accessor, values)
            primitive["indices"] = document.add_accessor(INDEX_ACCESSOR, triangles.reshape(-1, 1))
            primitive.pop("mode", None)  # Draco decodes a strip to a triangle list.


def _check_declared_size(content: bytes) -> None:
    """Check the counts that follow the header, unless variable-length metadata precedes them."""
    if not content.startswith(MESH_PREFIX) or content[HEADER_BYTES - 1] & METADATA_FLAG:
        return
    is_edgebreaker = content[len(MESH_PREFIX)] == EDGEBREAKER_METHOD
    counts = _parse_varints(content[HEADER_BYTES + is_edgebreaker :][:10])
    first_count = next(counts)
    second_count = next(counts)
    if is_edgebreaker:
        validation.check_mesh_size(first_count, second_count)
    else:
        validation.check_mesh_size(second_count, first_count)


def _parse_varints(content: bytes) -> Iterator[int]:
    """Yield the unsigned LEB128 integers in `content`."""
    value = 0
    shift = 0
    for byte in content:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = 0
            shift = 0


def _decode_in_worker(content: bytes) -> tuple[Array, dict[int, Array]]:
    """Return the (F, 3) triangles, and the (V, components) attributes by unique id."""
    import DracoPy

    mesh = DracoPy.decode(content)
    if not isinstance(mesh, DracoPy.DracoMesh):
        raise validation.ParseError("its Draco data is a point cloud; expected triangles")
    return mesh.faces, {attribute["unique_id"]: attribute["data"] for attribute in mesh.attributes}
