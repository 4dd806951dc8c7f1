"""Scores registrations of any one topology against the ground truth of a simulated scan set."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.simulated_scans import list_scans, read_ground_truth, read_mean_head
from core.errors import NoFaceError
from core.io.meshes import read_mesh
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Mesh, Points, Scalars
from core.mesh.normals import (
    compute_area_vectors,
    compute_vertex_areas,
    compute_vertex_normals,
    normalize_vectors,
)
from core.mesh.spatial_query import ClosestPoints, MeshQuery
from core.registration.register import RegistrationOptions, register
from core.storage.versioned_json import write_json
from core.synthetic.sample_scan import create_sample_scan
from core.tasks.export import build_registration_report, write_registration

FACE_VERTEX_COUNT = 6706
"""ICT-FaceKit's "narrow face area" consists of the vertices with a lower index."""
INNER_FACE_RADIUS_MM = 80
NOSE_TIP_LANDMARK = 30
SCORED_LANDMARKS = slice(27, 68)
FAILURE_THRESHOLD_MM = 6
COVERAGE_DISTANCE_MM = 3
MIN_COVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class ScanErrors:
    mesh: Mesh
    """The registration, in mm."""
    canonical_positions: Points
    """(V, 3) each vertex's closest point on the true head, transferred to the mean head."""
    surface_mm: Scalars
    normal_degrees: Scalars
    landmark_mm: float | None


def register_scans(
    scan_paths: Sequence[Path], output_directory: Path, options: RegistrationOptions | None = None
) -> list[dict[str, Any]]:
    """Register each scan after a warm-up, write NAME.ply and NAME.json, and return the reports."""
    reports = []
    register(create_sample_scan(), options)
    for path in scan_paths:
        try:
            registration = register(read_mesh(path), options)
        except NoFaceError as error:
            reports.append({"status": "failed", "reason": str(error)})
        else:
            write_registration(output_directory / path.name, registration)
            reports.append(build_registration_report(registration))
        write_json(output_directory / f"{path.stem}.json", reports[-1])
    return reports


def score_registrations(scan_set: Path, result_directory: Path) -> dict[str, float]:
    """Score each NAME.ply, in its scan's frame and unit, with its optional report NAME.json.

    `surface` (mm), `normal` (degrees), `drift` (mm) and `folded` (percent) are means by area over
    the inner face, and `landmarks` is the mean error in mm of landmarks 27-67. They exclude the
    `failed` scans: those that are missing, reported as failed, inside out, below MIN_COVERAGE,
    or above FAILURE_THRESHOLD_MM in landmark error or drift. `wrong_but_ok` counts the failed
    scans with status `ok`. Drift needs at least two scans.
    """
    mean_head, mean_landmarks = read_mean_head(scan_set)
    nose_tip = mean_landmarks[NOSE_TIP_LANDMARK]
    coverage_weights = _compute_coverage_weights(mean_head, nose_tip)
    statuses = {}
    errors = {}
    for path in list_scans(scan_set):
        report_path = result_directory / f"{path.stem}.json"
        report = json.loads(report_path.read_bytes()) if report_path.exists() else {}
        statuses[path] = report.get("status")
        result_path = result_directory / path.name
        if statuses[path] == "failed" or not result_path.exists():
            continue
        landmarks = report.get("landmarks")
        if scan := _measure_errors(path, result_path, landmarks, mean_head, coverage_weights):
            errors[path] = scan

    metrics = {}
    if errors:
        # The median keeps a wrong registration from moving the reference positions.
        positions = np.median([scan.canonical_positions for scan in errors.values()], axis=0)
        triangles = next(iter(errors.values())).mesh.triangles
        inner_mask = _compute_inner_face_mask(positions, mean_head, nose_tip)
        weights = compute_vertex_areas(positions, triangles) * inner_mask
        for path, scan in list(errors.items()):
            drift_mm = np.linalg.norm(scan.canonical_positions - positions, axis=1)
            if np.average(drift_mm, weights=weights) > FAILURE_THRESHOLD_MM:
                del errors[path]
        if errors:
            metrics = _average_errors(list(errors.values()), weights)
    failed_statuses = [status for path, status in statuses.items() if path not in errors]
    return {
        "scans": len(statuses),
        "failed": len(failed_statuses),
        "wrong_but_ok": failed_statuses.count("ok"),
        **{name: round(float(value), 3) for name, value in metrics.items()},
    }


def _compute_inner_face_mask(points: Points, mean_head: Mesh, nose_tip: Points) -> Array:
    """Return (N,) whether each of the `points` on the mean head lies on the inner face."""
    closest = MeshQuery(mean_head.vertices, mean_head.triangles).find_closest_points(points)
    is_face = mean_head.triangles[closest.triangle_indices].max(axis=1) < FACE_VERTEX_COUNT
    return is_face & (np.linalg.norm(points - nose_tip, axis=1) < INNER_FACE_RADIUS_MM)


def _compute_coverage_weights(mean_head: Mesh, nose_tip: Points) -> Scalars:
    """Return the vertex areas of the inner face that is visible from +z, and 0 elsewhere."""
    forward = np.array([0.0, 0.0, 1.0])
    query = MeshQuery(mean_head.vertices, mean_head.triangles)
    is_visible = query.cast_rays(mean_head.vertices + 0.5 * forward, forward)[1] < 0
    inner_mask = _compute_inner_face_mask(mean_head.vertices, mean_head, nose_tip)
    return compute_vertex_areas(mean_head.vertices, mean_head.triangles) * is_visible * inner_mask


def _interpolate_values(values: Array, triangles: Array, closest: ClosestPoints) -> Array:
    corner_values = values[triangles[closest.triangle_indices]]
    return np.einsum("nk,nkc->nc", closest.barycentric_weights, corner_values)


def _measure_errors(
    scan_path: Path,
    result_path: Path,
    landmarks: list[list[float]] | None,
    mean_head: Mesh,
    coverage_weights: Scalars,
) -> ScanErrors | None:
    """Return the errors of one registration, or None if it failed."""
    truth = read_ground_truth(scan_path)
    result = read_mesh(result_path)
    mesh = Mesh(result.vertices / truth.units_per_mm, result.triangles)
    if not np.isfinite(mesh.vertices).all():
        return None
    to_result = MeshQuery(mesh.vertices, mesh.triangles).find_closest_points(truth.vertices)
    coverage = np.average(to_result.distances < COVERAGE_DISTANCE_MM, weights=coverage_weights)
    if coverage < MIN_COVERAGE:
        return None
    landmark_mm = None
    if landmarks is not None:
        residuals = np.array(landmarks) / truth.units_per_mm - truth.landmarks
        landmark_mm = float(np.linalg.norm(residuals[SCORED_LANDMARKS], axis=1).mean())
        if landmark_mm > FAILURE_THRESHOLD_MM:
            return None
    closest = MeshQuery(truth.vertices, mean_head.triangles).find_closest_points(mesh.vertices)
    head_normals = compute_vertex_normals(truth.vertices, mean_head.triangles)
    true_normals = _interpolate_values(head_normals, mean_head.triangles, closest)
    normals = compute_vertex_normals(mesh.vertices, mesh.triangles)
    cosines = np.vecdot(normals, normalize_vectors(true_normals))
    if np.median(cosines) < 0:
        return None
    return ScanErrors(
        mesh=mesh,
        canonical_positions=_interpolate_values(mean_head.vertices, mean_head.triangles, closest),
        surface_mm=closest.distances,
        normal_degrees=np.degrees(np.arccos(cosines.clip(-1, 1))),
        landmark_mm=landmark_mm,
    )


def _average_errors(scans: list[ScanErrors], weights: Scalars) -> dict[str, float]:
    positions = np.stack([scan.canonical_positions for scan in scans])
    vertex_errors = {
        "surface": np.stack([scan.surface_mm for scan in scans]),
        "normal": np.stack([scan.normal_degrees for scan in scans]),
    }
    if len(scans) > 1:
        vertex_errors["drift"] = np.linalg.norm(positions - positions.mean(axis=0), axis=2)
    metrics = {
        name: np.average(values.mean(axis=0), weights=weights)
        for name, values in vertex_errors.items()
    }
    metrics["folded"] = 100 * _compute_folded_fraction([scan.mesh for scan in scans], weights > 0)
    if landmark_errors := [scan.landmark_mm for scan in scans if scan.landmark_mm is not None]:
        metrics["landmarks"] = np.mean(landmark_errors)
    return metrics


def _compute_folded_fraction(meshes: list[Mesh], inner_mask: Array) -> float:
    """Return the inner area fraction whose normal opposes that of the mean registration."""
    reference = meshes[0]
    triangles = reference.triangles[inner_mask[reference.triangles].all(axis=1)]
    shapes = [fit_procrustes(mesh.vertices, reference.vertices)(mesh.vertices) for mesh in meshes]
    mean_vectors = compute_area_vectors(np.mean(shapes, axis=0), triangles)
    is_folded = [
        np.vecdot(compute_area_vectors(shape, triangles), mean_vectors) < 0 for shape in shapes
    ]
    areas = np.linalg.norm(mean_vectors, axis=1)
    return float(np.average(np.mean(is_folded, axis=0), weights=areas))
