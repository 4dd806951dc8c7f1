"""Compare models on a dataset's test subjects, with figures and tables."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from app.cli import options
from core.evaluation.figure_options import COLUMN_WIDTHS_MM, FigureOptions

if TYPE_CHECKING:
    from core.evaluation.comparison import ComparisonSummary, MetricOptions


def _parse_named_directory(text: str) -> tuple[str, Path]:
    name, _, directory = text.partition("=")
    if not name or not directory:
        raise ArgumentTypeError(f"needs NAME=DIR, not {text!r}")
    return name, Path(directory).expanduser()


def _parse_legend_entry(text: str) -> tuple[str, str]:
    name, _, legend_text = text.partition("=")
    if not name or not legend_text.strip():
        raise ArgumentTypeError(f"needs NAME=TEXT, not {text!r}")
    return name, legend_text


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    parser.add_argument(
        "--model",
        nargs="+",
        action="extend",
        default=[],
        metavar="RUN",
        help="runs or models, or `starter` (default)",
    )
    parser.add_argument(
        "--meshes",
        type=_parse_named_directory,
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=DIR",
        help="another tool's results, each named after its input scan",
    )
    options.add_output_directory(parser)
    options.add_task(parser, "(default: that of the models, or represent)")
    options.add_samples(parser)
    add_report_options(parser)


def add_report_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--measure",
        choices=["mm", "normalised", "surface", "3drmse", "degrees"],
        help="of the CED (default: mm, or 3drmse for enhancement and other topologies)",
    )
    parser.add_argument(
        "--over", choices=["vertices", "faces"], default="vertices", help="what the CED counts"
    )
    parser.add_argument(
        "--cut-off", type=float, metavar="C", help="for AUC and failure rate, in the measure's unit"
    )
    parser.add_argument(
        "--surfaces", action="store_true", help="take surface distances and 3DRMSE for any task"
    )
    parser.add_argument(
        "--legend",
        type=_parse_legend_entry,
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=TEXT",
        help="what the plots and tables call the method NAME",
    )
    widths = ", ".join(f"{name} ({width_mm:g} mm)" for name, width_mm in COLUMN_WIDTHS_MM.items())
    parser.add_argument(
        "--figure-width",
        default=FigureOptions.width,
        metavar="W",
        help=f"{widths}, or a number of mm (default: %(default)s)",
    )


def collect_report_options(arguments: Namespace) -> "tuple[MetricOptions, FigureOptions]":
    from core.evaluation.comparison import MetricOptions

    return (
        MetricOptions(arguments.measure, arguments.over, arguments.cut_off),
        FigureOptions(dict(arguments.legend), arguments.figure_width),
    )


def print_summary(summary: "ComparisonSummary", output_directory: Path) -> None:
    from app.cli.console import print_table
    from core.evaluation.tables import build_difference_table, build_main_table

    print_table(build_main_table(summary), summary.caption)
    print()
    note = "A negative difference favours the method on the left."
    print_table(build_difference_table(summary), note, *summary.warnings)
    print(f"The figures, tables and report.html are in {output_directory}.")


def run(arguments: Namespace) -> None:
    from app.cli.console import run_with_progress
    from core.tasks.evaluate import create_evaluation_config, run_evaluation

    report_options = collect_report_options(arguments)
    config = create_evaluation_config(
        arguments.dataset,
        model_names=arguments.model,
        external_results=arguments.meshes,
        task=arguments.task,
        sample_count=arguments.samples,
        measure=arguments.measure,
        include_surface_errors=arguments.surfaces,
    )
    summary = run_with_progress(
        run_evaluation(config, *report_options, arguments.out, arguments.overwrite)
    )
    print_summary(summary, arguments.out)
