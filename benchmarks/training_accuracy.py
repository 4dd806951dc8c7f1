"""The test error of each task. Finished runs are cached in `--work`.

The experiments `curved` and `expression` need `--shared`, and run only when named. The others
need `--ict`.
"""

import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.registration_scores import score_registrations
from benchmarks.shared_tools import add_shared_option
from benchmarks.simulated_scans import add_ict_option, write_scans
from core.datasets.dataset import Dataset, Entry, open_dataset
from core.datasets.examples import get_task_labels, select_best_quality_entries
from core.errors import NoFaceError
from core.evaluation.evaluator import Evaluator
from core.evaluation.predictors import EvaluatedMethod, create_model_method
from core.io.meshes import read_mesh, write_mesh
from core.mesh.mesh import Mesh
from core.models.bundle import load_for, read_model
from core.models.paths import PRETRAINED_MODEL_DIRECTORY
from core.progress import finish
from core.registration.register import register
from core.tasks.batch import ResultWriter
from core.tasks.prepare import PrepareOptions, prepare_dataset
from core.tasks.register import write_registered_mesh
from core.tasks.train import train_model
from core.tasks.translate import Translator
from core.training.run_log import read_run_log

PAPER_CPU_OVERRIDES: dict[str, Any] = {
    "width": 12,
    "map_size": 64,
    "levels": 4,
    "pretrain_batch": 8,
    "adversarial_batch": 8,
    "pretrain_rate": 6e-4,
    "adversarial_rate": 5e-5,
    "decay": 0.11,
    "minutes": 5,
}
"""A narrow `paper`. Learning rates are higher, since it takes a few thousand steps, not 72,000."""


def train_once(
    args: Namespace, dataset: Path, name: str, overrides: dict[str, Any], **options: Any
) -> Path:
    """Train unless run `name` exists, and print the best validation error after each stage.

    Protection is off, so that every method sees the same data; benchmarks.privacy measures it.
    """
    run = args.work / "runs" / name
    if not run.exists():
        start_time = time.perf_counter()
        finish(train_model(dataset, run, overrides | {"protect_subjects": False}, **options))
        print(f"{name}: {(time.perf_counter() - start_time) / 60:.1f} minutes in total")
    best_mm = np.inf
    best_by_stage = {}
    for record in read_run_log(run).validation_records:
        best_mm = min(best_mm, record["validation_mm"])
        best_by_stage[record["stage"]] = best_mm
    summary = ", ".join(f"{stage} {error_mm:.4f}" for stage, error_mm in best_by_stage.items())
    print(f"{name}: validation {summary}")
    return run


def print_test_errors(evaluator: Evaluator, *methods: EvaluatedMethod | Path) -> None:
    for method in methods:
        if isinstance(method, Path):
            method = create_model_method(method.name, read_model(method))
        errors = finish(evaluator.score_method(method)).errors
        print(
            f"  test, {method.name}: {errors['mm'].distribution.mean:.4f} mm, "
            f"{errors['degrees'].distribution.mean:.2f} degrees",
            flush=True,
        )


def create_evaluator(directory: Path, task: str = "represent") -> Evaluator:
    dataset = open_dataset(directory)
    return Evaluator(dataset, task, get_task_labels(dataset, task))


def select_neutral_entries(dataset: Dataset) -> list[Entry]:
    return [entry for entry in dataset.entries if entry.label == "neutral"]


def measure_code_sizes(args: Namespace) -> None:
    dataset = datasets.get_scanned_dataset(args)
    evaluator = create_evaluator(dataset)
    baselines = evaluator.baselines
    for latent in (8, 32, 128):
        run = train_once(args, dataset, f"scanned-{latent}", {"latent": latent, "minutes": 2})
        print_test_errors(evaluator, run, baselines.fit_pca(latent))
    overrides = {"latent": 32, "minutes": 1, "width": 0}
    run = train_once(args, dataset, "scanned-32-no-convolutions", overrides)
    print_test_errors(evaluator, run, baselines.fit_pca(), baselines.create_mean_shape_baseline())


def measure_curved_data(args: Namespace) -> None:
    dataset = datasets.get_subset(
        datasets.get_curved_dataset(args), args.work / "curved-neutral", select_neutral_entries
    )
    evaluator = create_evaluator(dataset)
    run = train_once(args, dataset, "curved", {"latent": 16})
    print_test_errors(evaluator, run, evaluator.baselines.fit_pca(16))
    run = train_once(args, dataset, "curved-no-convolutions", {"latent": 16, "width": 0})
    print_test_errors(evaluator, run)


def measure_expression(args: Namespace) -> None:
    dataset = datasets.get_curved_dataset(args)
    evaluator = create_evaluator(dataset, "expression")
    baselines = evaluator.baselines
    overrides = {
        "task": "expression",
        "bottleneck_steps": 10_000,
        "pretrain_epochs": 4,
        "adversarial_epochs": 1,
    }
    run = train_once(args, dataset, "expression", overrides)
    print_test_errors(evaluator, run, baselines.fit_ridge(), baselines.fit_mean_offset())
    run = train_once(args, dataset, "expression-no-convolutions", overrides | {"width": 0})
    print_test_errors(evaluator, run)


def measure_longer_training(args: Namespace) -> None:
    """Test whether a normal loss, or more time at a higher rate, makes the convolutions useful."""
    dataset = datasets.get_scanned_dataset(args)
    evaluator = create_evaluator(dataset)
    base_overrides = {"latent": 32, "bottleneck_steps": 0}
    variants = {
        "normals": {"lambda_normal": 3.0, "minutes": 2},
        "longer": {"pretrain_rate": 5e-4, "minutes": 4},
    }
    for name, overrides in variants.items():
        run = train_once(args, dataset, f"scanned-32-{name}", base_overrides | overrides)
        print_test_errors(evaluator, run)


def measure_paper_preset(args: Namespace) -> None:
    dataset = datasets.get_scanned_dataset(args)
    evaluator = create_evaluator(dataset)
    overrides = PAPER_CPU_OVERRIDES | {"adversarial_epochs": 60}
    run = train_once(args, dataset, "paper", overrides, preset="paper")
    print_test_errors(evaluator, run, evaluator.baselines.create_mean_shape_baseline())


def measure_absolute_positions(args: Namespace) -> None:
    dataset = datasets.get_scanned_dataset(args)
    overrides = PAPER_CPU_OVERRIDES | {"adversarial_epochs": 60, "offsets": False}
    run = train_once(args, dataset, "paper-positions", overrides, preset="paper")
    print_test_errors(create_evaluator(dataset), run)


def measure_overfitting(args: Namespace) -> None:
    """Train on 16 shapes. Without validation subjects, validation uses the training set."""
    dataset = datasets.get_subset(
        datasets.get_scanned_dataset(args),
        args.work / "sixteen",
        lambda source: select_best_quality_entries(source, "train")[::4][:16],
    )
    overrides = PAPER_CPU_OVERRIDES | {"method": "ae", "pretrain_batch": 4, "pretrain_rate": 1e-3}
    train_once(args, dataset, "overfit", overrides, preset="paper")


def measure_enhancement(args: Namespace) -> None:
    dataset = datasets.get_paired_dataset(args)
    run = train_once(args, dataset, "enhance", {"task": "enhance", "minutes": 2})
    linear_run = train_once(
        args, dataset, "enhance-no-convolutions", {"task": "enhance", "minutes": 1, "width": 0}
    )
    writers: dict[str, ResultWriter] = {
        "trained": Translator(read_model(run)).write_result,
        "no-convolutions": Translator(read_model(linear_run)).write_result,
        "starter": Translator(load_for("enhance")).write_result,
        "registration": write_registered_mesh,
    }
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        scan_paths = write_scans(
            args.ict, directory, subject_count=20, seed=61, qualities=["lo"], random_pose=True
        )
        for path in scan_paths:
            with suppress(NoFaceError):  # A missing result is scored as failed.
                registration = register(read_mesh(path))
                for name, write_result in writers.items():
                    write_result(registration, directory / name / path.name, None)
        for name in writers:
            scores = score_registrations(directory, directory / name)
            print(f"  new subjects, {name}:", scores, flush=True)


def measure_fine_tuning(args: Namespace) -> None:
    """Train on the small dataset, and test on the scanned dataset's larger test split."""
    dataset = datasets.get_small_dataset(args)
    pretrained = PRETRAINED_MODEL_DIRECTORY / "represent"
    tuned_run = train_once(args, dataset, "fine-tuned", {"minutes": 1}, start_from=pretrained)
    pca_run = train_once(args, dataset, "small-pca", {"method": "pca", "latent": 128})
    test_dataset = datasets.get_subset(
        datasets.get_scanned_dataset(args), args.work / "scanned-neutral", select_neutral_entries
    )
    print_test_errors(create_evaluator(test_dataset), tuned_run, pca_run, pretrained)


def measure_large_template(args: Namespace) -> None:
    dataset = args.work / "large"
    if not dataset.exists():
        source = open_dataset(datasets.get_scanned_dataset(args))
        template = source.template
        upsampling, triangles = datasets.build_upsampling(
            template.triangles, len(template.vertices)
        )
        mesh_directory = args.work / "large-raw"
        for entry in select_best_quality_entries(source, "train")[:120]:
            mesh = Mesh(upsampling @ source.load_shape(entry)[0], triangles)
            write_mesh(mesh_directory / entry.file, mesh)
        finish(prepare_dataset(mesh_directory, dataset, PrepareOptions(registered=True)))
    evaluator = create_evaluator(dataset)
    baselines = evaluator.baselines
    print(len(baselines.mean_shape), "vertices")
    run = train_once(args, dataset, "large", {"minutes": 1, "latent": 32})
    print_test_errors(evaluator, run, baselines.fit_pca(32), baselines.create_mean_shape_baseline())


ICT_EXPERIMENTS = {
    "code_sizes": measure_code_sizes,
    "longer": measure_longer_training,
    "paper": measure_paper_preset,
    "positions": measure_absolute_positions,
    "overfit": measure_overfitting,
    "enhance": measure_enhancement,
    "fine_tune": measure_fine_tuning,
    "large_template": measure_large_template,
}
EXPERIMENTS = ICT_EXPERIMENTS | {"curved": measure_curved_data, "expression": measure_expression}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "experiments", nargs="*", default=list(ICT_EXPERIMENTS), help=", ".join(EXPERIMENTS)
    )
    add_ict_option(parser, required=False)
    add_shared_option(parser)
    parser.add_argument("--work", type=Path, default=Path("build/learning"))
    args = parser.parse_args()
    for name in args.experiments:
        EXPERIMENTS[name](args)


if __name__ == "__main__":
    main()
