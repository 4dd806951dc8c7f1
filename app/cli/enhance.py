"""Clean up scans from a cheap scanner."""

from argparse import ArgumentParser, Namespace

from app.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_scans(parser)
    options.add_model(parser)


def run(arguments: Namespace) -> int:
    from app.cli.console import run_batch
    from core.tasks.enhance import enhance_scans

    return run_batch(enhance_scans(options.create_scan_batch(arguments), arguments.model))
