"""The paper's registration: optimal-step non-rigid ICP (Amberg, Romdhani and Vetter 2007).

Every vertex has an affine transform of its own, and neighbours are coupled by a stiffness that
grows with distance from the nose tip (section 4.2) and is lowered step by step.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import igl
import numpy as np
from scipy import sparse

from core.mesh.align import fit_procrustes
from core.mesh.mesh import Points, Scalars
from core.mesh.normals import compute_vertex_normals
from core.mesh.smoothing import factorize_matrix
from core.parallel.cores import count_compute_threads
from core.registration.correspondences import CorrespondenceFinder
from core.registration.landmark_constraints import apply_landmark_constraints
from core.registration.landmarks import FaceDetection
from core.registration.segmentation import classify_points
from core.registration.template_masks import get_inner_lip_mask
from core.synthetic.occluders import SurfaceClass
from core.template.template import get_built_in_template

# Per stage: stiffness, landmark weight relative to a vertex, maximum distance in mm, iterations.
STAGES = [(300.0, 60.0, 12, 6), (30.0, 10.0, 8, 5), (2.0, 1.0, 4, 4), (0.2, 0.0, 2, 3)]
STIFFNESS_DOUBLING_MM = 60
NOSE_TIP = 30
LENGTH_MM = 30.0
"""Amberg's gamma, as a length: it weighs a transform's linear part against its translation."""


def _compute_data_weights(landmark_weight: float) -> Scalars:
    template = get_built_in_template()
    weights = np.ones(len(template.vertices))
    weights[template.landmarks[17:]] += landmark_weight
    return weights


def _build_stiffness_matrix() -> sparse.csr_array:
    """Return the (V, V) graph Laplacian, with the edge weights of a stiffness of 1."""
    template = get_built_in_template()
    edges = igl.edges(template.triangles)
    nose = template.vertices[template.landmarks[NOSE_TIP]]
    nose_distances_mm = np.linalg.norm(template.vertices[edges].mean(axis=1) - nose, axis=1)
    weights = np.hypot(1, nose_distances_mm / STIFFNESS_DOUBLING_MM)[:, None] * [1, -1]
    row_offsets = np.arange(len(edges) + 1) * 2
    differences = sparse.csr_array(
        (weights.ravel(), edges.ravel(), row_offsets), (len(edges), len(template.vertices))
    )
    return sparse.csr_array(differences.T @ differences)


@cache
def _get_systems() -> tuple[sparse.csr_array, list[Any]]:
    """Return the (V, 4V) map from stacked 4 x 3 transforms to vertices, and each stage's solver.

    A vertex with no match is matched to itself, so one factorisation serves every scan.
    """
    vertices = get_built_in_template().vertices
    laplacian = _build_stiffness_matrix()
    # A fill-reducing order of the vertices factorises twice as fast as one of the 4V unknowns.
    order = np.argsort(factorize_matrix(laplacian + sparse.eye_array(len(vertices))).perm_c)
    columns = 4 * np.argsort(order)[:, None] + np.arange(4)
    homogeneous = np.column_stack([vertices / LENGTH_MM, np.ones(len(vertices))])
    to_vertices = sparse.csr_array(
        (homogeneous.ravel(), columns.ravel(), np.arange(len(vertices) + 1) * 4)
    )
    smoothness = sparse.kron(laplacian[order][:, order], sparse.eye_array(4), "csr")
    matrices = (
        stiffness * smoothness
        + to_vertices.T @ sparse.diags_array(_compute_data_weights(landmark_weight)) @ to_vertices
        for stiffness, landmark_weight, _, _ in STAGES
    )
    with ThreadPoolExecutor(count_compute_threads()) as executor:  # SuperLU releases the GIL
        return to_vertices, list(executor.map(partial(factorize_matrix, reorder=False), matrices))


def run_nicp(matcher: CorrespondenceFinder, detection: FaceDetection) -> tuple[Points, Points]:
    """Return the (V, 3) vertices in the face frame after the second stage and after the last."""
    template = get_built_in_template()
    landmark_indices = template.landmarks
    pose = fit_procrustes(
        template.vertices[landmark_indices],
        detection.landmarks,
        detection.expected_errors_mm**-2,
        allow_scaling=True,
    )
    landmarks = pose.invert()(detection.landmarks)
    is_known = np.isfinite(detection.expected_errors_mm)
    vertices = template.vertices
    results = []
    to_vertices, solvers = _get_systems()
    for stage, solver in zip(STAGES, solvers, strict=True):
        _, landmark_weight, max_distance_mm, iterations = stage
        landmark_weights = (_compute_data_weights(landmark_weight) - 1)[landmark_indices, None]
        if not landmark_weight:
            vertices = pose.invert()(apply_landmark_constraints(pose(vertices), detection))
        for _ in range(iterations):
            normals = compute_vertex_normals(vertices, template.triangles)
            matches = matcher.find_correspondences(
                pose(vertices), normals @ pose.rotation.T, max_distance_mm
            )
            is_skin = (
                classify_points(matcher.class_probabilities, pose(vertices)) == SurfaceClass.SKIN
            )
            usable = (matches.normal_cosines > 0.6) & is_skin & ~get_inner_lip_mask()
            # To the closest point on the plane that the ray hit.
            residuals = usable * matches.offsets * matches.normal_cosines / pose.scale
            targets = vertices + residuals[:, None] * (matches.normals @ pose.rotation)
            targets[landmark_indices] += landmark_weights * np.where(
                is_known[:, None], landmarks, vertices[landmark_indices]
            )
            vertices = to_vertices @ solver.solve(to_vertices.T @ targets)
        results.append(pose(vertices))
    return results[1], results[-1]
