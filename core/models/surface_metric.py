"""A metric on displacements of a face, which discounts sliding along its surface."""

import numpy as np
import torch
from torch import Tensor, nn

from core.mesh.mesh import Array, Points, Triangles
from core.mesh.normals import compute_vertex_normals


def scale_tangential_components[T: (Array, Tensor)](fields: T, normals: T, weight: float) -> T:
    """Return (..., V, 3) `fields` with the components across (V, 3) `normals` times `weight`."""
    if weight == 1:
        return fields
    # Summing over a last axis of length 3 is several times slower.
    heights = sum(
        (fields[..., axis] * normals[:, axis] for axis in (1, 2)), fields[..., 0] * normals[:, 0]
    )
    return weight * fields + ((1 - weight) * heights)[..., None] * normals


class SurfaceMetric(nn.Module):
    """Maps displacements such that their Euclidean norm is their norm in the metric."""

    normals: Tensor
    """(V, 3) the unit normals of the mean face."""

    def __init__(self, tangential_weight: float, vertex_count: int) -> None:
        super().__init__()
        self.tangential_weight = tangential_weight
        self.register_buffer("normals", torch.zeros(vertex_count, 3), persistent=False)

    def set_surface(self, vertices: Points, triangles: Triangles) -> None:
        if self.tangential_weight != 1:
            self.normals.copy_(torch.from_numpy(compute_vertex_normals(vertices, triangles)))

    def forward(self, fields: Tensor) -> Tensor:
        return scale_tangential_components(fields, self.normals, self.tangential_weight)

    def transform_array(self, fields: Array) -> Array:
        """Like `forward`, for (N, V, 3) `fields`. The only large allocation is the result."""
        if self.tangential_weight == 1:
            return fields
        normals = self.normals.cpu().numpy()
        transformed = np.empty_like(fields)
        for result, field in zip(transformed, fields, strict=True):
            result[:] = scale_tangential_components(field, normals, self.tangential_weight)
        return transformed
