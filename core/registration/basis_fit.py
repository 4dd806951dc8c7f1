"""Fit the population's basis to a scan: Gauss-Newton on point-to-plane distances and landmarks."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.transform import Rotation

from core.mesh.align import Transform, fit_procrustes
from core.mesh.mesh import Array, Points, Scalars
from core.mesh.normals import compute_vertex_normals
from core.registration.correspondences import CorrespondenceFinder
from core.registration.eyelids import CLOSED_EYE_MM, LOWER_LIDS, UPPER_LIDS, compute_lid_gaps_mm
from core.registration.landmarks import LOWER_LIP, UPPER_LIP, FaceDetection
from core.registration.segmentation import classify_points
from core.registration.template_masks import get_hairline_weights, get_inner_lip_mask
from core.synthetic.occluders import SurfaceClass
from core.synthetic.population import get_built_in_population
from core.template.template import get_built_in_template

IDENTITY_MODE_COUNT = 150
EXPRESSION_MODE_COUNT = 30
SAMPLE_STRIDE = 5
SURFACE_WEIGHT = 0.1
LANDMARK_WEIGHT = 2.0
CLOSED_LID_GAP_MM = 0.7
CLOSED_LID_WEIGHT = 25.0
PROJECTION_NOISE_MM = 2.0
DETAIL_MODES = slice(40, IDENTITY_MODE_COUNT)
"""The leading modes are left out of the shape deviation, because infants lie far out on them."""
POSE_SIZE = 7
"""Parameters of a small rotation, a translation and a change of scale."""

Terms = tuple[Array, Array, Array]
"""Rows of a weighted least-squares problem: (N, K + 7) Jacobian, (N,) targets, (N,) weights."""


@dataclass(frozen=True, eq=False)
class FittingBasis:
    head_modes: Array
    """(K, C * 3) modes of the coarse head whose weights are roughly unit normal."""
    sample_indices: Array
    """The indices of the vertices that are matched to the scan."""
    sample_modes: Array
    landmark_modes: Array
    """(N, 3, K) each."""


@cache
def get_fitting_basis() -> FittingBasis:
    population = get_built_in_population()
    template = get_built_in_template()
    rng = np.random.default_rng(0)
    strengths = np.array([population.sample_random_expression(rng) for _ in range(400)])
    _, singular_values, components = np.linalg.svd(
        strengths / np.sqrt(len(strengths)), full_matrices=False
    )
    components = (singular_values[:, None] * components)[:EXPRESSION_MODE_COUNT].astype(np.float32)
    expressions = np.tensordot(components, population.actions, 1)
    modes = np.concatenate([population.identity[:IDENTITY_MODE_COUNT], expressions])
    by_vertex = modes.transpose(1, 2, 0).reshape(modes.shape[1], -1)
    samples = rng.permutation(np.flatnonzero(~get_inner_lip_mask()))[::SAMPLE_STRIDE]
    at_samples, at_landmarks = (
        (template.subdivision[indices] @ by_vertex).reshape(len(indices), 3, -1)
        for indices in (samples, template.landmarks)
    )
    return FittingBasis(modes.reshape(len(modes), -1), samples, at_samples, at_landmarks)


@cache
def _get_projection() -> Array:
    """Return the (K, N * 3) ridge regression from the samples' offsets to the mode weights."""
    modes = (
        get_fitting_basis()
        .sample_modes.reshape(-1, len(get_fitting_basis().head_modes))
        .astype(float)
    )
    return np.linalg.solve(
        modes.T @ modes + PROJECTION_NOISE_MM**2 * np.eye(modes.shape[1]), modes.T
    )


def compute_shape_deviation(vertices: Points) -> float:
    """Return the root mean square weight of DETAIL_MODES, for a face on the built-in template."""
    mean = get_built_in_template().vertices[get_fitting_basis().sample_indices]
    points = vertices[get_fitting_basis().sample_indices]
    offsets = fit_procrustes(points, mean, allow_scaling=True)(points) - mean
    return float(np.sqrt(np.mean((_get_projection()[DETAIL_MODES] @ offsets.ravel()) ** 2)))


class BasisFit:
    """Gauss-Newton solver for pose and mode weights, initialized from the landmarks."""

    def __init__(self, matcher: CorrespondenceFinder, detection: FaceDetection) -> None:
        self.matcher = matcher
        self.detection = detection
        self.template = get_built_in_template()
        self._shape = self.template.vertices
        self._weights = np.zeros(len(get_fitting_basis().head_modes))
        template_landmarks = self._shape[self.template.landmarks]
        self._pose = fit_procrustes(
            template_landmarks,
            detection.landmarks,
            detection.expected_errors_mm**-2,
            allow_scaling=True,
        )
        for _ in range(2):
            self._solve_update(self._build_landmark_terms())

    @property
    def vertices(self) -> Points:
        """In the face's frame."""
        return self._pose(self._shape)

    def run_iteration(
        self, max_distance_mm: float, robust_scale_mm: float, skin_mask: Scalars | None = None
    ) -> None:
        """Run one iteration on the correspondences within `max_distance_mm`.

        Residuals above `robust_scale_mm` are downweighted, as is the hairline if there is no (V,)
        `skin_mask`.
        """
        template = self.template
        samples = get_fitting_basis().sample_indices
        pose = self._pose
        points = self._shape[samples]
        normals = compute_vertex_normals(self._shape, template.triangles)[samples] @ pose.rotation.T
        matches = self.matcher.find_correspondences(pose(points), normals, max_distance_mm)
        residuals = matches.offsets * matches.normal_cosines / pose.scale
        if skin_mask is None:
            classes = classify_points(self.matcher.class_probabilities, pose(points))
            skin = (classes == SurfaceClass.SKIN) * (1 - 0.9 * get_hairline_weights()[samples])
        else:
            skin = (skin_mask * (1 - 0.5 * get_hairline_weights()))[samples]
        # Dense parts of the template count for more than their area, but not in proportion.
        sample_weights = (
            SURFACE_WEIGHT * skin * np.sqrt(template.areas[samples] / template.areas.mean())
        )
        jacobian = _compute_jacobian(
            points, get_fitting_basis().sample_modes, matches.normals @ pose.rotation
        )
        surface = (
            jacobian,
            residuals,
            sample_weights * matches.normal_cosines**4 / (robust_scale_mm**2 + residuals**2),
        )
        self._solve_update([*self._build_landmark_terms(), surface])

    def _build_landmark_terms(self) -> list[Terms]:
        points = self._shape[self.template.landmarks]
        residuals = self._pose.invert()(self.detection.landmarks) - points
        weights = LANDMARK_WEIGHT / (
            self.detection.expected_errors_mm**2 + 0.25 * (residuals**2).sum(axis=1)
        )
        jacobian = [
            _compute_jacobian(points, get_fitting_basis().landmark_modes, np.tile(axis, (68, 1)))
            for axis in np.eye(3)
        ]
        # The lip gap is estimated more accurately than the lip positions.
        target_gaps_mm = np.zeros(3) if self.detection.lips_closed else self.detection.lip_gaps_mm
        lip_terms = (
            jacobian[1][UPPER_LIP] - jacobian[1][LOWER_LIP],
            target_gaps_mm - (points[UPPER_LIP, 1] - points[LOWER_LIP, 1]),
            self.detection.lips_known / (0.1 + 0.15 * np.abs(target_gaps_mm)) ** 2,
        )
        # Nothing in a closed eye's surface keeps the lids from crossing.
        upper_lids = np.ravel(UPPER_LIDS)
        lower_lids = np.ravel(LOWER_LIDS)
        is_closed = compute_lid_gaps_mm(self.detection.landmarks) < CLOSED_EYE_MM
        lid_terms = (
            jacobian[1][upper_lids] - jacobian[1][lower_lids],
            CLOSED_LID_GAP_MM - (points[upper_lids, 1] - points[lower_lids, 1]),
            CLOSED_LID_WEIGHT * is_closed.repeat(2),
        )
        position_terms = [(jacobian[axis], residuals[:, axis], weights) for axis in range(3)]
        return [*position_terms, lip_terms, lid_terms]

    def _solve_update(self, terms: list[Terms]) -> None:
        jacobian, targets, weights = map(np.concatenate, zip(*terms, strict=True))
        weighted = np.multiply(jacobian, np.sqrt(weights)[:, None], dtype=np.float32)
        # Regularize the weights towards 0 and the scale towards 1, but not the rigid pose.
        prior = np.append(np.ones(len(self._weights)), [1e-3] * (POSE_SIZE - 1) + [50])
        prior_offsets = np.append(self._weights, [0] * (POSE_SIZE - 1) + [np.log(self._pose.scale)])
        weighted_targets = (np.sqrt(weights) * targets).astype(np.float32)
        gradient = weighted.T @ weighted_targets - prior * prior_offsets
        step = cho_solve(cho_factor(weighted.T @ weighted + np.diag(prior)), gradient)
        weight_update, rotation_vector, translation, log_scale = np.split(step, [-7, -4, -1])
        transform = Transform(
            Rotation.from_rotvec(rotation_vector).as_matrix(), translation, np.exp(log_scale[0])
        )
        self._weights = self._weights + weight_update
        self._pose = transform.compose_with(self._pose)
        offsets = (self._weights.astype(np.float32) @ get_fitting_basis().head_modes).reshape(-1, 3)
        self._shape = self.template.vertices + self.template.subdivision @ offsets


def _compute_jacobian(points: Points, modes: Array, directions: Points) -> Array:
    """Return the (N, K + POSE_SIZE) Jacobian of `points` projected on `directions`."""
    by_mode = (directions.astype(np.float32)[:, None] @ modes)[:, 0]
    by_scale = np.sum(points * directions, axis=1, keepdims=True)
    return np.hstack(
        [by_mode, np.cross(points, directions), directions, by_scale], dtype=np.float32
    )
