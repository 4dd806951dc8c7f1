"""A dataset's shapes, rigidly aligned to a mean shape."""

from collections.abc import Iterable, Iterator

import numpy as np

from core.datasets.dataset import Dataset, Entry
from core.mesh.align import ProcrustesTarget, Transform, compute_procrustes_mean
from core.mesh.mesh import Array, Points, Scalars

MAX_SAMPLE_SHAPE_COUNT = 4096
"""The mean and PCA are computed from at most this many shapes, which bounds time and memory."""


def subsample_indices(item_count: int, max_count: int) -> Array:
    """Return a sorted, deterministic sample of at most `max_count` of `range(item_count)`."""
    # Random, because a stride could alias with the order of the labels.
    return np.sort(np.random.default_rng(0).permutation(item_count)[:max_count])


class AlignedShapes:
    """Loads shapes on demand, and caches only their transforms onto `mean`, (V, 3) in mm.

    With `mirrored`, the shapes are followed by their mirror images. `vertex_weights` (V,) weight
    the alignment; the default is the vertex areas of the dataset's template.
    """

    def __init__(
        self,
        dataset: Dataset,
        entries: list[Entry],
        mean: Points,
        mirrored: bool = False,
        vertex_weights: Scalars | None = None,
    ) -> None:
        self.vertex_weights = dataset.template.areas if vertex_weights is None else vertex_weights
        self.dataset = dataset
        self.entries = entries * (2 if mirrored else 1)
        self.mean = mean
        self._target = ProcrustesTarget(mean, self.vertex_weights)
        self._unmirrored_count = len(entries)
        self._transforms: dict[int, Transform] = {}

    def __len__(self) -> int:
        return len(self.entries)

    def load_batch(self, indices: Iterable[int]) -> tuple[Array, Array]:
        """Return (B, V, 3) float32 vertices in mm, and the (B, V) mask of scanned vertices."""
        vertices, scanned = zip(*map(self._load_aligned_shape, indices), strict=True)
        return np.stack(vertices), np.stack(scanned)

    def iterate_batches(
        self, batch_size: int, indices: Array | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield `load_batch` for consecutive chunks of `indices`, by default of all shapes."""
        if indices is None:
            indices = np.arange(len(self))
        for start in range(0, len(indices), batch_size):
            yield self.load_batch(indices[start : start + batch_size])

    def _load_aligned_shape(self, index: int) -> tuple[Points, Array]:
        vertices, scanned = self.dataset.load_shape(self.entries[index])
        if index >= self._unmirrored_count:
            mirror_indices = self.dataset.template.mirror_indices
            vertices = vertices[mirror_indices] * [-1, 1, 1]
            scanned = scanned[mirror_indices]
        if index not in self._transforms:
            self._transforms[index] = self._target.fit_transform(vertices)
        return self._transforms[index](vertices).astype(np.float32), scanned


def compute_mean_shape(dataset: Dataset, entries: list[Entry]) -> Points:
    """Return the (V, 3) float32 generalised Procrustes mean in mm, in the template's frame."""
    template = dataset.template
    indices = subsample_indices(len(entries), MAX_SAMPLE_SHAPE_COUNT)

    def load_shapes() -> Iterator[Points]:
        return (dataset.load_shape(entries[index])[0] for index in indices)

    mean = compute_procrustes_mean(load_shapes, template.vertices, template.areas)
    return mean.astype(np.float32)
