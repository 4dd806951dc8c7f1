"""Random heads with ground-truth landmarks, from ICT-FaceKit and from the built-in population."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Points, Triangles
from core.mesh.normals import normalize_vectors
from core.synthetic.population import get_built_in_population
from core.synthetic.relief import sample_relief
from core.synthetic.scan_simulator import HeadSurface, subdivide_head
from core.template.point_sampling import VIEWPOINT
from core.template.template import INNER_LANDMARKS, get_built_in_template
from resources.recipes.ict import (
    EYEBALL_START,
    SKIN_VERTEX_COUNT,
    combine_blend_shapes,
    read_ict_model,
)

ICT_FRACTION = 0.35
"""The population has ICT-FaceKit's shapes, but its own mesh has finer lids, lips and teeth."""
WARP_LENGTH_MM = 9.0
MAX_WARP_MM = 0.7
WARP_WAVE_COUNT = 32


@dataclass(frozen=True, eq=False)
class IctHeads:
    """ICT-FaceKit in the template's frame and size, driven by the population's facial actions."""

    mean: Points
    triangles: Triangles
    identity: Array
    actions: Array
    """(A, V, 3) in the order of `Population.action_names`."""
    landmarks: Array
    """(68,) the vertices at the template's landmarks."""


def align_ict_heads(checkout: Path) -> IctHeads:
    model = read_ict_model(checkout)
    template = get_built_in_template()
    template_landmarks = template.vertices[template.landmarks]
    model = model.transform_shapes(
        fit_procrustes(
            model.mean[model.landmarks[INNER_LANDMARKS]],
            template_landmarks[INNER_LANDMARKS],
            allow_scaling=True,
        )
    )
    # The ends of ICT-FaceKit's jaw line lie outside the template.
    landmarks = KDTree(model.mean[:SKIN_VERTEX_COUNT]).query(template_landmarks)[1]
    landmarks[INNER_LANDMARKS] = model.landmarks[INNER_LANDMARKS]
    actions = combine_blend_shapes(
        model.expressions, model.expression_names, get_built_in_population().action_names
    )
    return IctHeads(model.mean, model.triangles, model.identity, actions, landmarks)


def sample_head(
    ict: IctHeads, rng: np.random.Generator, is_smooth: bool = False
) -> tuple[HeadSurface, Points]:
    """Return a head with a random expression, and its (68, 3) landmarks.

    Unless `is_smooth`, the head has relief, a warp and the defects of scanned eyes.
    """
    population = get_built_in_population()
    strengths = population.sample_random_expression(rng)
    if rng.random() < ICT_FRACTION:
        head, landmarks = _sample_ict_head(ict, strengths, rng)
    else:
        template = get_built_in_template()
        person = population.sample_person(rng, std_scale=rng.uniform(0.9, 1.5))
        coarse = population.create_head(person, strengths)
        coarse[population.mouth_indices, 2] += rng.uniform(-4, 4)
        head = subdivide_head(coarse, has_teeth=rng.random() < 0.6)
        landmarks = template.subdivision[template.landmarks] @ coarse
    if is_smooth:
        return head, landmarks
    points = sample_relief(rng).displace_points(np.concatenate([landmarks, head.vertices]))
    points = _add_swelling(_add_eye_errors(_warp_points(points, rng), rng), head.scale, rng)
    return replace(head, vertices=points[68:]), points[:68]


def _sample_ict_head(
    ict: IctHeads, strengths: Array, rng: np.random.Generator
) -> tuple[HeadSurface, Points]:
    weights = rng.uniform(0.8, 1.4) * rng.standard_normal(len(ict.identity), np.float32)
    vertices = ict.mean + np.tensordot(weights, ict.identity, 1)
    vertices += np.tensordot(strengths.astype(np.float32), ict.actions, 1)
    # Scanners misplace the cornea, and some see nothing but the outer skin.
    vertices[EYEBALL_START:, 2] += rng.uniform(-2, 0.7)
    vertex_count = SKIN_VERTEX_COUNT if rng.random() < 0.15 else len(vertices)
    triangles = ict.triangles[ict.triangles.max(axis=1) < vertex_count]
    scale = rng.uniform(0.95, 1.12)
    head = HeadSurface(scale * vertices, triangles, ict.mean[triangles[:, 0]], scale)
    return head, scale * vertices[ict.landmarks]


def _warp_points(points: Points, rng: np.random.Generator) -> Points:
    """Apply a smooth random 3D warp, which gives features shapes that no linear model has."""
    frequencies = rng.normal(0, 0.7 / WARP_LENGTH_MM, (3, WARP_WAVE_COUNT)).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, WARP_WAVE_COUNT).astype(np.float32)
    size_mm = rng.uniform(0, MAX_WARP_MM)
    amplitudes_mm = rng.normal(0, size_mm * (2 / WARP_WAVE_COUNT) ** 0.5, (WARP_WAVE_COUNT, 3))
    return points + np.sin(points.astype(np.float32) @ frequencies + phases) @ amplitudes_mm


def _add_eye_errors(points: Points, rng: np.random.Generator) -> Points:
    """Add the dents of a glossy cornea, and the ridges that a scanner makes of eyelashes.

    The first 68 of `points` are the landmarks.
    """
    heights_mm = np.zeros(len(points))
    cornea_mm, lash_mm = rng.normal([-0.3, 0.4], [0.9, 0.6]) * (rng.random() < 0.7)
    for eye in points[36:48].reshape(2, 6, 3):
        indices = np.flatnonzero(np.abs(points - eye.mean(axis=0)).max(axis=1) < 20)
        upper_lid = eye[1:3].mean(axis=0)
        opening_mm = max(upper_lid[1] - eye[4:].mean(axis=0)[1], 0)
        cornea = (points[indices] - eye.mean(axis=0) - rng.normal(0, 1.5, 3))[:, :2] / [7, 3.5]
        lashes = (points[indices] - upper_lid)[:, :2] / [10, 1.8]
        heights_mm[indices] += cornea_mm * opening_mm / 9 * np.exp(-np.vecdot(cornea, cornea))
        heights_mm[indices] += lash_mm * np.exp(-np.vecdot(lashes, lashes))
    return points + heights_mm[:, None] * [0, 0, 1]


def _add_swelling(points: Points, scale: float, rng: np.random.Generator) -> Points:
    """Sometimes add a swelling or a dent, which is still skin."""
    if rng.random() > 0.25:
        return points
    center = points[rng.choice(68, 2)].mean(axis=0)
    center = points[np.linalg.norm(points - center - [0, 0, 25], axis=1).argmin()]
    radius_mm = scale * rng.uniform(10, 50)
    falloff = 1 - (np.linalg.norm(points - center, axis=1) / radius_mm).clip(max=1) ** 2
    heights_mm = rng.uniform(-0.2, 0.45) * radius_mm * falloff ** rng.uniform(1.5, 4)
    return points + heights_mm[:, None] * normalize_vectors(points - scale * np.array(VIEWPOINT))
