"""The score plot and the effect's color scale, which the window and the group report share."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from core.datasets.columns import Column, format_value
from core.mesh.mesh import Array
from core.reporting.colormaps import select_color_scale_mm
from core.reporting.plot_style import (
    SERIES_COLORS,
    PlotTheme,
    add_legend,
    create_axes,
    escape_label,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from core.morphometrics.statistics.analysis import GroupAnalysis
    from core.morphometrics.statistics.pca import PrincipalComponents

COLOR_SCALE_QUANTILE = 0.999
MARKERS = ("o", "s", "^", "D", "v", "P")
MAX_LEGEND_ENTRY_COUNT = 12
MAX_LABEL_LENGTH = 24
MAX_LINKED_SUBJECT_COUNT = 100
"""With more subjects, the lines between repeated scans hide the points."""


def select_effect_scale_mm(analysis: "GroupAnalysis") -> float:
    """Return one color scale for all of `analysis.effects`, so that they can be compared."""
    effects_mm = [analysis.compute_effect_mm(label) for label in analysis.effects]
    limits_mm = [np.nanquantile(np.abs(values), COLOR_SCALE_QUANTILE) for values in effects_mm]
    return select_color_scale_mm(float(max(limits_mm)))


def get_score_points(pca: "PrincipalComponents", component_indices: tuple[int, int]) -> Array:
    """Return the (N, 2) scores. A component that `pca` does not have gives zeros."""
    points = np.zeros((len(pca.scores), 2))
    for axis, index in enumerate(component_indices):
        if index < pca.scores.shape[1]:
            points[:, axis] = pca.scores[:, index]
    return points


def draw_pca_scores(
    pca: "PrincipalComponents",
    column: Column | None,
    figure: "Figure",
    plot_theme: PlotTheme,
    *,
    component_indices: tuple[int, int] = (0, 1),
    subjects: Sequence[str] = (),
    selected_index: int | None = None,
) -> None:
    """Draw one point per scan, colored by `column`, on axes of equal scale.

    Lines connect the scans that have the same value in `subjects`.
    """
    x_label, y_label = (
        pca.format_axis_label(index) if index < pca.scores.shape[1] else ""
        for index in component_indices
    )
    axes = create_axes(figure, plot_theme, x_label, y_label)
    axes.set_aspect("equal", adjustable="datalim")
    points = get_score_points(pca, component_indices)
    marker_area = float(np.clip(4000 / len(points), 8, 42))
    _draw_subject_lines(axes, points, subjects, plot_theme)
    if column is None:
        axes.scatter(
            points[:, 0], points[:, 1], s=marker_area, color=SERIES_COLORS[0], linewidths=0
        )
    else:
        draw_values = _draw_numbers if _is_continuous(column) else _draw_categories
        draw_values(axes, points, column, marker_area, plot_theme)
        _draw_missing_values(axes, points, column, marker_area, plot_theme)
        _add_column_legend(axes, column, plot_theme)
    if selected_index is not None:
        x, y = points[selected_index]
        axes.scatter(x, y, s=170, facecolors="none", edgecolors=plot_theme.text, linewidths=1.5)
        if subjects:
            axes.annotate(
                _format_label(subjects[selected_index]),
                (x, y),
                (0, 10),
                textcoords="offset points",
                horizontalalignment="center",
                color=plot_theme.text,
                fontsize=9,
                in_layout=False,
            )


def _is_continuous(column: Column) -> bool:
    return column.is_numeric and len(column.categories) > 2


def _format_label(text: str) -> str:
    is_too_long = len(text) > MAX_LABEL_LENGTH
    return escape_label(text[: MAX_LABEL_LENGTH - 1] + "…" if is_too_long else text)


def _draw_subject_lines(
    axes: "Axes", points: Array, subjects: Sequence[str], plot_theme: PlotTheme
) -> None:
    row_indices_by_subject = defaultdict(list)
    for row_index, subject in enumerate(subjects):
        row_indices_by_subject[subject].append(row_index)
    repeated = [indices for indices in row_indices_by_subject.values() if len(indices) > 1]
    if len(repeated) <= MAX_LINKED_SUBJECT_COUNT:
        for indices in repeated:
            axes.plot(*points[indices].T, color=plot_theme.text, alpha=0.3, lw=0.8, zorder=0.9)


def _draw_numbers(
    axes: "Axes", points: Array, column: Column, marker_area: float, plot_theme: PlotTheme
) -> None:
    values = np.array(column.values, float)
    has_value = np.isfinite(values)
    collection = axes.scatter(
        points[has_value, 0],
        points[has_value, 1],
        s=marker_area,
        c=values[has_value],
        edgecolors=plot_theme.text,
        linewidths=0.3,
    )
    color_bar = axes.figure.colorbar(collection, ax=axes, aspect=30)
    color_bar.set_label(_format_label(column.name), color=plot_theme.text, fontsize=9)
    color_bar.ax.tick_params(color=plot_theme.line, labelcolor=plot_theme.text, labelsize=8.5)
    color_bar.ax.spines["outline"].set_visible(False)


def _draw_categories(
    axes: "Axes", points: Array, column: Column, marker_area: float, plot_theme: PlotTheme
) -> None:
    values = np.array([format_value(value) for value in column.values])
    category_indices = {category: index for index, category in enumerate(column.categories)}
    if len(category_indices) > MAX_LEGEND_ENTRY_COUNT:
        # One collection, because thousands of them take seconds to draw.
        has_value = np.array([value is not None for value in column.values])
        colors = [
            SERIES_COLORS[category_indices[value] % len(SERIES_COLORS)]
            for value in values[has_value]
        ]
        axes.scatter(
            points[has_value, 0], points[has_value, 1], s=marker_area, c=colors, linewidths=0
        )
        return
    for category, index in category_indices.items():
        is_member = values == category
        axes.scatter(
            points[is_member, 0],
            points[is_member, 1],
            s=marker_area,
            color=SERIES_COLORS[index % len(SERIES_COLORS)],
            marker=MARKERS[index % len(MARKERS)],
            alpha=0.8,
            edgecolors=plot_theme.background,
            linewidths=0.3,
            label=f"{_format_label(category)} ({is_member.sum()})",
        )


def _draw_missing_values(
    axes: "Axes", points: Array, column: Column, marker_area: float, plot_theme: PlotTheme
) -> None:
    is_missing = np.array([value is None for value in column.values])
    if is_missing.any():
        axes.scatter(
            points[is_missing, 0],
            points[is_missing, 1],
            s=marker_area,
            color=plot_theme.text,
            marker="x",
            linewidths=0.8,
            label=f"no value ({is_missing.sum()})",
        )


def _add_column_legend(axes: "Axes", column: Column, plot_theme: PlotTheme) -> None:
    title = _format_label(column.name)
    if not _is_continuous(column) and len(column.categories) > MAX_LEGEND_ENTRY_COUNT:
        title += f": {len(column.categories)} values, so colours repeat"
    if not _is_continuous(column):
        axes.set_title(title, color=plot_theme.text, fontsize=9)
    handles, _ = axes.get_legend_handles_labels()
    if handles:
        add_legend(axes, plot_theme, "best")
