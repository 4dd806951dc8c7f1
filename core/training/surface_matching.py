"""Measure a target's surface from a source's vertices, without trusting their correspondence.

Two registrations of one face differ in pose and slide along its surface. Values are (V, B, ...).
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.linalg import cross, vecdot
from torch.nn import functional

from core.mesh.graph import build_adjacency_matrix, get_directed_edges
from core.template.template import Template

MAX_NEIGHBOR_COUNT = 8
SEARCH_STEP_COUNTS = (3, 2)
"""For each rigid alignment, how many edges the search for the nearest vertex first advances."""
OUTLIER_DISTANCE_MM = 2.0
MAX_HEIGHT_MM = 8.0
MIN_NORMAL_COSINE = 0.3


class SurfaceMatcher(nn.Module):
    neighborhoods: Tensor
    """(V, 1 + MAX_NEIGHBOR_COUNT) each vertex and its neighbors, padded with the vertex itself."""

    def __init__(self, template: Template) -> None:
        super().__init__()
        vertex_count = len(template.vertices)
        adjacency = build_adjacency_matrix(get_directed_edges(template.triangles), vertex_count)
        positions = adjacency.indptr[:-1, None] + np.arange(-1, MAX_NEIGHBOR_COUNT)
        is_neighbor = positions < adjacency.indptr[1:, None]
        is_neighbor[:, 0] = False
        neighborhoods = np.where(
            is_neighbor,
            adjacency.indices.take(positions, mode="clip"),
            np.arange(vertex_count)[:, None],
        )
        self.register_buffer("neighborhoods", torch.from_numpy(neighborhoods), persistent=False)

    def forward(
        self,
        sources: Tensor,
        directions: Tensor,
        targets: Tensor,
        target_normals: Tensor,
        is_target_scanned: Tensor,
        alignment_weights: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return (V, B) heights in mm of the aligned targets along `directions`, and a valid mask.

        The targets are aligned point-to-plane at the source vertices with `alignment_weights`.
        """
        vertex_count, batch_size, _ = sources.shape
        nearest = torch.arange(vertex_count, device=sources.device)[:, None].expand(-1, batch_size)
        for step_count in SEARCH_STEP_COUNTS:
            nearest = self._find_nearest_vertices(sources, targets, nearest, step_count)
            rotations, translations = _fit_point_to_plane(
                sources,
                _gather_vertices(targets, nearest),
                _gather_vertices(target_normals, nearest),
                alignment_weights * is_target_scanned.gather(0, nearest),
            )
            targets = torch.einsum("bij,vbj->vbi", rotations, targets) + translations
            target_normals = torch.einsum("bij,vbj->vbi", rotations, target_normals)
        nearest = self._find_nearest_vertices(sources, targets, nearest, 1)
        candidates = self.neighborhoods[nearest]
        heights, cosines = _interpolate_heights(
            _gather_vertices(targets, candidates) - sources[:, :, None],
            _gather_vertices(target_normals, candidates),
            directions,
        )
        is_valid = is_target_scanned.gather(0, nearest) & (cosines > MIN_NORMAL_COSINE)
        is_valid &= heights.abs() < MAX_HEIGHT_MM
        # A vertex's normal depends on the heights of its neighbors.
        is_valid = is_valid[self.neighborhoods].all(dim=1)
        return heights.clamp(-MAX_HEIGHT_MM, MAX_HEIGHT_MM), is_valid

    def _find_nearest_vertices(
        self, sources: Tensor, targets: Tensor, nearest: Tensor, step_count: int
    ) -> Tensor:
        """Descend along edges from the (V, B) indices `nearest`, which cannot jump between lips."""
        for _ in range(step_count):
            candidates = self.neighborhoods[nearest]
            offsets = _gather_vertices(targets, candidates).sub_(sources[:, :, None])
            best = (offsets.square_() @ offsets.new_ones(3)).min(dim=2, keepdim=True).indices
            nearest = candidates.gather(2, best)[..., 0]
        return nearest


def _gather_vertices(values: Tensor, indices: Tensor) -> Tensor:
    """Return (V, B, ..., 3): each face's (V, B, 3) `values` at its (V, B, ...) vertex `indices`."""
    batch_size = values.shape[1]
    face_indices = torch.arange(batch_size, device=values.device)
    rows = indices * batch_size + face_indices.view(-1, *[1] * (indices.ndim - 2))
    return functional.embedding(rows, values.flatten(0, 1))


def _fit_point_to_plane(
    sources: Tensor, points: Tensor, normals: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Return small (B, 3, 3) rotations and (B, 3) translations of `points` onto `sources`."""
    residuals = vecdot(sources - points, normals)
    weights = weights / (1 + (residuals / OUTLIER_DISTANCE_MM) ** 4)
    jacobian = torch.cat([cross(points, normals), normals], dim=2).transpose(0, 1)
    weighted_jacobian = jacobian.mT * weights.T[:, None]
    identity = torch.eye(6, device=sources.device)
    solution = torch.linalg.solve(
        weighted_jacobian @ jacobian + identity, weighted_jacobian @ residuals.T[..., None]
    )[..., 0]
    generators = cross(identity[None, :3, :3], solution[:, None, :3])
    return identity[:3, :3] + generators + generators @ generators / 2, solution[:, 3:]


def _interpolate_heights(
    offsets: Tensor, normals: Tensor, directions: Tensor
) -> tuple[Tensor, Tensor]:
    """Return where each ray meets the surface through its K samples, and the cosine of incidence.

    `offsets` from the ray's origin and `normals` are (V, B, K, 3). Samples are weighted by inverse
    distance. A chord of a sphere is perpendicular to the sum of its end points' normals, so with
    that sum the result has no bias from curvature (Rusinkiewicz 2019).
    """
    along_ray = vecdot(offsets, directions[:, :, None])
    weights = ((vecdot(offsets, offsets) - along_ray**2).abs() + 1e-3) ** -2
    weights = weights / weights.sum(dim=2, keepdim=True)
    surface_normals = functional.normalize((weights[..., None] * normals).sum(dim=2), dim=2)
    cosines = vecdot(surface_normals, directions)
    plane_offsets = vecdot(weights, vecdot(offsets, normals + surface_normals[:, :, None]))
    return plane_offsets / (2 * cosines.clamp(min=MIN_NORMAL_COSINE)), cosines
