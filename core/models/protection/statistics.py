"""The mean and the modes of a protected model."""

import numpy as np

from core.datasets.aligned_faces import AlignedShapes
from core.datasets.dataset import Entry
from core.datasets.examples import Examples
from core.mesh.mesh import Array, Points
from core.models.pca import compute_modes
from core.models.protection.face_prior import FacePrior
from core.models.protection.groups import (
    compute_top_coding_factors,
    group_by_label,
    sample_entries,
    scale_for_covariance,
)
from core.models.protection.limits import (
    LARGE_SUBJECT_COUNT,
    MIN_SUBJECTS,
    count_components,
    count_subjects,
)
from core.models.surface_metric import SurfaceMetric

BATCH_SIZE = 64
PRIOR_SUBJECTS = 4
"""The weight of the pooled modes, as a number of subjects."""


def compute_protected_mean(shapes: AlignedShapes, face_prior: FacePrior) -> Points:
    """Return the (V, 3) mean of the top-coded `shapes`, of at least MIN_SUBJECTS subjects."""
    offsets, entries = _read_top_coded_offsets(shapes, np.arange(len(shapes)), face_prior)
    mean = shapes.mean + np.tensordot(group_by_label(entries).overall_weights, offsets, 1)
    if face_prior.vertex_mask.all():
        return mean
    # The faces are deformations of the user's template mesh, and all inherit its fine detail.
    generic_vertices = face_prior.template.vertices.astype(np.float32)
    return generic_vertices + face_prior.remove_detail((mean - generic_vertices)[None])[0]


def compute_protected_modes(
    examples: Examples,
    face_prior: FacePrior,
    pooled_modes: Array,
    mode_count: int,
    metric: SurfaceMetric,
) -> Array:
    """Return (mode_count, V, 3) modes of the targets' covariance pooled with `pooled_modes`.

    The subjects contribute only their label means and `count_components` principal components.
    `pooled_modes` can be subtracted again by anyone who has them, so they hide nothing.
    """
    shapes = examples.shapes
    rows = pooled_modes.reshape(len(pooled_modes), -1)
    # `enhance` lists each face a second time, mirrored.
    first_indices = {
        shapes.entries[index].key: index for index in np.unique(examples.targets)[::-1]
    }
    indices = np.sort(list(first_indices.values()))
    subject_count = count_subjects(shapes.entries[index] for index in indices)
    if subject_count >= MIN_SUBJECTS:
        prior_weight = PRIOR_SUBJECTS / (PRIOR_SUBJECTS + subject_count)
        subject_rows = _compute_subject_rows(shapes, indices, face_prior, mode_count, metric)
        rows = np.concatenate([prior_weight**0.5 * rows, (1 - prior_weight) ** 0.5 * subject_rows])
    return _compute_masked_modes(rows.reshape(len(rows), -1, 3), mode_count, face_prior, metric)


def _compute_masked_modes(
    offsets: Array, mode_count: int, face_prior: FacePrior, metric: SurfaceMetric
) -> Array:
    measured = metric.transform_array(offsets)[:, face_prior.vertex_mask]
    return compute_modes(offsets, mode_count, measured)


def _compute_subject_rows(
    shapes: AlignedShapes,
    indices: Array,
    face_prior: FacePrior,
    mode_count: int,
    metric: SurfaceMetric,
) -> Array:
    """Return (R, V * 3) X such that `X.T @ X` is the protected second moment of the offsets."""
    offsets, entries = _read_top_coded_offsets(shapes, indices, face_prior)
    subject_count = count_subjects(entries)
    is_large = subject_count >= LARGE_SUBJECT_COUNT
    if not (is_large and face_prior.vertex_mask.all()):
        for batch in _split_batches(offsets):
            batch[:] = face_prior.remove_detail(batch)

    groups = group_by_label(entries)
    overall_mean = np.tensordot(groups.overall_weights, offsets, 1)
    mean_rows = [overall_mean]
    offsets -= overall_mean
    for label, member_indices in groups.indices.items():
        label_mean = np.tensordot(groups.weights[label], offsets, 1)
        offsets[member_indices] -= label_mean
        mean_rows.append(label_mean * groups.overall_weights[member_indices].sum() ** 0.5)

    scale_for_covariance(offsets.reshape(len(offsets), -1), entries)
    if not is_large:
        # Mirror images double the rank, so the retained components cover less of each subject.
        mirrored = offsets[:, face_prior.mirror_indices] * np.float32([-1, 1, 1])
        offsets = np.concatenate([offsets, mirrored]) * 0.5**0.5
    component_count = min(count_components(subject_count), mode_count)
    components = _compute_masked_modes(offsets, component_count, face_prior, metric)
    return np.concatenate([mean_rows, components]).reshape(-1, overall_mean.size)


def _read_top_coded_offsets(
    shapes: AlignedShapes, indices: Array, face_prior: FacePrior
) -> tuple[Array, list[Entry]]:
    """Return (N, V, 3) offsets from `shapes.mean`, and their entries.

    At each vertex the residual beyond the prior's modes is top-coded. That removes what is unique
    to a subject, such as a mole or a scar, by which the modes could be unmixed into faces.
    """
    indices = indices[sample_entries([shapes.entries[index] for index in indices])]
    entries = [shapes.entries[index] for index in indices]
    offsets = np.empty((len(indices), *shapes.mean.shape), np.float32)
    magnitudes = np.empty(offsets.shape[:2], np.float32)
    for batch, batch_indices, batch_magnitudes in zip(
        _split_batches(offsets), _split_batches(indices), _split_batches(magnitudes), strict=True
    ):
        batch[:] = shapes.load_batch(batch_indices)[0] - shapes.mean
        batch_magnitudes[:] = np.linalg.norm(batch - face_prior.project_on_modes(batch), axis=2)
    factors = compute_top_coding_factors(magnitudes, entries)
    for batch, batch_factors in zip(_split_batches(offsets), _split_batches(factors), strict=True):
        batch -= (batch - face_prior.project_on_modes(batch)) * (1 - batch_factors)[..., None]
    return offsets, entries


def _split_batches(values: Array) -> list[Array]:
    """Return views of `values` with at most BATCH_SIZE rows each."""
    return np.split(values, range(BATCH_SIZE, len(values), BATCH_SIZE))
