"""The cases in ../shared/cases that have a directory and an expected.json each."""

import json

import numpy as np

from core.errors import StudioError
from core.io.landmarks import read_landmarks
from core.io.meshes import read_mesh
from core.mesh.colors import compute_vertex_colors
from core.mesh.normals import compute_area_vectors
from core.registration.user_landmarks import read_user_landmarks
from core.tasks.convert import convert_file
from tests.support.gltf_files import parse_glb, read_glb_attribute


def read_points(path):
    return [None if np.isnan(row).any() else row.tolist() for row in read_landmarks(path).points]


def has_valid_json(path):
    return bool(parse_glb(path)[0])


MEASUREMENTS = {
    "vertices": lambda path: read_mesh(path).vertices.round(6).tolist(),
    "vertex_count": lambda path: len(read_mesh(path).vertices),
    "face_count": lambda path: len(read_mesh(path).triangles),
    "colours": lambda path: compute_vertex_colors(read_mesh(path)).tolist(),
    "normal_z": lambda path: np.sign(
        compute_area_vectors(read_mesh(path).vertices, read_mesh(path).triangles)[0, 2]
    ),
    "points": read_points,
    "ibug_indices": lambda path: np.flatnonzero(
        np.isfinite(read_user_landmarks(path)[:, 0])
    ).tolist(),
    "glb_colour_0": lambda path: round(float(read_glb_attribute(path, "COLOR_0")[0]), 4),
    "glb_json_is_valid": has_valid_json,
}


def test_shared_cases_match_expected_values(shared, tmp_path):
    expectation_files = sorted(shared.glob("cases/*/expected.json"))
    assert expectation_files
    for expectation_file in expectation_files:
        expected = json.loads(expectation_file.read_text())
        path = expectation_file.with_name(expected.pop("input"))
        reason = expected.pop("why")
        allows_rejection = expected.pop("or_refused", False)
        try:
            if target_name := expected.pop("convert_to", None):
                convert_file(path, tmp_path / f"{path.parent.name}_{target_name}")
                path = tmp_path / f"{path.parent.name}_{target_name}"
            actual = {key: MEASUREMENTS[key](path) for key in expected}
        except StudioError:
            if not allows_rejection:
                raise
        else:
            assert actual == expected, reason
