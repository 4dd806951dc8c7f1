"""Batches of examples, as tensors on the training device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from core.datasets.aligned_faces import AlignedShapes, subsample_indices
from core.datasets.examples import Examples
from core.mesh.mesh import Array
from core.models.compact import CompactNetwork
from core.models.network import FaceNetwork
from core.training.devices import get_memory_budget_bytes

SAMPLED_VERTEX_COUNT = 512


class Batch(NamedTuple):
    sources: Tensor
    targets: Tensor
    labels: Tensor
    sample_weights: Tensor
    """(B,) the weight of each example in the step's loss."""
    vertex_weights: Tensor
    """(B, V) `sample_weights`, divided equally among each target's scanned vertices."""
    noise: Tensor
    """(B, latent + 1) standard normal samples, for stochastic objectives."""
    stage_fraction: Tensor
    """The completed fraction of the stage."""


class BatchLoader:
    """Caches `shapes` on the device if they fit its memory budget, or else reads them from disk."""

    def __init__(self, network: FaceNetwork, shapes: AlignedShapes) -> None:
        self.network = network
        self.shapes = shapes
        self._cache: tuple[Tensor, Tensor] | None = None
        if len(shapes) * shapes.mean.nbytes < get_memory_budget_bytes(network.mean.device):
            vertices = network.mean.new_empty(len(shapes), *shapes.mean.shape)
            is_scanned = vertices.new_empty(vertices.shape[:2], dtype=torch.bool)
            for indices in self._get_index_chunks():
                vertices[indices], is_scanned[indices] = self.read_shapes(indices)
            self._cache = (vertices, is_scanned)

    def read_shapes(self, indices: Array) -> tuple[Tensor, Tensor]:
        """Return (B, V, 3) normalized vertices, and the (B, V) mask of scanned vertices."""
        if self._cache:
            vertices, is_scanned = self._cache
            index_tensor = self.to_device(indices)
            return vertices.index_select(0, index_tensor), is_scanned.index_select(0, index_tensor)
        vertices, is_scanned = map(self.to_device, self.shapes.load_batch(indices))
        return self.network.normalize_vertices(vertices), is_scanned

    def load_batch(
        self, examples: Examples, sample_weights: Array, noise: Array, stage_fraction: float
    ) -> Batch:
        sources, targets, is_scanned = self._read_pairs(examples)
        weights = self.to_device(sample_weights)
        scanned_counts = is_scanned.sum(dim=1).clamp(min=1)
        return Batch(
            sources=sources,
            targets=targets,
            labels=self.to_device(examples.labels),
            sample_weights=weights,
            vertex_weights=is_scanned * (weights / scanned_counts)[:, None],
            noise=self.to_device(noise),
            stage_fraction=self.to_device(np.array(stage_fraction, np.float32)),
        )

    def _read_pairs(self, examples: Examples) -> tuple[Tensor, Tensor, Tensor]:
        """Return the sources, the targets, and the targets' mask of scanned vertices."""
        targets, is_scanned = self.read_shapes(examples.targets)
        if np.array_equal(examples.sources, examples.targets):
            return targets, targets, is_scanned
        sources, _ = self.read_shapes(examples.sources)
        return sources, targets, is_scanned

    def _get_index_chunks(self) -> list[Array]:
        return np.array_split(np.arange(len(self.shapes)), 1 + len(self.shapes) // 64)

    def to_device(self, values: Array) -> Tensor:
        device = self.network.mean.device
        tensor = torch.from_numpy(values)
        if device.type == "cuda":
            # A copy from pinned memory is asynchronous, so it does not wait for the previous step.
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)


class BottleneckBatchLoader(BatchLoader):
    """Loads sources as PCA coefficients, and targets at sampled vertices, through the metric."""

    def __init__(self, network: CompactNetwork, full_loader: BatchLoader) -> None:
        self.network = network
        self.shapes = full_loader.shapes
        vertex_indices = get_sampled_vertex_indices(network)
        coefficient_chunks = []
        vertex_chunks = []
        mask_chunks = []
        for indices in self._get_index_chunks():
            vertices, is_scanned = full_loader.read_shapes(indices)
            coefficient_chunks.append(network.input_basis.compute_coefficients(vertices))
            vertex_chunks.append(network.metric(vertices)[:, vertex_indices])
            mask_chunks.append(is_scanned[:, vertex_indices])
        self._coefficients = torch.cat(coefficient_chunks)
        self._sampled_vertices = torch.cat(vertex_chunks)
        self._is_scanned = torch.cat(mask_chunks)

    def _read_pairs(self, examples: Examples) -> tuple[Tensor, Tensor, Tensor]:
        source_indices = self.to_device(examples.sources)
        target_indices = self.to_device(examples.targets)
        return (
            self._coefficients.index_select(0, source_indices),
            self._sampled_vertices.index_select(0, target_indices),
            self._is_scanned.index_select(0, target_indices),
        )


def get_sampled_vertex_indices(network: FaceNetwork) -> Array:
    return subsample_indices(len(network.mean), SAMPLED_VERTEX_COUNT)
