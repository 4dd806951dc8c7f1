"""Create a dataset from a directory of scans, or update one."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--out", type=Path, required=True, metavar="DATASET")
    parser.add_argument("--registered", action="store_true", help="the meshes share a topology")
    naming = parser.add_mutually_exclusive_group()
    naming.add_argument("--pattern", help="such as '{subject}/{label}-{quality}'; * is anything")
    naming.add_argument("--table", type=Path, metavar="TABLE", help="path, subject, label, quality")
    options.add_registration(parser)
    options.add_template(parser)
    options.add_split(parser)
    parser.add_argument("--map-size", type=int, choices=[128, 256, 512], help="(default: 256)")
    parser.add_argument("--unwrap", choices=["face", "cylindrical"], default="face")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")


def run(arguments: Namespace) -> int:
    from app.cli.console import run_with_progress
    from core.tasks.prepare import PrepareOptions, prepare_dataset

    prepare_options = PrepareOptions(
        registered=arguments.registered,
        method=arguments.method,
        unit=arguments.unit,
        template=arguments.template,
        map_size=arguments.map_size,
        unwrap=arguments.unwrap,
        pattern=arguments.pattern,
        table=arguments.table,
        split=arguments.split,
    )
    dataset = run_with_progress(
        prepare_dataset(
            arguments.directory,
            arguments.out,
            prepare_options,
            arguments.landmarks,
            arguments.scheduler,
        )
    )
    for warning in dataset.warnings:
        print(warning, file=sys.stderr)
    included_entries = [entry for entry in dataset.entries if not entry.excluded]
    for entry in included_entries:
        if entry.status == "failed":
            print(entry.reason, file=sys.stderr)
        elif entry.status == "review":
            print(f"{entry.file}: review ({entry.reason})")
    print(f"{arguments.out}: {dataset.format_summary()}")
    return int(any(entry.status == "failed" for entry in included_entries))
