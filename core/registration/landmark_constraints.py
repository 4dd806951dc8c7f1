"""User landmarks, which override the network's predictions."""

import numpy as np
from scipy.spatial import KDTree

from core.errors import NoFaceError
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Points, get_finite_mask
from core.registration import landmarks as automatic
from core.registration.landmarks import FaceDetection, get_canonical_landmarks, refine_detection
from core.registration.scan_surface import ScanSurface
from core.registration.template_masks import get_template_smoother
from core.template.template import INNER_LANDMARKS, get_built_in_template

USER_LANDMARK_ERROR_MM = 0.5
"""The expected error of a user landmark."""
MAX_SCAN_DISTANCE_MM = 10
MAX_RESIDUAL_MM = 14
COLLINEARITY_THRESHOLD_MM = 10
OUTLIER_MM = 10
JAW_OUTLIER_MM = 22
"""Conventions for the jaw line differ by more than those for the inner face."""


def detect_face_from_landmarks(scan: ScanSurface, user_landmarks: Points) -> FaceDetection:
    """Return a detection for (68, 3) `user_landmarks` in the file's frame, NaN if omitted."""
    is_provided = get_finite_mask(user_landmarks)
    points = scan.to_file.invert()(user_landmarks[is_provided])
    canonical = get_canonical_landmarks()[is_provided]
    if (
        is_provided.sum() < 3
        or np.linalg.svd(canonical - canonical.mean(axis=0))[1][1] < COLLINEARITY_THRESHOLD_MM
    ):
        raise NoFaceError(
            f"it has {is_provided.sum()} landmarks; expected at least 3 that are not collinear"
        )
    pose = fit_procrustes(canonical, points, allow_scaling=True)
    if (
        not pose.scale > 0
        or np.linalg.norm(pose.invert()(points) - canonical, axis=1).mean() > MAX_RESIDUAL_MM
    ):
        raise NoFaceError("the given landmarks do not form a face; check their order and sides")
    off_scan_mm = KDTree(scan.surface.vertices).query(points)[0] / pose.scale
    if np.median(off_scan_mm) > MAX_SCAN_DISTANCE_MM:
        raise NoFaceError("the given landmarks do not lie on it; check their unit and frame")

    detection = refine_detection(
        scan,
        refine_detection(scan, refine_detection(scan, pose).pose).pose,
        automatic.TEST_TIME_VIEWS,
    )
    residuals_mm = np.linalg.norm(
        detection.pose.invert()(points) - detection.landmarks[is_provided], axis=1
    )
    if automatic.is_face(scan, detection) and np.median(residuals_mm) < MAX_RESIDUAL_MM:
        pose = detection.pose
        landmarks = detection.landmarks.copy()
        expected_errors_mm = detection.expected_errors_mm.copy()
    else:
        landmarks = get_canonical_landmarks().copy()
        expected_errors_mm = np.full(68, np.inf)
    indices = np.flatnonzero(is_provided)
    distances_mm = np.linalg.norm(pose.invert()(points) - landmarks[is_provided], axis=1)
    limits_mm = np.where(indices < INNER_LANDMARKS.start, JAW_OUTLIER_MM, OUTLIER_MM)
    # A landmark may lie in a hole of the scan, but then it lies where the face has it.
    if len(
        invalid_indices := indices[
            (distances_mm > limits_mm) & (off_scan_mm > MAX_SCAN_DISTANCE_MM)
        ]
    ):
        position = " ".join(f"{value:g}" for value in user_landmarks[invalid_indices[0]])
        raise NoFaceError(
            f"the given landmark ibug{invalid_indices[0] + 1} at {position} does not lie on it; "
            "correct it, or leave it empty if it is missing"
        )
    outliers = indices[distances_mm > limits_mm + 3 * expected_errors_mm[is_provided]]
    landmarks[is_provided] = pose.invert()(points)
    expected_errors_mm[is_provided] = USER_LANDMARK_ERROR_MM
    return FaceDetection(pose, landmarks, expected_errors_mm, is_provided, tuple(outliers.tolist()))


def apply_landmark_constraints(vertices: Points, detection: FaceDetection) -> Points:
    """Return `vertices` smoothly deformed to interpolate the user landmarks of `detection`."""
    if detection.user_landmark_mask is None:
        return vertices
    vertex_indices = get_built_in_template().landmarks[detection.user_landmark_mask]
    impulses = np.zeros((len(vertices), len(vertex_indices)))
    impulses[vertex_indices, np.arange(len(vertex_indices))] = 1
    kernels = get_template_smoother(6)(get_template_smoother(6)(impulses))
    return vertices + kernels @ np.linalg.solve(
        kernels[vertex_indices],
        detection.landmarks[detection.user_landmark_mask] - vertices[vertex_indices],
    )
