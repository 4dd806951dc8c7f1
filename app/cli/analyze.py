"""Test how face shape differs between groups, or with any other column."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from app.cli import options
from core.morphometrics.statistics.config import (
    COMPONENTS,
    DESIGNS,
    MIN_PERMUTATION_COUNT,
    AnalysisConfig,
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", type=Path, metavar="DATASET", help="a dataset, a scan directory or a TPS file"
    )
    parser.add_argument("--by", required=True, metavar="COLUMN", help="the column to test")
    for flag, help_text in (
        ("--covariate", "columns to adjust for"),
        ("--categorical", "numeric columns whose values are codes for groups"),
    ):
        parser.add_argument(
            flag, action="extend", nargs="+", default=[], metavar="COLUMN", help=help_text
        )
    options.add_output_directory(parser)
    parser.add_argument(
        "--table", type=Path, metavar="TABLE", help="columns by path or subject; for TPS, by id"
    )
    parser.add_argument(
        "--only",
        type=_parse_filter,
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="use only such scans; repeat it for more values or columns",
    )
    parser.add_argument(
        "--baseline", default="", metavar="VALUE", help="the group to compare the others with"
    )
    parser.add_argument(
        "--design",
        choices=DESIGNS,
        default=AnalysisConfig.design,
        help="test between subjects or, paired, within them (default: as the column varies)",
    )
    parser.add_argument("--remove-size", action="store_true", help="scale all faces to one size")
    parser.add_argument(
        "--component",
        choices=COMPONENTS,
        default=AnalysisConfig.component,
        help="the part of shape to analyse (default: %(default)s)",
    )
    parser.add_argument(
        "--permutations",
        type=options.create_integer_parser(MIN_PERMUTATION_COUNT),
        default=AnalysisConfig.permutation_count,
        metavar="N",
        help="(default: %(default)s)",
    )
    parser.add_argument(
        "--seed",
        type=options.create_integer_parser(0),
        default=AnalysisConfig.seed,
        help="the same seed gives the same p-values",
    )
    parser.add_argument(
        "--dense", action="store_true", help="export every vertex, not only the 68 landmarks"
    )


def run(arguments: Namespace) -> None:
    from app.cli.console import run_with_progress
    from core.tasks.analyze import analyze_group

    config = AnalysisConfig(
        by=arguments.by,
        covariates=tuple(arguments.covariate),
        filters=tuple(arguments.only),
        categorical=tuple(arguments.categorical),
        baseline=arguments.baseline,
        design=arguments.design,
        remove_size=arguments.remove_size,
        component=arguments.component,
        permutation_count=arguments.permutations,
        seed=arguments.seed,
    )
    analysis = run_with_progress(
        analyze_group(
            arguments.source,
            arguments.out,
            config,
            arguments.table,
            arguments.overwrite,
            arguments.dense,
        )
    )
    for note in analysis.notes:
        print(note, file=sys.stderr)
    print(analysis.describe_design(), analysis.describe_result(), sep="\n")
    print(f"{arguments.out}: {analysis.status}" + (f" ({analysis.reason})" * bool(analysis.reason)))


def _parse_filter(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise ArgumentTypeError(f"needs COLUMN=VALUE, not {text!r}")
    return name.strip(), value.strip()
