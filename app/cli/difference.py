"""Measure the change in shape and volume between scans of one person."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from app.cli import options

if TYPE_CHECKING:
    from core.morphometrics.difference.result import SurfaceDifference


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("before", type=Path, metavar="BEFORE", help="the earlier scan")
    parser.add_argument(
        "after",
        type=Path,
        nargs="+",
        metavar="AFTER",
        help="the later scan, or one for each later visit",
    )
    options.add_output_directory(parser)
    parser.add_argument(
        "--stable",
        type=lambda name: name.lower().replace("-", " ").replace("_", " "),
        default="forehead and nose",
        metavar="REGION",
        help="what has not changed: forehead-and-nose (default), forehead-and-eyes, upper-face, "
        "lower-face, whole-face, or painted: that of --regions",
    )
    parser.add_argument(
        "--regions", type=Path, metavar="FILE", help="regions painted and saved in Compare"
    )
    parser.add_argument(
        "--region",
        default="whole face",
        metavar="NAME",
        help="the region to print and plot, like left-cheek or a painted one (default: whole-face)",
    )
    parser.add_argument(
        "--times",
        nargs="+",
        metavar="TIME",
        help="one per scan, like 2026-03-14 or 6weeks: plots the change over time",
    )
    parser.add_argument(
        "--report",
        choices=["pdf", "html"],
        help="also write a report, and tables of the regions and profiles",
    )
    parser.add_argument(
        "--scale",
        type=float,
        metavar="MM",
        help="fix the report's colour scale at this distance (default: fit it)",
    )
    options.add_unit(parser)


def run(arguments: Namespace) -> None:
    from app.cli.console import run_with_progress
    from core.tasks.difference import DifferenceOptions, measure_difference

    difference_options = DifferenceOptions(
        stable_region=arguments.stable,
        regions_path=arguments.regions,
        measured_region=arguments.region,
        color_scale_mm=arguments.scale,
        time_texts=arguments.times,
    )
    comparison = run_with_progress(
        measure_difference(
            [arguments.before, *arguments.after],
            arguments.out,
            difference_options,
            arguments.unit,
            arguments.report,
            arguments.overwrite,
        )
    )
    rows = [("", comparison.difference, {region.name: region for region in comparison.regions})]
    if comparison.series:
        rows = [
            (f"{visit.name}: ", visit.difference, visit.regions)
            for visit in comparison.series.visits
            if visit.difference
        ]
    for prefix, difference, regions in rows:
        print(prefix + _format_summary(difference))
        for name in comparison.plotted_regions:
            if name != "whole face":
                print(f"  {name}: {'; '.join(regions[name].format_values())}")


def _format_summary(change: "SurfaceDifference") -> str:
    return (
        f"{change.status}: the volume changed by {change.volume_ml:+.2f} mL, and the stable region "
        f"fits to {change.residual_mm:.2f} mm" + (f" ({change.reason})" if change.reason else "")
    )
