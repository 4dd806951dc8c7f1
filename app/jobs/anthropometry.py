"""Jobs that measure open scans. Slow imports are deferred, so that they run off the GUI thread."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from app.jobs.workers import FILE_WORKER
from core.editing.document import Document
from core.editing.measure import Measurement, crosses_edited_vertices
from core.mesh.mesh import Array, Mesh, Scalars
from core.progress import Progress, ProgressGenerator
from core.reporting.tables import serialize_csv
from core.storage.atomic import write_bytes

if TYPE_CHECKING:
    from core.morphometrics.anthropometry.definitions import MeasurementDefinition
    from core.morphometrics.anthropometry.demographics import Demographics
    from core.morphometrics.anthropometry.reference import Reference, ZScore
    from core.morphometrics.anthropometry.result import FaceMeasurements
    from core.registration.result import Registration


@dataclass(frozen=True, eq=False)
class RegisteredScan:
    """The worker's context, which is sent once for all requests on one registration."""

    name: str
    mesh: Mesh
    registration: "Registration"


@dataclass(frozen=True, eq=False)
class MeasureSettings:
    definitions_path: Path | None
    definitions: "Sequence[MeasurementDefinition]"
    reference_path: Path | None
    reference: "Reference | None"


@dataclass(frozen=True, eq=False)
class MeasureRequest:
    scan: RegisteredScan
    document: Document
    settings: MeasureSettings

    @property
    def demographics(self) -> "Demographics":
        from core.morphometrics.anthropometry.demographics import Demographics

        return Demographics(self.document.age, self.document.sex)


@dataclass(frozen=True, eq=False)
class MeasureResult:
    request: MeasureRequest
    face: "FaceMeasurements"
    z_scores: "dict[str, ZScore]"
    z_score_map: Scalars | None = None
    reference_note: str = ""

    def move_landmark(self, name: str, point: Array) -> "MeasureResult":
        """Take milliseconds to move `name` to (3,) `point`, in the registration's frame."""
        from core.morphometrics.anthropometry.measure_face import move_landmarks
        from core.morphometrics.anthropometry.reference import compute_z_scores

        face = move_landmarks(self.face, {name: point})
        reference = self.request.settings.reference
        z_scores = compute_z_scores(reference, face, self.request.demographics) if reference else {}
        return replace(self, face=face, z_scores=z_scores)


def load_settings(
    definitions_path: Path | None, reference_path: Path | None
) -> ProgressGenerator[MeasureSettings]:
    yield Progress("Reading the definitions", 0)
    from core.morphometrics.anthropometry.definitions import load_definitions
    from core.morphometrics.anthropometry.reference import load_reference

    definitions = load_definitions(definitions_path)
    reference = None
    if reference_path:
        reference = yield from load_reference(reference_path, definitions)
    return MeasureSettings(definitions_path, definitions, reference_path, reference)


def measure_for_display(request: MeasureRequest) -> ProgressGenerator[MeasureResult]:
    yield Progress(f"Measuring {request.scan.name}", 0)
    result = measure_scan(request)
    # Builds the search tree of the arcs, which the first drag would build on the GUI thread.
    result.move_landmark("prn", result.face.landmarks["prn"])
    return result


def measure_scan(request: MeasureRequest) -> MeasureResult:
    from core.morphometrics.anthropometry import reference as references

    document = request.document
    definitions = [
        replace(item, name=document.measurement_names.get(item.column, item.name))
        for item in request.settings.definitions
    ]
    face = FILE_WORKER.call_function(
        _measure_face, definitions, document.landmark_overrides, context=request.scan
    )
    if not (reference := request.settings.reference):
        return MeasureResult(request, face, {})
    demographics = request.demographics
    registration = request.scan.registration
    return MeasureResult(
        request,
        face,
        references.compute_z_scores(reference, face, demographics),
        references.compute_z_score_map(reference, registration, demographics, face.surface),
        f"{reference.description} {references.describe_adjustment(reference, demographics)}",
    )


def _measure_face(
    scan: RegisteredScan,
    definitions: "Sequence[MeasurementDefinition]",
    landmark_overrides: dict[str, Array],
) -> "FaceMeasurements":
    """An override, given in the scan's frame, is dropped if an edit has replaced its skin."""
    from core.morphometrics.anthropometry import measure_face

    registration = scan.registration
    points = {}
    for name, scan_point in landmark_overrides.items():
        point = registration.to_scan.invert()(scan_point)
        if np.isfinite(point).all():
            distance_mm = registration.scan.surface.find_closest_points(point[None]).distances[0]
            is_edited = crosses_edited_vertices(scan.mesh, scan_point[None])
            if is_edited or distance_mm > measure_face.MAX_SCAN_DISTANCE_MM:
                point = np.full(3, np.nan)
        points[name] = point
    edited_points = measure_face.find_sculpted_points(scan.mesh, registration)
    return measure_face.measure_face(registration, definitions, points, edited_points)


def write_scan_table(
    requests: Sequence[MeasureRequest | tuple[str, str]], table_kind: str, path: Path
) -> None:
    """Write the `measurements` or `landmarks` table. `(name, reason)` stands for a failed scan."""
    from core.morphometrics.anthropometry import exports

    scans = []
    for request in requests:
        if isinstance(request, tuple):
            name, reason = request
            scans.append(exports.MeasuredScan(name, "failed", reason))
            continue
        result = measure_scan(request)
        scans.append(
            exports.MeasuredScan.from_face(
                request.scan.name, request.scan.registration, result.face, result.z_scores
            )
        )
    if table_kind == "landmarks":
        table = exports.create_landmark_table(scans)
    else:
        table = exports.create_measurement_table(scans)
    write_bytes(path, serialize_csv(table))


def write_scan_report(request: MeasureRequest, path: Path) -> None:
    result = measure_scan(request)
    FILE_WORKER.call_function(
        _write_scan_report,
        result.face,
        result.z_scores,
        result.z_score_map,
        result.reference_note,
        request.document.measurements,
        path.absolute(),
        context=request.scan,
    )


def _write_scan_report(
    scan: RegisteredScan,
    face: "FaceMeasurements",
    z_scores: "dict[str, ZScore]",
    z_score_map: Scalars | None,
    reference_note: str,
    manual_measurements: Sequence[Measurement],
    path: Path,
) -> None:
    from core.morphometrics.reports.scan import create_scan_report
    from core.reporting.report_writer import write_report

    report = create_scan_report(
        scan.name,
        scan.registration,
        face,
        scan.mesh,
        z_scores=z_scores,
        z_score_map=z_score_map,
        reference_name=reference_note,
        manual_measurements=manual_measurements,
    )
    write_report(report, path)
