"""Jobs of the Evaluate workspace. They import slow libraries lazily, off the GUI thread."""

from pathlib import Path
from typing import TYPE_CHECKING

from core.evaluation.config import CrossValidationConfig, EvaluationConfig
from core.evaluation.landmark_errors import LandmarkErrors
from core.progress import Progress, ProgressGenerator

if TYPE_CHECKING:
    from core.evaluation.evaluator import EvaluationResult

BUILT_IN_SEED = 2020
"""The built-in test set's seed. Its subjects are not in the pretrained models' training data."""


def run_evaluation(
    config: EvaluationConfig, use_built_in_dataset: bool
) -> "ProgressGenerator[EvaluationResult]":
    """Evaluate `config`. With `use_built_in_dataset`, first synthesize the dataset if missing."""
    yield Progress("Evaluating", 0)
    from core.tasks.evaluate import evaluate_methods
    from core.tasks.synth import synthesize_dataset

    if use_built_in_dataset and not config.dataset_directory.exists():
        if config.task == "enhance":
            yield from synthesize_dataset(
                config.dataset_directory, 40, ["candid"], BUILT_IN_SEED, low_quality=True
            )
        else:
            yield from synthesize_dataset(
                config.dataset_directory, 100, ["neutral", "happiness", "surprise"], BUILT_IN_SEED
            )
    return (yield from evaluate_methods(config))


def cross_validate(
    config: CrossValidationConfig,
) -> "ProgressGenerator[tuple[Path, EvaluationResult]]":
    """This trains, so never call it in the window's process."""
    from core.tasks.cross_validate import cross_validate

    return (yield from cross_validate(config))


def compare_registrations(
    scan_directory: Path | None, landmark_directory: Path | None, model_directories: list[Path]
) -> ProgressGenerator[LandmarkErrors]:
    from core.tasks.compare import compare_registrations

    return (yield from compare_registrations(scan_directory, landmark_directory, model_directories))


def write_comparison(errors: LandmarkErrors, output_directory: Path) -> ProgressGenerator[None]:
    yield Progress("Writing the comparison", 0)
    from core.tasks.compare import write_comparison

    yield from write_comparison(errors, output_directory)
