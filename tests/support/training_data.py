"""A minimal network configuration and training examples, for fast tests."""

from dataclasses import replace

import numpy as np

from core.datasets.aligned_faces import compute_mean_shape
from core.datasets.dataset import store_shape, update_manifest
from core.datasets.examples import Examples, get_task_labels, get_training_pairs

TINY_CONFIG = {
    "latent": 4,
    "linear_modes": 24,
    "width": 2,
    "map_size": 16,
    "levels": 2,
    "hidden": 16,
    "steps": 6,
    "bottleneck_steps": 5,
    "pretrain_batch": 8,
    "adversarial_batch": 8,
}


def build_examples(dataset, task="represent"):
    labels = get_task_labels(dataset, task)
    mean_shape = compute_mean_shape(dataset, dataset.get_split_entries("train"))
    return Examples.from_pairs(
        dataset, get_training_pairs(dataset, task, labels), labels, mean_shape
    )


def add_noisy_copies(dataset):
    """Add to `dataset` a low-quality copy of every shape, with 0.5 mm of Gaussian noise."""
    directory = dataset.directory
    rng = np.random.default_rng(1)
    noisy_entries = [
        replace(entry, key=f"{entry.key}_lo", quality="lo") for entry in dataset.entries
    ]
    for entry, noisy_entry in zip(dataset.entries, noisy_entries, strict=True):
        vertices, scanned_mask = dataset.load_shape(entry)
        store_shape(
            directory, noisy_entry.key, vertices + rng.normal(0, 0.5, vertices.shape), scanned_mask
        )
    return update_manifest(
        directory, lambda manifest: replace(manifest, entries=manifest.entries + noisy_entries)
    )
