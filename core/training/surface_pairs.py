"""The examples of a `DisplacementNetwork`, whose targets are heights above the sources."""

import numpy as np
import torch
from torch import Tensor

from core.datasets.examples import Examples
from core.mesh.mesh import Array
from core.models.displacement import DisplacementNetwork
from core.training.batch_loader import BatchLoader
from core.training.surface_matching import SurfaceMatcher

CHUNK_SIZE = 16
FILLED_VERTEX_WEIGHT = 0.25
"""The weight in the loss of a vertex that was filled in in the source."""
GATE_PENALTY_MM2 = 1e-3


class SurfacePairs:
    """Matches the surfaces of all `examples` once, and keeps the heights on the device."""

    @torch.no_grad()
    def __init__(self, network: DisplacementNetwork, examples: Examples) -> None:
        self.network = network
        self.examples = examples
        self.shape_loader = BatchLoader(network, examples.shapes)
        matcher = SurfaceMatcher(network.template).to(network.mean.device)
        self._heights = network.mean.new_empty(len(examples), len(network.mean), dtype=torch.half)
        self._weights = torch.empty_like(self._heights)
        for indices in self._get_index_chunks():
            sources, is_source_scanned = self._read_shapes_mm(examples.sources[indices])
            targets, is_target_scanned = self._read_shapes_mm(examples.targets[indices])
            heights, is_valid = matcher(
                sources,
                network.compute_directions(sources),
                targets,
                network.mesh_operators.compute_normals(targets),
                is_target_scanned,
                is_source_scanned,
            )
            weights = is_valid * torch.where(is_source_scanned, 1, FILLED_VERTEX_WEIGHT)
            self._heights[indices] = heights.T.half()
            self._weights[indices] = weights.T.half()

    @torch.no_grad()
    def compute_mean_error_mm(self) -> float:
        """Return the mean distance from the network's predictions to the targets' surfaces."""
        sums = []
        for indices in self._get_index_chunks():
            sources, heights, weights = self.read_examples(indices)
            labels = self.shape_loader.to_device(self.examples.labels[indices])
            errors = (self.network.predict_heights(sources, labels)[0].T - heights).abs()
            sums.append(torch.stack([(errors * weights).sum(), weights.sum()]))
        error_sum, weight_sum = torch.stack(sums).sum(dim=0).tolist()
        return error_sum / max(weight_sum, 1)

    @torch.no_grad()
    def fit_constant_gates(self) -> None:
        """Set an untrained network's gates to the least-squares combination of its proposals."""
        sources, heights, weights = self.read_examples(np.arange(len(self.examples)))
        labels = self.shape_loader.to_device(self.examples.labels)
        # The first proposal is learned. It is still zero, and needs an open gate for its gradient.
        proposals = self.network.compute_proposals(sources, labels)[0][..., 1:].flatten(0, 1)
        weighted = proposals.T * weights.T.flatten() / weights.sum().clamp(min=1)
        gram = weighted @ proposals + GATE_PENALTY_MM2 * torch.eye(len(weighted))
        self.network.gates.bias[1:-1] = torch.linalg.solve(gram, weighted @ heights.T.flatten())

    def read_examples(self, indices: Array) -> tuple[Tensor, Tensor, Tensor]:
        """Return (B, V, 3) normalized sources, and (B, V) heights in mm and weights."""
        sources, _ = self.shape_loader.read_shapes(self.examples.sources[indices])
        index_tensor = self.shape_loader.to_device(indices)
        return sources, self._heights[index_tensor].float(), self._weights[index_tensor].float()

    def _read_shapes_mm(self, shape_indices: Array) -> tuple[Tensor, Tensor]:
        """Return (V, B, 3) vertices in mm, and the (V, B) mask of scanned vertices."""
        vertices, is_scanned = self.shape_loader.read_shapes(shape_indices)
        vertices = self.network.denormalize_vertices(vertices)
        return vertices.transpose(0, 1).contiguous(), is_scanned.T

    def _get_index_chunks(self) -> list[Array]:
        example_count = len(self.examples)
        return np.split(np.arange(example_count), range(CHUNK_SIZE, example_count, CHUNK_SIZE))
