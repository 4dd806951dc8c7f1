"""Turn columns into a linear model whose rows are exchangeable under the null hypothesis.

Between subjects, a row is the mean of one subject's scans. Within subjects, scans with the same
value are averaged into a cell, and a subject's k cells give k - 1 orthonormal contrasts.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from core.datasets.columns import Column, find_column, format_value
from core.errors import StudioError
from core.mesh.mesh import Array
from core.morphometrics.statistics.config import AnalysisConfig
from core.morphometrics.statistics.selection import (
    ScanSelection,
    find_category,
    format_count,
    format_list,
)

BASELINE_NAMES = (
    *("control", "controls", "ctrl", "healthy", "unaffected", "normal", "placebo", "reference"),
    *("before", "pre", "preop", "pre-op", "baseline", "neutral", "hi", "no", "none", "false"),
)
MIN_SUBJECT_COUNT = 3
MIN_GROUP_SIZE = 2
MIN_RESIDUAL_DEGREES = 2
MIN_WITHIN_VARIANCE_FRACTION = 0.1
"""A numeric column with less of its variance within subjects is tested between them."""
RANK_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Design:
    column: Column
    covariates: list[str]
    """The covariates that are in the model."""
    is_paired: bool
    basis: Array
    """(n, p) orthonormal: the intercept unless paired, the covariates, then the effect."""
    to_coefficients: Array
    """(q, q) maps the coordinates on the last q columns of `basis` to the effects."""
    effect_labels: list[str]
    cell_scans: "scipy.sparse.csr_array"
    """(cells, N) one where a scan belongs to a cell."""
    cell_weights: "scipy.sparse.csr_array"
    """(cells, N) averages the scans of each cell."""
    cell_subjects: Array
    """(cells,) subject indices."""
    contrasts: "scipy.sparse.csr_array"
    """(n, cells) maps the cells to the rows of `basis`."""
    group_cells: dict[str, Array]
    """The indices of each group's cells, the baseline first. Empty for a numeric column."""
    notes: list[str]

    @property
    def scan_count(self) -> int:
        return int(self.cell_scans.nnz)

    @property
    def subject_count(self) -> int:
        return int(self.cell_subjects.max()) + 1

    @property
    def row_subjects(self) -> Array:
        """(n,) the subject index of each row."""
        return self.cell_subjects[self.contrasts.indices[self.contrasts.indptr[:-1]]]

    def compute_effects(self, values: Array) -> Array:
        """Return the (q, K) regression coefficients of (N, K) `values` that every scan has."""
        rows = self.contrasts @ (self.cell_weights @ values)
        return self.to_coefficients @ self.basis[:, -len(self.effect_labels) :].T @ rows

    def compute_min_p_value(self) -> float:
        """Return the smallest p-value that the distinct rearrangements of the subjects allow."""
        if self.is_paired:
            return 0.5 ** (self.subject_count - 1)
        sizes = [len(cells) for cells in self.group_cells.values()]
        # Groups of equal size can be swapped without changing F.
        ties = [] if self.covariates else [*sizes, *Counter(sizes).values()]
        log_count = math.lgamma(self.subject_count + 1) - sum(math.lgamma(n + 1) for n in ties)
        return math.exp(-log_count)


def create_design(
    columns: dict[str, Column], subjects: Sequence[str], config: AnalysisConfig
) -> Design:
    """Return the model for `config`, given a value of each column and a subject per scan."""
    column = find_column(columns, config.by)
    covariates = list(dict.fromkeys(find_column(columns, name) for name in config.covariates))
    if column in covariates:
        raise StudioError(f"{column.name} is both the tested column and a covariate.")
    coded = {find_column(columns, name).name for name in config.categorical}
    selection = ScanSelection(len(subjects))
    for term in (column, *covariates):
        selection.keep_scans([value is not None for value in term.values], f"with no {term.name}")
    selection.require_scans(MIN_SUBJECT_COUNT)
    is_grouped = _is_categorical(column.select_rows(selection.indices), coded)
    is_paired = _select_subjects(selection, column, subjects, is_grouped, config.design)
    indices = selection.indices
    used = column.select_rows(indices)
    if len(used.categories) == 1:
        message = f"Every scan has the {column.name} {used.categories[0]}; expected two values."
        raise StudioError(" ".join([message, *selection.notes]))
    subject_indices = np.unique([subjects[index] for index in indices], return_inverse=True)[1]
    value_indices = np.unique([format_value(v) for v in used.values], return_inverse=True)[1]
    cell_keys = np.column_stack([subject_indices, value_indices * is_paired])
    cells, cell_indices = np.unique(cell_keys, axis=0, return_inverse=True)
    cell_scans = scipy.sparse.csr_array(
        (np.ones(len(indices), np.float32), (cell_indices, indices)), (len(cells), len(subjects))
    )
    cell_weights = scipy.sparse.diags_array(1 / np.bincount(cell_indices)) @ cell_scans
    used_weights = cell_weights[:, indices]
    contrasts = _create_contrasts(cells[:, 0], is_paired)
    groups = _order_groups(used, config.baseline) if is_grouped else []
    if config.baseline and not groups:
        raise StudioError(f"{column.name} is numeric, so it has no baseline group.")
    effect_cells = used_weights @ _encode_column(used, groups)
    group_cells = _find_group_cells(column.name, groups, effect_cells)
    basis = np.empty((contrasts.shape[0], 0))
    if not is_paired:
        basis = _extend_basis(basis, np.ones((len(basis), 1)))
    kept_covariates = []
    for covariate in covariates:
        values = covariate.select_rows(indices)
        levels = values.categories if _is_categorical(values, coded) else []
        extended = _extend_basis(basis, contrasts @ (used_weights @ _encode_column(values, levels)))
        if extended.shape == basis.shape:
            scope = " within each subject" * is_paired
            selection.notes.append(
                f"The covariate {covariate.name} is not used: it is constant{scope}, or follows "
                "from the other covariates."
            )
        else:
            kept_covariates.append(covariate.name)
        basis = extended
    effect_rows = contrasts @ effect_cells
    full_basis = _extend_basis(basis, effect_rows)
    subject_count = int(subject_indices.max()) + 1
    _check_model(column.name, kept_covariates, basis, full_basis, effect_rows, subject_count)
    if groups:
        prefix = f"{column.name} " * column.is_numeric
        labels = [f"{prefix}{group} minus {groups[0]}" for group in groups[1:]]
    else:
        labels = [f"per 1 SD of {column.name} ({np.std(np.array(used.values), ddof=1):.3g})"]
    return Design(
        column,
        kept_covariates,
        is_paired,
        full_basis,
        np.linalg.inv(full_basis[:, basis.shape[1] :].T @ effect_rows),
        labels,
        cell_scans,
        cell_weights,
        cells[:, 0],
        contrasts,
        group_cells,
        selection.notes,
    )


def _is_categorical(column: Column, coded_names: set[str]) -> bool:
    return not column.is_numeric or column.name in coded_names or len(column.categories) <= 2


def _select_subjects(
    selection: ScanSelection, column: Column, subjects: Sequence[str], is_grouped: bool, design: str
) -> bool:
    """Return whether the test is paired, and leave out the subjects that it cannot use."""
    values_by_subject = defaultdict(list)
    for index in selection.indices:
        values_by_subject[subjects[index]].append(column.values[index])
    varying = {subject for subject, values in values_by_subject.items() if len(set(values)) > 1}
    if design == "within" and not varying:
        raise StudioError(f"No subject has two values of {column.name}, so it cannot be paired.")
    if design != "auto" or not varying:
        is_paired = design == "within"
    elif is_grouped:
        sizes = Counter(v[0] for subject, v in values_by_subject.items() if subject not in varying)
        is_paired = len(varying) >= sizes.total() - max(sizes.values(), default=0)
    else:
        numbers = [np.array(values) for values in values_by_subject.values()]
        within = sum(len(values) * values.var() for values in numbers) / len(selection.indices)
        is_longitudinal = within >= MIN_WITHIN_VARIANCE_FRACTION * np.concatenate(numbers).var()
        is_paired = bool(is_longitudinal) and 2 * len(varying) >= len(values_by_subject)
    if is_paired or is_grouped:
        amount = "only one" if is_paired else "more than one"
        selection.keep_scans(
            [(subject in varying) == is_paired for subject in subjects],
            f"whose subject has {amount} value of {column.name}",
        )
    selection.require_scans(MIN_SUBJECT_COUNT)
    return is_paired


def _create_contrasts(cell_subjects: Array, is_paired: bool) -> "scipy.sparse.csr_array":
    """Return the identity, or the Helmert contrasts of each subject's consecutive cells."""
    if not is_paired:
        return scipy.sparse.eye_array(len(cell_subjects), format="csr")
    blocks = [scipy.sparse.csr_array(scipy.linalg.helmert(n)) for n in np.bincount(cell_subjects)]
    return scipy.sparse.block_diag(blocks, format="csr")


def _order_groups(column: Column, baseline: str) -> list[str]:
    """Return the categories, starting with `baseline`, or else with a name such as `control`."""
    categories = column.categories
    conventional = (name for name in BASELINE_NAMES if name in categories)
    first = find_category(column, baseline) if baseline else next(conventional, categories[0])
    return [first, *(category for category in categories if category != first)]


def _encode_column(column: Column, groups: list[str]) -> Array:
    """Return indicators of all but the first of `groups`, or with none, standardised values."""
    if groups:
        texts = np.array([format_value(value) for value in column.values])
        return np.equal.outer(texts, np.array(groups))[:, 1:].astype(float)
    numbers = np.array(column.values, float)
    return ((numbers - numbers.mean()) / numbers.std(ddof=1))[:, None]


def _find_group_cells(name: str, groups: list[str], indicators: Array) -> dict[str, Array]:
    if not groups:
        return {}
    membership = np.column_stack([1 - indicators.sum(axis=1), indicators]) > 0.5
    cells = {group: np.flatnonzero(mask) for group, mask in zip(groups, membership.T, strict=True)}
    if small := [group for group in groups if len(cells[group]) < MIN_GROUP_SIZE]:
        raise StudioError(
            f"Only one subject has the {name} {format_list(small)}; expected at least "
            f"{MIN_GROUP_SIZE} in each group. Leave out the smaller groups."
        )
    return cells


def _extend_basis(basis: Array, vectors: Array) -> Array:
    """Append to the orthonormal `basis` each column of `vectors` that is outside its span."""
    for vector in vectors.T:
        residual = vector - basis @ (basis.T @ vector)
        residual -= basis @ (basis.T @ residual)
        if (length := np.linalg.norm(residual)) > RANK_TOLERANCE * np.sqrt(len(vector)):
            basis = np.column_stack([basis, residual / length])
    return basis


def _check_model(
    name: str, covariates: list[str], reduced: Array, full: Array, effect: Array, subject_count: int
) -> None:
    parameter_count = reduced.shape[1] + effect.shape[1]
    if subject_count < MIN_SUBJECT_COUNT or len(full) < parameter_count + MIN_RESIDUAL_DEGREES:
        raise StudioError(
            f"Too few subjects to test {name}: {subject_count}, for a model with "
            f"{format_count(parameter_count, 'parameter')}. Add subjects or remove covariates."
        )
    if full.shape[1] < parameter_count:
        cause = f"the covariates ({', '.join(covariates)})" if covariates else "the subjects"
        raise StudioError(f"The effect of {name} cannot be separated from that of {cause}.")
