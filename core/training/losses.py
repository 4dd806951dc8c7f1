"""Losses on (B, V, 3) vertices. `weights` is (B, V), and 0 at unscanned vertices."""

import torch
from torch import Tensor
from torch.nn import functional


def compute_l1_loss(residuals: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean absolute difference per coordinate."""
    return (weights.flatten() @ residuals.abs().view(-1, 3)).mean()


def compute_mean_distance(residuals: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean Euclidean distance, as a metric: `residuals` are detached."""
    squared_distances = residuals.detach().square().view(-1, 3) @ residuals.new_ones(3)
    return weights.flatten() @ squared_distances.sqrt()


def compute_triangle_normals(vertices: Tensor, triangles: Tensor) -> Tensor:
    """Return (F, B, 3) unit normals for (F, 3) `triangles`."""
    transposed_vertices = vertices.transpose(0, 1).contiguous()
    a, b, c = (transposed_vertices.index_select(0, indices) for indices in triangles.T)
    return functional.normalize(torch.linalg.cross(b - a, c - a), dim=2, eps=1e-2)


def compute_normal_loss(
    prediction: Tensor, target: Tensor, triangles: Tensor, weights: Tensor
) -> Tensor:
    """Return the weighted mean of 1 - cos(angle between normals) on `triangles`. Units are mm."""
    predicted_normals = compute_triangle_normals(prediction, triangles)
    target_normals = compute_triangle_normals(target, triangles)
    cosine_distances = (predicted_normals - target_normals).square().sum(dim=2) / 2
    triangle_weights = weights[:, triangles].amin(dim=2)
    return (cosine_distances.T * triangle_weights).sum() * weights.shape[1] / len(triangles)
