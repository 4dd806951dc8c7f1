"""A translation generator with skip connections, which displaces its input along the normals."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from core.models.architecture import Architecture
from core.models.blocks import MixedPrecisionModule, zero_parameters
from core.models.compact import CompactNetwork
from core.models.mesh_operators import MeshOperators
from core.models.network import OFFSET_MM
from core.models.sparse_product import SparseProduct
from core.models.unet import UNet
from core.models.uv_sampling import build_averaging_matrix, build_sampling_matrix
from core.template.template import Template

DIRECTION_SMOOTHING_COUNT = 2
"""Noise in the input's normals would make neighboring displacements cross."""
SMOOTHING_COUNTS = (1, 3, 8)
"""Each gives a proposal, after that many further smoothing iterations."""
MODE_FRACTIONS = (0.25, 1.0)
"""Each gives a proposal: the projection on that fraction of the principal components."""
PROPOSAL_SCALES_MM = (0.5, 1.0, 1.0, 0.5, 0.05, 0.1, 0.3, 0.1)
"""The typical size of each proposal of `compute_proposals`."""
EMBEDDING_SIZE = 8
CORRECTION_MM = 0.04
"""The unit of the learned correction of each principal component, as an RMS displacement."""


class DisplacementNetwork(CompactNetwork, MixedPrecisionModule):
    """Moves each vertex along its normal by a gated sum of proposals plus a free term.

    A proposal is the height of a simple estimate above the input: a learned linear correction, the
    linear path's output, a PCA projection or a smoothed input. A U-Net on the position map predicts
    the gates, which start as constants. Several vertices share a texel at lids and lips, so the
    first and last layers work per vertex.
    """

    proposal_scales_mm: Tensor
    max_validation_examples = 192

    def __init__(
        self, architecture: Architecture, template: Template, labels: Sequence[str]
    ) -> None:
        super().__init__(replace(architecture, width=0, hidden=0), template, labels)
        self.architecture = architecture
        width = architecture.width
        proposal_count = len(PROPOSAL_SCALES_MM)
        mode_count = len(self.basis.modes)
        self.mesh_operators = MeshOperators(template)
        self.to_texels = SparseProduct(build_averaging_matrix(template, architecture.map_size))
        self.to_vertices = SparseProduct(build_sampling_matrix(template, architecture.map_size))
        self.register_constant("proposal_scales_mm", PROPOSAL_SCALES_MM)
        # Only `torch.empty` counts towards the allocation limit of a bundle.
        self.embedding = nn.Parameter(torch.empty(len(template.vertices), 1, EMBEDDING_SIZE))
        nn.init.normal_(self.embedding, std=0.02)
        feature_count = 2 * proposal_count + 6 + EMBEDDING_SIZE + len(labels)
        self.stem = nn.Linear(feature_count, 2 * width)
        self.label_axes["stem.weight"] = 1
        self.unet = UNet(width, architecture.levels)
        self.head = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.SiLU())
        self.gates = nn.Linear(2 * width, proposal_count + 1)
        self.strength = nn.Linear(self.unet.context_size, 1)
        self.correction = nn.Linear(mode_count, mode_count)
        zero_parameters(self.gates, self.strength, self.correction)
        nn.init.ones_(self.gates.bias[:1])

    def compute_directions(self, vertices: Tensor) -> Tensor:
        """Return the unit vectors along which (V, B, 3) `vertices` in mm are displaced."""
        return self.mesh_operators.compute_normals(vertices, DIRECTION_SMOOTHING_COUNT)

    def predict_heights(self, normalized_vertices: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return (V, B) signed displacements in mm, and their (V, B, 3) directions."""
        proposals, directions = self.compute_proposals(normalized_vertices, labels)
        scaled_proposals = proposals.detach() / self.proposal_scales_mm
        offsets = normalized_vertices.transpose(0, 1)
        features = [
            scaled_proposals.asinh(),
            (scaled_proposals.abs() + 0.05).log() / 2,
            offsets,
            directions,
        ]
        embedding = 10 * self.embedding.expand(-1, len(labels), -1)
        inputs = torch.cat([*features, embedding, labels.expand(len(offsets), -1, -1)], dim=2)
        inputs = inputs * self.basis.mask[:, None, None]
        vertex_features, map_inputs = self.stem(inputs).chunk(2, dim=2)
        map_features, context = self._apply_unet(map_inputs)
        gates = self.gates(self.head(torch.cat([vertex_features, map_features], dim=2)))
        heights = torch.linalg.vecdot(gates, functional.pad(proposals, (0, 1), value=1.0))
        # One factor per face lets a clean scan pass unchanged. A sigmoid would saturate at 0.
        return heights * (1 + self.strength(context).T / 4), directions

    def forward(self, normalized_vertices: Tensor, labels: Tensor) -> Tensor:
        heights, directions = self.predict_heights(normalized_vertices, labels)
        return normalized_vertices + (heights[..., None] * directions).transpose(0, 1) / OFFSET_MM

    def compute_proposals(
        self, normalized_vertices: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return (V, B, P) heights in mm, 0 outside `basis.mask`, and their directions."""
        vertices = self.denormalize_vertices(normalized_vertices).transpose(0, 1).contiguous()
        directions = self.compute_directions(vertices)
        codes = self.encode_coefficients(
            self.input_basis.compute_coefficients(normalized_vertices), labels
        )
        coefficients = self.basis.compute_coefficients(normalized_vertices)
        mode_indices = torch.arange(coefficients.shape[1], device=coefficients.device)
        coefficient_sets = [
            self.decode_coefficients(codes),
            *(coefficients * (mode_indices < part * len(mode_indices)) for part in MODE_FRACTIONS),
        ]
        mask = self.basis.mask[:, None, None]
        offsets = vertices - self.mean[:, None]
        shapes = OFFSET_MM * self.basis.combine_modes(torch.cat(coefficient_sets)).transpose(0, 1)
        steps = [shape - offsets for shape in shapes.chunk(len(coefficient_sets), dim=1)]
        # Smoothing the residual instead of the face keeps the detail that the basis explains.
        residuals = -steps[-1] * mask
        smoothed = residuals
        for iteration_count in SMOOTHING_COUNTS:
            smoothed = self.mesh_operators.smooth_values(smoothed, iteration_count)
            steps.append(smoothed - residuals)
        steps.append(self.mesh_operators.smooth_values(vertices) - vertices)
        mode_sizes_mm = OFFSET_MM * (self.basis.squares / len(vertices)).sqrt()
        corrections = self.correction(coefficients) * CORRECTION_MM / mode_sizes_mm.clamp(min=0.01)
        steps.insert(0, OFFSET_MM * self.basis.combine_modes(corrections).transpose(0, 1))
        heights = [torch.linalg.vecdot(step, directions) for step in steps]
        return torch.stack(heights, dim=2) * mask, directions

    def _apply_unet(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the U-Net's features at the vertices, and its context, for (V, B, C) `values`."""
        size = self.architecture.map_size
        image = self.to_texels(values).unflatten(0, (size, size)).permute(2, 3, 0, 1)
        with self.use_training_precision(image.device):
            image, context = self.unet(image.contiguous(memory_format=torch.channels_last))
        texels = image.permute(2, 3, 0, 1).flatten(0, 1)
        return self.to_vertices(texels.float()), context
