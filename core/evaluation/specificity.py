"""Specificity (section 4.8.2) and diversity: distances from samples to real and sampled shapes."""

import numpy as np
import torch
from scipy import sparse

from core.mesh.mesh import Array, Scalars
from core.template.template import Template

PATCHES_PER_UV_AXIS = 12
BOUND_MARGIN = 0.001


def compute_mean_distances(first_shapes: Array, second_shapes: Array) -> Scalars:
    """Return (B,) mean distances between corresponding vertices of two (B, V, 3) batches."""
    residuals = first_shapes - second_shapes
    return np.sqrt(np.einsum("bvd,bvd->bv", residuals, residuals)).mean(axis=1)


class NearestShapeSearch:
    """Exact nearest-neighbor search by mean vertex distance, pruned with a lower bound.

    The distance between two patches' centroids never exceeds the mean distance between their
    vertices. This bound is cheap, and tight enough to exclude all but a few shapes.
    """

    def __init__(self, shapes: Array, scanned: Array, template: Template) -> None:
        """`shapes` is (N, V, 3). Distances to a shape use only its (N, V) `scanned` vertices."""
        cell_ids = (template.uv * PATCHES_PER_UV_AXIS).astype(int) @ [1, PATCHES_PER_UV_AXIS + 1]
        patch_indices = np.unique(cell_ids, return_inverse=True)[1]
        vertex_count = len(patch_indices)
        self._patch_incidence = sparse.csr_array(
            (np.ones(vertex_count, np.float32), (patch_indices, np.arange(vertex_count)))
        )
        self._shapes = torch.from_numpy(shapes).transpose(1, 2).contiguous()
        vertex_weights = scanned / scanned.sum(axis=1, keepdims=True)
        self._vertex_weights = torch.from_numpy(vertex_weights).float()
        is_fully_scanned = (self._patch_incidence @ (~scanned).T.astype(np.float32)) == 0
        self._patch_weights = torch.from_numpy(is_fully_scanned / scanned.sum(axis=1)).float()
        patch_sums = self._sum_patches(shapes)
        # Centering keeps the rounding error of `cdist`'s matrix product far below BOUND_MARGIN.
        self._patch_centers = patch_sums.mean(dim=1, keepdim=True)
        self._patch_sums = patch_sums - self._patch_centers

    def compute_distances(self, samples: Array) -> Scalars:
        """Return (B,) distances to the nearest shape, for (B, V, 3) float32 `samples`."""
        patch_distances = torch.cdist(
            self._sum_patches(samples) - self._patch_centers, self._patch_sums
        )
        weighted_distances = patch_distances.mul_(self._patch_weights[:, None])
        lower_bounds = (1 - BOUND_MARGIN) * weighted_distances.sum(dim=0).numpy()
        queries = torch.from_numpy(samples).transpose(1, 2).contiguous()
        min_distances = []
        for query, bounds in zip(queries, lower_bounds, strict=True):
            min_distance = np.inf
            for index in bounds.argsort():
                if bounds[index] >= min_distance:
                    break
                vertex_distances = (self._shapes[index] - query).square_().sum(dim=0).sqrt_()
                distance = float(vertex_distances @ self._vertex_weights[index])
                min_distance = min(min_distance, distance)
            min_distances.append(min_distance)
        return np.array(min_distances)

    def _sum_patches(self, shapes: Array) -> torch.Tensor:
        """Return (P, B, 3) sums of vertex positions per patch, for (B, V, 3) `shapes`."""
        sums = [self._patch_incidence @ shape for shape in shapes]
        return torch.from_numpy(np.stack(sums, axis=1))
