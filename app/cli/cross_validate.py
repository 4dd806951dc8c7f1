"""Train and test on K folds of a dataset's subjects; run it again to resume."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import evaluate, options, train


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    parser.add_argument(
        "--folds",
        type=options.create_integer_parser(2),
        default=5,
        metavar="K",
        help="(default: %(default)s)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="for the folds' runs and the report (default: in runs, beside DATASET)",
    )
    train.add_training_options(parser)
    evaluate.add_report_options(parser)


def run(arguments: Namespace) -> None:
    from app.cli.console import run_with_progress
    from core.evaluation.config import CrossValidationConfig, needs_surface_errors
    from core.tasks.cross_validate import run_cross_validation

    config = CrossValidationConfig(
        arguments.dataset,
        arguments.folds,
        arguments.out,
        overrides=train.collect_overrides(arguments),
        config_path=arguments.config,
        preset=arguments.preset,
        parent=arguments.parent or None,
        device=arguments.device,
        include_surface_errors=arguments.surfaces or needs_surface_errors(arguments.measure),
    )
    output_directory, summary = run_with_progress(
        run_cross_validation(config, *evaluate.collect_report_options(arguments))
    )
    evaluate.print_summary(summary, output_directory)
