"""PointNet without a transform net (Qi et al. 2017): a per-point MLP, then max pooling."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from core.models.architecture import Architecture
from core.template.point_sampling import VIEWPOINT

UNIT_MM = 20.0


class PointNet(nn.Module):
    """Maps (B, N, 6) positions and normals to (B, features).

    With `locality` above 0, normals are inputs too, and each feature is reduced by `locality` times
    the squared distance from its anchor. That localises the feature before any training.
    """

    anchors: Tensor
    viewpoint: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.locality = architecture.locality
        width = architecture.width
        layers = [
            nn.Linear(input_size, output_size)
            for input_size, output_size in pairwise(
                [6 if self.locality else 3, width, width, width, 2 * width]
            )
        ]
        for layer in layers:
            nn.init.kaiming_normal_(layer.weight)
        self.point_layers = nn.Sequential(
            *(module for layer in layers for module in (layer, nn.ReLU(inplace=True)))
        )
        self.feature_layer = nn.Linear(2 * width, architecture.features, bias=False)
        self.batch_norm = nn.BatchNorm1d(architecture.features)
        self.register_buffer("anchors", torch.zeros(architecture.features, 3))
        self.register_buffer("viewpoint", torch.tensor(VIEWPOINT), persistent=False)

    def forward(self, points: Tensor) -> Tensor:
        # Max pooling has a gradient only at the argmax, so only those points are recomputed.
        anchors = self.anchors / UNIT_MM
        locality_weights = self.locality * functional.pad(2 * anchors, (0, 1), value=-1)
        weights = torch.cat([self.feature_layer.weight, locality_weights], dim=1)
        with torch.no_grad():
            # One buffer is reused, since allocating new pages would double the time.
            scores = points.new_empty(len(weights), points.shape[1])
            argmax_indices = torch.stack(
                [
                    _compute_row_argmax(
                        torch.mm(weights, self._compute_point_features(cloud).T, out=scores)
                    )
                    for cloud in points
                ]
            )
        selected_points = points.gather(1, argmax_indices[..., None].expand(-1, -1, 6))
        return self.batch_norm((self._compute_point_features(selected_points) * weights).sum(dim=2))

    def _compute_point_features(self, points: Tensor) -> Tensor:
        positions = points[..., :3]
        normals = points[..., 3:]
        inputs = positions / (2 * UNIT_MM)
        if self.locality:
            # `normals * cosines` is invariant to the sign of a normal.
            view_directions = functional.normalize(positions - self.viewpoint, dim=-1)
            cosines = (normals * view_directions).sum(dim=-1, keepdim=True)
            inputs = torch.cat([inputs, 2 * normals * cosines], dim=-1)
        scaled_positions = positions / UNIT_MM
        return torch.cat(
            [
                self.point_layers(inputs),
                scaled_positions,
                scaled_positions.square().sum(-1, keepdim=True),
            ],
            dim=-1,
        )


def _compute_row_argmax(scores: Tensor) -> Tensor:
    """Return the argmax of each row. On a CPU, NumPy's is vectorised and torch's is not."""
    if scores.is_cpu:
        return torch.from_numpy(np.argmax(scores.numpy(), axis=1))
    return scores.argmax(dim=1)
