"""CoMA (Ranjan et al. 2018): Chebyshev convolutions on a hierarchy of meshes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from core.mesh.graph import build_adjacency_matrix, get_directed_edges
from core.mesh.mesh import Triangles
from core.models.architecture import Architecture
from core.models.network import FaceNetwork
from core.models.sparse_product import SparseProduct, build_interpolation_matrix
from core.template.template import Template

CHEBYSHEV_ORDER = 6


def compute_scaled_laplacian(triangles: Triangles, vertex_count: int) -> sparse.csr_array:
    """Return the (V, V) normalised graph Laplacian minus the identity, with spectrum in [-1, 1]."""
    adjacency = build_adjacency_matrix(get_directed_edges(triangles), vertex_count).astype(float)
    scale = sparse.diags_array(adjacency.sum(axis=1).clip(1) ** -0.5)
    return -(scale @ adjacency @ scale)


class ChebyshevConvolution(nn.Module):
    """Maps (V, B, input_channels) to (V, B, output_channels) as sum_k T_k(L) x W_k."""

    def __init__(self, laplacian: SparseProduct, input_channels: int, output_channels: int) -> None:
        super().__init__()
        self.laplacian = laplacian
        self.weight = nn.Parameter(
            torch.randn(CHEBYSHEV_ORDER, input_channels, output_channels)
            * (2 / (CHEBYSHEV_ORDER * input_channels)) ** 0.5
        )
        self.bias = nn.Parameter(torch.zeros(output_channels))

    def forward(self, values: Tensor) -> Tensor:
        # The sparse products dominate the cost, so apply them on the side with fewer channels.
        if self.weight.shape[1] < self.weight.shape[2]:
            terms = [values, self.laplacian(values)]
            while len(terms) < CHEBYSHEV_ORDER:
                terms.append(2 * self.laplacian(terms[-1]) - terms[-2])
            return torch.cat(terms, dim=2) @ self.weight.flatten(0, 1) + self.bias
        # Clenshaw's recurrence.
        current = values @ self.weight[-1]
        previous = self.bias.new_zeros(())
        for k in reversed(range(CHEBYSHEV_ORDER - 1)):
            term = (values @ self.weight[k] - previous).add(
                self.laplacian(current), alpha=2 if k else 1
            )
            previous = current
            current = term
        return current + self.bias


class Coma(FaceNetwork):
    """At width 8 it has the published 16, 16, 16 and 32 filters."""

    uses_mesh_levels = True
    moment_count = 1

    def __init__(
        self, architecture: Architecture, template: Template, labels: Sequence[str]
    ) -> None:
        super().__init__(architecture, template, labels)
        levels = template.levels
        width = 2 * architecture.width
        vertex_counts = [len(template.vertices), *(len(level.source_indices) for level in levels)]
        triangles_by_level = [template.triangles, *(level.triangles for level in levels)]
        laplacians = [
            SparseProduct(compute_scaled_laplacian(triangles, vertex_count))
            for triangles, vertex_count in zip(triangles_by_level, vertex_counts, strict=True)
        ]
        channel_counts = [width] * (len(levels) - 1) + [2 * width]
        self.encoder = nn.Sequential()
        self.decoder = nn.Sequential()
        for index, (level, (input_channels, output_channels)) in enumerate(
            zip(levels, pairwise([3 + len(labels), *channel_counts]), strict=True)
        ):
            downsampling_matrix = build_interpolation_matrix(
                level.source_indices[:, None],
                np.ones((len(level.source_indices), 1)),
                vertex_counts[index],
            )
            self.encoder.extend(
                [
                    ChebyshevConvolution(laplacians[index], input_channels, output_channels),
                    SparseProduct(downsampling_matrix),
                    nn.ReLU(),
                ]
            )
        for index, (input_channels, output_channels) in zip(
            reversed(range(len(levels))), pairwise([2 * width, *channel_counts[::-1]]), strict=True
        ):
            upsampling_matrix = build_interpolation_matrix(
                levels[index].corner_indices,
                levels[index].barycentric_weights,
                vertex_counts[index + 1],
            )
            self.decoder.extend(
                [
                    SparseProduct(upsampling_matrix),
                    ChebyshevConvolution(laplacians[index], input_channels, output_channels),
                    nn.ReLU(),
                ]
            )
        output = ChebyshevConvolution(laplacians[0], width, 3)
        self.decoder.append(output)
        nn.init.zeros_(output.weight)
        self.code_projection = nn.Linear(
            vertex_counts[-1] * 2 * width, architecture.latent * self.moment_count
        )
        self.feature_projection = nn.Linear(architecture.latent, vertex_counts[-1] * 2 * width)
        self.label_axes["encoder.0.weight"] = 1

    def encode_moments(self, normalized_vertices: Tensor, labels: Tensor) -> Tensor:
        """Return (B, moment_count * latent): the code, then its log-variance if variational."""
        values = torch.cat(
            [
                normalized_vertices.transpose(0, 1),
                labels.expand(normalized_vertices.shape[1], -1, -1),
            ],
            dim=2,
        )
        return self.code_projection(self.encoder(values).transpose(0, 1).flatten(1))

    def encode(self, normalized_vertices: Tensor, labels: Tensor) -> Tensor:
        return self.encode_moments(normalized_vertices, labels)[:, : self.architecture.latent]

    def decode(self, codes: Tensor) -> Tensor:
        values = (
            self.feature_projection(codes)
            .unflatten(1, (-1, 4 * self.architecture.width))
            .transpose(0, 1)
        )
        return self.decoder(values).transpose(0, 1).contiguous()


class VariationalComa(Coma):
    """Its encoder outputs the mean and the log-variance of each code."""

    has_normal_prior = True
    moment_count = 2
