"""Each method's mean per-vertex error, drawn on the mean face."""

import math
from typing import TYPE_CHECKING

import numpy as np

from core.evaluation.comparison import MEASURE_LABELS, ComparisonSummary, round_up_axis_limit
from core.mesh.colors import UNSCANNED_COLOR
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import compute_vertex_normals
from core.mesh.spatial_query import MeshQuery
from core.reporting.plot_style import PlotTheme, wrap_label

if TYPE_CHECKING:
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

COLORMAP_NAME = "YlOrRd"
"""Its lightness is monotonic and highest at 0, so a face is bright and survives greyscale."""
COLORMAP_FRACTION = 0.85
"""The remaining colors are too dark to show a face's shading."""
LIGHT_DIRECTION = np.array([0, 0.45, 0.89])
AMBIENT_LIGHT = 0.76
PIXELS_PER_INCH = 200
MIN_PANEL_WIDTH_INCHES = 1.6
MAX_PANEL_WIDTH_INCHES = 2.4
TITLE_HEIGHT_INCHES = 0.4
COLOR_BAR_HEIGHT_INCHES = 0.65
TITLE_CHARACTERS_PER_INCH = 13


class _FrontView:
    """Casts the rays of a frontal image once, to draw any number of per-vertex values."""

    def __init__(self, vertices: Points, triangles: Triangles, column_count: int) -> None:
        low = vertices.min(axis=0)
        high = vertices.max(axis=0)
        row_count = round(column_count * _compute_aspect_ratio(vertices))
        x, y = np.meshgrid(
            np.linspace(low[0], high[0], column_count), np.linspace(high[1], low[1], row_count)
        )
        origins = np.column_stack([x.ravel(), y.ravel(), np.full(x.size, high[2] + 1)])
        self._shape = (row_count, column_count, 4)
        self._query = MeshQuery(vertices, triangles)
        self._hits = self._query.find_ray_hits(origins, np.array([0, 0, -1]))
        diffuse = np.abs(compute_vertex_normals(vertices, triangles) @ LIGHT_DIRECTION)
        self._brightness = AMBIENT_LIGHT + (1 - AMBIENT_LIGHT) * self._interpolate(diffuse)

    def render_values(self, values: Scalars, is_scanned: Array) -> Array:
        """Return a uint8 RGBA image of (V,) `values` from 0 to 1, on a transparent background."""
        colors = _create_colormap()(self._interpolate(values), bytes=True)
        colors[self._interpolate(is_scanned.astype(float)) < 0.5, :3] = UNSCANNED_COLOR
        colors[:, :3] = colors[:, :3] * self._brightness[:, None]
        pixels = np.zeros((len(self._hits.is_hit), 4), np.uint8)
        pixels[self._hits.is_hit] = colors
        return pixels.reshape(self._shape)

    def _interpolate(self, values: Scalars) -> Scalars:
        return self._query.interpolate_at_hits(self._hits, values)


def _create_colormap() -> "Colormap":
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap

    return ListedColormap(colormaps[COLORMAP_NAME](np.linspace(0, COLORMAP_FRACTION, 256)))


def _compute_aspect_ratio(vertices: Points) -> float:
    """Return the height of the frontal view divided by its width."""
    width, height, _ = np.ptp(vertices, axis=0)
    return float(height / width)


def compute_heatmaps_height(summary: ComparisonSummary, width_inches: float) -> float:
    """Return the figure height in inches at which the faces fill `width_inches`."""
    method_count = len(summary.scores)
    row_count = math.ceil(method_count / max(width_inches // MIN_PANEL_WIDTH_INCHES, 1))
    panel_width = min(width_inches / math.ceil(method_count / row_count), MAX_PANEL_WIDTH_INCHES)
    panel_height = panel_width * _compute_aspect_ratio(summary.comparison.mean_shape)
    return row_count * (panel_height + TITLE_HEIGHT_INCHES) + COLOR_BAR_HEIGHT_INCHES


def draw_heatmaps(summary: ComparisonSummary, figure: "Figure", plot_theme: PlotTheme) -> None:
    """Draw one face per method, with one color scale."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    comparison = summary.comparison
    method_count = len(summary.scores)
    vertex_means = [errors.vertex_sums / errors.vertex_counts.clip(1) for errors in summary.errors]
    percentiles = sorted(np.quantile(means, 0.98) for means in vertex_means)
    color_limit = round_up_axis_limit(percentiles[method_count // 2])
    width, height = figure.get_size_inches()
    aspect_ratio = _compute_aspect_ratio(comparison.mean_shape)

    def compute_panel_width(row_count: int) -> float:
        panel_height = (height - COLOR_BAR_HEIGHT_INCHES) / row_count - TITLE_HEIGHT_INCHES
        return float(min(panel_height / aspect_ratio, width / math.ceil(method_count / row_count)))

    row_count = max(range(1, method_count + 1), key=compute_panel_width)
    column_count = math.ceil(method_count / row_count)
    pixel_count = round(PIXELS_PER_INCH * max(compute_panel_width(row_count), 1))
    view = _FrontView(comparison.mean_shape, comparison.template.triangles, pixel_count)
    figure.set(facecolor=plot_theme.background, layout_engine="compressed")
    axes_grid = figure.subplots(row_count, column_count, squeeze=False)
    for axes in axes_grid.flat:
        axes.set_axis_off()
    for axes, score, errors, means in zip(
        axes_grid.flat, summary.scores, summary.errors, vertex_means, strict=False
    ):
        axes.imshow(view.render_values(means / color_limit, errors.vertex_counts > 0))
        title = wrap_label(score.title, round(TITLE_CHARACTERS_PER_INCH * width / column_count))
        axes.set_title(title, fontsize=8.5, color=plot_theme.text)
    colorbar = figure.colorbar(
        ScalarMappable(Normalize(0, color_limit), _create_colormap()),
        ax=axes_grid,
        location="bottom",
        shrink=min(3.2 / width, 0.9),
        aspect=30,
        pad=0.02,
        extend="max",
    )
    colorbar.set_label(MEASURE_LABELS[summary.measure], color=plot_theme.text, fontsize=9)
    colorbar.ax.tick_params(color=plot_theme.line, labelcolor=plot_theme.text, labelsize=8.5)
