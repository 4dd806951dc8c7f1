"""Noisy point clouds of synthetic people, with their ground-truth heads.

No ray is cast, so a sample takes milliseconds and training can use a new person for every sample.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from core.mesh.align import Transform, fit_procrustes
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import compute_area_vectors, normalize_vectors
from core.synthetic.head_augmentation import (
    get_head_subdivision,
    sample_beard_coverage,
    sample_hair_coverage,
)
from core.synthetic.population import get_built_in_population
from core.template.point_sampling import (
    VIEWPOINT,
    fit_coarse_alignment,
    get_sampling_density,
    sample_triangle_points,
    sample_weighted_indices,
)
from core.template.template import get_built_in_template

SCALE_RANGE = (0.97, 1.15)
"""Mostly above 1, because the population has many children and most scans are of adults."""


@dataclass(frozen=True, eq=False)
class SimulatedSubject:
    """Two (C, 3) coarse heads of one person, each rigidly aligned to the template by its face."""

    neutral: Points
    posed: Points


def sample_subject(rng: np.random.Generator) -> SimulatedSubject:
    population = get_built_in_population()
    person = population.sample_person(rng, std_scale=rng.uniform(0.8, 1.5))
    strengths = (
        population.sample_random_expression(rng) * rng.uniform(0.9, 1.3) * (rng.random() > 0.1)
    )
    neutral = population.create_head(person, 0 * strengths)
    posed = population.create_head(person, strengths)
    mouth_depth = np.zeros(neutral.shape)
    mouth_depth[population.mouth_indices, 2] = rng.uniform(-5, 4)
    scale = rng.uniform(*SCALE_RANGE)
    return SimulatedSubject(
        neutral=_align_to_template(scale * (neutral + mouth_depth)),
        posed=_align_to_template(scale * (posed + mouth_depth)),
    )


def simulate_point_cloud(
    head: Points, point_count: int, rng: np.random.Generator
) -> tuple[Array, Transform]:
    """Return (point_count, 6) points of `head`, and the transform from its frame to theirs.

    The points follow the conventions of `sample_face_points`.
    """
    skin = _get_skin_mesh()
    transform = fit_coarse_alignment(skin.landmark_matrix @ head)
    vertices = skin.subdivision @ transform(head).astype(np.float32)
    triangle_indices = sample_weighted_indices(skin.proposal_weights, 3 * point_count // 2, rng)
    points = sample_triangle_points(vertices, skin.triangles[triangle_indices], rng)
    canonical = skin.canonical[triangle_indices]
    positions = points[:, :3]
    normals = normalize_vectors(points[:, 3:])
    outward = normalize_vectors(positions - np.array(VIEWPOINT, np.float32))
    areas = np.einsum("nd,nd->n", points[:, 3:], normals)
    is_visible = np.einsum("nd,nd->n", normals, outward) > rng.uniform(-0.3, 0.2)

    def sample_noise(wavelength_mm: float) -> Array:
        waves = rng.standard_normal((4, 6), np.float32)
        sinusoids = np.sin(canonical @ (waves[:3] / wavelength_mm) + 4 * waves[3])
        return sinusoids @ np.ones(6, np.float32) / 3**0.5

    coarse_noise = sample_noise(10)
    degradation = rng.random() ** 3
    hair = sample_hair_coverage(canonical, coarse_noise, rng) * (rng.random() < 0.7)
    beard = sample_beard_coverage(canonical, rng) if rng.random() < 0.15 else 0
    white_noise = rng.standard_normal((len(points), 4), np.float32)
    offsets_mm = hair * (2 + 30 * rng.random() ** 2) * (1 + 0.15 * coarse_noise)
    scanner_error_mm = degradation * (0.8 * coarse_noise + 0.5 * white_noise[:, 3])
    offsets_mm += beard * rng.uniform(1, 6) + scanner_error_mm
    positions = positions + offsets_mm[:, None] * outward
    normal_noise_std = (
        rng.uniform(0, 0.08) + 0.2 * degradation + rng.uniform(0, 0.5) * np.maximum(hair, beard)
    )
    normals = normalize_vectors(normals + normal_noise_std[:, None] * white_noise[:, :3])

    is_visible &= sample_noise(6) + hair < rng.uniform(1.6, 3.2)
    is_visible &= skin.mouth_weights[triangle_indices] < rng.uniform(0, 2)
    left, right, bottom, top = rng.uniform([52, 52, 80, 60], [170, 170, 220, 220])
    x, y, _ = positions.T
    is_visible &= (-right < x) & (x < left) & (-bottom < y) & (y < top)
    if rng.random() < 0.2:
        nose_distances_mm = np.linalg.norm(canonical - [0, -5, 25], axis=1)
        is_visible &= nose_distances_mm + 3 * coarse_noise < rng.uniform(75, 120)
    elif rng.random() < 0.2:  # cropped like a registered face
        is_visible &= skin.is_on_face[triangle_indices]
    weights = (
        is_visible
        * get_sampling_density(positions)
        * areas
        / skin.proposal_weights[triangle_indices]
    )
    indices = sample_weighted_indices(weights, point_count, rng)
    return np.hstack([positions[indices], normals[indices]], dtype=np.float32), transform


@dataclass(frozen=True, eq=False)
class _SkinMesh:
    """The triangles of the subdivided head that can lie inside the sampling crop."""

    subdivision: sparse.csr_array
    triangles: Triangles
    canonical: Points
    proposal_weights: Scalars
    """(F,) the proposal distribution for importance sampling, unnormalized."""
    is_on_face: Array
    mouth_weights: Scalars
    """1 on the triangles behind the lips, which a scanner often misses."""
    landmark_matrix: sparse.csr_array
    """(68, C) maps a coarse head to its landmarks."""


@cache
def _get_skin_mesh() -> _SkinMesh:
    population = get_built_in_population()
    template = get_built_in_template()
    subdivision, triangles, canonical = get_head_subdivision()
    densities = np.maximum(
        get_sampling_density(canonical), 0.5 * get_sampling_density(0.8 * canonical).clip(0, 1)
    )
    # The back of the mouth has almost no area unless the jaw is open.
    jaw_strengths = population.get_action_strengths({"jawOpen": 0.4})
    open_jaw_head = population.mean + np.tensordot(jaw_strengths, population.actions, 1)
    areas = np.linalg.norm(compute_area_vectors(subdivision @ open_jaw_head, triangles), axis=1)
    keep_mask = densities > 0
    vertex_indices, corners = np.unique(triangles[keep_mask], return_inverse=True)
    mouth_weights = subdivision[:, population.mouth_indices].sum(axis=1)
    return _SkinMesh(
        subdivision=subdivision[vertex_indices].astype(np.float32),
        triangles=corners.reshape(-1, 3),
        canonical=canonical[keep_mask].astype(np.float32),
        proposal_weights=(densities * areas)[keep_mask],
        is_on_face=KDTree(template.vertices).query(canonical[keep_mask])[0] < 2,
        mouth_weights=mouth_weights[triangles[keep_mask, 0]].clip(0, 1) ** 0.25,
        landmark_matrix=template.subdivision[template.landmarks],
    )


@cache
def _get_alignment_target() -> tuple[Points, Scalars]:
    """Return (C, 3) targets and (C,) weights that align a coarse head's face to the template."""
    template = get_built_in_template()
    weights = template.subdivision.T @ template.areas
    moments = template.subdivision.T @ (template.areas[:, None] * template.vertices)
    return moments / weights.clip(1e-9)[:, None], weights


def _align_to_template(head: Points) -> Points:
    target, weights = _get_alignment_target()
    return fit_procrustes(head, target, weights)(head).astype(np.float32)
