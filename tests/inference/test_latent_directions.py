import numpy as np
import pytest

from core.inference.latent_directions import (
    SHAPE_TRAITS,
    compute_attribute_directions,
    compute_shape_directions,
)
from core.models.bundle import load_model


def test_shape_direction_changes_only_its_own_measurement(template):
    model = load_model()
    neutral_code = model.code_distributions_by_label["neutral"].mean

    def measure_landmark_distances(code):
        landmarks = model.decode(code)[template.landmarks]
        return np.array(
            [
                np.linalg.norm(np.diff(landmarks[np.array(pairs)], axis=1), axis=2).mean()
                for pairs in SHAPE_TRAITS.values()
            ]
        )

    neutral_mm = measure_landmark_distances(neutral_code)
    differences_mm = np.array(
        [
            measure_landmark_distances(neutral_code + direction) - neutral_mm
            for direction in compute_shape_directions(model).values()
        ]
    )
    assert (np.diag(differences_mm) > 0.5).all()
    assert np.abs(differences_mm - np.diag(np.diag(differences_mm))).max() < 0.15


def test_attribute_directions_ignore_missing_values_and_constant_attributes(rng):
    ages = np.append(rng.normal(40, 10, 50), np.nan)
    codes = np.outer(np.nan_to_num(ages), [1, -2])
    directions = compute_attribute_directions(codes, {"age": ages, "constant": np.ones(51)})
    assert directions == {"age": pytest.approx(np.nanstd(ages) * np.array([1, -2]))}
