"""Draw the window into a PNG file, once its work has finished."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import options
from app.workspaces.registry import DEFAULT_WORKSPACE, WORKSPACES


def add_arguments(parser: ArgumentParser) -> None:
    options.add_files(parser)
    parser.add_argument("--workspace", choices=list(WORKSPACES), default=DEFAULT_WORKSPACE)
    parser.add_argument("--out", type=Path, required=True, metavar="X.png")
    parser.add_argument(
        "--size",
        type=options.create_integer_parser(500),
        nargs=2,
        default=(1440, 860),
        metavar=("W", "H"),
    )
    parser.add_argument("--theme", choices=["light", "dark"], help="(default: the system's)")
    options.add_overwrite(parser)


def run(arguments: Namespace) -> None:
    from app.launch import take_screenshot
    from core.errors import StudioError
    from core.storage.outputs import check_outputs

    if arguments.out.suffix.lower() != ".png":
        raise StudioError(f"Cannot write {arguments.out.name}: its name must end in .png.")
    check_outputs([arguments.out], arguments.files, arguments.overwrite)
    take_screenshot(
        arguments.files,
        arguments.model,
        arguments.workspace,
        arguments.out,
        arguments.size,
        arguments.theme,
    )
