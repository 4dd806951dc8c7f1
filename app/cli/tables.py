"""Train and compare all the methods of the paper's Tables 2 to 6."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a new directory, or one to resume"
    )
    parser.add_argument(
        "--minutes",
        type=float,
        default=10.0,
        metavar="M",
        help="for each of up to 16 runs (default: 10)",
    )
    options.add_samples(parser)
    options.add_device(parser)


def run(arguments: Namespace) -> None:
    from app.cli.console import run_with_progress
    from core.tasks.tables import write_paper_tables

    tasks = run_with_progress(
        write_paper_tables(
            arguments.dataset, arguments.out, arguments.minutes, arguments.samples, arguments.device
        )
    )
    message = f"The tables and figures are in {arguments.out}; start at its README.md."
    if "enhance" not in tasks:
        message += " Tables 4 and 5 need low-high pairs, which the dataset lacks."
    print(message)
