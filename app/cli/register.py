"""Find the face in each scan and fit the template to it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_scans(parser)
    options.add_template(parser)
    parser.add_argument(
        "--model", type=Path, help="for rawscan: a run or model (default: the starter)"
    )
    parser.add_argument("--refine", action="store_true", help="move rawscan's result onto the scan")


def run(arguments: Namespace) -> int:
    from app.cli.console import run_batch
    from core.tasks.register import register_scans

    batch = options.create_scan_batch(arguments)
    return run_batch(register_scans(batch, arguments.template, arguments.model, arguments.refine))
