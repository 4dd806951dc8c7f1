"""The SVG images of reports: annotated faces, color bars and plots."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import PIL.Image
from scipy.optimize import isotonic_regression

from core.mesh.mesh import Array, Points
from core.mesh.polylines import split_strokes
from core.reporting.color_scales import ColorScale
from core.reporting.document import Image
from core.reporting.face_renderer import BACKGROUND_COLOR, Rendering, ViewWindow
from core.reporting.figure_export import serialize_figure
from core.reporting.fonts import CJK_FONT_PATH, FONT_FAMILIES
from core.reporting.plot_style import PlotTheme
from core.reporting.templates import encode_data_url, render_template, replace_invalid_characters

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POINTS_PER_MM = 72 / 25.4
PAGE_WIDTH_MM = 178
"""The width of the text on a page."""
LABEL_SPACING_POINTS = 9.5
MAX_LABEL_LENGTH = 28
SIDE_THRESHOLD = 0.49
"""An anchor left of this fraction of the width gets its label in the left margin."""
SCALE_BAR_MM = 20
CROP_PIXELS_PER_MM = 7
"""The printed resolution of a cropped rendering."""


@dataclass(frozen=True, eq=False)
class Annotation:
    """Geometry that is drawn over a face, whether or not the surface hides it."""

    polyline: Points
    """(N, 3), where rows of NaN separate strokes. A single point is drawn as a dot."""
    label: str = ""
    has_markers: bool = True
    """Whether the ends of each stroke get a dot."""


def create_annotated_image(
    rendering: Rendering,
    width_mm: float,
    annotations: Sequence[Annotation] = (),
    *,
    title: str = "",
    window: ViewWindow | None = None,
    has_scale_bar: bool = False,
) -> Image:
    """Return `rendering`, or the part of it in `window`, for a printed width of `width_mm`."""
    window = window or rendering.window
    scale = width_mm * POINTS_PER_MM / window.size[0]
    size = scale * window.size
    strokes = []
    markers: list[Array] = []
    anchors = []
    for annotation in annotations:
        parts = split_strokes(scale * window.project_points(annotation.polyline))
        strokes += [_format_points(part) for part in parts if len(part) > 1]
        if annotation.has_markers:
            markers += [end for part in parts for end in (part if len(part) < 4 else part[[0, -1]])]
        if annotation.label and parts:
            anchors.append((annotation.label, _select_anchor(parts[0])))
    svg = render_template(
        "face.svg",
        size=size.round(2),
        url=_encode_jpeg(rendering, window, width_mm),
        strokes=strokes,
        markers=np.unique(np.round(markers, 1), axis=0).tolist(),
        labels=_lay_out_labels(anchors, size),
        scale_bar=(SCALE_BAR_MM, scale * SCALE_BAR_MM) if has_scale_bar else None,
    )
    return Image(svg, title)


def create_color_bar(scale: ColorScale) -> Image:
    buffer = io.BytesIO()
    PIL.Image.fromarray(scale.colors[None]).save(buffer, "png")
    url = encode_data_url(buffer.getvalue(), "image/png")
    return Image(render_template("color_bar.svg", url=url, ticks=scale.ticks), scale.label)


def create_plot_image(
    draw: Callable[["Figure", PlotTheme], None], height_mm: float, width_mm: float = PAGE_WIDTH_MM
) -> Image:
    """Return the matplotlib figure that `draw` fills, for a printed size in mm."""
    from matplotlib import rc_context

    _register_cjk_font()
    with rc_context({"font.family": FONT_FAMILIES}):
        (svg,) = serialize_figure(draw, "svg", size_inches=(width_mm / 25.4, height_mm / 25.4))
    return Image(replace_invalid_characters(svg.decode()))


@cache
def _register_cjk_font() -> None:
    from matplotlib.font_manager import fontManager

    fontManager.addfont(CJK_FONT_PATH)


def _encode_jpeg(rendering: Rendering, window: ViewWindow, width_mm: float) -> str:
    """Return a data URL of the part of `rendering` in `window`."""
    image = PIL.Image.fromarray(rendering.pixels)
    if window is not rendering.window:
        pixels_per_mm = image.size / rendering.window.size
        corner = (window.corner - rendering.window.corner) * pixels_per_mm
        extent = [*corner, *(corner + window.size * pixels_per_mm)]
        width, height = (CROP_PIXELS_PER_MM * width_mm * window.size / window.size[0]).astype(int)
        image = image.transform(
            (width, height),
            PIL.Image.Transform.EXTENT,
            extent,
            PIL.Image.Resampling.BILINEAR,
            fillcolor=BACKGROUND_COLOR,
        )
    buffer = io.BytesIO()
    image.save(buffer, "jpeg", quality=88)
    return encode_data_url(buffer.getvalue(), "image/jpeg")


def _format_points(points: Array) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points.tolist())


def _select_anchor(stroke: Array) -> Array:
    """Return the middle of `stroke`, or the right end of a mainly horizontal segment."""
    if len(stroke) != 2:
        return stroke[len(stroke) // 2]
    width, height = np.ptp(stroke, axis=0)
    return stroke[stroke[:, 0].argmax()] if width > height else stroke.mean(axis=0)


def _lay_out_labels(anchors: list[tuple[str, Array]], size: Array) -> list[dict[str, object]]:
    """Stack labels in the left and right margins, each as near to its anchor's y as possible."""
    labels: list[dict[str, object]] = []
    for is_left in (True, False):
        side = [
            anchor for anchor in anchors if (anchor[1][0] < SIDE_THRESHOLD * size[0]) == is_left
        ]
        side.sort(key=lambda anchor: anchor[1][1])
        if not side:
            continue
        spacing = min(LABEL_SPACING_POINTS, size[1] / (len(side) + 2))
        offsets = spacing * np.arange(len(side))
        targets = np.array([point[1] for _, point in side])
        starts = isotonic_regression(targets - offsets).x
        heights = starts.clip(spacing, size[1] - spacing - offsets[-1]) + offsets
        for (text, point), y in zip(side, heights, strict=True):
            if len(text) > MAX_LABEL_LENGTH:
                text = text[: MAX_LABEL_LENGTH - 1] + "…"
            labels.append({"text": text, "anchor": point, "y": y, "is_left": is_left})
    return labels
