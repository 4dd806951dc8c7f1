"""Draw new faces from a model."""

from argparse import ArgumentParser, Namespace

from app.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--count", type=options.create_integer_parser(1), required=True, metavar="N"
    )
    parser.add_argument("--label", help="such as happiness (default: any)")
    parser.add_argument(
        "--unusual",
        type=float,
        default=1.0,
        metavar="U",
        help="0 gives the average face, and 1 (default) the spread of the training faces",
    )
    options.add_seed(parser)
    options.add_output_directory(parser)
    options.add_mesh(parser)
    options.add_model(parser)


def run(arguments: Namespace) -> None:
    from app.cli.console import run_with_progress
    from core.models.bundle import load_model
    from core.tasks.generate import generate_faces

    steps = generate_faces(
        arguments.count,
        arguments.out,
        load_model(arguments.model),
        label=arguments.label,
        seed=arguments.seed,
        std_scale=arguments.unusual,
        overwrite=arguments.overwrite,
        mesh_kind=arguments.mesh,
    )
    print(f"Wrote {len(run_with_progress(steps))} meshes and their codes to {arguments.out}.")
