import json
import struct

import numpy as np

from core.io.meshes import read_mesh
from core.mesh.mesh import Mesh
from core.models.bundle import load_for
from core.tasks.translate import Expressions, write_expression_targets


def read_morph_target(content, target_name):
    """Return the (V, 3) displacements of `target_name` from the GLB file's bytes `content`."""
    (json_length,) = struct.unpack_from("<I", content, 12)
    scene = json.loads(content[20 : 20 + json_length])
    (mesh,) = scene["meshes"]
    target = mesh["primitives"][0]["targets"][mesh["extras"]["targetNames"].index(target_name)]
    view = scene["bufferViews"][scene["accessors"][target["POSITION"]]["bufferView"]]
    offset = 28 + json_length + view["byteOffset"]
    return np.frombuffer(content, "<f4", view["byteLength"] // 4, offset).reshape(-1, 3)


def test_glb_stores_expressions_as_morph_targets_in_meters(template, tmp_path):
    model = load_for("expression")
    path = tmp_path / "face.glb"
    write_expression_targets(path, Mesh(template.vertices, template.triangles), model)
    assert np.allclose(read_mesh(path).vertices, template.vertices / 1000, atol=1e-6)
    displacements = read_morph_target(path.read_bytes(), "happiness")
    expected = Expressions(model, template.vertices).mix({"happiness": 1})
    assert np.allclose(template.vertices + 1000 * displacements, expected, atol=1e-3)
