"""Jobs of the Compare tool. They run in worker processes, because Embree holds the GIL."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from app.jobs.workers import FILE_WORKER, REGISTRATION_WORKER
from core.editing.comparison_settings import VertexIndices
from core.morphometrics.difference.comparison import Comparison
from core.morphometrics.difference.result import SurfaceDifference

if TYPE_CHECKING:
    from core.registration.result import Registration


def measure_surface_difference(
    first: "Registration",
    later: "Registration | None",
    stable_region: str,
    painted_indices: VertexIndices,
) -> SurfaceDifference:
    """Compare `first` with `later`, or with its own mirror image if `later` is None."""
    difference = REGISTRATION_WORKER.call_function(
        _compute_surface_difference, first, later, stable_region, painted_indices
    )
    return replace(difference, registration=first, later=later)


def write_comparison_report(comparison: Comparison, path: Path) -> None:
    FILE_WORKER.call_function(_write_comparison_report, comparison, path)


def _compute_surface_difference(
    first: "Registration",
    later: "Registration | None",
    stable_region: str,
    painted_indices: VertexIndices,
) -> SurfaceDifference:
    from core.morphometrics.difference.surface_difference import compare_scans, measure_asymmetry

    if not later:
        return measure_asymmetry(first)
    # The caller has `later`, so it is not sent back.
    return replace(compare_scans(first, later, stable_region, painted_indices), later=None)


def _write_comparison_report(comparison: Comparison, path: Path) -> None:
    from core.morphometrics.reports.comparison import create_comparison_report
    from core.reporting.report_writer import write_report

    write_report(create_comparison_report(comparison), path)
