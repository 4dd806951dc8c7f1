"""Differentiable conversion between per-vertex values and UV images."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from core.models.sparse_product import SparseProduct, build_interpolation_matrix
from core.template.position_map import MapLayout
from core.template.template import Template


def build_sampling_matrix(template: Template, size: int) -> sparse.csr_array:
    """Return the (V, size²) matrix that reads a map; bilinearly if below `template.map_size`."""
    if size >= template.map_size:
        texel_indices = MapLayout(template, size).texels[:, None]
        return build_interpolation_matrix(texel_indices, np.ones(texel_indices.shape), size**2)
    centers = np.stack(np.divmod(template.texels, template.map_size)) + 0.5
    floors, fractions = np.divmod(
        (centers * size / template.map_size - 0.5).clip(0, size - 1.001), 1
    )
    corner_offsets = [(0, 0), (0, 1), (1, 0), (1, 1)]
    texel_indices = np.array(
        [(floors[0] + i) * size + floors[1] + j for i, j in corner_offsets], np.int64
    )
    weights = np.array(
        [abs(1 - i - fractions[0]) * abs(1 - j - fractions[1]) for i, j in corner_offsets]
    )
    return build_interpolation_matrix(texel_indices.T, weights.T, size**2)


def build_averaging_matrix(template: Template, size: int) -> sparse.csr_array:
    """Return the (size², V) matrix that gives each texel the mean of the vertices that read it.

    A texel that no vertex reads takes the nearest vertex's value.
    """
    nearest_indices = MapLayout(template, size).nearest_vertex_indices.reshape(-1, 1)
    fill = build_interpolation_matrix(
        nearest_indices, np.full(nearest_indices.shape, 1e-3), len(template.vertices)
    )
    weights = build_sampling_matrix(template, size).T + fill
    return sparse.csr_array(sparse.diags_array(1 / weights.sum(axis=1)) @ weights)


class UvSampler(nn.Module):
    """Lossless if `size` is at least `template.map_size`. Smaller maps are sampled bilinearly."""

    nearest_vertex_indices: Tensor

    def __init__(self, template: Template, size: int) -> None:
        super().__init__()
        self.register_buffer(
            "nearest_vertex_indices",
            torch.as_tensor(MapLayout(template, size).nearest_vertex_indices),
            persistent=False,
        )
        self.interpolation = SparseProduct(build_sampling_matrix(template, size))

    def render_image(self, normalized_vertices: Tensor, labels: Tensor | None = None) -> Tensor:
        """Return (B, 3 + L, S, S) for (B, V, 3); each label is a constant channel (section 3.4)."""
        texels = (
            normalized_vertices.transpose(0, 1)
            .flatten(1)
            .index_select(0, self.nearest_vertex_indices.flatten())
        )
        image = texels.view(*self.nearest_vertex_indices.shape, -1, 3).permute(2, 3, 0, 1)
        if labels is not None and labels.shape[1]:
            image = torch.cat(
                [image, labels[..., None, None].expand(-1, -1, *self.nearest_vertex_indices.shape)],
                1,
            )
        return image.contiguous(memory_format=torch.channels_last)

    def sample_vertices(self, image: Tensor) -> Tensor:
        """Return the (B, V, 3) vertex values of a (B, 3, S, S) `image`."""
        # With the batch innermost, each index copies a long row, which is several times faster.
        return (
            self.interpolation(image.permute(2, 3, 0, 1).flatten(0, 1)).transpose(0, 1).contiguous()
        )
