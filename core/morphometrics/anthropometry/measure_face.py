"""Measure a registered face, and update its measurements when a landmark moves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy

from core.errors import StudioError
from core.mesh.mesh import Mesh, Points, get_finite_mask
from core.mesh.spatial_query import MeshQuery
from core.morphometrics.anthropometry import midsagittal
from core.morphometrics.anthropometry.arcs import trace_arc
from core.morphometrics.anthropometry.definitions import (
    MeasurementDefinition,
    get_built_in_definitions,
)
from core.morphometrics.anthropometry.expression_checks import (
    find_mouth_expression,
    find_shut_eyes_and_parted_lips,
)
from core.morphometrics.anthropometry.face_surface import (
    FaceSurface,
    create_face_surface,
    transfer_to_template,
)
from core.morphometrics.anthropometry.kinds import MEASUREMENT_KINDS
from core.morphometrics.anthropometry.landmark_definitions import LANDMARK_NAMES
from core.morphometrics.anthropometry.landmark_search import locate_landmarks
from core.morphometrics.anthropometry.result import FaceMeasurement, FaceMeasurements
from core.registration.result import Registration

MAX_SCAN_DISTANCE_MM = 2.5
"""A landmark further than this from the scan is unscanned."""
EDIT_MARGIN_MM = 3.0
MAX_NOISE_MM = 0.11
"""Bounds `Registration.surface_mm`: a simulated stereo rig gives 0.004, and a depth camera 0.18."""
NOISE_REASON = "the scan is noisy, so angles and short distances are unreliable"
NO_PLANE_NOTE = "too little was scanned on both sides to find the midsagittal plane"
EMPTY_POLYLINE = np.zeros((0, 3))


def measure_face(
    registration: Registration,
    definitions: Sequence[MeasurementDefinition] | None = None,
    landmark_overrides: Mapping[str, Points] | None = None,
    edited_points: Points | None = None,
) -> FaceMeasurements:
    """Locate the landmarks on the scan of `registration`, and evaluate `definitions` on them.

    `landmark_overrides` and the (N, 3) `edited_points` are in the registration's frame. Skin near
    `edited_points`, such as sculpted vertices, counts as unscanned. Raise StudioError for a
    photograph or a generated surface.
    """
    if registration.source == "photo":
        raise StudioError("A face from a photograph is a likeness, and cannot be measured.")
    if registration.generated:
        raise StudioError("The surface is a model's output, not a scan, and cannot be measured.")
    scanned = registration.scanned
    if edited_points is not None and len(edited_points):
        distances_mm = scipy.spatial.KDTree(edited_points).query(registration.vertices)[0]
        scanned = scanned & (distances_mm > EDIT_MARGIN_MM)
    surface = create_face_surface(registration.template, registration.vertices, scanned)
    face = measure_surface(
        surface, definitions, registration.scan.surface, has_known_unit=registration.unit.is_known
    )
    noise_reason = NOISE_REASON if registration.surface_mm > MAX_NOISE_MM else ""
    face = replace(
        face,
        asymmetry_mm=transfer_to_template(face.asymmetry_mm, registration.template),
        reason="; ".join(filter(None, [registration.reason, noise_reason, face.reason])),
    )
    return move_landmarks(face, landmark_overrides or {})


def find_sculpted_points(scan: Mesh, registration: Registration) -> Points:
    """Return the (N, 3) sculpted vertices of `scan`, in the registration's frame."""
    is_sculpted = scan.values.get("sculpted", np.zeros(len(scan.vertices))) > 0
    return registration.to_scan.invert()(
        scan.vertices[is_sculpted & get_finite_mask(scan.vertices)]
    )


def measure_surface(
    surface: FaceSurface,
    definitions: Sequence[MeasurementDefinition] | None = None,
    scan: MeshQuery | None = None,
    *,
    has_known_unit: bool = True,
) -> FaceMeasurements:
    """Without `scan`, as for a dataset's neutral shape, there is no profile or smile check."""
    to_midsagittal, has_plane = midsagittal.fit_midsagittal_frame(surface)
    landmarks = locate_landmarks(surface, to_midsagittal)
    effects = find_shut_eyes_and_parted_lips(surface, to_midsagittal)
    if scan:
        landmarks = _project_onto_scan(landmarks, scan)
        effects += find_mouth_expression(surface)
    notes = {name: f"{name} was not scanned" for name in landmarks if np.isnan(landmarks[name][0])}
    reasons = [] if has_plane else [NO_PLANE_NOTE]
    for effect in effects:
        reasons.append(effect.reason)
        notes = dict.fromkeys(effect.displaced_landmarks, effect.reason) | notes
        notes |= dict.fromkeys(effect.undefined_landmarks, effect.reason)
        landmarks |= {name: np.full(3, np.nan) for name in effect.undefined_landmarks}
    asymmetry_mm = np.full(len(surface.vertices), np.nan)
    if has_plane and has_known_unit:
        asymmetry_mm = midsagittal.compute_asymmetry(surface, to_midsagittal)
    profile = EMPTY_POLYLINE
    if has_plane and scan:
        profile = midsagittal.extract_profile(surface, to_midsagittal, scan)
    face = FaceMeasurements(
        landmarks=landmarks,
        landmark_notes=notes,
        moved_landmarks=frozenset(),
        measurements=(),
        to_midsagittal=to_midsagittal,
        has_plane=has_plane,
        profile=profile,
        asymmetry_mm=asymmetry_mm,
        asymmetry_by_region=midsagittal.summarize_asymmetry(surface, asymmetry_mm),
        has_known_unit=has_known_unit,
        reason="; ".join(reasons),
        surface=surface,
    )
    if definitions is None:
        definitions = get_built_in_definitions()
    return replace(
        face, measurements=tuple(_evaluate_definition(item, face) for item in definitions)
    )


def move_landmarks(face: FaceMeasurements, points: Mapping[str, Points]) -> FaceMeasurements:
    """Return `face` with the named landmarks at (3,) `points`. A NaN point removes its landmark."""
    if unknown_names := sorted(points.keys() - set(LANDMARK_NAMES)):
        raise StudioError(
            f"Unknown landmark {unknown_names[0]!r}; expected one of {', '.join(LANDMARK_NAMES)}."
        )
    moved = {name: np.array(point, float) for name, point in points.items()}
    notes = {
        name: note
        for name, note in face.landmark_notes.items()
        if name not in moved or np.isfinite(face.landmarks[name]).all()
    }
    notes |= {name: f"{name} was removed" for name in moved if not np.isfinite(moved[name]).all()}
    face = replace(
        face,
        landmarks=face.landmarks | moved,
        landmark_notes=notes,
        moved_landmarks=face.moved_landmarks | moved.keys(),
    )
    measurements = tuple(
        _evaluate_definition(item.definition, face)
        if moved.keys() & set(item.definition.landmark_names)
        else item
        for item in face.measurements
    )
    return replace(face, measurements=measurements)


def _project_onto_scan(landmarks: dict[str, Points], scan: MeshQuery) -> dict[str, Points]:
    points = np.array(list(landmarks.values()))
    closest = scan.find_closest_points(np.nan_to_num(points))
    is_on_scan = get_finite_mask(points) & (closest.distances < MAX_SCAN_DISTANCE_MM)
    return dict(zip(landmarks, np.where(is_on_scan[:, None], closest.points, np.nan), strict=True))


def _evaluate_definition(
    definition: MeasurementDefinition, face: FaceMeasurements
) -> FaceMeasurement:
    kind = MEASUREMENT_KINDS[definition.kind]
    names = definition.landmark_names
    points = np.array([face.landmarks[name] for name in names])
    is_present = get_finite_mask(points)
    noted_names = names if is_present.all() else np.compress(~is_present, names).tolist()
    notes = filter(None, map(face.landmark_notes.get, noted_names))
    note = "; ".join(dict.fromkeys(notes))
    if not is_present.all():
        return FaceMeasurement(definition, None, EMPTY_POLYLINE, note)
    if kind.needs_plane and not face.has_plane:
        return FaceMeasurement(definition, None, EMPTY_POLYLINE, NO_PLANE_NOTE)
    if kind.follows_skin:
        anterior = face.to_midsagittal.rotation[2]
        curve = trace_arc(points, face.surface.query, face.surface.measurable, anterior)
        if curve is None:
            return FaceMeasurement(definition, None, EMPTY_POLYLINE, "it crosses unscanned skin")
        points = curve
    value, polyline = kind.evaluate(face.to_midsagittal(points))
    polyline = face.to_midsagittal.invert()(polyline)
    if kind.unit == "mm" and not face.has_known_unit:
        return FaceMeasurement(definition, None, polyline, "the scan's unit is unknown")
    if np.isnan(value):
        return FaceMeasurement(definition, None, polyline, "its landmarks coincide")
    return FaceMeasurement(definition, value, polyline, note)
