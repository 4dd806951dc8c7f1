"""Find anatomical landmarks on each scan, and write its measurements and a report."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("scans", type=Path, nargs="+", metavar="SCAN", help="files or directories")
    options.add_output_directory(parser)
    parser.add_argument(
        "--definitions", type=Path, metavar="TABLE", help="your own measurements, to add"
    )
    parser.add_argument(
        "--reference",
        type=Path,
        metavar="PATH",
        help="for z-scores: a dataset of real scans, or a table of means and standard deviations",
    )
    parser.add_argument("--age", type=float, metavar="YEARS", help="the subject's, for z-scores")
    parser.add_argument("--sex", type=str.lower, choices=["f", "m"], help="likewise")
    parser.add_argument(
        "--table", type=Path, metavar="TABLE", help="each scan's path, age and sex, for z-scores"
    )
    parser.add_argument(
        "--report",
        choices=["both", "pdf", "html", "none"],
        default="both",
        help="each scan's report (default: both PDF and HTML)",
    )
    options.add_registration(parser)


def run(arguments: Namespace) -> int:
    from app.cli.console import run_with_progress
    from core.morphometrics.anthropometry.demographics import Demographics
    from core.tasks.measure import MeasureOptions, measure_scans

    batch = options.create_scan_batch(arguments)
    measure_options = MeasureOptions(
        definitions_path=arguments.definitions,
        reference_path=arguments.reference,
        demographics=Demographics(arguments.age, arguments.sex),
        table_path=arguments.table,
        report_format=arguments.report,
    )
    scans = run_with_progress(measure_scans(batch, measure_options))
    for scan in scans:
        if scan.status == "failed":
            print(scan.reason, file=sys.stderr)
            continue
        value_count = sum(value is not None for value in scan.values.values())
        line = f"{scan.name}: {scan.status}, {value_count} of {len(scan.values)} values"
        if scan.unit == "unknown":
            line += "; the unit is unknown, so there are only angles and ratios"
        if scan.reason:
            line += f" ({scan.reason})"
        if scan.reference_note:
            line += f". {len(scan.z_scores)} z-scores. {scan.reference_note}"
        print(line)
    return int(any(scan.status == "failed" for scan in scans))
