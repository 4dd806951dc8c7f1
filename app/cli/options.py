"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.tasks.batch import ScanBatch


def create_integer_parser(minimum: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise ArgumentTypeError(f"needs a whole number of at least {minimum}, not {text!r}")
        return int(text)

    return parse_integer


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace earlier results, and no other file"
    )


def add_output_directory(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    add_overwrite(parser)


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=Path, help="a run or model directory (default: the starter)"
    )


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--seed",
        type=create_integer_parser(0),
        default=0,
        help="the same seed gives the same faces",
    )


def add_split(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--split",
        metavar="TRAIN/TEST",
        help="percentages of a new dataset's subjects, such as 70/30, or 60/10/30 with validation "
        "in the middle (default: 85/15)",
    )


def add_task(parser: ArgumentParser, help_text: str) -> None:
    parser.add_argument("--task", choices=["represent", "enhance", "expression"], help=help_text)


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", default="auto", metavar="D", help="cpu, cuda, mps (default: the best)"
    )


def add_samples(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--samples",
        type=create_integer_parser(0),
        default=10_000,
        metavar="N",
        help="faces to draw for specificity (default: %(default)s)",
    )


def add_mesh(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--mesh",
        choices=["template", "scan", "head"],
        default="template",
        help="template (default): the face, as PLY; scan: the input's own surface and texture, "
        "deformed, as GLB; head: a whole head, as GLB",
    )


def add_scans(parser: ArgumentParser, help_text: str = "files or directories") -> None:
    parser.add_argument("scans", type=Path, nargs="+", metavar="SCAN", help=help_text)
    add_output_directory(parser)
    add_mesh(parser)
    add_registration(parser)


def add_scans_or_photographs(parser: ArgumentParser) -> None:
    add_scans(parser, "files or directories of scans, or photographs (JPEG, PNG, WebP)")
    parser.add_argument(
        "--face",
        type=create_integer_parser(1),
        metavar="N",
        help="the face to take from a photograph of several people, from 1 at the left",
    )


def create_scan_batch(arguments: Namespace) -> "ScanBatch":
    """Collect the arguments of `add_scans_or_photographs`; `--face` and `--mesh` are optional."""
    from core.tasks.batch import ScanBatch

    return ScanBatch(
        input_paths=arguments.scans,
        output_directory=arguments.out,
        method=arguments.method,
        unit=arguments.unit,
        landmarks_path=arguments.landmarks,
        overwrite=arguments.overwrite,
        accepts_photographs="face" in arguments,
        face_number=vars(arguments).get("face"),
        mesh_kind=vars(arguments).get("mesh", ScanBatch.mesh_kind),
    )


def add_unit(parser: ArgumentParser) -> None:
    parser.add_argument("--unit", choices=["mm", "cm", "m", "um"], help="(default: recognise it)")


def add_registration(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        choices=["basis", "nicp", "rawscan"],
        help="basis (default), the paper's nicp, or rawscan: one pass of a network",
    )
    add_unit(parser)
    parser.add_argument(
        "--landmarks",
        type=Path,
        metavar="PATH",
        help="your own (iBUG's 68, FLAME's 51, or three or more with names): a file, or a "
        "directory of files named after the scans",
    )


def add_template(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--template",
        type=Path,
        metavar="T",
        help="your own mesh, or a dataset or model whose template to use",
    )


def add_files(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", type=Path, nargs="*", metavar="FILE", help="scans or photographs to open"
    )
    add_model(parser)
