"""Load the landmarks of a TPS file, and a table about its specimens, for a group analysis."""

from pathlib import Path

import numpy as np

from core.datasets.columns import Column, index_records, join_records
from core.datasets.dataset import Entry
from core.datasets.name_tokens import get_subject_key
from core.datasets.subject_table import read_records
from core.errors import StudioError
from core.io.tps import Specimen, read_tps
from core.mesh.mesh import Array
from core.morphometrics.statistics.config import AnalysisConfig
from core.morphometrics.statistics.sample import (
    MIN_SHAPE_COUNT,
    SampleMetadata,
    ShapeSample,
    create_sample,
)
from core.morphometrics.statistics.selection import ScanSelection
from core.progress import Progress, ProgressGenerator

KEY_COLUMNS = ("id", "path", "subject")
"""The first of these that a table has names the specimens."""


def load_landmark_sample(
    path: Path, config: AnalysisConfig, table: Path | None = None
) -> ProgressGenerator[ShapeSample]:
    """Return the aligned specimens that `config` selects, in the file's own unit."""
    yield Progress(f"Reading {path.name}", 0)
    specimens = read_tps(path)
    names = _choose_names(specimens)
    columns = _read_specimen_table(table, specimens, names) if table else {}
    subjects = columns["subject"].values if "subject" in columns else [None] * len(names)
    entries = [
        Entry(str(subject or name), key=name, status="ok", unit="unknown")
        for name, subject in zip(names, subjects, strict=True)
    ]
    shapes = _stack_points(specimens, path)
    is_present = np.isfinite(shapes).all(axis=2)
    selection = ScanSelection(len(specimens))
    selection.apply_filters(columns, config.filters)
    has_scale = [specimen.scale is not None for specimen in specimens]
    has_size = has_scale if any(has_scale) else [True] * len(specimens)
    if not config.remove_size:
        selection.keep_scans(has_size, "with no SCALE, since size is kept")
    selection.require_scans(MIN_SHAPE_COUNT)
    indices = selection.indices
    metadata = SampleMetadata(
        name=path.name,
        config=config.sample_config,
        template=None,
        entries=[entries[index] for index in indices],
        columns={name: column.select_rows(indices) for name, column in columns.items()},
        has_known_unit=False,
        is_planar=specimens[0].points.shape[1] == 2,
        notes=selection.notes,
    )
    return (
        yield from create_sample(
            metadata,
            np.nan_to_num(shapes[indices]),
            is_present[indices],
            np.array(has_size)[indices],
        )
    )


def _choose_names(specimens: list[Specimen]) -> list[str]:
    """Return the IDs, or the image names, or numbers from 1: the first that are all distinct."""
    for names in ([item.id for item in specimens], [item.image for item in specimens]):
        if all(names) and len(set(names)) == len(names):
            return names
    # A repeated ID is one subject's repeated measurement, which numbers would hide.
    return [item.id or item.image or str(number) for number, item in enumerate(specimens, 1)]


def _stack_points(specimens: list[Specimen], path: Path) -> Array:
    """Return (N, L, 3) scaled points. 2D points get z = 0."""
    point_count, dimension_count = specimens[0].points.shape
    shapes = np.zeros((len(specimens), point_count, 3))
    for index, specimen in enumerate(specimens):
        if specimen.points.shape != (point_count, dimension_count):
            raise StudioError(
                f"Specimen {index + 1} of {path.name} has {len(specimen.points)} landmarks in "
                f"{specimen.points.shape[1]}D; expected {point_count} in {dimension_count}D."
            )
        shapes[index, :, :dimension_count] = specimen.points * (specimen.scale or 1)
    return shapes


def _read_specimen_table(
    table: Path, specimens: list[Specimen], names: list[str]
) -> dict[str, Column]:
    """Join `table` by the specimens' names, or by their images' if that matches more."""
    records = read_records(table, KEY_COLUMNS)
    header = next(iter(records.values()))
    key_column = next(name for name in KEY_COLUMNS if name in header)
    keys = (_get_specimen_key(record[key_column]) for record in records.values())
    line_by_key = index_records(records, keys, table)
    images = [specimen.image for specimen in specimens]
    candidates = [
        [line_by_key.get(_get_specimen_key(text)) if text else None for text in texts]
        for texts in (names, images, [Path(image).stem for image in images])
    ]
    lines = min(candidates, key=lambda candidate: candidate.count(None))
    columns = join_records(records, lines, table)
    columns.pop(key_column, None)
    for name in {"subject", "label", "quality"} & header.keys():
        cells = (get_subject_key(records[line][name]) if line else "" for line in lines)
        columns[name] = Column(name, tuple(cell or None for cell in cells))
    return columns


def _get_specimen_key(text: str) -> str:
    """Undo what `serialize_csv` and `serialize_tps` change in a name, so that exports match."""
    return get_subject_key(" ".join(text.removeprefix("'").replace("=", "_").split()))
