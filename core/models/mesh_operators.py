"""Differentiable operators on a template's mesh. Values are (V, B, C): the vertex axis is first."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from core.mesh.graph import build_neighbor_mean_matrix
from core.models.sparse_product import SparseProduct, build_interpolation_matrix
from core.template.template import Template


class MeshOperators(nn.Module):
    def __init__(self, template: Template) -> None:
        super().__init__()
        triangles = template.triangles
        vertex_count = len(template.vertices)
        neighbor_mean = build_neighbor_mean_matrix(triangles, vertex_count)
        self.smoothing = SparseProduct((sparse.eye_array(vertex_count) + 2 * neighbor_mean) / 3)
        edges = np.concatenate([triangles[:, [0, 1]], triangles[:, [0, 2]]])
        signs = np.broadcast_to([-1, 1], edges.shape)
        self.edge_vectors = SparseProduct(build_interpolation_matrix(edges, signs, vertex_count))
        incidence = build_interpolation_matrix(triangles, np.ones(triangles.shape), vertex_count)
        self.triangle_sums = SparseProduct(incidence.T)

    def smooth_values(self, values: Tensor, iteration_count: int = 1) -> Tensor:
        """Return `values` after `iteration_count` steps of averaging over each one-ring."""
        for _ in range(iteration_count):
            values = self.smoothing(values)
        return values

    def compute_normals(self, vertices: Tensor, smoothing_count: int = 0) -> Tensor:
        """Return the area-weighted unit normals of (V, B, 3) `vertices` in mm."""
        area_vectors = self.triangle_sums(torch.linalg.cross(*self.edge_vectors(vertices).chunk(2)))
        # `eps` bounds the gradient where the triangles have collapsed.
        return functional.normalize(
            self.smooth_values(area_vectors, smoothing_count), dim=2, eps=1e-2
        )
