"""Detect whether a model was trained on a dataset's test subjects."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from core.datasets.dataset import Dataset, open_dataset
from core.datasets.same_person import (
    calibrate_threshold,
    find_matches,
    load_descriptors,
    select_split_scans,
)
from core.datasets.split import compute_split_hash, extend_split
from core.errors import StudioError
from core.models.model import DatasetProvenance
from core.models.paths import read_dataset_directories
from core.progress import finish
from core.synthetic.subject_names import format_subject_name


def check_test_leakage(
    sources: Sequence[DatasetProvenance], model_directory: Path, test_dataset: Dataset
) -> str:
    """Return `held out`, `seen` or `unknown`: the worst over a model's `sources`.

    These include the datasets of the models that it was fine-tuned from.
    """
    datasets_by_id = {}
    for dataset_directory in read_dataset_directories(model_directory):
        with suppress(StudioError):
            dataset = open_dataset(dataset_directory)
            datasets_by_id[dataset.id] = dataset
    datasets_by_id[test_dataset.id] = test_dataset
    statuses = {
        _classify_leakage(provenance, datasets_by_id.get(provenance.dataset_id), test_dataset)
        for provenance in sources
    }
    return next((status for status in ("seen", "unknown") if status in statuses), "held out")


def _classify_leakage(
    provenance: DatasetProvenance, training_dataset: Dataset | None, test_dataset: Dataset
) -> str:
    """`training_dataset` is the dataset that `provenance` names, or None if it is unavailable."""
    is_synthetic = test_dataset.preprocessing is None
    if provenance.split_hash == test_dataset.split_hash or provenance.is_synthetic != is_synthetic:
        return "held out"
    if match := re.match(r"synth-(\d+)-(\d{1,6})-", provenance.dataset_id):
        seed, subject_count = map(int, match.groups())
        split = extend_split(
            {}, (format_subject_name(seed, index) for index in range(subject_count))
        )
        if compute_split_hash(split) == provenance.split_hash:
            return "seen" if _has_training_subject(split, test_dataset) else "held out"
        # The model had a custom split, in which any of these subjects may have been for training.
        if not _has_training_subject(dict.fromkeys(split, "train"), test_dataset):
            return "held out"
    if training_dataset is None or not training_dataset.is_split_compatible(provenance.split_hash):
        return "unknown"
    if training_dataset is test_dataset:
        return "held out"
    if _has_training_subject(training_dataset.split, test_dataset):
        return "seen"
    # Disjoint names do not prove disjoint subjects: two datasets may name one person differently.
    return "seen" if _has_matching_face(training_dataset, test_dataset) else "unknown"


def _has_training_subject(training_split: dict[str, str], test_dataset: Dataset) -> bool:
    """Return whether `training_split` assigns a test subject's name to training or validation."""
    return any(
        training_split.get(entry.subject, "test") != "test"
        for entry in test_dataset.get_split_entries("test")
    )


def _has_matching_face(training_dataset: Dataset, test_dataset: Dataset) -> bool:
    """Return whether a test scan of `test_dataset` matches a training scan of the other."""
    training_descriptors = finish(load_descriptors(training_dataset))
    test_descriptors = finish(load_descriptors(test_dataset))
    matches = find_matches(
        select_split_scans(test_descriptors, test_dataset.split, test=True),
        select_split_scans(training_descriptors, training_dataset.split, test=False),
        max(calibrate_threshold(training_descriptors), calibrate_threshold(test_descriptors)),
    )
    return any(match.entry.is_usable for match in matches)
