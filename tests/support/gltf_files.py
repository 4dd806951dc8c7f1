"""Write small glTF files and parse GLB files, independently of core.io."""

import base64
import json
import struct
from io import BytesIO

import numpy as np
from PIL import Image

COMPONENT_TYPES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "float32": 5126}
ACCESSOR_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def encode_data_uri(content):
    return "data:application/octet-stream;base64," + base64.b64encode(content).decode()


class GltfFile:
    """A glTF document under construction. Every `add_*` method returns the new item's index."""

    def __init__(self):
        self.root = {"asset": {"version": "2.0"}}

    def add_item(self, collection, **item):
        self.root.setdefault(collection, []).append(item)
        return len(self.root[collection]) - 1

    def add_view(self, values, dtype, **options):
        content = np.array(values, dtype).tobytes()
        buffer = self.add_item("buffers", uri=encode_data_uri(content), byteLength=len(content))
        return self.add_item("bufferViews", buffer=buffer, byteLength=len(content), **options)

    def add_accessor(self, values, dtype="float32", **options):
        accessor = {
            "bufferView": self.add_view(values, dtype),
            "count": len(values),
            "componentType": COMPONENT_TYPES[dtype],
            "type": ACCESSOR_TYPES[np.size(values[0])],
        }
        return self.add_item("accessors", **accessor | options)

    def add_texture(self, pixels, **sampler):
        content = BytesIO()
        Image.fromarray(np.array(pixels, np.uint8)).save(content, "PNG")
        source = self.add_item("images", uri=encode_data_uri(content.getvalue()))
        return self.add_item(
            "textures", source=source, sampler=self.add_item("samplers", **sampler)
        )

    def add_mesh_node(self, *primitives, **node):
        mesh = self.add_item("meshes", primitives=list(primitives))
        return self.add_item("nodes", mesh=mesh, **node)

    def write_file(self, directory):
        (directory / "mesh.gltf").write_text(json.dumps(self.root))
        return directory / "mesh.gltf"


def reject_constant(name):
    raise AssertionError(f"{name} is not valid JSON")


def parse_glb(path):
    """Return a GLB file's JSON and its binary chunk."""
    content = path.read_bytes()
    (length,) = struct.unpack_from("<I", content, 12)
    root = json.loads(content[20 : 20 + length], parse_constant=reject_constant)
    return root, content[28 + length :]


def read_glb_attribute(path, name):
    """Return the flat float32 values of an attribute of the first primitive."""
    root, binary_chunk = parse_glb(path)
    accessor = root["accessors"][root["meshes"][0]["primitives"][0]["attributes"][name]]
    assert accessor["componentType"] == COMPONENT_TYPES["float32"]
    view = root["bufferViews"][accessor["bufferView"]]
    return np.frombuffer(binary_chunk, "<f4", view["byteLength"] // 4, view["byteOffset"])
