from dataclasses import replace

import numpy as np
import trimesh

from core.io.meshes import read_mesh, write_mesh
from core.mesh.mesh import Texture
from core.tasks.convert import convert_file
from tests.editing.factories import create_sphere


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir() if path.is_file())


def invert_texture(mesh):
    return replace(mesh, texture=Texture(255 - mesh.texture.image, mesh.texture.corner_uv))


def test_converted_obj_keeps_vertices_and_texture(tmp_path):
    mesh = create_sphere(1)
    write_mesh(tmp_path / "source.obj", mesh)
    path = tmp_path / "out" / "my face #1.obj"
    convert_file(tmp_path / "source.obj", path)
    result = read_mesh(path)
    assert np.allclose(result.vertices, mesh.vertices)
    assert np.array_equal(result.texture.image, mesh.texture.image)
    assert np.allclose(result.texture.corner_uv, mesh.texture.corner_uv, atol=1e-6)
    assert np.array_equal(trimesh.load_mesh(path).visual.material.image, mesh.texture.image)


def test_material_files_never_replace_other_files(tmp_path):
    mesh = create_sphere(1)
    (tmp_path / "face.png").write_text("a user's file")
    write_mesh(tmp_path / "face.obj", invert_texture(mesh))
    write_mesh(tmp_path / "face.obj", mesh)
    assert list_file_names(tmp_path) == ["face-2.mtl", "face-2.png", "face.obj", "face.png"]
    assert (tmp_path / "face.png").read_text() == "a user's file"

    renamed_path = (tmp_path / "face.obj").rename(tmp_path / "renamed.obj")
    write_mesh(tmp_path / "face.obj", invert_texture(mesh))
    assert np.array_equal(read_mesh(renamed_path).texture.image, mesh.texture.image)
