"""Landmarks and measurements. A keyword argument is the flag of the same name."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from core.mesh.mesh import Points
from core.morphometrics.anthropometry.definitions import load_definitions
from core.morphometrics.anthropometry.demographics import Demographics, Sex
from core.morphometrics.anthropometry.exports import MeasuredScan
from core.morphometrics.anthropometry.measure_face import find_sculpted_points
from core.morphometrics.anthropometry.measure_face import measure_face as measure_registration
from core.morphometrics.anthropometry.result import FaceMeasurements
from core.progress import finish
from core.registration.result import Registration
from core.tasks.batch import ScanBatch
from core.tasks.measure import MeasureOptions, measure_scans
from facestudio.faces import ScanLike, register
from facestudio.meshes import PathLike, load_mesh, to_optional_path


def measure_face(
    scan: ScanLike,
    *,
    definitions: PathLike | None = None,
    moved_landmarks: Mapping[str, Points] | None = None,
) -> FaceMeasurements:
    """Measure one scan in memory. Points are in mm, in the frame of its Registration."""
    all_definitions = load_definitions(to_optional_path(definitions))
    if isinstance(scan, Registration):
        return measure_registration(scan, all_definitions, moved_landmarks)
    mesh = load_mesh(scan)
    registration = register(mesh)
    sculpted_points = find_sculpted_points(mesh, registration)
    return measure_registration(registration, all_definitions, moved_landmarks, sculpted_points)


def measure(
    scans: PathLike | Sequence[PathLike],
    output_directory: PathLike,
    *,
    definitions: PathLike | None = None,
    reference: PathLike | None = None,
    age: float | None = None,
    sex: Sex | None = None,
    table: PathLike | None = None,
    report: str = "both",
    method: str | None = None,
    unit: str | None = None,
    landmarks: PathLike | None = None,
    overwrite: bool = False,
) -> list[MeasuredScan]:
    """Write the tables and reports for scan files or directories, and return a row per scan."""
    batch = ScanBatch(
        input_paths=[Path(scans)] if isinstance(scans, str | Path) else list(map(Path, scans)),
        output_directory=Path(output_directory),
        method=method,
        unit=unit,
        landmarks_path=to_optional_path(landmarks),
        overwrite=overwrite,
    )
    options = MeasureOptions(
        definitions_path=to_optional_path(definitions),
        reference_path=to_optional_path(reference),
        demographics=Demographics(age, sex),
        table_path=to_optional_path(table),
        report_format=report,
    )
    return finish(measure_scans(batch, options))
