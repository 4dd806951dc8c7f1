import pickle
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from core.mesh.colors import compute_vertex_colors
from core.mesh.mesh import Mesh
from core.registration.deferred_image import DeferredImage
from core.registration.scan_hair import add_scan_hairline
from core.registration.template_masks import get_inner_face_mask
from core.registration.texture_baking import bake_face_image
from core.template.face_texture import create_face_texture, rasterize_values
from tests.support.textured_meshes import apply_pattern_texture, compute_pattern_colors


@pytest.mark.parametrize(("kind", "max_error"), [("texture", 2), ("colors", 4), ("points", 8)])
def test_face_image_has_the_colors_of_the_scan(template, kind, max_error):
    vertices = template.vertices
    scan = apply_pattern_texture(vertices, template.triangles)
    if kind != "texture":
        triangles = template.triangles[: 0 if kind == "points" else None]
        scan = Mesh(vertices, triangles, compute_pattern_colors(vertices))
    image = bake_face_image(template, vertices, np.ones(len(vertices), bool), scan)
    assert image.shape == (1024, 1024, 3)
    maps, _ = rasterize_values(template, np.column_stack([vertices, get_inner_face_mask()]), 1024)
    errors = np.abs(image.astype(int) - compute_pattern_colors(maps))[maps[..., 3] > 0.99]
    assert errors.mean() < max_error
    assert np.quantile(errors, 0.999) < 10 * max_error

    baked = Mesh(vertices, template.triangles, texture=create_face_texture(template, image))
    vertex_errors = compute_vertex_colors(baked).astype(int) - compute_pattern_colors(vertices)
    assert np.abs(vertex_errors[get_inner_face_mask()]).mean() < 2 * max_error


def test_hair_and_holes_are_filled_with_the_surrounding_color(template):
    vertices = template.vertices
    skin_color = (200, 150, 120)
    is_hair = vertices[:, 1] > 78
    is_hole = np.linalg.norm(vertices[:, :2] - [35, -10], axis=1) < 12
    colors = np.where(vertices[:, 1:2] > 82, 0, skin_color).astype(np.uint8)
    scan = Mesh(vertices, template.triangles, colors)
    scan = replace(scan, triangles=scan.triangles[~is_hole[scan.triangles].any(axis=1)])
    image = bake_face_image(template, vertices, ~is_hair & ~is_hole, scan)
    assert np.abs(image.astype(int) - skin_color).max() <= 1


def test_deferred_image_is_computed_once_on_first_use_or_on_pickling():
    create_image = Mock(return_value=np.ones((2, 2, 3), np.uint8))
    deferred = DeferredImage(create_image)
    create_image.assert_not_called()
    assert np.array_equal(pickle.loads(pickle.dumps(deferred)).get_image(), deferred.get_image())
    create_image.assert_called_once()


@pytest.mark.parametrize(
    ("scalp_color", "has_hair"), [((30, 25, 20), True), ((190, 150, 120), False)]
)
def test_hairline_is_painted_only_if_the_scan_has_hair(template, scalp_color, has_hair):
    image = np.full((256, 256, 3), (200, 150, 120), np.uint8)
    points = template.vertices + np.array([0, 20, 0])
    scan = Mesh(points, template.triangles, np.full(points.shape, scalp_color, np.uint8))
    result = add_scan_hairline(image, template.vertices, scan)
    assert (result.min() < 60) == has_hair
    assert np.array_equal(result[100:180, 80:180], image[100:180, 80:180])
