"""Plots of profile curves, and of a change over a series of visits."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from core.morphometrics.difference.profiles import ProfilePair
from core.morphometrics.difference.visit_times import VisitTimes
from core.morphometrics.difference.visits import Visit, VisitSeries
from core.reporting.plot_style import (
    SERIES_COLORS,
    PlotTheme,
    add_legend,
    create_axes,
    escape_label,
    get_line_style,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BEFORE_COLOR = SERIES_COLORS[0]
AFTER_COLOR = SERIES_COLORS[1]
PROFILE_LABELS = {
    "midline": ("Midline", "Forward, mm", "Up, mm"),
    "vertical": ("Vertical cut", "Outward, mm", ""),
    "horizontal": ("Horizontal cut", "To the subject's left, mm", "Forward, mm"),
}
"""The title, x label and y label of each profile."""
VISIT_QUANTITIES = {"volume_ml": "Change in volume, mL", "peak_change_mm": "Largest change, mm"}
"""The axis label of each plotted field of `RegionChange`."""


def draw_profiles(profiles: Sequence[ProfilePair], figure: "Figure", plot_theme: PlotTheme) -> None:
    """Draw the three results of `compute_profiles` to scale, in one row if `figure` is wide."""
    if figure.get_figwidth() > 1.3 * figure.get_figheight():
        grid = figure.add_gridspec(1, 3, width_ratios=[1, 1, 1.8])
        cells = [grid[0], grid[1], grid[2]]
    else:
        grid = figure.add_gridspec(2, 2, height_ratios=[1.7, 1])
        cells = [grid[0, 0], grid[0, 1], grid[1, :]]
    for profile, cell in zip(profiles, cells, strict=True):
        title, x_label, y_label = PROFILE_LABELS[profile.name]
        axes = create_axes(figure, plot_theme, x_label, y_label)
        axes.set_subplotspec(cell)
        axes.set_title(title, color=plot_theme.text, fontsize=9)
        before = profile.project_points(profile.crop_points(profile.before))
        after = profile.project_points(profile.crop_points(profile.after))
        axes.plot(*before.T, color=BEFORE_COLOR, linewidth=1.3, label="Before")
        axes.plot(*after.T, color=AFTER_COLOR, linewidth=0.9, label="After")
        if profile.name != "midline":
            axes.plot(0, 0, "+", color=plot_theme.text, markersize=5, markeredgewidth=0.7)
        axes.set_aspect("equal", adjustable="datalim")
    add_legend(axes, plot_theme, "best")


def draw_visits(
    series: VisitSeries, region_names: Sequence[str], figure: "Figure", plot_theme: PlotTheme
) -> None:
    """Draw each region's change from the baseline. Visits that need review have hollow markers."""
    is_wide = figure.get_figwidth() > 1.3 * figure.get_figheight()
    grid = figure.add_gridspec(1, 2) if is_wide else figure.add_gridspec(2, 1)
    for index, (quantity, y_label) in enumerate(VISIT_QUANTITIES.items()):
        axes = create_axes(figure, plot_theme, _format_time_label(series.times), y_label)
        axes.set_subplotspec(grid[index])
        axes.axhline(0, color=plot_theme.line, linewidth=1)
        _draw_quantity(axes, series, region_names, quantity, plot_theme)
        if series.times.unit == "visit":
            axes.set_xticks(series.times.values)
    add_legend(figure.axes[0], plot_theme, "best")


def _draw_quantity(
    axes: "Axes",
    series: VisitSeries,
    region_names: Sequence[str],
    quantity: str,
    plot_theme: PlotTheme,
) -> None:
    times = np.array([visit.time for visit in series.visits])
    has_review = False
    for index, name in enumerate(region_names):
        values = np.array([_get_value(visit, name, quantity) for visit in series.visits])
        style = get_line_style(index)
        axes.plot(times, values, marker="o", markersize=5, label=escape_label(name), **style)
        needs_review = np.array([bool(visit.get_review_reason(name)) for visit in series.visits])
        has_review |= bool(needs_review.any())
        axes.scatter(
            times[needs_review],
            values[needs_review],
            s=45,
            facecolor=plot_theme.background,
            edgecolor=style["color"],
            zorder=3,
        )
    if has_review:
        axes.scatter([], [], facecolor="none", edgecolor=plot_theme.text, label="needs review")


def _get_value(visit: Visit, region_name: str, quantity: str) -> float:
    if not visit.difference:
        return 0.0
    value = getattr(visit.regions[region_name], quantity)
    return math.nan if value is None else value


def _format_time_label(times: VisitTimes) -> str:
    if times.first_date:
        return escape_label(f"Days since {times.first_date}")
    return times.unit.capitalize() or "Time"
