"""Batched inference on a set of examples: predictions, mean error and code distributions."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from core.datasets.dataset import Entry
from core.datasets.examples import Examples
from core.mesh.mesh import Array
from core.models.model import Gaussian
from core.models.network import FaceNetwork
from core.models.protection.limits import MIN_GROUP_SUBJECTS

MAX_BATCH_TEXELS = 2**23
"""The limit on batch size x `width` x `map_size`², which bounds the memory of a batch."""


@contextmanager
def use_eval_mode(network: FaceNetwork) -> Iterator[None]:
    """Temporarily run `network` as in inference: in full precision and without gradients."""
    was_training = network.training
    try:
        with torch.no_grad():
            network.eval()
            yield
    finally:
        network.train(was_training)


def iterate_inputs(
    network: FaceNetwork, examples: Examples
) -> Iterator[tuple[Examples, Tensor, Tensor]]:
    """Yield batches of `examples`, with their (B, V, 3) normalized sources and their labels."""
    texels_per_example = max(network.architecture.width, 1) * network.architecture.map_size**2
    batch_size = int(np.clip(MAX_BATCH_TEXELS // texels_per_example, 1, 16))
    for start in range(0, len(examples), batch_size):
        batch = examples.select_indices(np.arange(start, min(start + batch_size, len(examples))))
        source_vertices, _ = batch.shapes.load_batch(batch.sources)
        vertices = torch.from_numpy(source_vertices).to(network.mean)
        labels = torch.from_numpy(batch.labels).to(network.mean)
        yield batch, network.normalize_vertices(vertices), labels


def iterate_predictions(
    network: FaceNetwork, examples: Examples
) -> Iterator[tuple[Examples, Array]]:
    """Yield batches of `examples`, with the network's (B, V, 3) predictions in mm."""
    for batch, sources, labels in iterate_inputs(network, examples):
        with use_eval_mode(network):
            vertices = network.denormalize_vertices(network(sources, labels))
        yield batch, vertices.cpu().numpy()


def compute_mean_error_mm(network: FaceNetwork, examples: Examples) -> float:
    """Return the mean distance, in `network.metric`, at the targets' scanned vertices."""
    total_distance = 0.0
    vertex_count = 0
    for batch, predictions in iterate_predictions(network, examples):
        targets, is_scanned = batch.shapes.load_batch(batch.targets)
        residuals = network.metric.transform_array(predictions - targets)
        distances = np.sqrt(np.einsum("bvd,bvd->bv", residuals, residuals))
        total_distance += float(distances[is_scanned].sum(dtype=float))
        vertex_count += int(is_scanned.sum())
    return total_distance / vertex_count


def fit_code_gaussians(
    network: FaceNetwork, examples: Examples
) -> tuple[Gaussian, dict[str, Gaussian]]:
    """Return the code distributions, overall and by label (Algorithm 1, steps 2 to 4)."""
    if network.has_normal_prior:
        latent_size = network.architecture.latent
        return Gaussian(np.zeros(latent_size), np.eye(latent_size)), {}
    entries = [examples.shapes.entries[index] for index in examples.sources]
    return fit_gaussians(encode_sources(network, examples), entries)


def encode_sources(network: FaceNetwork, examples: Examples) -> Array:
    """Return the (N, latent) codes of the sources of `examples`."""
    with use_eval_mode(network):
        return np.concatenate(
            [
                network.encode(sources, labels).cpu().numpy()
                for _, sources, labels in iterate_inputs(network, examples)
            ]
        )


def fit_gaussians(codes: Array, entries: list[Entry]) -> tuple[Gaussian, dict[str, Gaussian]]:
    """Fit one Gaussian to all `codes`, and one per label with at least MIN_GROUP_SUBJECTS."""
    labels, subjects = np.array([(entry.label, entry.subject) for entry in entries]).T
    by_label = {
        label: Gaussian.from_codes(codes[labels == label])
        for label in dict.fromkeys(labels.tolist())
        if len(set(subjects[labels == label])) >= MIN_GROUP_SUBJECTS
    }
    return Gaussian.from_codes(codes), by_label
