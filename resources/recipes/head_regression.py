"""Learn where the eyeballs, the dental arches and the rest of the head lie, given a face."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from core.inference.heads.eyes import compute_eyeball_recession
from core.inference.heads.head_model import compute_pose_features
from core.mesh.align import Transform, fit_procrustes
from core.mesh.mesh import Array, Points
from core.mesh.normals import compute_vertex_areas
from core.mesh.subdivide import triangulate_quads
from core.synthetic.population import EXPRESSIONS, get_built_in_population
from core.template.template import Template
from resources.recipes.head_skin import HeadSkin
from resources.recipes.training_heads import IctHeads

LOWER_INCISORS = slice(20_169, 20_529, 10)
"""A sample of their vertices in ICT-FaceKit."""
SAMPLE_COUNT = 4000
CONTROL_STRIDE = 24
MODE_COUNT = 20
CONTROL_NOISE_MM = 0.6
"""The ridge penalty, as the standard deviation of noise on the control vertices."""
TRANSFER_WIDTH_MM = 22.0
IRIS_OFFSET_MM = (0.1, 0.95, 0)
"""From the middle of the left eye's opening to its pupil."""
TEETH_OFFSET_MM = (0, -1.4, 0.8)


@dataclass(frozen=True, eq=False)
class HeadRegression:
    control_indices: Array
    control_weights: Array
    matrix: Array
    skin_modes: Array
    jaw_offsets: Points
    """`jawOpen` on ICT-FaceKit's vertices."""


def fit_head_regression(
    template: Template, ict: IctHeads, skin: HeadSkin, rng: np.random.Generator
) -> HeadRegression:
    population = get_built_in_population()
    controls = np.union1d(
        rng.choice(len(template.vertices), len(template.vertices) // CONTROL_STRIDE, False),
        template.landmarks,
    )
    weights = template.areas[controls] * np.where(template.vertices[controls, 1] > -25, 1, 0.1)
    arch = ict.mean[LOWER_INCISORS] - ict.mean[ict.landmarks[[62, 66]]].mean(axis=0)
    arch_actions = ict.actions[:, LOWER_INCISORS]
    features, bones, cage_offsets = [], [], []
    for _ in range(SAMPLE_COUNT):
        person = population.sample_person(rng, rng.uniform(0.8, 1.5))
        strengths = population.sample_random_expression(rng)
        if rng.random() < 0.5:
            label = rng.choice(list(EXPRESSIONS))
            strengths = rng.uniform(0, 2) * population.sample_expression(person, label, rng)
        neutral = template.subdivision @ population.create_head(person, 0 * strengths)
        cage = population.create_head(person, strengths)
        transform, row = compute_pose_features(template.subdivision @ cage, controls, weights)
        to_template = transform.invert()
        upper_arch = _locate_upper_arch(template, neutral)
        jaw = fit_procrustes(arch, arch + np.tensordot(strengths, arch_actions, 1))
        poses = [*_locate_eyeballs(skin, neutral), upper_arch, jaw.compose_with(upper_arch)]
        features.append(row)
        bones.append(np.concatenate([_flatten_pose(p.compose_with(to_template)) for p in poses]))
        cage_offsets.append((to_template(cage) - population.mean).astype(np.float32))

    inputs = np.array(features, float)
    penalty = CONTROL_NOISE_MM**2 * SAMPLE_COUNT * np.eye(inputs.shape[1])
    penalty[-1, -1] = 0
    targets = np.hstack([bones, np.reshape(cage_offsets, (SAMPLE_COUNT, -1))])
    solution = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ targets)
    bone_matrix, cage_matrix = np.split(solution, [len(bones[0])], axis=1)

    # The modes are the principal components of the predictions outside the face.
    transfer = _build_transfer_matrix(skin.vertices)
    probes = transfer[len(skin.face_corners) :: 12]
    probe_matrix = (probes @ cage_matrix.reshape(len(cage_matrix), -1, 3)).reshape(
        len(solution), -1
    )
    axes = np.linalg.svd(inputs @ probe_matrix, full_matrices=False)[2][:MODE_COUNT]
    mode_matrix = probe_matrix @ axes.T
    mode_matrix /= np.sqrt(np.mean((inputs @ mode_matrix) ** 2, axis=0))
    cage_modes = (inputs @ mode_matrix).T @ inputs @ cage_matrix / SAMPLE_COUNT
    return HeadRegression(
        controls,
        weights,
        np.hstack([bone_matrix, mode_matrix]),
        transfer @ cage_modes.reshape(MODE_COUNT, -1, 3),
        ict.actions[population.action_names == "jawOpen"][0],
    )


def _flatten_pose(pose: Transform) -> Array:
    return np.r_[Rotation.from_matrix(pose.rotation).as_rotvec(), pose.translation, pose.scale]


def _locate_eyeballs(skin: HeadSkin, neutral: Points) -> list[Transform]:
    """Return eyeballs that look along +z and touch the lids of the (V, 3) `neutral` face."""
    poses = []
    for side, rim_indices, lid_indices in zip(
        (-1, 1), skin.rim_indices, skin.lid_indices, strict=True
    ):
        rim, lids = (
            np.einsum("pc,pcd->pd", skin.face_weights[i], neutral[skin.face_corners[i]])
            for i in (rim_indices, lid_indices)
        )
        scale = np.ptp(rim[:, 0]) / np.ptp(skin.vertices[rim_indices, 0])
        center = (rim.min(axis=0) + rim.max(axis=0)) / 2
        center += scale * np.multiply(IRIS_OFFSET_MM, [side, 1, 1])
        center[2] -= scale * compute_eyeball_recession((lids - center) / scale)
        poses.append(Transform(np.eye(3), center, scale))
    return poses


def _locate_upper_arch(template: Template, neutral: Points) -> Transform:
    """Return the arch's pose behind the lips of the (V, 3) `neutral` face."""
    rest = template.vertices
    is_near_mouth = np.linalg.norm(rest - rest[template.landmarks[62]], axis=1) < 50
    scale = fit_procrustes(rest[is_near_mouth], neutral[is_near_mouth], allow_scaling=True).scale
    # An infant's jaw is shallower than its wide cheeks suggest.
    lip_and_chin = template.landmarks[[66, 8]]
    scale = min(scale, 1.15 * np.ptp(neutral[lip_and_chin, 1]) / np.ptp(rest[lip_and_chin, 1]))
    front_lips = template.lips[np.abs(rest[template.lips, 0]) < 12]
    origin = rest[template.landmarks[[62, 66]]].mean(axis=0) + TEETH_OFFSET_MM
    origin = (neutral[front_lips] + scale * (origin - rest[front_lips])).mean(axis=0)
    return Transform(np.eye(3), origin, scale)


def _build_transfer_matrix(points: Points) -> Array:
    """Return the (N, C) matrix that smooths a field on the cage to `points`, exactly if affine."""
    population = get_built_in_population()
    cage = population.mean
    areas = compute_vertex_areas(cage, triangulate_quads(population.quads))
    distances_mm = cdist(points, cage)
    # Below the cage's neck the kernel widens, so that the shoulders follow the whole neck.
    widths_mm = TRANSFER_WIDTH_MM + distances_mm.min(axis=1, keepdims=True)
    kernel = areas * np.exp(-((distances_mm / widths_mm) ** 2))
    kernel /= kernel.sum(axis=1, keepdims=True)
    basis = np.column_stack([cage, np.ones(len(cage))])
    affine_fit = np.linalg.pinv(basis * np.sqrt(areas)[:, None]) * np.sqrt(areas)
    return kernel + (np.column_stack([points, np.ones(len(points))]) - kernel @ basis) @ affine_fit
