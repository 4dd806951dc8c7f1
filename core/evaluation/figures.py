"""Plots of a comparison: CED curves, per-region bars and per-vertex heatmaps."""

from typing import TYPE_CHECKING, Any

import numpy as np

from core.evaluation.comparison import MEASURE_LABELS, ComparisonSummary
from core.evaluation.heatmaps import compute_heatmaps_height, draw_heatmaps
from core.reporting.plot_style import (
    SERIES_COLORS,
    PlotTheme,
    add_legend,
    create_axes,
    get_line_style,
    wrap_label,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HATCHES = ("", "////", "....", "xxxx")
NARROW_WIDTH_INCHES = 4.8
"""In a narrower figure, a legend would cover the curves and the regions' names would overlap."""
LEGEND_HANDLE_INCHES = 0.55
LEGEND_ROW_INCHES = 0.17
LEGEND_CHARACTERS_PER_INCH = 15


def _add_bottom_legend(figure: "Figure", plot_theme: PlotTheme) -> None:
    """Add a legend below the axes, with as many columns as fit the figure's width."""
    labels = figure.axes[0].get_legend_handles_labels()[1]
    line_length = max(len(line) for label in labels for line in label.splitlines())
    column_inches = LEGEND_HANDLE_INCHES + line_length / LEGEND_CHARACTERS_PER_INCH
    figure.legend(
        loc="outside lower center",
        ncols=max(int(figure.get_figwidth() / column_inches), 1),
        fontsize=8,
        labelcolor=plot_theme.text,
        frameon=False,
    )


def draw_ced(summary: ComparisonSummary, figure: "Figure", plot_theme: PlotTheme) -> None:
    x_label = f"{MEASURE_LABELS[summary.measure]} (cut-off {summary.cutoff:g})"
    axes = create_axes(figure, plot_theme, x_label, f"Share of {summary.granularity}")
    thresholds = np.linspace(0, summary.cutoff, 400)
    for index, (score, ced, method_metrics) in enumerate(
        zip(summary.scores, summary.ceds, summary.method_metrics, strict=True)
    ):
        label = wrap_label(f"{score.title}, AUC {method_metrics.auc:.3f}")
        style: dict[str, Any] = get_line_style(index) | {"label": label}
        if summary.granularity == "faces":
            style |= {"marker": "o", "markersize": 2.5, "drawstyle": "steps-post", "linewidth": 1}
            axes.plot(ced.errors, ced.compute_cdf(ced.errors), **style)
        else:
            axes.plot(thresholds, ced.compute_cdf(thresholds), **style)
    axes.set(xlim=(0, summary.cutoff), ylim=(0, 1.005))
    if figure.get_figwidth() < NARROW_WIDTH_INCHES:
        _add_bottom_legend(figure, plot_theme)
    else:
        add_legend(axes, plot_theme, "best")


def find_nearest_ced_point(
    summary: ComparisonSummary, error: float, fraction: float
) -> tuple[int, int]:
    """Return `(method_index, pair_index)` of the per-face CED point nearest `(error, fraction)`."""
    face_errors = np.stack([errors.by_face for errors in summary.errors])
    fractions = (face_errors.argsort(axis=1).argsort(axis=1) + 1) / face_errors.shape[1]
    distances = np.hypot((face_errors - error) / summary.cutoff, fractions - fraction)
    method_index, pair_index = np.unravel_index(distances.argmin(), distances.shape)
    return int(method_index), int(pair_index)


def draw_regions(summary: ComparisonSummary, figure: "Figure", plot_theme: PlotTheme) -> None:
    series = [
        (score.title, method_metrics.by_region)
        for score, method_metrics in zip(summary.scores, summary.method_metrics, strict=True)
    ]
    create_axes(figure, plot_theme, "", MEASURE_LABELS[summary.measure])
    draw_bars(figure, series, plot_theme)


def draw_bars(
    figure: "Figure", series: list[tuple[str, dict[str, float]]], plot_theme: PlotTheme
) -> None:
    """Draw bars grouped by region, from one `(method_name, height_by_region)` per method."""
    (axes,) = figure.axes
    regions = list(series[0][1])
    bar_width = 0.84 / len(series)
    for index, (name, heights) in enumerate(series):
        cycle_index, color_index = divmod(index, len(SERIES_COLORS))
        axes.bar(
            np.arange(len(regions)) + (index + 0.5) * bar_width - 0.42,
            list(heights.values()),
            bar_width,
            label=wrap_label(name),
            color=SERIES_COLORS[color_index],
            hatch=HATCHES[cycle_index % len(HATCHES)],
            edgecolor=plot_theme.background,
        )
    axes.set_xticks(range(len(regions)), [name.capitalize().replace(" ", "\n") for name in regions])
    axes.grid(visible=False, axis="x")
    if figure.get_figwidth() < NARROW_WIDTH_INCHES:
        axes.tick_params(axis="x", labelrotation=45, labelrotation_mode="xtick")
    _add_bottom_legend(figure, plot_theme)


def compute_figure_size(name: str, summary: ComparisonSummary) -> tuple[float, float]:
    """Return the printed `(width, height)` in inches of the plot `name`."""
    width = summary.figure_options.width_mm / 25.4
    if name == "heatmaps":
        return width, compute_heatmaps_height(summary, width)
    if width < NARROW_WIDTH_INCHES:
        return width, 0.7 * width + LEGEND_ROW_INCHES * len(summary.scores)
    return width, 0.6 * width


def format_figure_caption(name: str, summary: ComparisonSummary) -> str:
    description = PLOT_DESCRIPTIONS[name].format(granularity=summary.granularity)
    return f"{description} {summary.caption}"


PLOT_FUNCTIONS = {"ced": draw_ced, "regions": draw_regions, "heatmaps": draw_heatmaps}
PLOT_DESCRIPTIONS = {
    "ced": "Cumulative error distribution over {granularity}.",
    "regions": "Mean error by facial region.",
    "heatmaps": "Mean error at each vertex, drawn on the mean training face.",
}
