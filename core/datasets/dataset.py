"""A dataset: a directory with a manifest, a template, and one file per shape."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

import numpy as np

from core.datasets.name_tokens import QUALITIES
from core.datasets.split import (
    SPLIT_FRACTIONS,
    choose_shared_split,
    compute_split_hash,
    extend_split,
)
from core.mesh.align import Transform
from core.mesh.mesh import Array, Points, get_finite_mask
from core.storage.atomic import write_file_atomically
from core.storage.locks import acquire_write_lock
from core.storage.schemas.dataset import (
    DATASET_SCHEMA,
    ENTRY_SCHEMA,
    PREPROCESSING_SCHEMA,
    VERTEX_DTYPE,
)
from core.storage.versioned_json import read_versioned_json, wrap_read_errors, write_versioned_json
from core.template.template import Template, load_template

POINT_CLOUD_SUFFIX = ".points.npy"
DESCRIPTOR_SUFFIX = ".identity.npy"
SHAPE_FILE_SUFFIXES = (".npy", ".png", POINT_CLOUD_SUFFIX, DESCRIPTOR_SUFFIX)
"""The suffixes of all files that a dataset derives from one scan."""
CANDID_LABEL = "candid"
"""The label of an unconstrained expression. It is never a target label in training."""


@dataclass(frozen=True)
class ScanMetadata:
    subject: str
    label: str = "neutral"
    quality: str = "hi"


@dataclass(frozen=True, kw_only=True)
class Entry(ScanMetadata):
    """One scan of a dataset, which has a shape once it is registered."""

    key: str
    """The file name stem of the shape and its derived files."""
    file: str = ""
    """The scan's POSIX path, relative to the dataset's source directory."""
    status: str = "waiting"
    """`waiting`, then `ok`, `review` or `failed`; `missing` if the scan is no longer listed."""
    reason: str = ""
    review_score: float = 0.0
    """Higher is worse. From 1, the registration needs a review."""
    unit: str = "mm"
    excluded: bool = False
    landmarks: dict[str, list[float]] = field(default_factory=dict)
    """The user's landmarks, by zero-based iBUG index, in the scan's frame."""
    fingerprint: str = ""
    """A digest of all inputs of the registration, which detects a stale result."""
    surface_mm: float | None = None
    """The mean distance from the shape to the scan; None if it was not recorded."""
    scan_transform: list[float] | None = None
    """From the scan's frame to the shape's: 9 of rotation, 3 of translation, and the scale."""

    @property
    def name(self) -> str:
        return self.file or self.key

    @property
    def is_usable(self) -> bool:
        return self.status in ("ok", "review") and not self.excluded

    @staticmethod
    def serialize_landmarks(landmarks: Points) -> dict[str, list[float]]:
        """Convert (68, 3) `landmarks`, with NaN for missing ones, to the form of the field."""
        indices = np.flatnonzero(get_finite_mask(landmarks))
        return {str(index): landmarks[index].tolist() for index in indices}

    @staticmethod
    def serialize_transform(transform: Transform) -> list[float]:
        values = np.r_[transform.rotation.ravel(), transform.translation, transform.scale]
        return list(map(float, values))

    def get_scan_transform(self) -> Transform | None:
        if not (values := self.scan_transform):
            return None
        return Transform(np.reshape(values[:9], (3, 3)), np.array(values[9:12]), values[12])

    def get_user_landmarks(self) -> Points | None:
        """Return (68, 3) landmarks with NaN for missing ones, or None if there are none."""
        if not self.landmarks:
            return None
        return np.array([self.landmarks.get(str(index), [np.nan] * 3) for index in range(68)])


@dataclass(frozen=True)
class PreprocessingConfig:
    """The options with which a dataset is built from the `source` directory."""

    source: str
    registered: bool = False
    method: str = "basis"
    unit: str | None = None
    pattern: str | None = None
    table: str | None = None
    unknown_unit_mm: float = 1.0
    """The common scale, in mm per unit, of registered meshes whose unit is not recognised."""


@dataclass(frozen=True, eq=False)
class Dataset:
    directory: Path
    id: str
    entries: list[Entry]
    split: dict[str, str]
    """The split name of each subject: `train`, `validation` or `test`."""
    preprocessing: PreprocessingConfig | None = None
    """None for a synthetic dataset."""
    attributes: dict[str, dict[str, float]] = field(default_factory=dict)
    """Numeric attributes such as age, by subject and then by name."""
    compatible_split_hashes: list[str] = field(default_factory=list)
    """Hashes of earlier splits in which no current test scan was used for training."""
    split_revision: int = 0
    """Incremented whenever a scan moves into the test split. It is included in `split_hash`."""
    provisional_subjects: list[str] = field(default_factory=list)
    """New subjects whose split may change after the check for duplicate people."""
    warnings: list[str] = field(default_factory=list)
    """One for each source file and table column that the last update skipped."""
    split_fractions: dict[str, float] = field(default_factory=SPLIT_FRACTIONS.copy)
    """The target fraction of the subjects in each split."""

    @cached_property
    def template(self) -> Template:
        return load_template(self.directory / "template.npz")

    @property
    def split_hash(self) -> str:
        return compute_split_hash(self.split, self.split_revision)

    def is_split_compatible(self, split_hash: str) -> bool:
        """Return whether the split once had `split_hash`, and has only gained subjects since."""
        return split_hash in (self.split_hash, *self.compatible_split_hashes)

    def replace_split(self, split: dict[str, str] | None) -> "Dataset":
        """Return a copy in memory with `split`, such as a fold's. None returns this dataset."""
        if split is None:
            return self
        return replace(self, split=split, compatible_split_hashes=[])

    def get_split_entries(self, split_name: str) -> list[Entry]:
        """Return the usable entries of the subjects in `split_name`."""
        return [
            entry
            for entry in self.entries
            if entry.is_usable and self.split[entry.subject] == split_name
        ]

    def get_quality_pairs(self) -> list[tuple[Entry, Entry]]:
        """Return usable `(low-quality, high-quality)` entries of the same subject and label.

        Among several visits, the high-quality entry is the one whose path differs only in quality.
        """
        usable = [entry for entry in self.entries if entry.is_usable]
        high_quality = [entry for entry in usable if entry.quality == "hi"]
        by_label = {(entry.subject, entry.label): entry for entry in high_quality}
        by_visit = {_get_visit_key(entry): entry for entry in high_quality}
        return [
            (entry, by_visit.get(_get_visit_key(entry), by_label[entry.subject, entry.label]))
            for entry in usable
            if entry.quality == "lo" and (entry.subject, entry.label) in by_label
        ]

    def format_unusable_counts(self) -> str:
        """Return text such as "2 failed, 1 excluded", or "" if every entry is usable."""
        counts = Counter(
            "excluded" if entry.excluded else entry.status
            for entry in self.entries
            if not entry.is_usable
        )
        return ", ".join(f"{count} {reason}" for reason, count in counts.most_common())

    def format_summary(self) -> str:
        """Return the counts of shapes, subjects, pairs and unusable entries as text."""
        usable = [entry for entry in self.entries if entry.is_usable]
        subjects = {entry.subject for entry in usable}
        counts = Counter(self.split.get(subject) for subject in subjects)
        text = (
            f"{len(usable)} faces of {counts.total()} subjects ({counts['train']} for training, "
            f"{counts['validation']} for validation, {counts['test']} for testing)."
        )
        if pairs := self.get_quality_pairs():
            text += f" Low-high pairs: {len(pairs)}."
        if unknown_unit_count := sum(entry.unit == "unknown" for entry in usable):
            text += f" Of unknown scale, so sized as adults: {unknown_unit_count}."
        if unusable_counts := self.format_unusable_counts():
            text += f" Left out: {unusable_counts}."
        return text

    def load_shape(self, entry: Entry) -> tuple[Points, Array]:
        """Return (V, 3) vertices in mm in the template's frame, and the (V,) scanned mask."""
        path = get_shape_path(self.directory, entry.key)
        vertex_count = len(self.template.vertices)
        with wrap_read_errors(path), path.open("rb") as file:
            # The dtype and shape are known, and `np.load` takes longer to parse them than to read.
            np.lib.format.read_magic(file)
            file.seek(int.from_bytes(file.read(2), "little"), os.SEEK_CUR)
            data = file.read(vertex_count * VERTEX_DTYPE.itemsize + 1)
            records = np.frombuffer(data, VERTEX_DTYPE).reshape(vertex_count)
        # Copying each position as one 12-byte item is three times faster than as three floats.
        positions = np.array(records["position"].view("V12")).view("<f4")
        return positions, np.array(records["scanned"])

    def save_manifest(self) -> None:
        content = DATASET_SCHEMA.serialize(self)
        content["entries"] = [
            {key: value for key, value in record.items() if value is not None}
            for record in map(ENTRY_SCHEMA.serialize, self.entries)
        ]
        if self.preprocessing:
            content["preparation"] = PREPROCESSING_SCHEMA.serialize(self.preprocessing)
        write_versioned_json(self.directory, "dataset", content)


def _get_visit_key(entry: Entry) -> tuple[str, ...]:
    """Return a key that is equal for entries whose paths differ only in quality tokens."""
    path = str(PurePosixPath(entry.file).with_suffix("")) if entry.file else ""
    tokens = [token.lower() for token in re.split(r"[\W_]+", path)]
    return entry.subject, entry.label, *(token for token in tokens if token not in QUALITIES)


def get_shape_path(directory: Path, key: str, suffix: str = ".npy") -> Path:
    """Return the path of a shape in the dataset `directory`, or of its file with `suffix`."""
    return directory / "faces" / (Path(key).name + suffix)


def store_shape(directory: Path, key: str, vertices: Points, scanned: Array) -> None:
    """Write (V, 3) `vertices` in mm and the (V,) `scanned` mask. Delete the stale descriptor."""
    records = np.zeros(len(vertices), VERTEX_DTYPE)
    records["position"] = vertices
    records["scanned"] = scanned
    get_shape_path(directory, key, DESCRIPTOR_SUFFIX).unlink(missing_ok=True)
    with write_file_atomically(get_shape_path(directory, key)) as temporary_path:
        np.save(temporary_path, records)


def delete_shape_files(directory: Path, key: str) -> None:
    for suffix in SHAPE_FILE_SUFFIXES:
        get_shape_path(directory, key, suffix).unlink(missing_ok=True)


def is_dataset(directory: Path) -> bool:
    return (directory / "dataset.json").exists()


def open_dataset(directory: Path) -> Dataset:
    content = read_versioned_json(directory, "dataset")
    with wrap_read_errors(directory):
        content["entries"] = [ENTRY_SCHEMA.deserialize(Entry, item) for item in content["entries"]]
        if preprocessing := content["preparation"]:
            content["preparation"] = PREPROCESSING_SCHEMA.deserialize(
                PreprocessingConfig, preprocessing
            )
        return DATASET_SCHEMA.deserialize(partial(Dataset, directory), content)


def update_manifest(directory: Path, update: Callable[[Dataset], Dataset]) -> Dataset:
    """Apply `update` to the stored manifest under the write lock, and save and return the result.

    New subjects are assigned to a split.
    """
    open_dataset(directory)  # raises before a lock file is created in another kind of directory
    with acquire_write_lock(directory):
        previous = open_dataset(directory)
        updated = _assign_new_subjects(previous, update(previous))
        updated = _record_split_change(previous, updated)
        updated.save_manifest()
    return updated


def _assign_new_subjects(previous: Dataset, updated: Dataset) -> Dataset:
    """Return `updated` with a split for every subject. A renamed subject keeps its scans' split."""
    previous_subject_by_key = {entry.key: entry.subject for entry in previous.entries}
    provisional = set(updated.provisional_subjects)
    split_names_by_subject = defaultdict(set)
    for entry in updated.entries:
        old_subject = previous_subject_by_key.get(entry.key)
        if entry.subject not in updated.split and old_subject and old_subject not in provisional:
            split_names_by_subject[entry.subject].add(previous.split[old_subject])
    inherited_split = updated.split | {
        subject: choose_shared_split(split_names)
        for subject, split_names in split_names_by_subject.items()
    }
    split = extend_split(
        inherited_split,
        (entry.subject for entry in updated.entries),
        fractions=updated.split_fractions,
    )
    if updated.preprocessing:
        provisional |= split.keys() - inherited_split.keys()
    return replace(updated, split=split, provisional_subjects=sorted(provisional))


def _record_split_change(previous: Dataset, updated: Dataset) -> Dataset:
    """Return `updated` with its new `split_revision` and `compatible_split_hashes`."""
    training_keys = {
        entry.key for entry in previous.entries if previous.split[entry.subject] != "test"
    }
    if any(
        entry.key in training_keys and updated.split[entry.subject] == "test"
        for entry in updated.entries
    ):
        # A scan has moved into the test split, and earlier models may have been trained on it.
        return replace(
            updated, compatible_split_hashes=[], split_revision=updated.split_revision + 1
        )
    # A model may have been trained on a provisional subject, who can still move to the test split.
    provisional = set(previous.provisional_subjects)
    has_provisional_shapes = any(
        entry.is_usable and entry.subject in provisional for entry in previous.entries
    )
    if updated.split == previous.split or has_provisional_shapes:
        return updated
    return replace(
        updated, compatible_split_hashes=[*previous.compatible_split_hashes, previous.split_hash]
    )
