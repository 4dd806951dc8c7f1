"""Give each scan another expression."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import options
from core.errors import StudioError


def add_arguments(parser: ArgumentParser) -> None:
    options.add_scans_or_photographs(parser)
    parser.add_argument(
        "--label",
        action="append",
        default=[],
        metavar="L",
        help="such as happiness; repeat it to mix labels",
    )
    parser.add_argument(
        "--strength",
        action="append",
        type=float,
        metavar="S",
        help="from 0 to 2 (default 1): one for all labels, or one for each",
    )
    options.add_model(parser)
    swap = parser.add_mutually_exclusive_group()
    swap.add_argument("--take-off", action="store_true", help="take each scan's expression off")
    swap.add_argument(
        "--expression-of",
        type=Path,
        metavar="SCAN",
        help="give each scan the expression of this one",
    )
    parser.add_argument(
        "--rawscan-model", type=Path, metavar="MODEL", help="do either with this model"
    )
    parser.add_argument("--enhance", action="store_true", help="clean up each scan first")
    parser.add_argument(
        "--enhance-model", type=Path, metavar="MODEL", help="do that with this model"
    )
    parser.add_argument(
        "--bare", action="store_true", help="the model's output, without the person's own detail"
    )


def run(arguments: Namespace) -> int:
    from app.cli.console import run_batch
    from core.tasks.translate import TranslationOptions, translate_scans

    translation = TranslationOptions(
        strengths=_pair_strengths(arguments.label, arguments.strength or [1.0]),
        model_path=arguments.model,
        remove_expression=arguments.take_off,
        expression_source_path=arguments.expression_of,
        rawscan_model_path=arguments.rawscan_model,
        enhance=arguments.enhance,
        enhancement_model_path=arguments.enhance_model,
        raw_output=arguments.bare,
    )
    return run_batch(translate_scans(options.create_scan_batch(arguments), translation))


def _pair_strengths(labels: list[str], strengths: list[float]) -> dict[str, float]:
    labels = [label.lower() for label in labels]
    if len(strengths) not in (1, len(labels)) or len(set(labels)) < len(labels):
        raise StudioError(
            "Give each --label once, and one --strength for all or one for each; "
            f"there are {len(labels)} labels and {len(strengths)} strengths."
        )
    return dict(zip(labels, strengths * len(labels), strict=False))
