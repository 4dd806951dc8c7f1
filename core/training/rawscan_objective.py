"""The poster's loss: vertex term + lambda_normal x normal term + lambda_edge x edge term."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from core.mesh.mesh import Array
from core.models.network import OFFSET_MM
from core.models.rawscan import RawScanNetwork, apply_pose
from core.training.chamfer import find_closest_indices, get_valid_pair_mask
from core.training.config import TrainingConfig
from core.training.objective import LossAndMetrics, Objective

SAMPLED_POINT_COUNT = 1500
"""The number of points per raw scan that one step matches to the predicted vertices."""
SCAN_WEIGHT = 3.0
"""A raw scan's loss weight relative to a simulated scan's, which includes tangential error."""


class PointBatch(NamedTuple):
    """S simulated scans, R raw scans, and T neutral scans of the raw scans' subjects."""

    points: Tensor
    """(S + R + T, N, 6) positions in mm and normals."""
    sample_weights: Tensor
    """(S + R,) loss weights."""
    ground_truth: Tensor
    """(S, 3, K, 3) mm at `corner_indices`: in the scan's frame, aligned, aligned and neutral."""
    point_clouds: list[Array]
    """All points of each raw scan."""
    neutral_mask: Tensor
    """(R,) 1 for a raw scan that is known to be neutral."""
    paired_indices: list[int]
    """(T,) for each neutral scan, the index of the raw scan that it is paired with."""
    corner_indices: Array
    """(K,) the flattened vertex indices of this step's K / 3 triangles."""


def compute_shape_losses(
    triangles: Tensor, target_triangles: Tensor, normals: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the (..., F) normal and edge losses of (..., F, 3, 3) `triangles`.

    `target_triangles` supply the edge lengths. The sign of the target `normals` is ignored.
    """
    lengths = _compute_edge_lengths(triangles)
    target_lengths = _compute_edge_lengths(target_triangles)
    cosines = (_compute_normals(triangles) * normals).sum(dim=-1)
    normal_loss = 1 - cosines.abs()
    edge_loss = ((lengths - target_lengths).abs() / target_lengths.clamp(0.5)).mean(dim=-1)
    return normal_loss, edge_loss


class CorrespondenceObjective(Objective):
    generator: RawScanNetwork
    uses_every_weight = False
    is_compilable = False

    def __init__(self, generator: RawScanNetwork, settings: TrainingConfig) -> None:
        super().__init__(generator, settings)
        # Batch statistics vary more when raw and simulated scans are mixed, so average longer.
        generator.encoder.batch_norm.momentum = 0.02 if settings.mixed_epochs else 0.1

    def forward(self, batch: PointBatch) -> LossAndMetrics:  # type: ignore[override]
        network = self.generator
        raw_start = len(batch.ground_truth)
        raw_end = len(batch.sample_weights)
        codes, pose = network.encode_points(batch.points)
        full_identity, full_expression = network.decode_branches(codes)
        corner_indices = torch.as_tensor(batch.corner_indices, device=codes.device)
        identity = full_identity.index_select(1, corner_indices)
        expression = full_expression.index_select(1, corner_indices)

        # Simulated scans: supervised by their ground truth.
        neutral = network.mean[corner_indices] + OFFSET_MM * identity[:raw_start]
        offsets = OFFSET_MM * expression[:raw_start]
        prediction = apply_pose(neutral + offsets, pose[:raw_start])
        target, aligned_target, neutral_target = batch.ground_truth.unbind(dim=1)
        identity_loss = _compute_l1_per_sample(neutral, neutral_target)
        expression_loss = _compute_l1_per_sample(offsets, aligned_target - neutral_target)
        branch_loss = identity_loss + expression_loss
        triangles = prediction.unflatten(1, (-1, 3))
        target_triangles = target.unflatten(1, (-1, 3))
        shape_loss = self._compute_weighted_shape_loss(
            triangles, target_triangles, _compute_normals(target_triangles)
        ).mean(dim=1)
        losses = [_compute_l1_per_sample(prediction, target) + branch_loss / 2 + shape_loss]
        errors = [(prediction.detach() - target).norm(dim=2).mean(dim=1)]

        # Raw scans: supervised by closest points.
        if batch.point_clouds:
            # A neutral scan is fitted by the identity branch alone.
            offsets = (1 - batch.neutral_mask)[:, None, None] * full_expression[raw_start:raw_end]
            offsets = offsets + network.compute_relief_offsets()
            shapes = network.denormalize_vertices(full_identity[raw_start:raw_end] + offsets)
            shapes = apply_pose(shapes, pose[raw_start:raw_end])
            scan_losses = [
                self._compute_scan_losses(vertices, point_cloud, batch.corner_indices)
                for vertices, point_cloud in zip(shapes.unbind(), batch.point_clouds, strict=True)
            ]
            chamfer_loss, shape_loss = map(torch.stack, zip(*scan_losses, strict=True))
            # Inference has no labels, so the expression branch must output 0 for a neutral scan.
            expression_loss = (
                batch.neutral_mask
                * OFFSET_MM
                * _compute_l1_per_sample(expression[raw_start:raw_end], 0)
            )
            identity_loss = OFFSET_MM * _compute_l1_per_sample(
                identity[raw_start:][batch.paired_indices], identity[raw_end:].detach()
            )
            paired_indices = expression_loss.new_tensor(batch.paired_indices, dtype=torch.long)
            branch_loss = expression_loss.index_add(0, paired_indices, identity_loss)
            losses.append(SCAN_WEIGHT * (chamfer_loss + shape_loss) + branch_loss)
            errors.append(chamfer_loss.detach())
        error = batch.sample_weights @ torch.cat(errors) / OFFSET_MM
        return batch.sample_weights @ torch.cat(losses), {"error": error}

    def _compute_scan_losses(
        self, vertices: Tensor, point_cloud: Array, corner_indices: Array
    ) -> tuple[Tensor, Tensor]:
        """Return the bidirectional Chamfer distance in mm, and the weighted shape loss."""
        vertex_array = vertices.detach().cpu().numpy()
        sampled_points = point_cloud[:SAMPLED_POINT_COUNT]
        closest_vertex_indices = find_closest_indices(sampled_points[:, :3], vertex_array)
        closest_point_indices = find_closest_indices(
            vertex_array[corner_indices], point_cloud[:, :3]
        )
        # Pairs from corners to the scan come first, then pairs from the scan to the vertices.
        vertex_indices = np.concatenate([corner_indices, closest_vertex_indices])
        paired_points = np.concatenate([point_cloud[closest_point_indices], sampled_points])
        pair_mask = vertices.new_tensor(
            get_valid_pair_mask(vertex_array[vertex_indices], paired_points)
        )
        paired_vertices = vertices.index_select(
            0, torch.as_tensor(vertex_indices, device=vertices.device)
        )
        positions, normals = vertices.new_tensor(paired_points).split(3, dim=1)
        signed_distances = ((paired_vertices - positions) * normals).sum(dim=1)
        projections = paired_vertices.detach() - signed_distances.detach()[:, None] * normals

        corner_count = len(corner_indices)
        triangles = paired_vertices[:corner_count].view(-1, 3, 3)
        target_triangles = projections[:corner_count].view(-1, 3, 3)
        target_normals = normals[:corner_count].view(-1, 3, 3)[:, 0]
        shape_loss = self._compute_weighted_shape_loss(triangles, target_triangles, target_normals)
        triangle_mask = pair_mask[:corner_count].view(-1, 3).amin(dim=1)
        chamfer_loss = _compute_masked_mean(signed_distances.abs(), pair_mask)
        return chamfer_loss, _compute_masked_mean(shape_loss, triangle_mask)

    def _compute_weighted_shape_loss(
        self, triangles: Tensor, target_triangles: Tensor, normals: Tensor
    ) -> Tensor:
        normal_loss, edge_loss = compute_shape_losses(triangles, target_triangles, normals)
        return self.settings.lambda_normal * normal_loss + self.settings.lambda_edge * edge_loss


def _compute_edge_lengths(triangles: Tensor) -> Tensor:
    return (triangles - triangles.roll(1, -2)).norm(dim=-1)


def _compute_normals(triangles: Tensor) -> Tensor:
    a, b, c = triangles.unbind(dim=-2)
    return functional.normalize(torch.linalg.cross(b - a, c - a), dim=-1, eps=1e-2)


def _compute_l1_per_sample(prediction: Tensor, target: Tensor | float) -> Tensor:
    return (prediction - target).abs().mean(dim=(1, 2))


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return values @ mask / mask.sum().clamp(min=1)
