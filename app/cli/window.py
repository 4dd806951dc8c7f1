"""Open the window."""

from argparse import ArgumentParser, Namespace

from app.cli import options
from core.errors import StudioError


def add_arguments(parser: ArgumentParser) -> None:
    options.add_files(parser)
    parser.add_argument("--present", action="store_true", help="start full screen, for an audience")


def run(arguments: Namespace) -> int:
    from app.launch import run_window

    for path in arguments.files:
        if not path.exists():
            raise StudioError(f"There is no file or command called {path} (see --help).")
    return run_window(arguments.files, arguments.model, arguments.present)
