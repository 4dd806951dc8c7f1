"""Deform a face by vertex handles: the most probable latent step that satisfies their offsets."""

from typing import TYPE_CHECKING

import numpy as np

from core.mesh.mesh import Array, Points

if TYPE_CHECKING:
    from core.models.encoded_face import EncodedFace
    from core.models.model import LatentModel

DIRECTION_COUNT = 96
HANDLE_STD_MM = 0.25
MAX_STEP_STD = 5.0
RIDGE_PENALTIES = HANDLE_STD_MM**2 * np.logspace(0, 6, 200)


class HandleSolver:
    """Caches the decoder's Jacobian at one face, so that each solve decodes only once."""

    def __init__(self, model: "LatentModel", face: "EncodedFace") -> None:
        """The residual that `face.code` does not represent is preserved."""
        self.model = model
        self._code = face.code
        self._axes = model.code_distribution.axes[:DIRECTION_COUNT]
        self._decoded = model.decode(face.code)
        self._jacobian = model.compute_finite_differences(face.code, self._axes)
        self.vertices = self._decoded + face.residual

    def solve(self, handles: dict[int, Array]) -> tuple[Points, Array]:
        """Return `(vertices, code)`. `handles` maps vertex indices to (3,) offsets in mm.

        A zero offset pins a vertex. The step is limited to MAX_STEP_STD standard deviations, so the
        face stays plausible and may not reach large offsets.
        """
        if not handles:
            return self.vertices, self._code
        jacobian = self._jacobian[:, list(handles)].reshape(len(self._axes), -1).astype(float)
        left_vectors, singular_values, right_vectors = np.linalg.svd(jacobian, full_matrices=False)
        offsets_mm = np.concatenate(list(handles.values()))
        # One ridge solution per penalty. The weakest penalty whose step is short enough wins.
        steps = (
            singular_values
            / (singular_values**2 + RIDGE_PENALTIES[:, None])
            * (right_vectors @ offsets_mm)
        )
        is_feasible = np.linalg.norm(steps, axis=1) <= MAX_STEP_STD
        penalty_index = is_feasible.argmax() if is_feasible.any() else -1
        code = self._code + left_vectors @ steps[penalty_index] @ self._axes
        return self.vertices + self.model.decode(code) - self._decoded, code
