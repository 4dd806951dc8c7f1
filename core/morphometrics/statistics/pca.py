"""Principal components of aligned shapes, in time linear in their number."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from core.mesh.mesh import Array, Points
from core.progress import Progress, ProgressGenerator

MAX_COMPONENT_COUNT = 30
MAX_EXACT_SHAPE_COUNT = 800
"""Larger samples use subspace iteration (Halko et al. 2011, algorithm 4.4)."""
SUBSPACE_SIZE = 80
ITERATION_COUNT = 5
BLOCK_VALUE_COUNT = 2**21


@dataclass(frozen=True, eq=False)
class PrincipalComponents:
    scores: Array
    """(N, K) in the unit of the coordinates."""
    variance_fractions: Array
    """(K,) of the total variance, including that of the components beyond K."""
    components: Array
    """(K, V, 3) the displacement for a score of one standard deviation."""

    def format_axis_label(self, index: int) -> str:
        return f"PC{index + 1} ({self.variance_fractions[index]:.1%})"


def compute_principal_components(
    shapes: Array, mask: Array, mean: Points
) -> ProgressGenerator[PrincipalComponents]:
    """Return the PCA of (N, V, 3) `shapes` about their `mean`, at the vertices in (V,) `mask`."""
    shape_count = len(shapes)
    if shape_count <= MAX_EXACT_SHAPE_COUNT:
        basis = np.eye(shape_count)
        projected = np.zeros((shape_count, shape_count))
        for fraction, offsets in _iterate_offsets(shapes, mask, mean):
            yield Progress("Computing principal components", fraction)
            projected += offsets @ offsets.T
    else:
        product = np.random.default_rng(0).normal(size=(shape_count, SUBSPACE_SIZE))
        for iteration in range(ITERATION_COUNT):
            basis = np.linalg.qr(product)[0].astype(shapes.dtype)
            product = np.zeros_like(product)
            for fraction, offsets in _iterate_offsets(shapes, mask, mean):
                fraction = (iteration + fraction) / ITERATION_COUNT
                yield Progress("Computing principal components", fraction)
                product += offsets @ (offsets.T @ basis)
        projected = basis.T @ product
    eigenvalues, eigenvectors = np.linalg.eigh(projected)
    rank = np.count_nonzero(eigenvalues > 1e-7 * eigenvalues[-1])
    order = np.argsort(-eigenvalues)[: max(1, min(rank, shape_count - 1, MAX_COMPONENT_COUNT))]
    eigenvalues = eigenvalues[order].clip(0)
    left_vectors = basis @ eigenvectors[:, order]
    # An eigenvector's sign is arbitrary, so make the most extreme score positive.
    left_vectors *= np.sign(left_vectors[np.abs(left_vectors).argmax(axis=0), range(len(order))])
    weights = (left_vectors.T / np.sqrt(shape_count - 1)).astype(shapes.dtype)
    blocks = []
    total = np.finfo(float).tiny
    for _, offsets in _iterate_offsets(shapes, mask, mean):
        yield Progress("Computing principal components", 1)
        blocks.append(weights @ offsets)
        total += np.einsum("nd,nd->n", offsets, offsets).sum(dtype=float)
    components = np.hstack(blocks).reshape(len(order), -1, 3)
    return PrincipalComponents(left_vectors * np.sqrt(eigenvalues), eigenvalues / total, components)


def _iterate_offsets(shapes: Array, mask: Array, mean: Points) -> Iterator[tuple[float, Array]]:
    """Yield the completed fraction, and (N, 3 B) offsets from `mean` for B vertices at a time."""
    block_size = max(1, BLOCK_VALUE_COUNT // (3 * len(shapes)))
    for start in range(0, len(mean), block_size):
        block = slice(start, start + block_size)
        offsets = shapes[:, block] - mean[block].astype(shapes.dtype)
        offsets[:, ~mask[block]] = 0
        yield start / len(mean), offsets.reshape(len(shapes), -1)
