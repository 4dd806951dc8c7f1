"""Latent directions for shape traits and subject attributes."""

from collections.abc import Mapping

import numpy as np

from core.mesh.mesh import Array
from core.models.model import LatentModel

# A trait is measured as the mean distance between its pairs of iBUG landmarks.
SHAPE_TRAITS = {
    "Face width": [(1, 15), (2, 14)],
    "Jaw width": [(4, 12), (5, 11)],
    "Face length": [(27, 8)],
    "Nose size": [(27, 30), (31, 35), (31, 30), (35, 30)],
    "Eye spacing": [(39, 42), (36, 45)],
    "Mouth width": [(48, 54)],
    "Lip fullness": [(51, 62), (66, 57)],
}
STEP_LENGTH_STD = 1.4
"""The step length in standard deviations; above 1 as fixing the other traits weakens a step."""
MIN_KNOWN_VALUES = 5


def compute_shape_directions(model: LatentModel) -> dict[str, Array]:
    """Return, per trait, the most probable latent step that changes only that trait."""
    codes = model.code_distributions_by_label.get("neutral", model.code_distribution)
    landmark_indices = model.template.landmarks
    mean_landmarks = model.decode(codes.mean)[landmark_indices]
    jacobian = model.compute_finite_differences(codes.mean, codes.axes)[:, landmark_indices]
    landmarks = np.concatenate([mean_landmarks[None], mean_landmarks + jacobian])
    measurements = [
        np.linalg.norm(np.diff(landmarks[:, pairs], axis=2), axis=3).mean(axis=(1, 2))
        for pairs in SHAPE_TRAITS.values()
    ]
    steps = np.linalg.pinv(np.array([lengths[1:] - lengths[0] for lengths in measurements])).T
    steps *= STEP_LENGTH_STD / np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-9)
    return dict(zip(SHAPE_TRAITS, steps @ codes.axes, strict=True))


def compute_attribute_directions(codes: Array, attributes: Mapping[str, Array]) -> dict[str, Array]:
    """Return, per attribute, the mean change of (N, L) `codes` per standard deviation.

    Each attribute has (N,) values, NaN where unknown. One that is constant, or has fewer than
    MIN_KNOWN_VALUES, is omitted.
    """
    directions = {}
    for name, values in attributes.items():
        is_known = np.isfinite(values)
        if is_known.sum() >= MIN_KNOWN_VALUES and np.ptp(values[is_known]):
            z_scores = (values[is_known] - values[is_known].mean()) / values[is_known].std()
            directions[name] = z_scores @ codes[is_known] / is_known.sum()
    return directions
