"""Write the same mesh, or the same landmarks, in another format."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="IN")
    parser.add_argument("target", type=Path, metavar="OUT", help="its ending decides the format")
    options.add_overwrite(parser)


def run(arguments: Namespace) -> None:
    from core.tasks.convert import convert_file

    convert_file(arguments.source, arguments.target, arguments.overwrite)
