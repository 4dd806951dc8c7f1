import re
from xml.etree import ElementTree

import numpy as np
import pytest

from core.mesh.colors import UNSCANNED_COLOR
from core.mesh.mesh import Mesh
from core.mesh.spatial_query import MeshQuery
from core.reporting.color_scales import (
    NOT_SIGNIFICANT_COLOR,
    SIGNIFICANCE_SCALE,
    create_signed_scale,
)
from core.reporting.face_renderer import BACKGROUND_COLOR, FaceRenderer, Rendering, ViewWindow
from core.reporting.images import Annotation, create_annotated_image
from core.reporting.standard_views import STANDARD_VIEWS

RED = (255, 0, 0)
BLUE = (0, 0, 255)


def render_face(mesh, face_points, view_name):
    window = ViewWindow.from_points(STANDARD_VIEWS[view_name], face_points, 1, 10)
    return FaceRenderer(mesh, face_points, shading=0).render_view(window, 100)


def get_pixel(rendering, point):
    x, y = (rendering.window.project_points(point) / rendering.window.size * 100).astype(int)
    return tuple(rendering.pixels[y, x])


def create_two_color_face(template, **values):
    """Return the template with the subject's left half in red, and the right half in blue."""
    colors = np.where(template.vertices[:, :1] > 0, RED, BLUE).astype(np.uint8)
    return Mesh(template.vertices, template.triangles, colors, values=values)


def test_ray_hit_weights_interpolate_hit_position(template, rng):
    origins = np.column_stack([rng.uniform(-120, 120, (200, 2)), np.full(200, 200)])
    query = MeshQuery(template.vertices, template.triangles)
    hits = query.find_ray_hits(origins, np.array([0, 0, -1]))
    actual = np.column_stack([query.interpolate_at_hits(hits, x) for x in template.vertices.T])
    assert 0 < hits.is_hit.sum() < 200
    assert actual[:, :2] == pytest.approx(origins[hits.is_hit, :2], abs=1e-3)
    assert actual[:, 2] == pytest.approx(200 - hits.distances, abs=1e-3)


@pytest.mark.parametrize(
    ("view_name", "left_color", "right_color"),
    [
        ("frontal", BLUE, RED),
        ("submental", BLUE, RED),
        ("left_lateral", RED, RED),
        ("right_lateral", BLUE, BLUE),
    ],
)
def test_views_show_expected_side(template, view_name, left_color, right_color):
    pixels = render_face(create_two_color_face(template), template.vertices, view_name).pixels
    assert tuple(pixels[50, 40]) == left_color
    assert tuple(pixels[50, 60]) == right_color
    assert tuple(pixels[0, 0]) == BACKGROUND_COLOR


def test_unscanned_surface_is_marked_at_its_projection(template):
    cheek = template.vertices[template.landmarks[[14, 35, 46]]].mean(axis=0)
    scanned = np.linalg.norm((template.vertices - cheek)[:, :2], axis=1) > 10
    mesh = create_two_color_face(template, scanned=scanned)
    rendering = render_face(mesh, template.vertices, "frontal")
    assert get_pixel(rendering, cheek) == UNSCANNED_COLOR
    assert get_pixel(rendering, cheek * [-1, 1, 1]) == BLUE


def test_distant_and_non_finite_triangles_are_not_drawn(template):
    occluder = [[-900, -900, 300], [900, -900, 300], [0, 900, 300], [np.nan] * 3]
    vertices = np.vstack([template.vertices, occluder])
    triangles = np.vstack(
        [template.triangles, -1 + len(vertices) - np.array([[1, 2, 3], [0, 1, 2]])]
    )
    actual = render_face(Mesh(vertices, triangles), template.vertices, "frontal")
    expected = render_face(
        Mesh(template.vertices, template.triangles), template.vertices, "frontal"
    )
    assert np.array_equal(actual.pixels, expected.pixels)


def test_labels_of_coincident_points_do_not_overlap():
    window = ViewWindow(STANDARD_VIEWS["frontal"], np.zeros(2), np.array([100, 100]))
    rendering = Rendering(window, np.zeros((4, 4, 3), np.uint8))
    annotations = [Annotation(np.array([[80, -99, 0]]), f"label {index}") for index in range(8)]
    svg = create_annotated_image(rendering, 60, annotations).svg
    heights = [float(text.get("y")) for text in ElementTree.fromstring(svg).findall("{*}text")]
    assert len(heights) == 8
    assert np.diff(sorted(heights)).min() > 9
    assert max(heights) < float(re.search(r'viewBox="0 0 \S+ (\S+)"', svg)[1])


def test_significance_scale_separates_at_threshold():
    colors = SIGNIFICANCE_SCALE.compute_colors(np.array([0.051, 0.05, 0.001, 1e-5, np.nan]))
    assert tuple(colors[0]) == NOT_SIGNIFICANT_COLOR
    assert tuple(colors[1]) != NOT_SIGNIFICANT_COLOR
    assert tuple(colors[2]) == tuple(colors[3]) == tuple(SIGNIFICANCE_SCALE.colors[-1])
    assert tuple(colors[4]) == UNSCANNED_COLOR


def test_color_bar_ticks_match_heatmap_colors():
    scale = create_signed_scale("mm", 3)
    for position, text in scale.ticks:
        expected = scale.colors[min(int(position * 256), 255)]
        assert np.array_equal(scale.compute_colors(np.array([float(text)]))[0], expected)
