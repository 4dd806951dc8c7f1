"""Ridge regression with cross-validated penalties."""

import numpy as np

from core.mesh.mesh import Array

FOLD_COUNT = 5
PENALTIES = np.logspace(-6, 3, 19)
"""As fractions of the inputs' total variance."""


def _solve_for_all_penalties(inputs: Array, outputs: Array, total_variance: float) -> Array:
    """Return (len(PENALTIES), I + 1, O) solutions, whose last row is the intercept."""
    center = inputs.mean(axis=0)
    centered = inputs - center
    variances, axes = np.linalg.eigh(centered.T @ centered / len(inputs))
    moments = axes.T @ (centered.T @ outputs) / len(inputs)
    coefficients = axes @ (moments / (variances + total_variance * PENALTIES[:, None])[..., None])
    return np.concatenate(
        [coefficients, (outputs.mean(axis=0) - center @ coefficients)[:, None]], axis=1
    )


def fit_ridge(inputs: Array, outputs: Array, subjects: Array) -> Array:
    """Return (I + 1, O) coefficients and an intercept from (N, I) `inputs` to (N, O) `outputs`.

    Each output's penalty is chosen by cross-validation, with folds grouped by (N,) `subjects`.
    """
    inputs = inputs.astype(float)
    outputs = outputs.astype(float)
    total_variance = inputs.var(axis=0).sum() + 1e-9
    folds = np.unique(subjects, return_inverse=True)[1] % FOLD_COUNT
    squared_errors = np.zeros((len(PENALTIES), outputs.shape[1]))
    for fold in np.unique(folds) if folds.any() else ():
        is_held_out = folds == fold
        solutions = _solve_for_all_penalties(
            inputs[~is_held_out], outputs[~is_held_out], total_variance
        )
        for squared_error, solution in zip(squared_errors, solutions, strict=True):
            predictions = inputs[is_held_out] @ solution[:-1] + solution[-1]
            squared_error += ((predictions - outputs[is_held_out]) ** 2).sum(axis=0)
    # Ties select the largest penalty.
    penalty_indices = len(PENALTIES) - 1 - squared_errors[::-1].argmin(axis=0)
    solutions = _solve_for_all_penalties(inputs, outputs, total_variance)
    return solutions[penalty_indices, :, np.arange(outputs.shape[1])].T
