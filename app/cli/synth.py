"""Write a dataset of people from the built-in population."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--subjects", type=options.create_integer_parser(1), required=True, metavar="N"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DATASET", help="a new directory"
    )
    parser.add_argument(
        "--labels",
        default="neutral,happiness,surprise,sadness,anger,disgust",
        help="a face is made for each (default: %(default)s); candid adds a random expression",
    )
    parser.add_argument(
        "--low-quality",
        action="store_true",
        help="also scan each face with a simulated cheap scanner, for --task enhance",
    )
    options.add_split(parser)
    options.add_seed(parser)


def run(arguments: Namespace) -> None:
    from app.cli.console import run_with_progress
    from core.tasks.synth import synthesize_dataset

    labels = [label.strip() for label in arguments.labels.split(",")]
    dataset = run_with_progress(
        synthesize_dataset(
            arguments.out,
            arguments.subjects,
            labels,
            arguments.seed,
            arguments.low_quality,
            split=arguments.split,
        )
    )
    print(
        f"Wrote {len(dataset.entries)} faces of {arguments.subjects} subjects to {arguments.out}."
    )
