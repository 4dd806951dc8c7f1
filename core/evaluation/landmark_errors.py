"""Landmark errors of registration methods, by the regions of Liu, Tran and Liu."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from core.evaluation.figures import draw_bars
from core.mesh.mesh import Array
from core.reporting.plot_style import PlotTheme, create_axes
from core.reporting.tables import Cell, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LANDMARK_REGIONS = {
    "left eyebrow": range(22, 27),
    "right eyebrow": range(17, 22),
    "left eye": range(42, 48),
    "right eye": range(36, 42),
    "nose": range(27, 36),
    "mouth": range(48, 68),
    "chin": range(6, 11),
    "left face": range(11, 17),
    "right face": range(6),
    "17 to 67": range(17, 68),
    "all": range(68),
}
"""iBUG landmark indices by region. Left is the subject's left."""


@dataclass(frozen=True, eq=False)
class LandmarkErrors:
    method_names: list[str]
    errors_mm: Array
    """(methods, scans, 68), NaN for a missing reference landmark or a failed registration."""
    seconds: Array
    """(methods, scans) registration times, NaN for a failed registration."""
    data_description: str
    """The scans' description for the caption, such as "scans in clinic"."""

    @property
    def common_scan_mask(self) -> Array:
        """(scans,) True for the scans that every method registered. Only these are compared."""
        return np.isfinite(self.seconds.sum(axis=0))

    @property
    def caption(self) -> str:
        return (
            f"{self.common_scan_mask.sum()} of {len(self.common_scan_mask)} "
            f"{self.data_description}, registered by every method. "
            "Each method finds the face by itself; nothing is aligned afterwards."
        )

    def compute_region_statistics(self, method_index: int) -> dict[str, tuple[float, float]]:
        """Return `(mean_mm, std_mm)` for each region that has a reference landmark."""
        statistics = {}
        for region, landmark_indices in LANDMARK_REGIONS.items():
            errors_mm = self.errors_mm[method_index, self.common_scan_mask][:, landmark_indices]
            errors_mm = errors_mm[np.isfinite(errors_mm)]
            if errors_mm.size:
                statistics[region] = (float(errors_mm.mean()), float(errors_mm.std()))
        return statistics

    def compute_metrics(self) -> dict[str, dict[str, Any]]:
        """Return the content of metrics.json, by method name."""
        metrics_by_method = {}
        for index, name in enumerate(self.method_names):
            statistics = self.compute_region_statistics(index)
            metrics_by_method[name] = {
                "landmarks_mm": {region: mean for region, (mean, _) in statistics.items()},
                "std_mm": {region: std for region, (_, std) in statistics.items()},
                "seconds": float(np.median(self.seconds[index, self.common_scan_mask])),
                "failed": int(np.isnan(self.seconds[index]).sum()),
            }
        return metrics_by_method

    def build_table(self) -> Table:
        """Return one row per region, with a mean and a standard deviation column per method."""
        records = list(self.compute_metrics().values())
        rows: list[list[Cell]] = []
        for region in records[0]["landmarks_mm"]:
            row: list[Cell] = [region.capitalize()]
            for record in records:
                row += [record["landmarks_mm"][region], record["std_mm"][region]]
            rows.append(row)
        for title, key in (("Seconds a scan (median)", "seconds"), ("Scans that failed", "failed")):
            rows.append([title, *(cell for record in records for cell in (record[key], None))])
        header = ["Region", *(title for name in self.method_names for title in (name, "±"))]
        return Table("Landmark error in mm, with its standard deviation", header, rows)


def draw_landmark_errors(errors: LandmarkErrors, figure: "Figure", plot_theme: PlotTheme) -> None:
    axes = create_axes(figure, plot_theme, "", "Landmark error, mm")
    series = [
        (f"{name}, {record['seconds']:.2f} s", record["landmarks_mm"])
        for name, record in errors.compute_metrics().items()
    ]
    draw_bars(figure, series, plot_theme)
    axes.tick_params(axis="x", labelsize=7)
