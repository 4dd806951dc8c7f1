"""Find the face in a scan, and its 68 landmarks."""

from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from core.errors import NoFaceError
from core.mesh.align import Transform, fit_procrustes
from core.mesh.mesh import Array, Points, Scalars
from core.registration import face_detection
from core.registration.depth import render_depth_image
from core.registration.networks import (
    LANDMARK_IMAGE_SIZE,
    LANDMARK_MAX_DEPTH_MM,
    LANDMARK_PIXEL_MM,
    predict_landmarks,
)
from core.registration.scan_surface import ScanSurface
from core.template.template import INNER_LANDMARKS, get_built_in_template

CANDIDATES_PER_SCALE = 4
CONFIDENT_THRESHOLD_MM = 2.0
REVIEW_THRESHOLD_MM = 2.5
FAILURE_THRESHOLD_MM = 4.5
"""Bounds on the landmark network's own estimate of its mean error."""
UPPER_LIP = [61, 62, 63]
LOWER_LIP = [67, 66, 65]
CLOSED_LIPS_MM = 2.0
FRONTAL_VIEW = np.zeros((1, 3))
TEST_TIME_VIEWS = np.radians([[3, 6, 2], [3, -6, -2], [-6, 0, 0]])


@dataclass(frozen=True, eq=False)
class FaceDetection:
    pose: Transform
    """From the face's frame (upright, and of the template's size) to the scan's surface."""
    landmarks: Points
    """(68, 3) in the face's frame."""
    expected_errors_mm: Scalars
    """(68,) the expected error of each landmark; infinite if it is unknown."""
    user_landmark_mask: Array | None = None
    """(68,) true for user landmarks."""
    user_outlier_indices: tuple[int, ...] = ()
    """The indices of user landmarks that are far from the network's prediction."""

    @property
    def uncertainty_mm(self) -> float:
        return float(np.nan_to_num(self.expected_errors_mm[27:].mean(), posinf=REVIEW_THRESHOLD_MM))

    @property
    def lip_gaps_mm(self) -> Array:
        return self.landmarks[UPPER_LIP, 1] - self.landmarks[LOWER_LIP, 1]

    @property
    def lips_known(self) -> bool:
        return bool(np.isfinite(self.expected_errors_mm[UPPER_LIP + LOWER_LIP]).all())

    @property
    def lips_closed(self) -> bool:
        return self.lips_known and bool(self.lip_gaps_mm.mean() < CLOSED_LIPS_MM)


@cache
def get_canonical_landmarks() -> Points:
    """The template's landmarks, centred as the networks expect a face to be."""
    template = get_built_in_template()
    points = template.vertices[template.landmarks]
    return points - points[INNER_LANDMARKS].mean(axis=0)


@cache
def get_mirror_indices() -> Array:
    """Return (68,) the index of each landmark's bilateral counterpart."""
    return np.asarray(
        KDTree(get_canonical_landmarks()).query(get_canonical_landmarks() * [-1, 1, 1])[1]
    )


def detect_face(scan: ScanSurface, average_views: bool = True) -> FaceDetection:
    """Detect the face. Without `average_views`, a confident detection uses one view only."""
    detections = []
    for mm_per_unit in face_detection.list_candidate_scales(scan):
        for candidate in islice(
            face_detection.find_candidates(scan, mm_per_unit), CANDIDATES_PER_SCALE
        ):
            detection = refine_detection(scan, refine_detection(scan, candidate.pose).pose)
            if is_face(scan, detection):
                if detection.uncertainty_mm < CONFIDENT_THRESHOLD_MM:
                    return (
                        refine_detection(scan, detection.pose, TEST_TIME_VIEWS)
                        if average_views
                        else detection
                    )
                detections.append(detection)
    if not detections:
        raise NoFaceError("nothing in it has the shape of a face")
    return refine_detection(
        scan, min(detections, key=lambda detection: detection.uncertainty_mm).pose, TEST_TIME_VIEWS
    )


def has_second_face(scan: ScanSurface, detection: FaceDetection) -> bool:
    for candidate in face_detection.find_other_candidates(scan, detection.pose):
        other = refine_detection(scan, refine_detection(scan, candidate.pose).pose)
        distance_mm = np.linalg.norm(detection.pose.invert()(other.pose.translation))
        is_separate = distance_mm > face_detection.MIN_SEPARATION_MM
        if is_separate and other.uncertainty_mm < REVIEW_THRESHOLD_MM and is_face(scan, other):
            return True
    return False


def is_face(scan: ScanSurface, detection: FaceDetection) -> bool:
    return (
        detection.uncertainty_mm < FAILURE_THRESHOLD_MM
        and face_detection.compute_face_logit(scan, detection.pose) > 0
    )


def refine_detection(
    scan: ScanSurface, pose: Transform, view_rotations: Array = FRONTAL_VIEW
) -> FaceDetection:
    """Re-estimate pose and landmarks, averaging (N, 3) `view_rotations` and mirror images."""
    rotations = Rotation.from_rotvec(view_rotations).as_matrix()
    shape = (LANDMARK_IMAGE_SIZE, LANDMARK_IMAGE_SIZE)
    views = (Transform(rotation, np.zeros(3)).compose_with(pose) for rotation in rotations)
    depth = np.stack(
        [
            render_depth_image(scan.surface, view, shape, LANDMARK_PIXEL_MM, LANDMARK_MAX_DEPTH_MM)
            for view in views
        ]
    )
    points, expected_errors_mm = predict_landmarks(np.concatenate([depth, depth[..., ::-1]]))
    flipped = slice(len(rotations), None)
    points[flipped] = points[flipped][:, get_mirror_indices()] * [-1, 1, 1]
    expected_errors_mm[flipped] = expected_errors_mm[flipped][:, get_mirror_indices()]
    points = points @ np.tile(rotations, (2, 1, 1)).mT
    landmarks = np.average(
        points, axis=0, weights=expected_errors_mm[..., None].repeat(3, axis=2) ** -2
    )
    correction = fit_procrustes(
        get_canonical_landmarks()[INNER_LANDMARKS], landmarks[INNER_LANDMARKS], allow_scaling=True
    )
    return FaceDetection(
        correction.compose_with(pose),
        correction.invert()(landmarks),
        expected_errors_mm.mean(axis=0),
    )
