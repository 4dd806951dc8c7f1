"""Compare the registration methods: landmark error by region, and time per scan."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "scans", type=Path, nargs="?", metavar="DIRECTORY", help="(default: simulated scans)"
    )
    parser.add_argument(
        "--landmarks",
        type=Path,
        metavar="PATH",
        help="the true ones, in files named after the scans (default: in DIRECTORY)",
    )
    parser.add_argument(
        "--model",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="RUN",
        help="your own rawscan models",
    )
    options.add_output_directory(parser)


def run(arguments: Namespace) -> None:
    from app.cli.console import print_table, run_with_progress
    from core.tasks.compare import run_comparison

    errors = run_with_progress(
        run_comparison(
            arguments.out,
            arguments.scans,
            arguments.landmarks,
            arguments.model,
            arguments.overwrite,
        )
    )
    print_table(errors.build_table(), errors.caption)
    print(f"The figure and tables are in {arguments.out}.")
