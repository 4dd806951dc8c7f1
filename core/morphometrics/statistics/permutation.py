"""Freedman-Lane permutation tests, overall and per vertex (Winkler et al. 2014).

Permuting the reduced model's residuals is equivalent to permuting the design the inverse way. So
all permutations of a block of vertices are one matrix product, which is linear in the row count.
Each vertex is fitted to the rows that cover it, and a row's mask is permuted with its residuals.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from core.errors import StudioError
from core.mesh.mesh import Array, Scalars
from core.morphometrics.statistics.design import MIN_RESIDUAL_DEGREES, Design
from core.morphometrics.statistics.responses import (
    COORDINATE_CHANNELS,
    HEIGHT_CHANNEL,
    RELIEF_CHANNEL,
    Responses,
)
from core.progress import Progress, ProgressGenerator

VERTICES_PER_BLOCK = 256
MAX_BATCH_VALUE_COUNT = 2**25
MAX_BATCH_ROW_COUNT = 4096
MIN_INFORMATION = 0.25
"""A vertex is tested if its scanned rows keep this fraction of the information on each effect."""
MIN_PIVOT = 1e-3
"""A design column with less information at a vertex is dropped there."""
MIN_DISPLACEMENT_PER_RELIEF = 0.5
"""Relief counts only where the surface itself moves the same way by this fraction of it.

Otherwise the unchanged skin around a bump would be significant, as it is lower than the bump.
"""
TIE_TOLERANCE = 1e-4
"""Permutations run in float32, so a statistic this close to the observed one equals it."""
CANCELLATION_TOLERANCE = 1e-5
"""Added to TIE_TOLERANCE per unit of F, since a small residual is a difference of large sums."""


@dataclass(frozen=True, eq=False)
class PermutationTest:
    f_statistic: float
    r_squared: float
    p_value: float
    p_corrected: Scalars
    """(V,) by the maximum statistic over all vertices; NaN where untested."""
    effects: Array
    """(q, V, 3) regression coefficients; 0 where untested."""


@dataclass(frozen=True, eq=False)
class _Block:
    """The reduced model's fit at B vertices."""

    residuals: Array
    """(n, C, B), 0 where unobserved."""
    observed: Array
    """(n, B)."""
    sums_of_squares: Array
    """(C, B) of `residuals`."""
    total_sum_of_squares: float
    effects: Array
    """(q, B, 3)."""


@dataclass(frozen=True, eq=False)
class _Statistics:
    effect_sum_of_squares: Array
    """(P,) summed over the block."""
    residual_sum_of_squares: Array
    """(P,) summed over the block."""
    vertex_f: Array
    """(P, B)."""


def run_permutation_test(
    responses: Responses, design: Design, permutation_count: int, seed: int
) -> ProgressGenerator[PermutationTest]:
    """Test the last columns of `design`: Procrustes ANOVA overall, and F at each vertex."""
    blocks = _find_tested_blocks(responses.sample.scanned, design)
    vertex_count = len(responses.sample.mean_shape)
    effect_count = len(design.effect_labels)
    effects = np.zeros((effect_count, vertex_count, 3))
    vertex_f = np.full(vertex_count, np.nan)
    # Index 0 is the observed arrangement.
    effect_sums = np.zeros(1 + permutation_count)
    residual_sums = np.zeros(1 + permutation_count)
    max_f = np.zeros(1 + permutation_count)
    total_sum = 0.0
    residual_degrees = 0
    for batch, bases in _iterate_permuted_bases(design, permutation_count, seed):
        for block_index, indices in enumerate(blocks):
            completed = batch.start - 1 + bases.shape[1] * block_index / len(blocks)
            yield Progress("Testing by permutation", completed / permutation_count)
            block = _fit_reduced_model(responses, design, indices)
            permuted = _compute_statistics(block, bases, design)
            effect_sums[batch] += permuted.effect_sum_of_squares
            residual_sums[batch] += permuted.residual_sum_of_squares
            max_f[batch] = np.maximum(max_f[batch], permuted.vertex_f.max(axis=1))
            if batch.start == 1:
                observed = _compute_statistics(block, design.basis.T[:, None], design)
                effect_sums[0] += observed.effect_sum_of_squares[0]
                residual_sums[0] += observed.residual_sum_of_squares[0]
                vertex_f[indices] = observed.vertex_f[0]
                effects[:, indices] = block.effects
                total_sum += block.total_sum_of_squares
                residual_degrees += block.observed.sum() - design.basis.shape[1] * len(indices)
    if not total_sum:
        raise StudioError("The shapes are identical, so there is nothing to test.")
    effect_degrees = effect_count * sum(map(len, blocks))
    overall_f = (effect_sums / effect_degrees) / (residual_sums / residual_degrees)
    return PermutationTest(
        float(overall_f[0]),
        float(effect_sums[0] / total_sum),
        float(_compute_p_values(overall_f[:1], overall_f[1:])[0]),
        _compute_p_values(vertex_f, max_f[1:]),
        effects,
    )


def _compute_p_values(observed: Array, null_distribution: Array) -> Array:
    thresholds = observed / (1 + TIE_TOLERANCE + CANCELLATION_TOLERANCE * observed)
    smaller_counts = np.searchsorted(np.sort(null_distribution), thresholds)
    p_values = (1 + len(null_distribution) - smaller_counts) / (1 + len(null_distribution))
    return np.where(np.isnan(observed), np.nan, p_values)


def _find_observed_rows(design: Design, observed_cells: Array) -> Array:
    """Return the (n, B) mask of the rows whose cells are all in (cells, B) `observed_cells`."""
    return np.asarray(abs(design.contrasts) @ ~observed_cells == 0)


def _find_tested_blocks(scanned: Array, design: Design) -> list[Array]:
    """Return the testable vertices in blocks. Those that all rows cover are faster, so apart."""
    parameter_count = design.basis.shape[1]
    is_complete = np.zeros(scanned.shape[1], bool)
    is_tested = np.zeros(scanned.shape[1], bool)
    for start in range(0, scanned.shape[1], VERTICES_PER_BLOCK):
        block = slice(start, start + VERTICES_PER_BLOCK)
        observed = _find_observed_rows(design, design.cell_scans @ scanned[:, block] > 0)
        is_complete[block] = observed.all(axis=0)
        _, inverse_diagonal = _factorize_gram_matrices(design.basis.T[:, None], observed)
        effect_inverses = np.concatenate(inverse_diagonal[-len(design.effect_labels) :])
        is_informative = (effect_inverses > 0) & (effect_inverses**2 <= 1 / MIN_INFORMATION)
        has_rows = observed.sum(axis=0) >= parameter_count + MIN_RESIDUAL_DEGREES
        is_tested[block] = is_informative.all(axis=0) & has_rows
    if not is_tested.any():
        raise StudioError(f"No point was scanned in enough subjects to test {design.column.name}.")
    return [
        indices[start : start + VERTICES_PER_BLOCK]
        for indices in map(np.flatnonzero, (is_complete, is_tested & ~is_complete))
        for start in range(0, len(indices), VERTICES_PER_BLOCK)
    ]


def _iterate_permuted_bases(
    design: Design, permutation_count: int, seed: int
) -> Iterator[tuple[slice, Array]]:
    """Yield slices of 1 to `permutation_count`, with their (p, P, n) float32 design matrices.

    A paired design flips the sign of all of a subject's contrasts together. For two scans that
    swaps them; for more, it allows any correlation between a subject's visits.
    """
    rng = np.random.default_rng(seed)
    basis = design.basis.T.astype(np.float32)
    row_subjects = design.row_subjects
    batch_size = max(1, min(MAX_BATCH_VALUE_COUNT // basis.size, MAX_BATCH_ROW_COUNT // len(basis)))
    for start in range(0, permutation_count, batch_size):
        bases = np.empty(
            (len(basis), min(batch_size, permutation_count - start), len(row_subjects)), np.float32
        )
        for index in range(bases.shape[1]):
            if design.is_paired:
                bases[:, index] = basis * rng.choice([-1, 1], design.subject_count)[row_subjects]
            else:
                bases[:, index] = basis[:, rng.permutation(len(row_subjects))]
        yield slice(1 + start, 1 + start + bases.shape[1]), bases


def _fit_reduced_model(responses: Responses, design: Design, vertex_indices: Array) -> _Block:
    values, observed = responses.load_cells(design, vertex_indices)
    if design.is_paired:
        observed = _find_observed_rows(design, observed)
        rows = design.contrasts @ values.reshape(len(values), -1)
        values = rows.reshape(-1, *values.shape[1:]) * observed[:, None]
    basis = design.basis
    reduced_count = basis.shape[1] - len(design.effect_labels)
    reduced = slice(0, reduced_count)
    gram = np.tensordot(observed, basis[:, :, None] * basis[:, None], (0, 0))
    products = np.tensordot(basis, values, (0, 0))
    coordinates = values[:, COORDINATE_CHANNELS]
    total = np.einsum("ncb,ncb->", coordinates, coordinates)
    if not design.is_paired:
        total -= (products[0, COORDINATE_CHANNELS] ** 2 / gram[:, 0, 0]).sum()
    coefficients = _solve_normal_equations(gram, products)[reduced_count:, COORDINATE_CHANNELS]
    if reduced_count:
        nuisance = _solve_normal_equations(gram[:, reduced, reduced], products[reduced])
        values -= np.tensordot(basis[:, reduced], nuisance, 1)
    if not observed.all():
        values *= observed[:, None]
    return _Block(
        values,
        observed,
        np.einsum("ncb,ncb->cb", values, values),
        float(total),
        np.einsum("pq,qcb->pbc", design.to_coefficients, coefficients),
    )


def _solve_normal_equations(gram: Array, products: Array) -> Array:
    """Return (p, C, B) coefficients for (B, p, p) `gram` and (p, C, B) `products`."""
    return np.einsum("bpq,qcb->pcb", np.linalg.pinv(gram, 1e-10, hermitian=True), products)


def _factorize_gram_matrices(
    bases: Array, observed: Array
) -> tuple[dict[tuple[int, int], Array], list[Array]]:
    """Return the Cholesky factors of (p, P, n) `bases` on the (n, B) `observed` rows.

    They are the (P, B) elements below the diagonal by row and column, and the diagonal's inverse.
    LAPACK would be called once for each of these millions of tiny matrices.
    """
    weights = observed.astype(bases.dtype)
    lower: dict[tuple[int, int], Array] = {}
    inverse_diagonal: list[Array] = []
    for row in range(len(bases)):
        for column in range(row + 1):
            element = (bases[row] * bases[column]) @ weights
            for index in range(column):
                element -= lower[row, index] * lower[column, index]
            if column < row:
                lower[row, column] = element * inverse_diagonal[column]
            else:
                inverse_diagonal.append((element > MIN_PIVOT) / np.sqrt(element.clip(MIN_PIVOT)))
    return lower, inverse_diagonal


def _compute_scores(block: _Block, bases: Array, has_intercept: bool) -> Array:
    """Return (p, P, C, B) coordinates of the residuals in each vertex's orthonormalised design.

    The intercept is omitted from p: its score is 0 in every permutation.
    """
    first = int(has_intercept)
    row_count = len(block.residuals)
    residuals = block.residuals.reshape(row_count, -1).astype(bases.dtype, copy=False)
    products = bases[first:].reshape(-1, row_count) @ residuals
    scores = products.reshape(len(bases) - first, -1, *block.residuals.shape[1:])
    if not block.observed.all():
        lower, inverse_diagonal = _factorize_gram_matrices(bases, block.observed)
        for row in range(first, len(bases)):
            for column in range(first, row):
                scores[row - first] -= lower[row, column][:, None] * scores[column - first]
            scores[row - first] *= inverse_diagonal[row][:, None]
    return scores


def _compute_statistics(block: _Block, bases: Array, design: Design) -> _Statistics:
    scores = _compute_scores(block, bases, not design.is_paired)
    effect_count = len(design.effect_labels)
    degrees = block.observed.sum(axis=0) - len(bases)
    degree_ratios = (degrees / effect_count).astype(scores.dtype)
    effect_sums, residual_sums = _partition_sum_of_squares(
        scores[:, :, COORDINATE_CHANNELS],
        block.sums_of_squares[COORDINATE_CHANNELS].sum(axis=0),
        effect_count,
    )
    if scores.shape[2] <= HEIGHT_CHANNEL:
        ratios = effect_sums / residual_sums
    else:
        heights = scores[:, :, HEIGHT_CHANNEL]
        height_effect, height_residual = _partition_sum_of_squares(
            heights[:, :, None], block.sums_of_squares[HEIGHT_CHANNEL], effect_count
        )
        relief = scores[:, :, RELIEF_CHANNEL]
        relief_effect, relief_residual = _partition_sum_of_squares(
            relief[:, :, None], block.sums_of_squares[RELIEF_CHANNEL], effect_count
        )
        agreement = np.einsum("qpb,qpb->pb", heights[-effect_count:], relief[-effect_count:])
        relief_effect *= agreement >= MIN_DISPLACEMENT_PER_RELIEF * relief_effect
        ratios = np.maximum(height_effect / height_residual, relief_effect / relief_residual)
    return _Statistics(effect_sums.sum(axis=1), residual_sums.sum(axis=1), ratios * degree_ratios)


def _partition_sum_of_squares(
    scores: Array, total: Array, effect_count: int
) -> tuple[Array, Array]:
    """Split the (B,) `total` into the effect's and a positive residual, (P, B), by `scores`."""
    squares = np.einsum("qpcb,qpcb->qpb", scores, scores)
    total = total.astype(scores.dtype)
    residual = np.maximum(total - squares.sum(axis=0), 1e-6 * total + 1e-30)
    return squares[-effect_count:].sum(axis=0), residual
