import numpy as np
import pytest

from core.inference.handle_deformation import MAX_STEP_STD, HandleSolver
from core.models.bundle import load_model
from tests.support.scan_factories import simulate_scan


def test_solver_satisfies_handles_and_pins_and_bounds_latent_step(template):
    model = load_model()
    nose_index, chin_index = template.landmarks[[30, 8]]
    solver = HandleSolver(model, model.encode_face(simulate_scan(61).ground_truth))
    shape, _ = solver.solve({nose_index: np.array([0, 0, 4.0]), chin_index: np.zeros(3)})
    displacements = (shape - solver.vertices)[[nose_index, chin_index]]
    assert displacements == pytest.approx(np.array([[0, 0, 4], [0, 0, 0]]), abs=0.3)

    _, extreme_code = solver.solve({nose_index: np.array([0, 0, 400.0])})
    _, initial_code = solver.solve({})
    whitened_step = np.linalg.lstsq(model.code_distribution.axes.T, extreme_code - initial_code)[0]
    assert 0.9 * MAX_STEP_STD < np.linalg.norm(whitened_step) < MAX_STEP_STD + 0.01
