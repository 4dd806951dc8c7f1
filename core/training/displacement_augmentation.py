"""Random variations of a `DisplacementNetwork`'s training pairs."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from core.datasets.aligned_faces import subsample_indices
from core.mesh.mesh import Array
from core.models.network import OFFSET_MM
from core.training.data_module import BatchSpec
from core.training.surface_pairs import SurfacePairs

CLEAN_FRACTION = 0.1
"""The fraction of examples whose source is replaced by the target, which must stay unchanged."""
MIXED_FRACTION = 0.6
"""The fraction of examples that are mixed with a second one, so that no face is memorized."""
MAX_FIELD_COUNT = 1024
BIAS_SMOOTHING_COUNT = 16
MAX_BIAS_ANGLE = 1.3
"""In radians. A source keeps the cosine of its own bias, and takes the sine of another's."""
MAX_RELIEF_MM = 0.5
"""The largest mean height of the added relief, which stands for shape that the basis lacks."""
BLUR_SMOOTHING_COUNT = 6
BLUR_ERROR_RANGE_MM = (0.15, 0.35)
"""As a source's mean error crosses this range, the relief in it goes from sharp to blurred."""


class DisplacementBatch(NamedTuple):
    sources: Tensor
    """(B, V, 3) normalized vertices."""
    heights: Tensor
    """(V, B) the target surface in mm, along the network's directions."""
    labels: Tensor
    vertex_weights: Tensor
    """(V, B) each example's weight in the step's loss, divided among its vertices."""
    clean_faces: Tensor
    """(B, V, 3) the examples' normalized targets, for a discriminator."""


class AugmentedPairs:
    """Creates batches of `pairs`. Each example depends only on its own index and noise."""

    def __init__(self, pairs: SurfacePairs) -> None:
        self._pairs = pairs
        self._network = pairs.network
        self._to_device = pairs.shape_loader.to_device
        self._field_indices = subsample_indices(len(pairs.examples), MAX_FIELD_COUNT)

    @torch.no_grad()
    def load_batch(self, batch_spec: BatchSpec) -> DisplacementBatch:
        examples = self._pairs.examples.select_indices(batch_spec.indices)
        seeds = batch_spec.noise.view(np.uint32)[:, :2]
        samples = np.array([np.random.default_rng(seed).random(8, np.float32) for seed in seeds]).T
        (kinds,), mixing_samples, bias_samples, relief_samples = np.split(samples, [1, 3, 5])
        # Between faces with different labels, heights are not scanner error and cannot be mixed.
        is_scanner_error = not self._network.labels
        is_mixed = (kinds > 1 - MIXED_FRACTION) & is_scanner_error
        sources, heights, weights = self._mix_pairs(batch_spec.indices, is_mixed, mixing_samples)
        targets, is_scanned = self._pairs.shape_loader.read_shapes(examples.targets)
        is_clean = self._to_device(kinds < CLEAN_FRACTION)[:, None]
        sources = torch.where(is_clean[..., None], targets, sources)
        heights = heights * ~is_clean
        weights = _normalize_rows(torch.where(is_clean, is_scanned, weights))

        errors_mm = (weights * heights.abs()).sum(dim=1, keepdim=True)
        low_mm, high_mm = BLUR_ERROR_RANGE_MM
        noisiness = ((errors_mm - low_mm) / (high_mm - low_mm)).clamp(0, 1)
        relief, fine_relief = self._sample_relief(relief_samples)
        height_changes = noisiness * fine_relief
        if is_scanner_error:
            height_changes += noisiness * self._sample_bias_change(heights, weights, bias_samples)
        directions = self._network.compute_directions(
            self._network.denormalize_vertices(sources).transpose(0, 1).contiguous()
        ).transpose(0, 1)
        return DisplacementBatch(
            sources=sources + (relief - height_changes)[..., None] * directions / OFFSET_MM,
            heights=(heights + height_changes).T.contiguous(),
            labels=self._to_device(examples.labels),
            vertex_weights=weights.T * self._to_device(batch_spec.sample_weights),
            clean_faces=targets,
        )

    def _mix_pairs(
        self, indices: Array, is_mixed: Array, samples: Array
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return `read_examples(indices)` after mixup (Zhang et al. 2018), by (2, B) `samples`.

        The factors are a cosine and a sine, which keeps the variance of shape and of noise.
        """
        choices, amounts = samples
        partner_indices = _scale_to_indices(choices, len(self._pairs.examples))
        angles = self._to_device(is_mixed * amounts * math.pi / 4)[:, None]
        sources, heights, weights = self._pairs.read_examples(indices)
        partner_sources, partner_heights, partner_weights = self._pairs.read_examples(
            np.where(is_mixed, partner_indices, indices)
        )
        return (
            angles.cos()[..., None] * sources + angles.sin()[..., None] * partner_sources,
            angles.cos() * heights + angles.sin() * partner_heights,
            torch.minimum(weights, partner_weights),
        )

    def _sample_bias_change(self, heights: Tensor, weights: Tensor, samples: Array) -> Tensor:
        """Return (B, V) steps that partly replace the smooth part of `heights` by another pair's.

        Otherwise the linear layers learn the chance correlations of shape and error.
        """
        choices, amounts = samples
        fields, mean_bias = self._bias_fields
        biases = self._smooth_rows(heights, BIAS_SMOOTHING_COUNT) - mean_bias
        sizes_mm = (weights * biases.abs()).sum(dim=1, keepdim=True)
        other_biases = sizes_mm * fields[self._to_device(_scale_to_indices(choices, len(fields)))]
        angles = self._to_device(MAX_BIAS_ANGLE * (2 * amounts - 1))[:, None]
        return (angles.cos() - 1) * biases + angles.sin() * other_biases

    def _sample_relief(self, samples: Array) -> tuple[Tensor, Tensor]:
        """Return (B, V) heights in mm, and the part of them that a low-quality scan loses."""
        choices, sizes, sharpnesses = samples
        fields = self._relief_fields
        relief = fields[self._to_device(_scale_to_indices(choices, len(fields)))]
        relief = relief * self._to_device(MAX_RELIEF_MM * (2 * sizes - 1))[:, None]
        smoothed = self._smooth_rows(relief, BLUR_SMOOTHING_COUNT)
        fine_relief = (relief - smoothed) * self._to_device(sharpnesses)[:, None]
        return smoothed + fine_relief, fine_relief

    @cached_property
    def _bias_fields(self) -> tuple[Tensor, Tensor]:
        """(N, V) smooth errors of the noisier pairs, of mean magnitude 1, and the (V,) mean."""
        _, heights, weights = self._pairs.read_examples(self._field_indices)
        biases = self._smooth_rows(heights * weights, BIAS_SMOOTHING_COUNT)
        mean_bias = biases.mean(dim=0)
        biases = biases - mean_bias
        sizes_mm = (_normalize_rows(weights) * biases.abs()).sum(dim=1).clamp(min=1e-3)
        return (biases / sizes_mm[:, None])[sizes_mm >= sizes_mm.median()], mean_bias

    @cached_property
    def _relief_fields(self) -> Tensor:
        """(N, V) the heights of targets above their PCA projection, of mean magnitude 1."""
        network = self._network
        normals = network.compute_directions(network.mean[:, None])[:, 0]
        target_indices = self._pairs.examples.targets[self._field_indices]
        faces, _ = self._pairs.shape_loader.read_shapes(target_indices)
        residuals = faces - network.basis.combine_modes(network.basis.compute_coefficients(faces))
        heights = torch.linalg.vecdot(residuals, normals) * network.basis.mask
        return heights / heights.abs().mean(dim=1, keepdim=True).clamp(min=1e-3)

    def _smooth_rows(self, values: Tensor, iteration_count: int) -> Tensor:
        return self._network.mesh_operators.smooth_values(values.T, iteration_count).T


def _normalize_rows(weights: Tensor) -> Tensor:
    return weights / weights.sum(dim=1, keepdim=True).clamp(min=1)


def _scale_to_indices(fractions: Array, item_count: int) -> Array:
    return (fractions.astype(float) * item_count).astype(int)
