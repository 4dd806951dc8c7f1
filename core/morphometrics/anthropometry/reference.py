"""Z-scores against a reference that the user supplies: a dataset or a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from core.datasets.dataset import open_dataset
from core.mesh.mesh import Scalars
from core.morphometrics.anthropometry.dataset_reference import (
    DatasetReference,
    build_dataset_reference,
    compute_surface_offsets,
)
from core.morphometrics.anthropometry.definitions import (
    MeasurementDefinition,
    get_built_in_definitions,
)
from core.morphometrics.anthropometry.demographics import Demographics as Demographics
from core.morphometrics.anthropometry.face_surface import (
    FaceSurface,
    create_face_surface,
    transfer_to_template,
)
from core.morphometrics.anthropometry.result import FaceMeasurements
from core.morphometrics.anthropometry.table_reference import TableReference, read_table_reference
from core.progress import ProgressGenerator
from core.registration.result import Registration

type Reference = DatasetReference | TableReference


@dataclass(frozen=True)
class ZScore:
    z: float
    expected: float
    sd: float


def load_reference(
    path: Path, definitions: Sequence[MeasurementDefinition] | None = None
) -> ProgressGenerator[Reference]:
    """Load a dataset directory or a table. Raise StudioError for a synthetic dataset."""
    definitions = definitions or get_built_in_definitions()
    if path.is_dir():
        return (yield from build_dataset_reference(open_dataset(path), definitions))
    return read_table_reference(path, definitions)


def compute_z_scores(
    reference: Reference, face: FaceMeasurements, demographics: Demographics
) -> dict[str, ZScore]:
    """Return a z-score for each column that has both a value and a norm."""
    norms = reference.find_norms(demographics)
    return {
        column: ZScore((value - norm.mean) / norm.sd, norm.mean, norm.sd)
        for column, value in face.values.items()
        if value is not None and (norm := norms.get(column))
    }


def compute_z_score_map(
    reference: Reference,
    registration: Registration,
    demographics: Demographics,
    surface: FaceSurface | None = None,
) -> Scalars | None:
    """Return (V,) z-scores, positive where the skin lies outside the expected face, or NaN.

    Return None for a table, and for a scan of unknown unit. Pass `FaceMeasurements.surface` to
    leave out sculpted skin.
    """
    if isinstance(reference, TableReference) or not registration.unit.is_known:
        return None
    template = registration.template
    surface = surface or create_face_surface(template, registration.vertices, registration.scanned)
    expected_mm, sds_mm = reference.predict_offsets(demographics)
    return transfer_to_template((compute_surface_offsets(surface) - expected_mm) / sds_mm, template)


def describe_adjustment(reference: Reference, demographics: Demographics) -> str:
    """Return sentences on how `reference` is matched to `demographics`, or why it cannot be."""
    return reference.describe_adjustment(demographics)
