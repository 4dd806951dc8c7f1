"""Slide the mean head's vertices along its surface until the template's triangles are regular.

The template was meshed on anny's head, and ICT-FaceKit's lids and nostrils stretch it.
"""

import numpy as np
import torch
from torch import Tensor

from core.mesh.mesh import Array, Points
from core.mesh.normals import compute_vertex_normals
from core.models.sparse_product import SparseProduct
from core.template.template import Template

MIN_ANGLE_DEGREES = 26
AREA_RATIO_RANGE = (0.48, 1.56)
"""A triangle's area in the UV layout over its area on the head, relative to the median."""
STEP_COUNT = 400


def regularize_mean(mean: Points, mirror_indices: Array, template: Template) -> Points:
    """Return the symmetric (C, 3) coarse `mean`. Of `template`, `vertices` is not read."""
    subdivision = SparseProduct(template.subdivision)
    original = template.subdivision @ mean
    vertices = torch.tensor(original).float()
    normals = torch.tensor(compute_vertex_normals(original, template.triangles)).float()
    triangles = torch.tensor(template.triangles)
    uv_areas = _compute_areas(torch.tensor(np.pad(template.uv, [(0, 0), (0, 1)]))[triangles])
    log_uv_areas = uv_areas.log().float()
    log_low, log_high = np.log(AREA_RATIO_RANGE)
    parameters = torch.zeros(mean.shape, requires_grad=True)

    def get_offsets() -> Tensor:
        return (parameters + parameters[mirror_indices] * torch.tensor([-1, 1, 1])) / 2

    optimizer = torch.optim.Adam([parameters])
    for step in range(STEP_COUNT):
        offsets = subdivision(get_offsets())
        corners = (vertices + offsets)[triangles]
        edges = torch.nn.functional.normalize(corners.roll(1, 1) - corners, dim=2)
        cosines = -torch.linalg.vecdot(edges, edges.roll(1, 1))
        log_ratios = log_uv_areas - _compute_areas(corners).log()
        log_ratios = log_ratios - log_ratios.median().detach()
        loss = (
            2000 * (cosines - np.cos(np.radians(MIN_ANGLE_DEGREES))).relu().square().sum()
            + 10 * (log_ratios - log_ratios.clamp(log_low, log_high)).square().sum()
            + torch.linalg.vecdot(offsets, normals).square().sum()
            + 0.02 * offsets.square().sum()
            + 10 * offsets[template.landmarks].square().sum()
            + 10 * offsets[template.lips, 1].square().sum()
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.param_groups[0]["lr"] = 0.03 * (1 - step / STEP_COUNT)
        optimizer.step()
    return mean + get_offsets().detach().numpy()


def _compute_areas(corners: Tensor) -> Tensor:
    a, b, c = corners.unbind(dim=1)
    return torch.linalg.cross(b - a, c - a).norm(dim=1) / 2
