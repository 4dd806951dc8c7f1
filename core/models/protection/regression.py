"""Ridge regression whose coefficients do not span the training inputs."""

import numpy as np

from core.datasets.dataset import Entry
from core.mesh.mesh import Array
from core.models.protection.limits import MIN_SUBJECTS, count_subjects
from core.models.ridge import fit_ridge

SUBJECTS_PER_RANK = 4


def fit_low_rank_ridge(
    inputs: Array, outputs: Array, entries: list[Entry], mode_norms: Array
) -> Array:
    """Return (K + 1, O) coefficients and intercept from (N, K) `inputs` to (N, O) `outputs`.

    `inputs` are basis weights times `mode_norms` (K,), `outputs` are changes of the first O
    weights, and `entries` are the inputs' scans. This is reduced-rank regression: the fit keeps
    only the components that move the face most.
    """
    subjects = np.array([entry.subject for entry in entries])
    subject_count = count_subjects(entries)
    output_norms = mode_norms[: outputs.shape[1]]
    if subject_count < MIN_SUBJECTS:
        # Even one component would mix too few faces. Identity cancels in the changes, so the
        # inputs are projected on those, which suffices to distinguish the source labels.
        label_count = len({entry.label for entry in entries})
        change_directions = np.linalg.svd(outputs * output_norms, full_matrices=False)[2][
            : label_count - 1
        ]
        axes = np.pad(change_directions.T, [(0, inputs.shape[1] - outputs.shape[1]), (0, 0)])
        reduced_solution = fit_ridge(inputs @ axes, outputs, subjects)
        return np.vstack([axes @ reduced_solution[:-1], reduced_solution[-1]])
    coefficients = fit_ridge(inputs, outputs, subjects)[:-1] * output_norms
    input_mean = inputs.mean(axis=0)
    components = np.linalg.svd((inputs - input_mean) @ coefficients, full_matrices=False)[2]
    components = components[: subject_count // SUBJECTS_PER_RANK]
    coefficients = coefficients @ components.T @ components / output_norms
    return np.vstack([coefficients, outputs.mean(axis=0) - input_mean @ coefficients])
