"""The built-in template's geometry, and the format of template.npz."""

from dataclasses import replace

import igl
import numpy as np
import pytest
from scipy.spatial import KDTree

from core.errors import BadFileError
from core.template.template import (
    BUILT_IN_TEMPLATE_PATH,
    REGIONS,
    MeshLevel,
    Template,
    load_template,
)


def read_arrays(path):
    with np.load(path) as stored:
        return dict(stored)


def test_template_is_symmetric_with_regular_triangles_and_smooth_boundary(template: Template):
    vertices = template.vertices
    triangles = template.triangles
    assert 10_000 <= len(vertices) <= 20_000
    assert KDTree(vertices).query(vertices * [-1, 1, 1])[0].max() < 1e-3
    min_angles = igl.internal_angles(vertices, triangles).min(axis=1)
    assert np.degrees(np.quantile(min_angles, 0.001)) > 25
    mouth_loop, outer_loop = sorted(igl.boundary_loop_all(triangles), key=len)
    assert set(mouth_loop) == set(template.lips)
    tangents = np.diff(vertices[outer_loop], axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    assert np.degrees(np.arccos((tangents[1:] * tangents[:-1]).sum(axis=1))).max() < 15


def test_landmarks_follow_ibug_order_and_lie_in_expected_regions(template: Template):
    x, y, z = template.vertices[template.landmarks].T
    assert len(set(template.landmarks)) == 68
    for left_to_right in (range(17), range(17, 27), range(31, 36), range(48, 55), range(60, 65)):
        assert (np.diff(x[left_to_right]) > 0).all()
    assert (np.diff(y[[27, 28, 29, 30, 33, 51, 62, 57, 8]]) < 0).all()
    assert z.argmax() == 30
    region_indices = template.regions[template.landmarks[[19, 36, 30, 2, 51, 8]]]
    assert [REGIONS[index] for index in region_indices] == list(REGIONS)


def test_save_writes_shipped_values_as_32_bit_arrays(template: Template, tmp_path):
    template.save(tmp_path / "template.npz")
    actual = read_arrays(tmp_path / "template.npz")
    expected = read_arrays(BUILT_IN_TEMPLATE_PATH)
    assert actual.keys() == expected.keys()
    for key, array in expected.items():
        np.testing.assert_array_equal(actual[key], array, err_msg=key)
        assert actual[key].dtype.kind == array.dtype.kind
    assert [key for key, array in actual.items() if array.itemsize != 4] == ["shape"]


def test_guide_and_levels_round_trip_under_stored_keys(template: Template, tmp_path):
    path = tmp_path / "template.npz"
    level = MeshLevel(
        np.array([[0, 1, 2]]), np.array([3, 4, 5]), np.array([[2, 1, 0]]), np.array([[0.5, 0.5, 0]])
    )
    replace(template, subdivision=None, guide=template.vertices, levels=(level,)).save(path)
    stored = read_arrays(path)
    assert "weights" not in stored
    assert stored["guide"].dtype == np.float32
    assert {key: array.tolist() for key, array in stored.items() if key.startswith("level")} == {
        "level0_faces": [[0, 1, 2]],
        "level0_kept": [3, 4, 5],
        "level0_corners": [[2, 1, 0]],
        "level0_shares": [[0.5, 0.5, 0]],
    }
    loaded = load_template(path)
    assert loaded.subdivision is None
    assert np.array_equal(loaded.guide, template.vertices)
    np.testing.assert_equal([vars(loaded_level) for loaded_level in loaded.levels], [vars(level)])


@pytest.mark.parametrize("key", ["faces", "landmarks", "texels", "map_size"])
def test_load_rejects_out_of_range_values(tmp_path, key):
    arrays = read_arrays(BUILT_IN_TEMPLATE_PATH)
    arrays[key] += 1_000_000
    np.savez(tmp_path / "template.npz", **arrays)
    with pytest.raises(BadFileError, match=r"template\.npz"):
        load_template(tmp_path / "template.npz")
