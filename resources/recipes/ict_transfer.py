"""Transfer ICT-FaceKit's mean, identity modes and blend shapes to the head cage."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.interpolate import PchipInterpolator
from scipy.spatial import KDTree

from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import compute_area_vectors, compute_vertex_normals, normalize_vectors
from core.mesh.smoothing import factorize_matrix
from core.mesh.spatial_query import MeshQuery
from core.mesh.subdivide import build_catmull_clark_matrix, triangulate_quads
from resources.recipes.head import HeadCage
from resources.recipes.ict import EYEBALL_START, GUM_START, IctModel

JAW_OPENING = 0.35
"""Both heads are matched with this strength of `jawOpen`, which separates the lips."""
# Model-labelled x and y of iBUG landmarks on the left half of anny's head at rest, in mm.
GUIDE_LANDMARKS = {
    **{27: (0, 23), 30: (0, -11.5), 42: (18, 18.5), 43: (26.5, 24.2), 44: (36, 24.4)},
    **{45: (43.5, 20.5), 46: (36.5, 16), 47: (27, 16), 51: (0, -38.5), 52: (6, -37.5)},
    **{54: (23.5, -46), 56: (7.5, -54), 57: (0, -54.5)},
}
UPPER_LIP_LANDMARKS = [60, 61, 62, 63, 64]
LOWER_LIP_LANDMARKS = [60, 67, 66, 65, 64]
LIP_GUIDE_MAX_X_MM = 21
# Per iteration: the stiffness, and the weight of a guide landmark.
MATCHING_SCHEDULE = [(30, 300), (10, 300), (3, 100), (1, 30), (0.3, 10), (0.1, 3), (0.05, 1)]
NORMAL_LENGTH_MM = 3.0
"""Weights normals against positions in the search for correspondences."""
MODE_STIFFNESS = 0.02


@dataclass(frozen=True, eq=False)
class IctCage:
    """ICT-FaceKit on the C vertices of the cage, in anny's frame and at its own size."""

    model: IctModel
    """The original, in the same frame."""
    mean: Points
    identity: Array
    """(100, C, 3) mm per standard deviation."""
    expressions: Array
    """(E, C, 3) in the order of `model.expression_names`."""


class _CageFit:
    """Fits cage offsets to offsets of points on the cage's limit surface."""

    def __init__(self, head: HeadCage) -> None:
        linear, quads = build_catmull_clark_matrix(head.quads, 1)
        self.sampling = build_catmull_clark_matrix(head.quads, 3)[0][: linear.shape[0]]
        self.triangles = triangulate_quads(quads)
        edges = np.stack([head.quads, np.roll(head.quads, 1, axis=1)], axis=2).reshape(-1, 2)
        identity = sparse.eye_array(len(head.rest_vertices), format="csr")
        differences = identity[edges[:, 0]] - identity[edges[:, 1]]
        self._laplacian = differences.T @ differences / 2

    def solve_offsets(self, offsets: Array, weights: Scalars, stiffness: float) -> Array:
        """Return (C, D) for (N, D) `offsets`. Where `weights` are 0 the result is harmonic."""
        weighted = self.sampling.T * weights
        system = weighted @ self.sampling + stiffness * self._laplacian
        return factorize_matrix(system).solve(weighted @ offsets)


def transfer_ict_model(head: HeadCage, model: IctModel) -> IctCage:
    fit = _CageFit(head)
    rest = head.rest_vertices
    rest_points = fit.sampling @ rest
    guides = _find_guide_points(rest_points, fit.triangles)
    guide_vertices = model.landmarks[list(GUIDE_LANDMARKS)]
    model = _align_model(model, guide_vertices, rest_points[guides])
    open_model = model.mean + JAW_OPENING * model.get_expression("jawOpen")
    triangles = _select_visible_triangles(open_model, model.triangles)
    open_cage = rest + JAW_OPENING * head.compute_action_offsets("jawOpen")
    is_matched = fit.sampling @ head.is_outer_skin > 0.5
    is_matched &= ~_is_on_ear(rest_points)

    def symmetrize(cage: Points) -> Points:
        return (cage + cage[head.mirror_indices] * [-1, 1, 1]) / 2

    surface = MeshQuery(open_model, triangles)
    open_points = fit.sampling @ open_cage
    targets = open_points.copy()
    targets[guides] = open_model[guide_vertices]
    mirrored_guides = KDTree(rest_points).query(rest_points[guides] * [-1, 1, 1])[1]
    targets[mirrored_guides] = targets[guides] * [-1, 1, 1]
    guide_mask = np.isin(np.arange(len(targets)), [guides, mirrored_guides])
    lips = head.lip_line_indices[np.abs(rest[head.lip_line_indices, 0]) < LIP_GUIDE_MAX_X_MM]
    is_upper = open_points[lips, 1:2] > open_points[lips, 1].mean()
    lip_curves = _compute_lip_curves(open_points[lips], open_model[model.landmarks])
    targets[lips] = np.where(is_upper, *lip_curves)
    guide_mask[lips] = True
    guide_targets = targets[guide_mask]
    cage = open_cage + fit.solve_offsets(targets - open_points, 1.0 * guide_mask, 0.01)
    for stiffness, guide_weight in np.repeat(MATCHING_SCHEDULE, 3, axis=0):
        points = fit.sampling @ cage
        targets, weights = _match_points(points, fit.triangles, surface)
        targets[guide_mask] = guide_targets
        weights = np.where(guide_mask, guide_weight, weights * is_matched)
        weights[lips] = max(guide_weight, 20)
        cage = symmetrize(open_cage + fit.solve_offsets(targets - open_points, weights, stiffness))

    targets, weights = _match_points(fit.sampling @ cage, fit.triangles, surface)
    closest = surface.find_closest_points(targets)
    corners = triangles[closest.triangle_indices]
    rows = np.arange(len(corners)).repeat(3)
    interpolation = sparse.csr_array(
        (closest.barycentric_weights.ravel(), (rows, corners.ravel())),
        (len(corners), len(model.mean)),
    )
    weights = weights * is_matched
    targets = interpolation @ model.mean
    # ICT-FaceKit's lips touch behind the template's lip line, which would stay 1 mm open.
    targets[lips, 1] = np.mean(_compute_lip_curves(targets[lips], model.mean[model.landmarks]), 0)[
        :, 1
    ]
    mean_weights = np.where(np.isin(np.arange(len(weights)), lips), 30, weights)
    mean = rest + fit.solve_offsets(targets - rest_points, mean_weights, 0.05)
    # The eye's cap follows the lids, which slide over the eyeball.
    skin_weights = weights * (corners[:, 0] < EYEBALL_START) * (fit.sampling @ head.is_cap < 0.1)

    def transfer_modes(modes: Array) -> Array:
        offsets = interpolation @ modes.transpose(1, 0, 2).reshape(modes.shape[1], -1)
        cage_offsets = fit.solve_offsets(offsets, skin_weights, MODE_STIFFNESS)
        return cage_offsets.reshape(len(rest), -1, 3).transpose(1, 0, 2)

    return IctCage(
        model, symmetrize(mean), transfer_modes(model.identity), transfer_modes(model.expressions)
    )


def _find_guide_points(points: Points, triangles: Triangles) -> Array:
    """Return the index of the point that is seen from the front at each of GUIDE_LANDMARKS."""
    origins = np.array([(x, y, 100.0) for x, y in GUIDE_LANDMARKS.values()])
    forward = np.array([0, 0, 1.0])
    distances, _ = MeshQuery(points, triangles).cast_rays(origins + 1e-3, -forward)
    return KDTree(points).query(origins - distances[:, None] * forward)[1]


def _compute_lip_curves(points: Points, landmarks: Points) -> list[Points]:
    """Return the upper and the lower inner lip contour of `landmarks`, at the x of `points`."""
    return [
        PchipInterpolator(landmarks[indices, 0], landmarks[indices])(points[:, 0])
        for indices in (UPPER_LIP_LANDMARKS, LOWER_LIP_LANDMARKS)
    ]


def _align_model(model: IctModel, vertex_indices: Array, targets: Points) -> IctModel:
    """Return `model` moved rigidly and symmetrically, so that its vertices meet `targets`."""
    sources = model.mean[vertex_indices]
    transform = fit_procrustes(
        np.concatenate([sources, sources * [-1, 1, 1]]),
        np.concatenate([targets, targets * [-1, 1, 1]]),
    )
    return model.transform_shapes(transform)


def _select_visible_triangles(vertices: Points, triangles: Triangles) -> Triangles:
    """Return the triangles of skin and eyeballs that can be seen from outside the head."""
    triangles = triangles[(triangles[:, 0] < GUM_START) | (triangles[:, 0] >= EYEBALL_START)]
    surface = MeshQuery(vertices, triangles)
    normals = normalize_vectors(compute_area_vectors(vertices, triangles))
    origins = vertices[triangles].mean(axis=1) + 0.02 * normals
    tilts = [(0, 0, 0), (0, 0, 3), (0, 1, 2), (0, -1, 2), (1, 0, 2), (-1, 0, 2)]
    escapes = [surface.cast_rays(origins, normals + tilt)[1] < 0 for tilt in tilts]
    return triangles[np.any(escapes, axis=0)]


def _is_on_ear(points: Points) -> Array:
    x, y, z = points.T
    return (np.abs(x) > 55) & (np.hypot((y - 5) / 45, (z + 82) / 30) < 1)


def _match_points(
    points: Points, triangles: Triangles, surface: MeshQuery
) -> tuple[Points, Scalars]:
    """Return (N, 3) points of `surface` that are near `points` and face alike, and weights."""
    normals = compute_vertex_normals(points, triangles)
    surface_normals = normalize_vectors(compute_area_vectors(surface.vertices, surface.triangles))
    centers = surface.vertices[surface.triangles].mean(axis=1)
    closest = surface.find_closest_points(points)
    # Where the closest surface faces elsewhere, as the opposite lid does, search by normal too.
    tree = KDTree(np.hstack([centers, NORMAL_LENGTH_MM * surface_normals]))
    similar = tree.query(np.hstack([points, NORMAL_LENGTH_MM * normals]))[1]
    is_aligned = np.vecdot(normals, surface_normals[closest.triangle_indices]) > 0.3
    targets = np.where(is_aligned[:, None], closest.points, centers[similar])
    return targets, np.where(is_aligned, 1, 0.1) * (closest.distances < 25)
