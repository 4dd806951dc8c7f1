"""Detect face candidates in depth images from many viewpoints and scales."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from core.mesh.align import Transform, find_nearest_rotation
from core.mesh.mesh import Array, Points
from core.mesh.normals import normalize_vectors
from core.registration.depth import render_depth_image
from core.registration.networks import DETECTOR_PIXEL_MM, DETECTOR_STRIDE, predict_detection_grid
from core.registration.scan_surface import ScanSurface
from core.registration.splatting import SplatRenderer
from core.registration.units import MM_PER_UNIT

VIEW_COUNT = 24
MAX_IMAGE_SIZE = 400
MIN_LOGIT = -2.0
CONFIDENT_LOGIT = 5.0
# The side of a square with the scan's area, in mm: from a baby's face alone to a whole body.
MIN_SIDE_MM = 70
TYPICAL_SIDE_MM = 320
MAX_SIDE_MM = 1500
UNKNOWN_SCALE_MM = (380, 200, 720, 1350)
HEAD_CENTER_MM = np.array([0, 0, -50])
HEAD_RADIUS_MM = 130
SECOND_FACE_VIEWS = 10
MIN_FACE_AREA_MM2 = 7000
MIN_SEPARATION_MM = 75


@dataclass(frozen=True, eq=False)
class Candidate:
    pose: Transform
    """From a face of the template's size, upright and centred, to the scan's surface."""
    logit: float


def list_candidate_scales(scan: ScanSurface) -> list[float]:
    """Return candidate mm per unit of `scan.surface`: known units first, then fallbacks."""
    sides = [scan.to_file.scale * mm for mm in MM_PER_UNIT.values()]
    unit_scales = [side for side in sides if MIN_SIDE_MM < side < MAX_SIDE_MM]
    unit_scales.sort(key=lambda side: abs(np.log(side / TYPICAL_SIDE_MM)))
    return unit_scales + [
        s for s in UNKNOWN_SCALE_MM if all(abs(np.log(s / g)) > 0.15 for g in unit_scales)
    ]


@cache
def _get_camera_rotations() -> list[Array]:
    """Rotations whose z axes spread evenly over the sphere, on a Fibonacci spiral."""
    height = 1 - (2 * np.arange(VIEW_COUNT) + 1) / VIEW_COUNT
    angle = np.arange(VIEW_COUNT) * np.pi * (3 - 5**0.5)
    ring = np.sqrt(1 - height**2)
    forward = np.stack([ring * np.sin(angle), height, ring * np.cos(angle)], axis=1)
    # Farthest-point order, because the search may stop early.
    order = [int(forward[:, 2].argmax())]
    while len(order) < VIEW_COUNT:
        order.append(int((forward @ forward[order].T).max(axis=1).argmin()))
    forward = forward[order]
    right = normalize_vectors(np.cross([0, 1, 0], forward))
    return list(np.stack([right, np.cross(forward, right), forward], axis=2))


def find_candidates(scan: ScanSurface, mm_per_unit: float) -> Iterator[Candidate]:
    """Yield distinct face candidates at the scale `mm_per_unit`, confident ones first."""
    yielded_poses: list[Transform] = []
    renderer = SplatRenderer(scan, DETECTOR_PIXEL_MM / mm_per_unit)
    detections = (
        _detect_in_view(renderer, scan.samples, camera, mm_per_unit)
        for camera in _get_camera_rotations()
    )
    for candidate in _order_by_confidence(filter(None, detections)):
        if not any(is_same_face(candidate.pose, pose) for pose in yielded_poses):
            yielded_poses.append(candidate.pose)
            yield candidate


def find_other_candidates(scan: ScanSurface, pose: Transform) -> Iterator[Candidate]:
    """Yield candidates for a second face of about the size of the one at `pose`."""
    offsets = pose.invert()(scan.samples) - HEAD_CENTER_MM
    is_outside = np.linalg.norm(offsets, axis=1) > HEAD_RADIUS_MM
    # The scan's surface has an area of 1.
    if is_outside.mean() / pose.scale**2 < MIN_FACE_AREA_MM2:
        return
    renderer = SplatRenderer(scan, DETECTOR_PIXEL_MM * pose.scale)
    remainder = scan.samples[is_outside]
    for camera in _get_camera_rotations()[:SECOND_FACE_VIEWS]:
        candidate = _detect_in_view(
            renderer, remainder, pose.rotation @ camera, 1 / pose.scale, pose.translation
        )
        if candidate is None or candidate.logit <= 0:
            continue
        # Splatted hair sometimes passes for a face, so check with rays before the landmark network.
        if compute_face_logit(scan, candidate.pose) > 0:
            yield candidate


def _order_by_confidence(detections: Iterator[Candidate]) -> Iterator[Candidate]:
    deferred = []
    for candidate in detections:
        if candidate.logit > CONFIDENT_LOGIT:
            yield candidate
        else:
            deferred.append(candidate)
    yield from sorted(deferred, key=lambda candidate: -candidate.logit)


def is_same_face(first: Transform, second: Transform) -> bool:
    near = np.linalg.norm(first.translation - second.translation) < 25 * first.scale
    return bool(near and np.trace(first.rotation.T @ second.rotation) > 1 + 2 * np.cos(0.5))


def _detect_in_view(
    renderer: SplatRenderer,
    framed_points: Points,
    camera: Array,
    mm_per_unit: float,
    ignored_center: Array | None = None,
) -> Candidate | None:
    low, high = np.quantile(framed_points @ camera, [0.002, 0.998], axis=0)
    cell_mm = DETECTOR_PIXEL_MM * DETECTOR_STRIDE
    cells = np.ceil(((high - low) * mm_per_unit + 30) / cell_mm).clip(
        4, MAX_IMAGE_SIZE // DETECTOR_STRIDE
    )
    columns, rows, _ = (cells * DETECTOR_STRIDE).astype(int)
    view = Transform(camera, camera @ (low + high) / 2, 1 / mm_per_unit)
    max_depth_mm = (high - low)[2] * mm_per_unit / 2 + 50
    depth = renderer.render_depth_image(view, (int(rows), int(columns)), max_depth_mm)
    grid = predict_detection_grid(depth)
    if ignored_center is not None:
        offsets = grid.cells - view.invert()(ignored_center)[:2]
        grid.logits[0, np.linalg.norm(offsets, axis=2) < MIN_SEPARATION_MM] = -np.inf
    best = np.unravel_index(int(grid.logits.argmax()), grid.logits.shape)
    center = grid.centers[best]
    column, row = (center / DETECTOR_PIXEL_MM + [columns / 2, rows / 2]).astype(int).clip(3)
    depth_patch = depth[row - 3 : row + 4, column - 3 : column + 4]
    if grid.logits[best] < MIN_LOGIT or np.isnan(depth_patch).all():
        return None
    up, forward = grid.axes[best].astype(float).T
    rotation = find_nearest_rotation(np.stack([np.cross(up, forward), up, forward], axis=1))
    # A face's centre lies a little behind the nose that hides it.
    translation = np.append(center, np.nanmedian(depth_patch) - 5)
    pose = Transform(rotation, translation, float(np.exp(grid.log_sizes[best])))
    return Candidate(pose.compose_with(view), float(grid.logits[best]))


def compute_face_logit(scan: ScanSurface, pose: Transform) -> float:
    """Return the detector's logit for the frontal view of `pose`."""
    depth = render_depth_image(scan.surface, pose, (40, 40), DETECTOR_PIXEL_MM, 110)
    return float(predict_detection_grid(depth).logits[0, 2, 2])
