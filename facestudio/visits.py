"""Compare the scans of two or more visits, by region and over time."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from core.editing.comparison_settings import DEFAULT_STABLE_REGION, WHOLE_FACE
from core.morphometrics.difference.comparison import Comparison
from core.progress import finish
from core.registration.result import Registration
from core.tasks.difference import (
    DifferenceOptions,
    compare_registrations,
    load_comparison_settings,
    write_comparison,
)
from core.template.template import get_built_in_template
from facestudio.faces import ScanLike, register_once
from facestudio.meshes import PathLike, to_optional_path


def compare_visits(
    scans: Sequence[ScanLike],
    *,
    times: Sequence[str | float | date] | None = None,
    stable: str = DEFAULT_STABLE_REGION,
    regions: PathLike | None = None,
    region: str = WHOLE_FACE,
    scale_mm: float | None = None,
) -> Comparison:
    """Compare the first of `scans` with each other one, as `facestudio difference` does.

    The result describes the last scan, and its `series` all of them. `regions` is a file of
    painted regions, and `region` the one to plot.
    """
    time_texts = None if times is None else [str(time) for time in times]
    options = DifferenceOptions(stable, to_optional_path(regions), region, scale_mm, time_texts)
    settings = load_comparison_settings(options, len(scans))
    template = scans[0].template if isinstance(scans[0], Registration) else get_built_in_template()
    names = [
        Path(scan).name if isinstance(scan, str | Path) else f"scan {number}"
        for number, scan in enumerate(scans, 1)
    ]
    registrations = [register_once(scan, template) for scan in scans]
    return finish(compare_registrations(names, registrations, settings, time_texts))


def save_comparison(
    comparison: Comparison, out: PathLike, *, report: str | None = None, overwrite: bool = False
) -> None:
    """Write the files of `facestudio difference` to `out`. `report` is `pdf` or `html`."""
    write_comparison(comparison, Path(out), report, overwrite)
