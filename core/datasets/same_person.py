"""Find the scans of different subjects that look like one person."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

import numpy as np

from core.datasets.aligned_faces import subsample_indices
from core.datasets.dataset import DESCRIPTOR_SUFFIX, Dataset, Entry, get_shape_path
from core.mesh.mesh import Array, Points
from core.progress import Progress, ProgressGenerator
from core.storage.atomic import write_file_atomically
from core.storage.versioned_json import wrap_read_errors
from core.template.identity import (
    SAME_PERSON_THRESHOLD,
    compute_identity_descriptor,
    compute_similarity,
)
from core.template.template import Template

FALSE_MATCH_RATE = 0.001
"""The chance that a scan matches any scan of another person, which sets the threshold."""
MAX_THRESHOLD = 0.95
MIN_CALIBRATION_SUBJECT_COUNT = 10
MAX_CALIBRATION_SUBJECT_COUNT = 1000
LINKAGE_RATIO = 0.75
"""Two groups merge only if their mean similarity is at least this fraction of the threshold."""
BLOCK_SIZE = 1024


@dataclass(frozen=True, eq=False)
class ScanDescriptors:
    entries: list[Entry]
    descriptors: Array
    """(N, K), in the order of `entries`."""


def store_descriptor(
    directory: Path, key: str, vertices: Points, scanned: Array, template: Template
) -> None:
    with write_file_atomically(get_shape_path(directory, key, DESCRIPTOR_SUFFIX)) as temporary_path:
        np.save(temporary_path, compute_identity_descriptor(vertices, scanned, template))


def load_descriptors(dataset: Dataset) -> ProgressGenerator[ScanDescriptors]:
    """Return the descriptor of every registered scan, computing those that are not stored."""
    registered = [entry for entry in dataset.entries if entry.status in ("ok", "review")]
    entries = []
    descriptors = []
    for index, entry in enumerate(registered):
        path = get_shape_path(dataset.directory, entry.key, DESCRIPTOR_SUFFIX)
        if path.exists():
            with wrap_read_errors(path):
                descriptor = np.load(path)
        elif get_shape_path(dataset.directory, entry.key).exists():
            yield Progress("Comparing the subjects' faces", index / len(registered))
            vertices, scanned = dataset.load_shape(entry)
            descriptor = compute_identity_descriptor(vertices, scanned, dataset.template)
        else:
            continue
        if descriptor.any():
            entries.append(entry)
            descriptors.append(descriptor)
    return ScanDescriptors(entries, np.array(descriptors))


def calibrate_threshold(scans: ScanDescriptors) -> float:
    """Return the similarity from which two of `scans` count as one person.

    It exceeds SAME_PERSON_THRESHOLD where chance matches would be too frequent: among many scans,
    or in a cohort whose faces share a scanner's bias or resemble each other.
    """
    index_by_subject = {entry.subject: index for index, entry in enumerate(scans.entries)}
    indices = np.array(list(index_by_subject.values()))
    if len(indices) < MIN_CALIBRATION_SUBJECT_COUNT:
        return SAME_PERSON_THRESHOLD
    sample = scans.descriptors[
        indices[subsample_indices(len(indices), MAX_CALIBRATION_SUBJECT_COUNT)]
    ]
    similarities = compute_similarity(sample, sample)[np.triu_indices(len(sample), 1)]
    # Fisher's transform makes cosines approximately normal. The lower half has no true matches.
    scores = np.arctanh(similarities.clip(-0.999, 0.999))
    lower, median = np.quantile(scores, [NormalDist().cdf(-1), 0.5])
    std_count = -NormalDist().inv_cdf(FALSE_MATCH_RATE / len(indices))
    threshold = np.tanh(median + std_count * (median - lower))
    return float(np.clip(threshold, SAME_PERSON_THRESHOLD, MAX_THRESHOLD))


def group_subjects(scans: ScanDescriptors) -> list[list[str]]:
    """Return the groups of two or more subjects who look like one person.

    Clustering is by average linkage, so isolated false matches cannot chain into a large group.
    """
    threshold = calibrate_threshold(scans)
    subjects = [entry.subject for entry in scans.entries]
    indices_by_subject = defaultdict(list)
    for index, subject in enumerate(subjects):
        indices_by_subject[subject].append(index)
    groups = {subject: [subject] for subject in indices_by_subject}

    def compute_linkage(first: Sequence[str], second: Sequence[str]) -> float:
        """Return the mean, over pairs of subjects, of their most similar scans' similarity."""
        first_blocks = [indices_by_subject[subject] for subject in first]
        second_blocks = [indices_by_subject[subject] for subject in second]
        maxima = compute_similarity(
            scans.descriptors[np.hstack(first_blocks)], scans.descriptors[np.hstack(second_blocks)]
        )
        for axis, blocks in enumerate((first_blocks, second_blocks)):
            maxima = np.maximum.reduceat(maxima, np.cumsum([0, *map(len, blocks[:-1])]), axis)
        return float(maxima.mean())

    for first, second in _find_links(scans, threshold):
        first_group = groups[subjects[first]]
        second_group = groups[subjects[second]]
        if (
            first_group is not second_group
            and compute_linkage(first_group, second_group) >= LINKAGE_RATIO * threshold
        ):
            first_group += second_group
            groups |= dict.fromkeys(second_group, first_group)
    return [sorted(group) for name, group in groups.items() if group[1:] and group[0] == name]


def _find_links(scans: ScanDescriptors, threshold: float) -> list[tuple[int, int]]:
    """Return the index pairs of matching scans of different subjects, the most similar first."""
    subjects = np.unique([entry.subject for entry in scans.entries], return_inverse=True)[1]
    links: list[tuple[float, int, int]] = []
    for start in range(0, len(subjects), BLOCK_SIZE):
        block = slice(start, start + BLOCK_SIZE)
        similarities = compute_similarity(scans.descriptors[block], scans.descriptors)
        rows, columns = np.nonzero((similarities >= threshold) & (subjects[block, None] < subjects))
        links += zip(-similarities[rows, columns], rows + start, columns, strict=True)
    return [(row, column) for _, row, column in sorted(links)]


@dataclass(frozen=True)
class ScanMatch:
    entry: Entry
    reference: Entry
    similarity: float


def find_matches(
    scans: ScanDescriptors, references: ScanDescriptors, threshold: float
) -> list[ScanMatch]:
    """Return those of `scans` that show a person in `references`, each with its best match.

    Once one scan of a subject matches, half of `threshold` is enough for the subject's others:
    their name is evidence too, and a low-quality scan seldom reaches `threshold` alone.
    """
    if not references.entries:
        return []
    indices_by_subject = defaultdict(list)
    for index, entry in enumerate(scans.entries):
        indices_by_subject[entry.subject].append(index)
    matches = []
    for indices in indices_by_subject.values():
        similarities = compute_similarity(scans.descriptors[indices], references.descriptors)
        columns = np.flatnonzero(similarities.max(axis=0) >= threshold)
        for index, values in zip(indices, similarities[:, columns], strict=True):
            if values.max(initial=0) >= threshold / 2:
                reference = references.entries[columns[values.argmax()]]
                matches.append(ScanMatch(scans.entries[index], reference, float(values.max())))
    return matches


def select_split_scans(
    scans: ScanDescriptors, split: dict[str, str], *, test: bool
) -> ScanDescriptors:
    """Return the test subjects' scans, or else those of the training and validation subjects."""
    indices = [
        index
        for index, entry in enumerate(scans.entries)
        if (split[entry.subject] == "test") == test
    ]
    return ScanDescriptors([scans.entries[index] for index in indices], scans.descriptors[indices])


def find_leaked_scans(dataset: Dataset) -> ProgressGenerator[list[ScanMatch]]:
    """Return the usable test scans that match a training or validation scan."""
    if dataset.preprocessing is None:  # synthetic subjects are distinct by construction
        return []
    scans = yield from load_descriptors(dataset)
    matches = find_matches(
        select_split_scans(scans, dataset.split, test=True),
        select_split_scans(scans, dataset.split, test=False),
        calibrate_threshold(scans),
    )
    return [match for match in matches if match.entry.is_usable]
