"""Describe a mesh or a landmark file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--json", action="store_true", help="print them as JSON")


def run(arguments: Namespace) -> None:
    import json

    from core.tasks.info import describe_file

    metadata = describe_file(arguments.file)
    if arguments.json:
        print(json.dumps(metadata))
    elif "points" in metadata:
        for name, point in zip(metadata["names"], metadata["points"], strict=True):
            print(f"{name:<21}{_format_value(point) if point else 'not placed'}")
    else:
        for name, value in metadata.items():
            print(f"{name.replace('_', ' '):<21}{_format_value(value)}")


def _format_value(value: float | list[float]) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    numbers = value if isinstance(value, list) else [value]
    return "  ".join(f"{number:.7g}" for number in numbers)
