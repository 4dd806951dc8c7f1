"""Averages in which no single subject can be isolated, and top-coding of outliers."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from core.datasets.aligned_faces import MAX_SAMPLE_SHAPE_COUNT
from core.datasets.dataset import Entry
from core.mesh.mesh import Array
from core.models.protection.limits import MIN_GROUP_SUBJECTS, count_subjects


def sample_entries(entries: list[Entry]) -> Array:
    """Return at most MAX_SAMPLE_SHAPE_COUNT sorted indices of `entries`, balanced by subject."""
    scan_counts: Counter[str] = Counter()
    ranks = np.empty(len(entries), int)
    order = np.random.default_rng(0).permutation(len(entries))
    for position, index in enumerate(order):
        ranks[position] = scan_counts[entries[index].subject]
        scan_counts[entries[index].subject] += 1
    return np.sort(order[np.argsort(ranks, kind="stable")[:MAX_SAMPLE_SHAPE_COUNT]])


def compute_subject_weights(entries: list[Entry]) -> Array:
    """Return (N,) weights that sum to 1 and give each subject the same total."""
    scan_counts = Counter(entry.subject for entry in entries)
    return np.array(
        [1 / scan_counts[entry.subject] / len(scan_counts) for entry in entries], np.float32
    )


@dataclass(frozen=True, eq=False)
class LabelGroups:
    """The labels that have at least MIN_GROUP_SUBJECTS subjects."""

    indices: dict[str, Array]
    """The indices of each such label's entries."""
    weights: dict[str, Array]
    """(N,) for each such label, the weights of its mean; 0 on the other entries."""
    overall_weights: Array
    """(N,) the weights of the overall mean.

    It is a combination of the label means. Otherwise, subtracting those from it would leave the
    few faces that have a rare label or lack a common one.
    """


def group_by_label(entries: list[Entry]) -> LabelGroups:
    labels = np.array([entry.label for entry in entries])
    indices: dict[str, Array] = {}
    weights: dict[str, Array] = {}
    subject_counts = []
    for label in dict.fromkeys(labels.tolist()):
        members = [entry for entry in entries if entry.label == label]
        if count_subjects(members) >= MIN_GROUP_SUBJECTS:
            indices[label] = np.flatnonzero(labels == label)
            weights[label] = np.zeros(len(entries), np.float32)
            weights[label][indices[label]] = compute_subject_weights(members)
            subject_counts.append(count_subjects(members))
    if not weights:
        return LabelGroups({}, {}, compute_subject_weights(entries))
    overall_weights = np.average(list(weights.values()), axis=0, weights=subject_counts)
    return LabelGroups(indices, weights, overall_weights.astype(np.float32))


def compute_top_coding_factors(magnitudes: Array, entries: list[Entry]) -> Array:
    """Return factors that limit (N, ...) `magnitudes` to what MIN_GROUP_SUBJECTS subjects reach."""
    subjects, subject_indices = np.unique([entry.subject for entry in entries], return_inverse=True)
    maxima = np.stack(
        [magnitudes[subject_indices == index].max(axis=0) for index in range(len(subjects))]
    )
    limit = np.partition(maxima, -MIN_GROUP_SUBJECTS, axis=0)[-MIN_GROUP_SUBJECTS]
    return np.minimum(1, limit / magnitudes.clip(1e-9))


def scale_for_covariance(deviations: Array, entries: list[Entry]) -> None:
    """Scale the (N, D) `deviations` in place so that `deviations.T @ deviations` is a covariance.

    Subjects count equally, and norms are top-coded so that no outlier gets its own component.
    """
    norms = np.sqrt(np.einsum("nd,nd->n", deviations, deviations))
    factors = compute_top_coding_factors(norms, entries)
    deviations *= (factors * np.sqrt(compute_subject_weights(entries)))[:, None]
