"""Choose and load the shapes of a dataset for a group analysis."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from core.datasets.columns import format_value, load_columns
from core.datasets.dataset import Dataset
from core.errors import StudioError
from core.morphometrics.statistics.config import AnalysisConfig, SampleConfig
from core.morphometrics.statistics.procrustes import PROGRESS_INTERVAL
from core.morphometrics.statistics.sample import (
    MIN_SHAPE_COUNT,
    SampleMetadata,
    ShapeSample,
    create_sample,
)
from core.morphometrics.statistics.selection import ScanSelection, format_count, format_list
from core.progress import Progress, ProgressGenerator, scale_progress

UNKNOWN_UNIT_REASON = "the scans' unit is unknown, so lengths in mm assume an adult's face"


def load_dataset_sample(
    dataset: Dataset, config: AnalysisConfig, table: Path | None = None
) -> ProgressGenerator[ShapeSample]:
    """Return the aligned shapes that `config` selects. `table` adds columns to the dataset's."""
    yield Progress("Reading the shapes", 0)
    columns = load_columns(dataset, table)
    subjects = map(format_value, columns["subject"].values)
    named_entries = [
        replace(entry, subject=subject)
        for entry, subject in zip(dataset.entries, subjects, strict=True)
    ]
    dataset = replace(dataset, entries=named_entries)
    selection = ScanSelection(len(dataset.entries))
    selection.keep_scans(
        [entry.is_usable for entry in dataset.entries],
        f"with no usable shape ({dataset.format_unusable_counts()})",
    )
    selection.apply_filters(columns, config.filters)
    _select_comparable_scans(selection, dataset, config.sample_config)
    has_size = _select_sized_scans(selection, dataset, config.remove_size)
    selection.require_scans(MIN_SHAPE_COUNT)
    entries = [dataset.entries[index] for index in selection.indices]
    shapes = np.empty((len(entries), *dataset.template.vertices.shape), np.float32)
    scanned = np.empty(shapes.shape[:2], bool)
    for index, entry in enumerate(entries):
        if index % PROGRESS_INTERVAL == 0:
            yield Progress("Reading the shapes", 0.2 * index / len(entries))
        shapes[index], scanned[index] = dataset.load_shape(entry)
    has_known_unit = any(entry.unit != "unknown" for entry in entries)
    review_reasons = [] if has_known_unit else [UNKNOWN_UNIT_REASON]
    if doubtful := [entry.name for entry in entries if entry.status == "review"]:
        review_reasons.append(
            f"the registration of {format_count(len(doubtful), 'scan')} needs a review "
            f"({format_list(doubtful)})"
        )
    metadata = SampleMetadata(
        name=dataset.directory.resolve().name,
        config=config.sample_config,
        template=dataset.template,
        entries=entries,
        columns={name: column.select_rows(selection.indices) for name, column in columns.items()},
        source_directory=Path(dataset.preprocessing.source) if dataset.preprocessing else None,
        is_simulated=dataset.preprocessing is None,
        has_known_unit=has_known_unit,
        notes=selection.notes,
        review_reasons=review_reasons,
    )
    sample = create_sample(metadata, shapes, scanned, np.array(has_size)[selection.indices])
    return (yield from scale_progress(sample, 0.2, 1))


def _select_comparable_scans(
    selection: ScanSelection, dataset: Dataset, config: SampleConfig
) -> None:
    """Leave out expressions and low-quality duplicates, unless the analysis is about them."""
    entries = dataset.entries
    labels = sorted({entries[index].label for index in selection.indices})
    if not config.keep_all_labels and "neutral" in labels:
        is_neutral = [entry.label == "neutral" for entry in entries]
        selection.keep_scans(is_neutral, "whose label is not neutral")
    elif not config.keep_all_labels and len(labels) > 1:
        selection.notes.append(f"No scan is neutral, so labels are mixed: {format_list(labels)}.")
    if not config.keep_all_qualities:
        selected = [entries[index] for index in selection.indices]
        with_high = {(entry.subject, entry.label) for entry in selected if entry.quality == "hi"}
        selection.keep_scans(
            [
                entry.quality == "hi" or (entry.subject, entry.label) not in with_high
                for entry in entries
            ],
            "of low quality, where the subject has one of high quality",
        )


def _select_sized_scans(
    selection: ScanSelection, dataset: Dataset, remove_size: bool
) -> list[bool]:
    """Return whether each entry's size is comparable. Unless `remove_size`, keep only those."""
    has_size = [entry.unit != "unknown" for entry in dataset.entries]
    if selection.indices and not any(has_size[index] for index in selection.indices):
        if dataset.preprocessing and dataset.preprocessing.registered:
            return [True] * len(has_size)  # they share `unknown_unit_mm`
        if not remove_size:
            raise StudioError(
                "The unit of every scan is unknown, so their sizes cannot be compared; remove "
                "size (--remove-size), or prepare the scans with --unit."
            )
    if not remove_size:
        selection.keep_scans(has_size, "of unknown unit, since size is kept")
    return has_size
