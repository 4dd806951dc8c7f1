"""Train 3DFaceGAN or a baseline on a dataset, or rawscan on a directory of raw scans."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from app.cli import options
from core.progress import finish
from core.training.method_spec import SETTING_FLAGS, Overrides


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "dataset", type=Path, metavar="DATASET", help="for rawscan, any directory of scans"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run directory")
    parser.add_argument("--resume", action="store_true", help="continue RUN with its own settings")
    add_training_options(parser)


def add_training_options(parser: ArgumentParser) -> None:
    options.add_task(
        parser, "represent (default) faces, enhance low-quality scans, or change the expression"
    )
    parser.add_argument("--method", help=_format_method_help())
    parser.add_argument(
        "--preset", choices=["compact", "paper"], help="compact (default) suits a CPU"
    )
    parser.add_argument(
        "--latent", type=options.create_integer_parser(1), metavar="N", help="the latent dimension"
    )
    run_limit = parser.add_mutually_exclusive_group()
    run_limit.add_argument("--minutes", type=float, metavar="M", help="train for this long")
    run_limit.add_argument(
        "--steps",
        type=options.create_integer_parser(1),
        metavar="N",
        help="train on this many batches",
    )
    parser.add_argument("--seed", type=options.create_integer_parser(0), metavar="S")
    parser.add_argument(
        "--from",
        dest="parent",
        metavar="MODEL",
        help="fine-tune this run or model, or `starter` (the default with few subjects); "
        "`scratch` selects none",
    )
    options.add_device(parser)
    parser.add_argument("--config", type=Path, metavar="FILE.toml", help="any other settings")


def collect_overrides(arguments: Namespace) -> Overrides:
    flag_values = {name: getattr(arguments, name) for name in SETTING_FLAGS}
    return {name: value for name, value in flag_values.items() if value is not None}


def run(arguments: Namespace) -> None:
    from app.cli.console import run_with_progress
    from core.tasks.train import run_training

    training = run_training(
        arguments.dataset,
        arguments.out,
        overrides=collect_overrides(arguments),
        config_path=arguments.config,
        preset=arguments.preset,
        parent=arguments.parent or None,
        should_resume=arguments.resume,
        device=arguments.device,
    )
    if os.getenv("RANK", "0") != "0":  # under torchrun, only rank 0 prints
        finish(training)
        return
    result = run_with_progress(training)
    exclusions = f" (left out: {result.exclusion_summary})" if result.exclusion_summary else ""
    validation_set = (
        "the validation subjects" if result.has_validation_subjects else "the training set"
    )
    print(
        f"Trained on {result.scan_count} faces{exclusions}. "
        f"The model in {arguments.out} has an error of {result.validation_error_mm:.3f} mm "
        f"on {validation_set}."
    )
    if notice := result.privacy.get_notice():
        print(notice)


def _format_method_help() -> str:
    from core.training.methods import get_methods

    names: dict[str, list[str]] = {"main": [], "ablation": [], "baseline": []}
    for method in get_methods().values():
        names[method.category].append(method.name)
    default_name, *other_names = names["main"]
    return (
        f"{default_name} (default); {', '.join(other_names)}; "
        f"an ablation: {', '.join(names['ablation'])}; "
        f"or a baseline: {', '.join(names['baseline'])}"
    )
