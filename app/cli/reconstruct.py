"""Register each scan, pass it through a model and measure the error."""

from argparse import ArgumentParser, Namespace

from app.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_scans_or_photographs(parser)
    options.add_model(parser)


def run(arguments: Namespace) -> int:
    from app.cli.console import run_batch
    from core.tasks.reconstruct import reconstruct_scans

    return run_batch(reconstruct_scans(options.create_scan_batch(arguments), arguments.model))
