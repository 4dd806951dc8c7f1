"""`difference`: measure the change from one scan file to one or more later ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from core.editing.comparison_settings import (
    DEFAULT_STABLE_REGION,
    WHOLE_FACE,
    ComparisonSettings,
    PaintedRegions,
    check_color_scale,
    read_painted_regions,
)
from core.errors import StudioError
from core.io.meshes import read_mesh, write_mesh
from core.morphometrics.difference import export
from core.morphometrics.difference.comparison import (
    Comparison,
    check_measured_region,
    create_comparison,
)
from core.morphometrics.difference.masks import NAMED_REGIONS
from core.morphometrics.difference.plots import draw_visits
from core.morphometrics.difference.regions import check_painted_region_name, create_painted_masks
from core.morphometrics.difference.result import SurfaceDifference
from core.morphometrics.difference.surface_difference import check_stable_region, compare_scans
from core.morphometrics.difference.visits import (
    create_visit_series,
    number_repeated_names,
    resolve_visit_times,
)
from core.progress import Progress, ProgressGenerator, scale_progress
from core.registration.register import RegistrationOptions, register
from core.registration.result import Registration, summarize_reasons
from core.reporting.figure_export import serialize_figure
from core.reporting.tables import serialize_csv
from core.storage.outputs import check_outputs, write_output, write_output_bytes
from core.storage.versioned_json import write_json

REPORT_FORMATS = ("pdf", "html")


@dataclass(frozen=True)
class DifferenceOptions:
    stable_region: str = DEFAULT_STABLE_REGION
    regions_path: Path | None = None
    """A file of painted regions."""
    measured_region: str = WHOLE_FACE
    color_scale_mm: float | None = None
    time_texts: Sequence[str] | None = None
    """One date or time per scan."""


def load_comparison_settings(options: DifferenceOptions, scan_count: int) -> ComparisonSettings:
    """Read the painted regions and validate `options`, before any scan is registered."""
    if scan_count < 2:
        raise StudioError(f"A comparison needs at least 2 scans, not {scan_count}.")
    path = options.regions_path
    painted = read_painted_regions(path) if path else PaintedRegions()
    for name in painted.measured:
        check_painted_region_name(name)
    measured_region = options.measured_region
    if (spaced_name := measured_region.lower().replace("-", " ")) in NAMED_REGIONS:
        measured_region = measured_region if measured_region in painted.measured else spaced_name
    check_measured_region(measured_region, painted)
    check_stable_region(options.stable_region, painted.stable)
    check_color_scale(options.color_scale_mm)
    resolve_visit_times(options.time_texts, scan_count)
    return ComparisonSettings(
        stable_region=options.stable_region,
        measured_region=measured_region,
        color_scale_mm=options.color_scale_mm,
        painted=painted,
    )


def compare_registrations(
    names: Sequence[str],
    registrations: Sequence[Registration],
    settings: ComparisonSettings,
    time_texts: Sequence[str] | None,
) -> ProgressGenerator[Comparison]:
    """Compare the first scan with each other one, and return the comparison with the last.

    It has a series if there are times or more than two scans.
    """
    names = number_repeated_names(names)
    baseline = registrations[0]
    differences = []
    for index in range(1, len(names)):
        yield Progress(f"Comparing {names[index]}", (index - 1) / (len(names) - 1))
        differences.append(
            compare_scans(
                baseline, registrations[index], settings.stable_region, settings.painted.stable
            )
        )
    series = None
    if time_texts or len(differences) > 1:
        painted_masks = create_painted_masks(settings.painted, baseline.template)
        series = create_visit_series(names, time_texts, differences, painted_masks)
    return create_comparison([names[0], names[-1]], differences[-1], settings, series)


def measure_difference(
    scan_paths: Sequence[Path],
    output_directory: Path,
    options: DifferenceOptions,
    unit: str | None = None,
    report_format: str | None = None,
    overwrite: bool = False,
) -> ProgressGenerator[Comparison]:
    """Register `scan_paths`, of which the first is the baseline, and write their comparison."""
    settings = load_comparison_settings(options, len(scan_paths))
    visit_count = len(scan_paths) if options.time_texts or len(scan_paths) > 2 else 0
    input_paths = [*scan_paths, *filter(None, [options.regions_path])]
    output_paths = _list_output_paths(output_directory, visit_count, report_format)
    check_outputs(output_paths, input_paths, overwrite)
    names = [path.name for path in scan_paths]
    if len(set(names)) < len(names):
        names = [f"{path.absolute().parent.name}/{path.name}" for path in scan_paths]
    registrations = []
    for index, path in enumerate(scan_paths):
        yield Progress(f"Registering {names[index]}", 0.6 * index / len(names))
        registrations.append(
            register(read_mesh(path), RegistrationOptions(unit=unit), name=names[index])
        )
    comparison = yield from scale_progress(
        compare_registrations(names, registrations, settings, options.time_texts), 0.6, 0.9
    )
    yield Progress("Writing the results", 0.9)
    write_comparison(comparison, output_directory, report_format, overwrite)
    return comparison


def write_comparison(
    comparison: Comparison, output_directory: Path, report_format: str | None, overwrite: bool
) -> None:
    """Write `difference.ply` and `difference.json`, and the files of a series and of a report."""
    series = comparison.series
    visit_count = len(series.visits) if series else 0
    check_outputs(_list_output_paths(output_directory, visit_count, report_format), [], overwrite)
    _write_difference_mesh(output_directory / "difference.ply", comparison.difference)
    with write_output(output_directory / "difference.json") as temporary_path:
        write_json(temporary_path, _build_summary(comparison))
    contents = {}
    if series:
        for number, difference in enumerate(series.list_differences(), 1):
            _write_difference_mesh(output_directory / f"visit_{number}.ply", difference)
        region_names = [region.name for region in comparison.regions]
        contents["visits.csv"] = serialize_csv(export.build_visit_table(series, region_names))
        draw = partial(draw_visits, series, comparison.plotted_regions)
        (contents["visits.svg"],) = serialize_figure(draw, "svg")
    if report_format:
        from core.morphometrics.reports.comparison import create_comparison_report
        from core.reporting.report_writer import serialize_report

        contents["regions.csv"] = serialize_csv(export.build_region_table(comparison.regions))
        contents["profiles.csv"] = serialize_csv(export.build_profile_table(comparison.profiles))
        report = create_comparison_report(comparison)
        contents[f"report.{report_format}"] = serialize_report(report, f".{report_format}")
    for name, content in contents.items():
        write_output_bytes(output_directory / name, content)


def _list_output_paths(directory: Path, visit_count: int, report_format: str | None) -> list[Path]:
    """`visit_count` includes the baseline, and is 0 without a series."""
    names = ["difference.ply", "difference.json"]
    if visit_count:
        names += ["visits.csv", "visits.svg"]
        names += [f"visit_{number}.ply" for number in range(1, visit_count)]
    if report_format:
        if report_format not in REPORT_FORMATS:
            raise StudioError(f"The report format is {report_format!r}; expected pdf or html.")
        names += ["regions.csv", "profiles.csv", f"report.{report_format}"]
    return [directory / name for name in names]


def _write_difference_mesh(path: Path, difference: SurfaceDifference) -> None:
    with write_output(path) as temporary_path:
        write_mesh(temporary_path, export.build_difference_mesh(difference))


def _build_summary(comparison: Comparison) -> dict[str, Any]:
    difference = comparison.difference
    regions = {
        region.name: {column: getattr(region, column) for column in export.REGION_COLUMNS}
        | summarize_reasons([difference.reason, region.reason])
        for region in comparison.regions
    }
    return {
        "status": difference.status,
        "reason": difference.reason,
        "volume_ml": difference.volume_ml,
        "volume_by_region_ml": difference.sum_volumes_by_region(),
        "residual_mm": difference.residual_mm,
        "mean_mm": difference.mean_mm,
        "stable": difference.stable_region,
        "regions": regions,
    }
