"""Plot a run's training and validation errors."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from core.reporting.plot_style import SERIES_COLORS, PlotTheme, add_legend, create_axes
from core.training.run_log import RunLog

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LOG_SCALE_RATIO = 6
"""The y axis is logarithmic if the largest error exceeds this multiple of the smallest."""

type LogRecords = list[dict[str, Any]]


def draw_learning_curves(run_log: RunLog, figure: "Figure", plot_theme: PlotTheme) -> None:
    from matplotlib.ticker import LogLocator

    axes = create_axes(figure, plot_theme, "Share of the run, %", "Mean vertex error, mm")
    curves = [
        ("Training", run_log.loss_records, "training_mm", "", SERIES_COLORS[4]),
        ("Validation", run_log.validation_records, "validation_mm", "o", SERIES_COLORS[1]),
    ]
    errors_mm: list[float] = []
    for name, records, key, marker, color in curves:
        # A stage starts from the best weights, not the last, so each has a separate line.
        for stage_index, (_, stage_records) in enumerate(_group_by_stage(records)):
            axes.plot(
                np.array([100 * record["fraction"] for record in stage_records]),
                np.array([record.get(key, np.nan) for record in stage_records]),
                label=None if stage_index else name,
                marker=marker,
                markersize=3.5,
                color=color,
            )
        errors_mm += [record[key] for record in records if key in record]
    _draw_stage_boundaries(axes, run_log.loss_records, plot_theme)
    axes.set_xlim(0, 100)
    if errors_mm and max(errors_mm) > LOG_SCALE_RATIO * min(errors_mm) > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    if errors_mm:
        add_legend(axes, plot_theme, "best")


def _group_by_stage(records: LogRecords) -> Iterator[tuple[str, LogRecords]]:
    for stage, stage_records in groupby(records, lambda record: record["stage"]):
        yield stage, list(stage_records)


def _draw_stage_boundaries(axes: "Axes", records: LogRecords, plot_theme: PlotTheme) -> None:
    start_percent = 0.0
    for stage, stage_records in _group_by_stage(records):
        end_percent = 100 * stage_records[-1]["fraction"]
        axes.axvline(start_percent, color=plot_theme.line, linewidth=1.2)
        axes.text(
            (start_percent + end_percent) / 2,
            1.01,
            stage,
            color=plot_theme.text,
            alpha=0.7,
            fontsize=8,
            transform=axes.get_xaxis_transform(),
            ha="center",
            parse_math=False,
        )
        start_percent = end_percent
