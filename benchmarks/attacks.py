"""Attacks on a shared model, which measure how much it reveals of its training faces."""

import numpy as np
from scipy import sparse

from core.mesh.graph import build_neighbor_mean_matrix
from core.mesh.mesh import Array, Points, Triangles
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.models.model import Model
from core.template.template import Template

START_COUNT = 200
ITERATION_COUNT = 10
SAMPLE_COUNT = 8000
RELIEF_SCALES = ((0.9, 14.0, 6), (0.5, 6.0, 20), (0.3, 2.5, 60))
"""Gaussian bumps: the standard deviation of their height in mm, their width in mm, their count."""


def make_relief(template: Template, rng: np.random.Generator) -> Points:
    """Return (V, 3) random offsets that stand for one person's shape outside any linear basis."""
    vertices = template.vertices.astype(np.float32)
    squares = (vertices**2).sum(axis=1)
    heights = np.zeros(len(vertices))
    for height_mm, width_mm, bump_count in RELIEF_SCALES:
        centers = rng.integers(len(vertices), size=bump_count)
        squared_distances = squares[:, None] + squares[centers] - 2 * vertices @ vertices[centers].T
        bumps = np.exp(-np.minimum(squared_distances / (2 * width_mm**2), 30))
        heights += bumps @ rng.normal(0, height_mm, bump_count)
    amplitude = np.exp(rng.normal(0, 0.4))
    return amplitude * heights[:, None] * compute_vertex_normals(vertices, template.triangles)


def unmix_modes(modes: Array, triangles: Triangles) -> Array:
    """Return (C, V, 3) candidate faces: independent components of the (K, V, 3) modes' detail.

    The detail is the whitened Laplacian and bi-Laplacian, so weak modes count as much as strong.
    """
    modes = modes[np.abs(modes).max(axis=(1, 2)) > 0]
    vertex_count = modes.shape[1]
    laplacian = sparse.eye_array(vertex_count) - build_neighbor_mean_matrix(triangles, vertex_count)
    filtered = modes.transpose(1, 2, 0).reshape(vertex_count, -1)
    mixtures = []
    for _ in range(2):
        filtered = laplacian.astype(np.float32) @ filtered
        detail = filtered.reshape(-1, len(modes)).T
        variances, axes = np.linalg.eigh((detail @ detail.T).astype(float))
        whitening = (axes / np.sqrt(variances.clip(1e-9 * variances[-1]))).T.astype(np.float32)
        detail = whitening @ detail
        norms = np.linalg.norm(detail, axis=0)
        detail = (detail / (norms + 0.3 * np.median(norms)))[:, np.argsort(-norms)[:SAMPLE_COUNT]]
        directions = detail[:, np.random.default_rng(0).choice(detail.shape[1], START_COUNT)].T
        for _ in range(ITERATION_COUNT):
            projections = directions @ detail
            directions = normalize_vectors((projections * projections * projections) @ detail.T)
        mixtures.append(directions @ whitening)
    return np.tensordot(np.concatenate(mixtures), modes, 1)


def measure_recovery_errors(offsets: Array, candidates: Array) -> Array:
    """Return (N,) mean distances in mm from (N, V, 3) `offsets` to the best scaled candidate."""
    directions = normalize_vectors(candidates.reshape(len(candidates), -1))
    flat_offsets = offsets.reshape(len(offsets), -1)
    scales = flat_offsets @ directions.T
    best = np.abs(scales).argmax(axis=1)
    estimates = scales[np.arange(len(best)), best, None] * directions[best]
    return np.linalg.norm((flat_offsets - estimates).reshape(offsets.shape), axis=2).mean(axis=1)


def measure_reconstruction_errors(model: Model, shapes: Array, scanned: Array) -> Array:
    """Return (N,) mean errors in mm on the `scanned` (N, V) vertices of aligned `shapes`."""
    predictions = np.stack([model.predict(shape) for shape in shapes])
    distances = np.linalg.norm(predictions - shapes, axis=2)
    return (distances * scanned).sum(axis=1) / scanned.sum(axis=1)


def compute_membership_auc(training_errors: Array, unseen_errors: Array) -> float:
    """Return how often a training face has the lower error; 0.5 reveals no membership."""
    return float((training_errors[:, None] < unseen_errors).mean())
