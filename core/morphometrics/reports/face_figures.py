"""The figures that all reports share: standard views and heatmaps."""

from collections.abc import Mapping, Sequence

import numpy as np

from core.mesh.mesh import Array, Mesh, Points, Triangles
from core.registration.result import Registration
from core.reporting.color_scales import ColorScale
from core.reporting.document import Figure, Image
from core.reporting.face_renderer import FaceRenderer, Rendering, ViewWindow
from core.reporting.images import (
    PAGE_WIDTH_MM,
    Annotation,
    create_annotated_image,
    create_color_bar,
)
from core.reporting.standard_views import STANDARD_VIEWS
from core.template.face_texture import create_face_texture

ASPECT_RATIO = 0.86
MARGIN_MM = 12
PIXEL_COUNT = 300
"""The width of a view that is printed on a third of the page."""
HEATMAP_VIEWS = ("right_oblique", "frontal", "left_oblique")
HEATMAP_SHADING = 0.45


def fit_view_windows(face_points: Points, view_names: Sequence[str]) -> dict[str, ViewWindow]:
    """Return windows of one size, and so of one scale, that each show all of `face_points`."""
    windows = {
        name: ViewWindow.from_points(STANDARD_VIEWS[name], face_points, ASPECT_RATIO, MARGIN_MM)
        for name in view_names
    }
    size = np.max([window.size for window in windows.values()], axis=0)
    return {name: window.resize(size) for name, window in windows.items()}


def create_view_image(
    rendering: Rendering,
    title: str = "",
    annotations: Sequence[Annotation] = (),
    column_count: int = 3,
    has_scale_bar: bool = False,
) -> Image:
    """Return one of `column_count` images in a row. `title` defaults to the view's label."""
    return create_annotated_image(
        rendering,
        PAGE_WIDTH_MM / column_count,
        annotations,
        title=title or rendering.window.view.label,
        has_scale_bar=has_scale_bar,
    )


def create_view_rows(
    meshes: Mapping[str, Mesh], face_points: Points, view_names: Sequence[str], caption: str
) -> Figure:
    """Return one row of views per named mesh. All are in the midsagittal frame of `face_points`."""
    windows = fit_view_windows(face_points, view_names).values()
    images = []
    for name, mesh in meshes.items():
        renderer = FaceRenderer(mesh, face_points)
        for window in windows:
            rendering = renderer.render_view(window, PIXEL_COUNT * 3 // len(windows))
            title = f"{name}, {window.view.label.lower()}"
            images.append(create_view_image(rendering, title, column_count=len(windows)))
    return Figure(images, len(windows), caption)


def create_heatmap_figure(
    vertices: Points,
    triangles: Triangles,
    colors: Array,
    scale: ColorScale | None,
    caption: str,
    frontal_annotations: Sequence[Annotation] = (),
) -> Figure:
    """Return HEATMAP_VIEWS of a face in the midsagittal frame, with (V, 3) uint8 `colors`."""
    renderer = FaceRenderer(Mesh(vertices, triangles, colors), vertices, HEATMAP_SHADING)
    images = [
        create_view_image(
            renderer.render_view(window, PIXEL_COUNT),
            annotations=frontal_annotations if name == "frontal" else (),
        )
        for name, window in fit_view_windows(vertices, HEATMAP_VIEWS).items()
    ]
    return Figure(images, len(images), caption, create_color_bar(scale) if scale else None)


def create_registered_mesh(registration: Registration) -> Mesh:
    """Return the registered face with the scan's colors and its `scanned` values."""
    image = registration.face_image
    return Mesh(
        registration.vertices,
        registration.template.triangles,
        texture=None if image is None else create_face_texture(registration.template, image),
        values={"scanned": registration.scanned},
    )
