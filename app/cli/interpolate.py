"""Morph from the face in one scan to the face in another."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A", help="a scan or a photograph")
    parser.add_argument("b", type=Path, metavar="B", help="another")
    parser.add_argument(
        "--steps",
        type=options.create_integer_parser(2),
        required=True,
        metavar="N",
        help="meshes to write, both ends included",
    )
    parser.add_argument(
        "--bare", action="store_true", help="leave out the detail that the model cannot code"
    )
    parser.add_argument(
        "--only", choices=["identity", "expression"], help="change this, and keep the other as A's"
    )
    parser.add_argument(
        "--face",
        action="append",
        default=[],
        type=options.create_integer_parser(1),
        metavar="N",
        help="the face to take from a photograph of several people: one for both, or one for each",
    )
    options.add_output_directory(parser)
    options.add_mesh(parser)
    options.add_model(parser)


def run(arguments: Namespace) -> None:
    from app.cli.console import run_with_progress
    from core.models.bundle import load_model
    from core.tasks.interpolate import interpolate_scans

    steps = interpolate_scans(
        arguments.a,
        arguments.b,
        arguments.steps,
        arguments.out,
        load_model(arguments.model),
        component=arguments.only,
        raw_output=arguments.bare,
        overwrite=arguments.overwrite,
        mesh_kind=arguments.mesh,
        face_numbers=arguments.face,
    )
    report = run_with_progress(steps)
    print(f"Wrote {arguments.steps} meshes and their codes to {arguments.out}.")
    if report["reason"]:
        print(f"They need review: {report['reason']}.")
