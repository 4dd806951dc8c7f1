"""A reference of registered faces, with norms from a regression on age and sex."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.datasets.aligned_faces import subsample_indices
from core.datasets.dataset import Dataset, Entry
from core.errors import StudioError
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Scalars
from core.mesh.normals import compute_vertex_normals
from core.morphometrics.anthropometry.definitions import MeasurementDefinition
from core.morphometrics.anthropometry.demographics import Demographics, convert_attributes
from core.morphometrics.anthropometry.face_surface import FaceSurface, create_face_surface
from core.morphometrics.anthropometry.measure_face import measure_surface
from core.morphometrics.anthropometry.result import list_columns
from core.morphometrics.anthropometry.table_reference import Norm
from core.progress import Progress, ProgressGenerator
from core.template.template import get_built_in_template

MIN_SUBJECT_COUNT = 5
MIN_RELIABLE_SUBJECT_COUNT = 30
MAX_SUBJECT_COUNT = 2000
"""A larger dataset is sampled, which bounds the offsets to 100 MB."""
MIN_RESIDUAL_DEGREES = 4
"""The fewest residual degrees of freedom from which a standard deviation is estimated."""
MIN_NEIGHBOR_COUNT = 60
NEIGHBOR_FRACTION = 0.25
"""Growth is not linear, so only the subjects nearest in age enter the regression."""
AGE_MARGIN_YEARS = 1.0
MIN_SD = 1e-4


@dataclass(frozen=True, eq=False)
class _Design:
    indices: Array
    """(N,) the subjects in the regression."""
    matrix: Array
    """(N, P) an intercept, and covariates that are 0 for the measured subject."""
    description: str


@dataclass(frozen=True, eq=False)
class DatasetReference:
    """Arrays have one row per subject, and NaN where a value is missing."""

    name: str
    columns: list[str]
    values: Array
    """(S, len(columns))."""
    offsets_mm: Array
    """(S, V) from `compute_surface_offsets`."""
    ages: Array
    is_male: Array
    """(S,) 1, 0 or NaN."""
    review_count: int = 0
    """The number of scans that were left out because their registration needs a review."""
    has_shapes = True

    @property
    def description(self) -> str:
        text = f"The dataset {self.name}: neutral scans of {len(self.ages)} subjects"
        if self.review_count:
            text += f", without {self.review_count} scan(s) of status review"
        return text + "."

    @property
    def covariates(self) -> tuple[str, ...]:
        columns = {"age": self.ages, "sex": self.is_male}
        return tuple(name for name, column in columns.items() if np.isfinite(column).any())

    def describe_adjustment(self, demographics: Demographics) -> str:
        return self._build_design(demographics).description

    def find_norms(self, demographics: Demographics) -> dict[str, Norm]:
        means, sds = _predict_distribution(self._build_design(demographics), self.values)
        return {
            column: Norm(float(mean), float(sd))
            for column, mean, sd in zip(self.columns, means, sds, strict=True)
            if np.isfinite(sd)
        }

    def predict_offsets(self, demographics: Demographics) -> tuple[Scalars, Scalars]:
        """Return the (V,) expected offsets and their standard deviations, in mm."""
        return _predict_distribution(self._build_design(demographics), self.offsets_mm)

    def _build_design(self, demographics: Demographics) -> _Design:
        differences = {}
        if demographics.age is not None and "age" in self.covariates:
            differences["age"] = self.ages - demographics.age
        if demographics.sex and "sex" in self.covariates:
            differences["sex"] = self.is_male - (demographics.sex == "m")
        matrix = np.column_stack([np.ones(len(self.ages)), *differences.values()])
        indices = np.flatnonzero(np.isfinite(matrix).all(axis=1))
        if "age" in differences and len(indices):
            age_gaps = np.abs(differences["age"][indices])
            neighbor_count = max(MIN_NEIGHBOR_COUNT, int(NEIGHBOR_FRACTION * len(indices)))
            indices = indices[age_gaps <= np.sort(age_gaps)[:neighbor_count].max()]

        def create_empty_design(reason: str) -> _Design:
            return _Design(indices[:0], matrix[:0], f"There are no z-scores, because {reason}.")

        if len(indices) < matrix.shape[1] + MIN_RESIDUAL_DEGREES:
            return create_empty_design(
                f"only {len(indices)} subjects have a known {' and '.join(differences)}"
            )
        if "sex" in differences and differences["sex"][indices].all():
            return create_empty_design("no subject of a similar age has this subject's sex")
        if "age" in differences:
            gaps = differences["age"][indices]
            if gaps.min() > AGE_MARGIN_YEARS or gaps.max() < -AGE_MARGIN_YEARS:
                return create_empty_design(
                    f"the age {demographics.age:g} is outside its range of "
                    f"{np.nanmin(self.ages):g} to {np.nanmax(self.ages):g} years"
                )
        sentences = []
        if differences:
            labels = {"age": f"age ({demographics.age or 0:g})", "sex": f"sex ({demographics.sex})"}
            adjusted = " and ".join(labels[name] for name in differences)
            sentences.append(f"Adjusted for {adjusted} by regression on {len(indices)} of them.")
        for name in ("age", "sex"):
            if name not in differences:
                cause = (
                    "this subject's is not given"
                    if name in self.covariates
                    else "the dataset gives none"
                )
                sentences.append(f"Not adjusted for {name}: {cause}.")
        if len(indices) < MIN_RELIABLE_SUBJECT_COUNT:
            sentences.append(
                f"With fewer than {MIN_RELIABLE_SUBJECT_COUNT} subjects, large z-scores often "
                "arise by chance."
            )
        is_varying = np.append(True, np.ptp(matrix[indices, 1:], axis=0) > 0)
        return _Design(indices, matrix[np.ix_(indices, is_varying)], " ".join(sentences))


def _predict_distribution(design: _Design, values: Array) -> tuple[Array, Array]:
    """Return the least-squares intercept and residual SD of each column of (S, C) `values`.

    NaN values are left out, and a column with too few others gives NaN.
    """
    matrix = design.matrix
    is_present = np.isfinite(values[design.indices])
    targets = np.where(is_present, values[design.indices], 0).astype(float)
    gram_matrices = np.tensordot(is_present, matrix[:, :, None] * matrix[:, None], (0, 0))
    parameter_count = matrix.shape[1]
    degrees = is_present.sum(axis=0) - parameter_count
    has_full_rank = np.linalg.matrix_rank(gram_matrices, hermitian=True) == parameter_count
    is_estimable = has_full_rank & (degrees >= MIN_RESIDUAL_DEGREES)
    gram_matrices[~is_estimable] = np.eye(parameter_count)
    coefficients = np.linalg.solve(gram_matrices, (targets.T @ matrix)[..., None])[..., 0]
    residuals = (targets - matrix @ coefficients.T) * is_present
    sds = np.sqrt(np.vecdot(residuals, residuals, axis=0) / degrees.clip(1))
    is_estimable &= sds > MIN_SD
    return np.where(is_estimable, coefficients[:, 0], np.nan), np.where(is_estimable, sds, np.nan)


def compute_surface_offsets(surface: FaceSurface) -> Scalars:
    """Return (V,) mm along the template's normals after rigid alignment; NaN if unscanned."""
    template = get_built_in_template()
    # All vertices enter the alignment: a mask that differs between faces would shift them apart.
    aligned = fit_procrustes(surface.vertices, template.vertices, template.areas)(surface.vertices)
    normals = compute_vertex_normals(template.vertices, template.triangles)
    return np.where(surface.scanned, np.vecdot(aligned - template.vertices, normals), np.nan)


def _average_rows(rows: Sequence[Array]) -> Array:
    """Return the mean of the values that are not NaN, or NaN if there are none."""
    counts = np.isfinite(np.array(rows)).sum(axis=0)
    return np.where(counts > 0, np.nansum(rows, axis=0) / counts.clip(1), np.nan)


def build_dataset_reference(
    dataset: Dataset, definitions: Sequence[MeasurementDefinition]
) -> ProgressGenerator[DatasetReference]:
    """Measure the neutral scans with status `ok`, and average each subject's.

    A subject's low-quality scans are used only if it has no others.
    """
    name = dataset.directory.resolve().name
    if dataset.preprocessing is None:
        raise StudioError(
            f"The dataset {name} is synthetic, and its people are no norm; "
            "use a dataset of real scans or a table."
        )
    neutral = [entry for entry in dataset.entries if entry.is_usable and entry.label == "neutral"]
    entries_by_subject: dict[str, list[Entry]] = defaultdict(list)
    for entry in neutral:
        if entry.status == "ok":
            entries_by_subject[entry.subject].append(entry)
    if len(entries_by_subject) < MIN_SUBJECT_COUNT:
        raise StudioError(
            f"The dataset {name} has {len(entries_by_subject)} subjects with a neutral scan of "
            f"status ok; a reference needs at least {MIN_SUBJECT_COUNT}."
        )
    subjects = sorted(entries_by_subject)
    subjects = [subjects[index] for index in subsample_indices(len(subjects), MAX_SUBJECT_COUNT)]
    columns = list_columns(definitions)
    values = np.zeros((len(subjects), len(columns)))
    offsets_mm = np.zeros((len(subjects), len(get_built_in_template().vertices)), np.float32)
    for index, subject in enumerate(subjects):
        yield Progress(f"Measuring the reference {name}", index / len(subjects))
        entries = entries_by_subject[subject]
        value_rows = []
        offset_rows = []
        for entry in [entry for entry in entries if entry.quality == "hi"] or entries:
            surface = create_face_surface(dataset.template, *dataset.load_shape(entry))
            has_known_unit = entry.unit != "unknown"
            face = measure_surface(surface, definitions, has_known_unit=has_known_unit)
            value_rows.append(np.array(list(face.values.values()), float))
            offset_rows.append(np.where(has_known_unit, compute_surface_offsets(surface), np.nan))
        values[index] = _average_rows(value_rows)
        offsets_mm[index] = _average_rows(offset_rows)
    people = [convert_attributes(dataset.attributes.get(subject, {})) for subject in subjects]
    return DatasetReference(
        name=name,
        columns=columns,
        values=values,
        offsets_mm=offsets_mm,
        ages=np.array([person.age for person in people], float),
        is_male=np.array([person.sex == "m" if person.sex else None for person in people], float),
        review_count=sum(entry.status == "review" for entry in neutral),
    )
