import numpy as np
import pytest

from core.editing.measure import create_measurement
from tests.editing.factories import EQUATOR_POINT, POLE, Z_AXIS, create_sphere


def test_measurements_on_sphere_match_analytic_values():
    sphere = create_sphere(5)
    distance = create_measurement("distance", np.array([POLE, EQUATOR_POINT]), sphere, Z_AXIS)
    assert distance.compute_value() == pytest.approx(50 * 2**0.5)
    angle = create_measurement("angle", np.array([POLE, EQUATOR_POINT, -POLE]), sphere, Z_AXIS)
    assert angle.compute_value() == pytest.approx(90)

    endpoint = 50 * np.array([0.6, 0.48, 0.64])
    arc_length = 50 * np.arccos(0.64)
    path = create_measurement("path", np.array([POLE, endpoint]), sphere, Z_AXIS)
    assert path.compute_value() == pytest.approx(arc_length, rel=0.002)
    profile = create_measurement("profile", np.array([POLE, endpoint]), sphere, POLE + endpoint)
    assert profile.compute_value() == pytest.approx(arc_length, rel=0.002)
    sagitta = 50 * (1 - np.cos(arc_length / 100))
    assert profile.compute_section()[:, 1].max() == pytest.approx(sagitta, abs=0.05)
