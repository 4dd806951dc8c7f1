"""Improve a detection's landmarks with those that the face mesh network finds in a scan's colours.

Lengths are mm in the face's frame.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

import resources
from core.mesh.align import Transform
from core.mesh.mesh import Array, Scalars
from core.registration.color_image import (
    INNER_FACE,
    apply_frontal_shading,
    convert_pixels_to_mm,
    render_color_image,
)
from core.registration.depth import cast_view_rays
from core.registration.eyelids import LOWER_LIDS, UPPER_LIDS
from core.registration.face_mesh_network import predict_face_mesh
from core.registration.landmarks import LOWER_LIP, UPPER_LIP, FaceDetection, get_mirror_indices
from core.registration.networks import LANDMARK_MAX_DEPTH_MM
from core.registration.scan_surface import ScanSurface
from core.registration.skin_colors import has_skin_colors
from core.template.template import INNER_LANDMARKS

CALIBRATION_PATH = resources.RESOURCE_DIRECTORY / "photo_landmarks.npz"
MIN_PRESENCE_LOGIT = 10.0
MAX_SHIFT_RATIO = 2.0
"""The bound on the eyes' and lips' common offset from the geometry, over its expected error."""
MAX_DISTANCE_RATIO = 4.0
"""The same for the mean distance of each of COMPARED_FEATURES."""
COMPARED_FEATURES = (slice(27, 36), slice(36, 42), slice(42, 48), slice(48, 68))
"""The nose, each eye and the lips. Geometry locates brows too poorly to verify them."""
EYES_AND_LIPS = slice(36, 68)
OUTER_LIPS = slice(48, 60)
INNER_LIPS = slice(60, 68)
CONTOUR_ERROR_FACTOR = 2.0
"""Colour defines the outlines of eyes and lips, and real shape follows them less than simulated."""
SHUT_EYE_GAP_MM = 2.5
"""The network reads the lashes of a shut eye as a gap of up to this."""
PROBE_OFFSETS_MM = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
SURFACE_ERROR_MM = 0.5
MAX_DEPTH_CHANGE_MM = 6.0
"""A surface further than this from a landmark's z is an occluder, or lies behind a hole."""


@dataclass(frozen=True, eq=False)
class LandmarkCalibration:
    weights: Array
    """(68, 468) from the face mesh to ICT-FaceKit's landmarks. Each row sums to 1."""
    expected_errors_mm: Scalars
    """(68,) the mean error in x and y on simulated heads."""


@cache
def get_landmark_calibration() -> LandmarkCalibration:
    with np.load(CALIBRATION_PATH) as arrays:
        return LandmarkCalibration(arrays["weights"], arrays["expected_errors_mm"])


def fuse_color_landmarks(scan: ScanSurface, detection: FaceDetection) -> FaceDetection:
    """Return `detection` with its brows, eyes, nose and lips corrected by the scan's colours.

    Return `detection` itself unless the colours show a face that agrees with the geometry. The
    pose, the user landmarks and the expected errors, which decide the status, never change.
    """
    if not np.isfinite(detection.expected_errors_mm).all():
        return detection
    color_points = detect_color_landmarks(scan, detection)
    if color_points is None:
        return detection
    is_fused = np.zeros(len(color_points), bool)
    is_fused[INNER_LANDMARKS] = True
    is_fused &= np.isfinite(_probe_depths(scan, detection.pose, color_points)).any(axis=1)
    # The inner outline of parted lips borders on a hole.
    is_fused[INNER_LIPS] |= is_fused[OUTER_LIPS].all()
    if detection.user_landmark_mask is not None:
        is_fused &= ~detection.user_landmark_mask
    geometric_errors_mm = detection.expected_errors_mm.copy()
    geometric_errors_mm[EYES_AND_LIPS] *= CONTOUR_ERROR_FACTOR
    points = _fuse_estimates(
        detection.landmarks[:, :2],
        geometric_errors_mm[:, None],
        color_points,
        get_landmark_calibration().expected_errors_mm[:, None],
    )
    points = _transfer_gaps(points, color_points, is_fused)
    fused = np.column_stack([points, _estimate_depths(scan, detection, points)])
    return replace(detection, landmarks=np.where(is_fused[:, None], fused, detection.landmarks))


def detect_color_landmarks(scan: ScanSurface, detection: FaceDetection) -> Array | None:
    """Return (68, 2) x and y from the colours, or None unless they show the face of `detection`."""
    if scan.mesh.texture is None and scan.mesh.colors is None:
        return None
    image, depths = render_color_image(scan, detection.pose)
    if not has_skin_colors(image[INNER_FACE][np.isfinite(depths[INNER_FACE])]):
        return None
    # With shading, any colours show a face, and the network moves it toward the geometry. Without
    # it, one prediction on noisy colours can be far off, so the mirror image is checked too.
    if not any(_shows_aligned_face(image, detection, is_mirrored) for is_mirrored in (False, True)):
        return None
    weights = get_landmark_calibration().weights
    points = compute_landmarks(weights, predict_mesh_pair(image, depths))
    distances = np.linalg.norm(_normalize_offsets(points, detection), axis=1)
    is_aligned = all(
        distances[feature].mean() < MAX_DISTANCE_RATIO for feature in COMPARED_FEATURES
    )
    return points if is_aligned else None


def predict_mesh_pair(image: Array, depths: Array) -> Array:
    """Return (2, 468, 2) face meshes in mm: of the shaded `image`, and of its mirror image."""
    shaded = apply_frontal_shading(image, depths)
    pixels = np.stack([predict_face_mesh(view).points for view in (shaded, shaded[:, ::-1])])
    return convert_pixels_to_mm(pixels)


def compute_landmarks(weights: Array, mesh_pair: Array) -> Array:
    """Return the (68, 2) mean landmarks of a (2, 468, 2) `mesh_pair`, by (68, 468) `weights`."""
    direct, mirrored = weights @ mesh_pair
    return (direct + mirror_landmarks(mirrored)) / 2


def mirror_landmarks(points: Array) -> Array:
    """Return the landmarks of the mirror image of (..., 68, 2) `points`."""
    return points[..., get_mirror_indices(), :] * [-1, 1]


def _shows_aligned_face(image: Array, detection: FaceDetection, is_mirrored: bool) -> bool:
    """Return whether `image` shows a face whose eyes and lips are where `detection` has them."""
    face_mesh = predict_face_mesh(image[:, ::-1] if is_mirrored else image)
    if face_mesh.presence_logit < MIN_PRESENCE_LOGIT:
        return False
    points = get_landmark_calibration().weights @ convert_pixels_to_mm(face_mesh.points)
    if is_mirrored:
        points = mirror_landmarks(points)
    shift = np.median(_normalize_offsets(points, detection)[EYES_AND_LIPS], axis=0)
    return bool(np.linalg.norm(shift) <= MAX_SHIFT_RATIO)


def _normalize_offsets(color_points: Array, detection: FaceDetection) -> Array:
    """Return (68, 2) offsets of `color_points` from `detection`, over their expected lengths."""
    errors_mm = np.hypot(
        detection.expected_errors_mm, get_landmark_calibration().expected_errors_mm
    )
    return (color_points - detection.landmarks[:, :2]) / errors_mm[:, None]


def _fuse_estimates(
    first: Array, first_errors: Array, second: Array, second_errors: Array
) -> Array:
    """Return the inverse-variance mean of two estimates."""
    return first + (second - first) * first_errors**2 / (first_errors**2 + second_errors**2)


def _transfer_gaps(points: Array, color_points: Array, is_fused: Array) -> Array:
    """Return (68, 2) `points` with the lid and lip gaps of `color_points`, about their midpoints.

    A scanner smooths over these gaps, and a mean of a shut and an open eye would be neither.
    """
    points = points.copy()
    for upper, lower, min_gap_mm in (
        (UPPER_LIDS[0], LOWER_LIDS[0], SHUT_EYE_GAP_MM),
        (UPPER_LIDS[1], LOWER_LIDS[1], SHUT_EYE_GAP_MM),
        (UPPER_LIP, LOWER_LIP, 0),
    ):
        if is_fused[upper + lower].all():
            gaps_mm = (color_points[upper, 1] - color_points[lower, 1]).clip(0)
            half_gaps_mm = gaps_mm / 2 if gaps_mm.mean() >= min_gap_mm else 0
            midpoints = (points[upper, 1] + points[lower, 1]) / 2
            points[upper, 1] = midpoints + half_gaps_mm
            points[lower, 1] = midpoints - half_gaps_mm
    return points


def _probe_depths(scan: ScanSurface, pose: Transform, points: Array) -> Array:
    """Return the (N, 5) z of the surface at and around (N, 2) `points`, NaN where there is none."""
    probes = (points[:, None] + PROBE_OFFSETS_MM).reshape(-1, 2)
    depths, _ = cast_view_rays(scan.surface, pose, probes, LANDMARK_MAX_DEPTH_MM)
    return depths.reshape(len(points), -1)


def _estimate_depths(scan: ScanSurface, detection: FaceDetection, points: Array) -> Scalars:
    """Return the (68,) z at (68, 2) `points`: the surface's where it is flat, else the detection's.

    The range of the probes' z is the surface's error, which is large at the edge of a lid or lip.
    """
    geometric_depths = detection.landmarks[:, 2]
    depths = _probe_depths(scan, detection.pose, points)
    fused = _fuse_estimates(
        geometric_depths,
        detection.expected_errors_mm,
        depths[:, 0],
        np.hypot(SURFACE_ERROR_MM, np.ptp(depths, axis=1) / 2),
    )
    is_reliable = (np.abs(depths - geometric_depths[:, None]) < MAX_DEPTH_CHANGE_MM).all(axis=1)
    return np.where(is_reliable, fused, geometric_depths)
