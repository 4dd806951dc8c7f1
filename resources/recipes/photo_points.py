"""Rebuild photo_points.npz: `python -m resources.recipes.photo_points`.

The face mesh network is run on simulated photographs of the population. Each of its points is
attached to a template vertex, and its offset is regressed on identity, expression and view.
"""

from dataclasses import asdict, dataclass

import numpy as np
from scipy.spatial import KDTree

from core.mesh.mesh import Array
from core.registration.photograph.camera import IMAGE_AXES, Camera
from core.registration.photograph.detection import DetectedFace, find_faces, get_enclosing_tile
from core.registration.photograph.face_fit import compute_residuals
from core.registration.photograph.point_model import (
    IDENTITY_MODE_COUNT,
    POINT_MODEL_PATH,
    PointModel,
    compute_view_features,
    get_head_modes,
)
from core.storage.atomic import write_file_atomically
from core.synthetic.population import get_built_in_population
from core.template.template import get_built_in_template
from resources.recipes.portraits import PortraitRenderer, create_camera, create_textured_head

PERSON_COUNT = 800
VIEW_COUNT = 3
IMAGE_SIZE = 320
CANDIDATE_COUNT = 12
IDENTITY_RIDGE = 1000.0
ACTION_RIDGE = 10.0
NOISE_MM = (0.7, 0.7, 1.4)
NOISE_RANK = 80
ACTION_DEVIATION = 0.1
"""Added to each action's prior, for expressions that the population does not sample."""


@dataclass(frozen=True, eq=False)
class Observation:
    identity: Array
    strengths: Array
    camera: Camera
    points: Array
    """(468, 3) as in DetectedFace."""


def observe_person(seed: int) -> list[Observation]:
    """Return the face mesh network's points in up to VIEW_COUNT views of one random person."""
    population = get_built_in_population()
    rng = np.random.default_rng(seed)
    person = population.sample_person(rng)
    strengths = population.sample_random_expression(rng, closed_eye_fraction=0.1)
    neutral = population.create_head(person, np.zeros(len(strengths)))
    posed = neutral + np.tensordot(strengths.astype(np.float32), population.actions, 1)
    renderer = PortraitRenderer(create_textured_head(neutral, posed, rng), rng)
    observations = []
    for _ in range(VIEW_COUNT):
        yaw, pitch = rng.normal(0, [17, 8])
        distance_mm = 1 / rng.uniform(1 / 3000, 1 / 400)
        camera = create_camera(IMAGE_SIZE, yaw, pitch, 0, distance_mm)
        image = renderer.render_image(camera, IMAGE_SIZE)
        for face in find_faces(image, [get_enclosing_tile(image)])[:1]:
            observations.append(Observation(person.identity, strengths, camera, face.points))
    return observations


def estimate_model(observations: list[Observation]) -> PointModel:
    template = get_built_in_template()
    weights = np.stack(
        [np.append(item.identity[:IDENTITY_MODE_COUNT], item.strengths) for item in observations]
    ).astype(np.float32)
    vertex_modes = np.stack([template.subdivision @ mode for mode in get_head_modes()])
    vertex_indices = _attach_points(observations, weights, vertex_modes.astype(np.float32))
    modes = vertex_modes[:, vertex_indices]
    attached = template.vertices[vertex_indices] + np.tensordot(weights, modes, 1)
    rotations = np.stack([item.camera.rotation for item in observations])
    offsets = _compute_offsets(observations, attached).reshape(len(weights), -1)

    view_features = np.stack([compute_view_features(item.camera.angles) for item in observations])
    features = np.column_stack([weights, view_features, np.ones(len(weights))])
    ridge = np.full(features.shape[1], 1e-3)
    ridge[: len(modes)] = ACTION_RIDGE
    ridge[:IDENTITY_MODE_COUNT] = IDENTITY_RIDGE
    coefficients = np.linalg.solve(features.T @ features + np.diag(ridge), features.T @ offsets)
    errors = (offsets - features @ coefficients).reshape(attached.shape) @ rotations.mT / NOISE_MM
    errors = errors.reshape(len(errors), -1)
    variances, components = np.linalg.eigh(errors.T @ errors / len(errors))
    factors = np.sqrt(variances[-NOISE_RANK:]) * components[:, -NOISE_RANK:]

    coefficients = coefficients.reshape(len(coefficients), -1, 3)
    strengths = weights[:, IDENTITY_MODE_COUNT:]
    action_covariance = np.cov(strengths.T) + ACTION_DEVIATION**2 * np.eye(strengths.shape[1])
    return PointModel(
        vertex_indices=vertex_indices,
        mean=(template.vertices[vertex_indices] + coefficients[-1]).astype(np.float32),
        modes=(modes + coefficients[: len(modes)]).astype(np.float16),
        view_modes=coefficients[len(modes) : -1].astype(np.float16),
        noise_mm=np.array(NOISE_MM),
        noise_factors=factors.T.astype(np.float16),
        action_mean=strengths.mean(axis=0),
        action_precision=np.linalg.inv(action_covariance),
    )


def _compute_offsets(observations: list[Observation], points: Array) -> Array:
    """Return the mm in the face's frame from (N, 468, 3) `points` to the observed ones."""
    return np.stack(
        [
            compute_residuals(DetectedFace(item.points, 0), item.camera, item_points)
            @ item.camera.rotation
            for item, item_points in zip(observations, points, strict=True)
        ]
    )


def _attach_points(observations: list[Observation], weights: Array, vertex_modes: Array) -> Array:
    """Return the (468,) index of the nearby template vertex that moves most like each point."""
    vertices = get_built_in_template().vertices
    mean_points = np.mean(
        [
            (item.points - np.append(item.camera.center, 0))
            * IMAGE_AXES
            / item.camera.pixels_per_mm
            @ item.camera.rotation
            for item in observations
        ],
        axis=0,
    )
    # The network's z has an arbitrary origin, so start from the surface in front of each point.
    indices = KDTree(vertices * [1, 1, 0.05]).query(mean_points * [1, 1, 0] + [0, 0, 2])[1]

    def compute_offsets(indices: Array) -> Array:
        points = vertices[indices] + np.tensordot(weights, vertex_modes[:, indices], 1)
        return _compute_offsets(observations, points)

    tree = KDTree(vertices)
    for _ in range(3):
        targets = vertices[indices] + compute_offsets(indices).mean(axis=0)
        candidates = tree.query(targets, CANDIDATE_COUNT)[1]
        indices = candidates[:, 0]
    # The nearest vertex may belong to the opposite lip or lid.
    variances = [
        compute_offsets(column)[..., :2].var(axis=0).sum(axis=1) for column in candidates.T
    ]
    return candidates[np.arange(len(candidates)), np.argmin(variances, axis=0)]


def main() -> None:
    observations = [item for seed in range(PERSON_COUNT) for item in observe_person(seed)]
    with write_file_atomically(POINT_MODEL_PATH) as temporary_path:
        np.savez_compressed(temporary_path, **asdict(estimate_model(observations)))


if __name__ == "__main__":
    main()
