"""`cross-validate`: train one run per fold of subjects, and score every subject once."""

import hashlib
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from core.datasets.dataset import Dataset, open_dataset
from core.datasets.examples import get_task_labels
from core.datasets.folds import create_fold_splits
from core.datasets.same_person import group_subjects, load_descriptors
from core.datasets.split import compute_digest
from core.errors import StudioError
from core.evaluation.comparison import ComparisonSummary, MetricOptions
from core.evaluation.config import CrossValidationConfig, EvaluationConfig
from core.evaluation.data_leakage import check_test_leakage
from core.evaluation.evaluator import EvaluationResult
from core.evaluation.figure_options import FigureOptions
from core.evaluation.fold_pooling import pool_comparisons
from core.evaluation.predictors import select_evaluation_pairs
from core.evaluation.report import check_report_outputs, write_report
from core.models.bundle import WEIGHTS_FILENAME, read_model, read_sources
from core.models.paths import get_bundle_directory, get_model_name
from core.progress import Progress, ProgressGenerator, scale_progress
from core.storage.atomic import create_directory_atomically
from core.storage.locks import acquire_write_lock
from core.storage.schemas.cross_validation import CROSS_VALIDATION_SCHEMA, CrossValidationManifest
from core.storage.versioned_json import read_versioned_json, write_versioned_json
from core.tasks.command_text import format_cross_validate_command
from core.tasks.evaluate import evaluate_methods, predict_pooled_pair
from core.tasks.parent_model import select_parent
from core.tasks.train import resume_training, train_model
from core.training.config import TrainingConfig, read_config_file, resolve_config
from core.training.method_spec import Overrides
from core.training.run_log import read_run_log

MANIFEST_KIND = "cross-validation"
TRAINING_FRACTION = 0.8
"""The approximate fraction of a fold's duration that its training takes."""


def run_cross_validation(
    config: CrossValidationConfig, options: MetricOptions, figure_options: FigureOptions
) -> ProgressGenerator[tuple[Path, ComparisonSummary]]:
    """Cross-validate, write the report beside the folds, and return its directory and summary."""
    output_directory, result = yield from cross_validate(config)
    summary = ComparisonSummary(result.comparison, options, figure_options)
    command = format_cross_validate_command(config, summary, output_directory)
    yield from write_report(summary, output_directory, command, overwrite=True)
    return output_directory, summary


def cross_validate(
    config: CrossValidationConfig,
) -> ProgressGenerator[tuple[Path, EvaluationResult]]:
    """Train the unfinished folds. Return their directory, and the pooled, picklable result."""
    yield Progress("Assigning the folds", 0)
    dataset = open_dataset(config.dataset_directory)
    file_overrides = read_config_file(config.config_path) if config.config_path else {}
    requested_overrides = {**file_overrides, **config.overrides}
    parent_directory, overrides = select_parent(
        config.parent, config.preset, requested_overrides, []
    )
    parent_architecture = (
        read_model(parent_directory).network.architecture if parent_directory else None
    )
    settings = resolve_config(config.preset, overrides, parent_architecture)
    splits = yield from scale_progress(
        _assign_folds(dataset, settings.task, config.fold_count), 0, 0
    )
    folds = [dataset.replace_split(split) for split in splits]
    parent_directory, overrides = select_parent(
        config.parent, config.preset, requested_overrides, folds
    )
    if parent_directory:
        _check_parent_is_independent(parent_directory, folds)
    manifest = _create_manifest(dataset, splits, config.preset, overrides, parent_directory)
    output_directory = _open_output_directory(config, manifest, settings)

    evaluations = []
    comparisons = []
    with acquire_write_lock(output_directory):
        for index, split in enumerate(splits):
            run_directory = output_directory / f"fold-{index + 1}" / settings.method
            start, middle, end = (index + np.array([0, TRAINING_FRACTION, 1])) / len(splits)
            title = f"Fold {index + 1} of {len(splits)}"
            if read_run_log(run_directory).state != "finished":
                yield Progress(title, start, f"{title}: training")
                if (run_directory / "run.json").exists():
                    training = resume_training(
                        dataset.directory, run_directory, config.device, split=split
                    )
                else:
                    training = train_model(
                        dataset.directory,
                        run_directory,
                        overrides,
                        config.preset,
                        parent_directory,
                        config.device,
                        split=split,
                    )
                yield from scale_progress(training, start, middle)
            evaluation = EvaluationConfig(
                dataset.directory,
                (run_directory,),
                sample_count=0,
                include_surface_errors=config.include_surface_errors,
                split=split,
            )
            result = yield from scale_progress(evaluate_methods(evaluation), middle, end)
            evaluations.append(evaluation)
            comparisons.append(result.comparison)
    comparison = pool_comparisons(comparisons)
    predict_pair = partial(predict_pooled_pair, evaluations, comparison.fold_pair_counts)
    return output_directory, EvaluationResult(comparison, predict_pair)


def _assign_folds(
    dataset: Dataset, task: str, fold_count: int
) -> ProgressGenerator[list[dict[str, str]]]:
    """Return each fold's split. Subjects whose scans look like one person share a fold."""
    unsplit = dataset.replace_split(dict.fromkeys(dataset.split, "train"))
    pairs = select_evaluation_pairs(unsplit, "train", task, get_task_labels(unsplit, task))
    groups = []
    if dataset.preprocessing:  # synthetic subjects are distinct by construction
        groups = group_subjects((yield from load_descriptors(dataset)))
    subjects = {entry.subject for entry in dataset.entries}
    scorable_subjects = {target.subject for _, target, _ in pairs}
    return create_fold_splits(subjects, scorable_subjects, groups, fold_count)


def _check_parent_is_independent(parent_directory: Path, folds: Sequence[Dataset]) -> None:
    """Raise StudioError if the parent model is known to have seen any subject of the dataset."""
    sources = read_sources(parent_directory)
    if any(source.dataset_id == folds[0].id for source in sources) or any(
        check_test_leakage(sources, parent_directory, fold) == "seen" for fold in folds
    ):
        raise StudioError(
            f"{get_model_name(parent_directory)} was trained on subjects of {folds[0].directory}, "
            "whom the folds would test; start from another model, or from scratch."
        )


def _create_manifest(
    dataset: Dataset,
    splits: list[dict[str, str]],
    preset: str | None,
    overrides: Overrides,
    parent_directory: Path | None,
) -> CrossValidationManifest:
    entries = [
        (entry.key, entry.subject, entry.label, entry.quality, entry.fingerprint)
        for entry in dataset.entries
        if entry.is_usable
    ]
    parent_hash = None
    if parent_directory:
        weights = (get_bundle_directory(parent_directory) / WEIGHTS_FILENAME).read_bytes()
        parent_hash = hashlib.sha256(weights).hexdigest()
    return CrossValidationManifest(
        dataset_id=dataset.id,
        entries_hash=compute_digest(repr(entries)),
        overrides=dict(overrides),
        preset=preset,
        parent=get_model_name(parent_directory) if parent_directory else None,
        parent_hash=parent_hash,
        splits=splits,
    )


def _open_output_directory(
    config: CrossValidationConfig, manifest: CrossValidationManifest, settings: TrainingConfig
) -> Path:
    """Return the directory of `manifest`, after creating it if it is new.

    The default is the first `runs/<dataset>-<task>-<K>-folds-<number>` that is new or resumable.
    """
    document = CROSS_VALIDATION_SCHEMA.serialize(manifest)

    def has_manifest(directory: Path) -> bool:
        return (directory / f"{MANIFEST_KIND}.json").exists()

    def find_changed_keys(directory: Path) -> list[str]:
        stored = read_versioned_json(directory, MANIFEST_KIND)
        return [key for key, value in document.items() if stored.get(key) != value]

    dataset_directory = config.dataset_directory.resolve()
    prefix = f"{dataset_directory.name}-{settings.task}-{config.fold_count}-folds"
    candidates = (dataset_directory.parent / "runs" / f"{prefix}-{number}" for number in count(1))
    directory = config.output_directory or next(
        path
        for path in candidates
        if not path.exists() or (has_manifest(path) and not find_changed_keys(path))
    )
    if not has_manifest(directory):
        with create_directory_atomically(directory) as temporary_directory:
            write_versioned_json(temporary_directory, MANIFEST_KIND, document)
    elif changed_keys := find_changed_keys(directory):
        raise StudioError(
            f"{directory} was started with other values of: {', '.join(changed_keys)}. "
            "Repeat its command to resume it, or write to a new directory."
        )
    check_report_outputs(directory, overwrite=True)
    return directory
