"""Join ICT-FaceKit's scalp, ears and neck to the template, and cut the eyes open."""

from dataclasses import dataclass

import igl
import numpy as np
from scipy import sparse
from scipy.interpolate import RBFInterpolator, make_interp_spline
from scipy.spatial import KDTree

from core.inference.heads.generated_parts import triangulate_rings
from core.mesh.graph import build_neighbor_mean_matrix
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.spatial_query import MeshQuery
from core.mesh.submesh import extract_submesh
from core.template.template import Template
from core.template.uv_layout import fit_to_square
from resources.recipes.flattening import relax_layout
from resources.recipes.ict import SKIN_VERTEX_COUNT
from resources.recipes.training_heads import IctHeads

LEFT_LID_LANDMARKS = ([42, 43, 44, 45], [45, 46, 47, 42])
SEAM_WIDTH_MM = 2.5
FAIRING_WIDTH_MM = 9.0
TRAGUS_Z_MM = -59.0
LID_RADIUS_MM = 22.0
EAR_CENTER_MM = (80, 2, -76)
EAR_RADII_MM = (30, 42, 30)


@dataclass(frozen=True, eq=False)
class HeadSkin:
    """The fields are those of `HeadModel`."""

    vertices: Points
    triangles: Triangles
    corner_uv: Array
    face_corners: Array
    face_weights: Array
    rim_indices: Array
    lid_indices: Array
    ear_heights: Scalars
    """(S,) mm by which each vertex of an ear lies off the skull."""


def build_head_skin(template: Template, ict: IctHeads) -> HeadSkin:
    triangles, uv, rims = _cut_eyes(template)
    face = extract_submesh(_lift_uv(uv), triangles, source=np.arange(len(uv)))
    source_indices = face.values["source"]
    closest = MeshQuery(_lift_uv(template.uv), template.triangles).find_closest_points(
        face.vertices
    )
    corners = template.triangles[closest.triangle_indices]
    weights = closest.barycentric_weights
    face_vertices = np.einsum("pc,pcd->pd", weights, template.vertices[corners])
    rims = np.searchsorted(source_indices, rims)
    mirror_indices = KDTree(face_vertices).query(face_vertices * [-1, 1, 1])[1]
    lid_distances_mm = np.linalg.norm(face_vertices - face_vertices[rims[0]].mean(axis=0), axis=1)
    lids = np.flatnonzero(lid_distances_mm < LID_RADIUS_MM)

    back_vertices, back_triangles = _cut_out_face(template, ict)
    vertices = np.vstack([face_vertices, back_vertices])
    back_triangles = back_triangles + len(face_vertices)
    face_border = np.array(igl.boundary_loop(face.triangles))
    back_border = max(igl.boundary_loop_all(back_triangles), key=lambda i: vertices[i, 1].max())
    seam_triangles = _stitch_loops(vertices, face_border, np.array(back_border))
    back_triangles = np.vstack([seam_triangles, back_triangles])
    vertices, back_triangles = _close_bust(vertices, back_triangles)
    all_triangles = np.vstack([face.triangles, back_triangles])

    is_completed = np.arange(len(vertices)) >= len(face_vertices)
    seam_distances_mm = KDTree(vertices[face_border]).query(vertices)[0]
    is_near_seam = is_completed & (seam_distances_mm < FAIRING_WIDTH_MM)
    vertices = _fair_surface(vertices, all_triangles, is_near_seam & (vertices[:, 2] > TRAGUS_Z_MM))
    ear_offsets = (
        np.abs(vertices) * [1, 0, 0] + vertices * [0, 1, 1] - EAR_CENTER_MM
    ) / EAR_RADII_MM
    is_near_ear = is_completed & (np.linalg.norm(ear_offsets, axis=1) < 1)
    skull = _solve_free_vertices(_build_uniform_laplacian(all_triangles), vertices, is_near_ear)

    corner_uv = np.vstack(
        [
            face.vertices[face.triangles, :2],
            _flatten_completion(vertices, back_triangles) + np.array([1, 0]),
        ]
    )
    return HeadSkin(
        vertices,
        all_triangles,
        corner_uv * [0.5, -1] + [0, 1],
        corners,
        weights,
        rims,
        np.stack([lids, mirror_indices[lids]]),
        MeshQuery(skull, all_triangles).find_closest_points(vertices).distances,
    )


def _lift_uv(uv: Array) -> Points:
    return np.pad(uv, [(0, 0), (0, 1)])


def _cut_eyes(template: Template) -> tuple[Triangles, Array, Array]:
    """Return triangles outside the eyes, UV with the rims moved onto the lids, and the rims."""
    mirror_indices = template.mirror_indices
    assert mirror_indices is not None
    uv = template.uv.astype(float)
    lids = [uv[template.landmarks[indices]] for indices in LEFT_LID_LANDMARKS]
    outline = np.vstack([_interpolate_lid(lid) for lid in lids])
    centers = uv[template.triangles].mean(axis=1)
    centers[:, 0] = 0.5 + np.abs(centers[:, 0] - 0.5)
    edges = np.column_stack([np.arange(len(outline)), np.roll(np.arange(len(outline)), -1)])
    triangles = template.triangles[np.abs(igl.winding_number(outline, edges, centers)) < 0.5]
    rim = np.array(max(igl.boundary_loop_all(triangles), key=lambda i: uv[i, 0].min()))
    rim = np.roll(rim, -uv[rim, 0].argmin())
    if uv[rim[len(rim) // 4], 1] > uv[rim[-len(rim) // 4], 1]:
        rim = np.roll(rim[::-1], 1)
    uv[rim] = outline[np.sort(KDTree(outline[:-5]).query(uv[rim])[1])]
    uv[mirror_indices[rim]] = uv[rim] * [-1, 1] + [1, 0]
    return triangles, uv, np.stack([mirror_indices[rim], rim])


def _interpolate_lid(points: Array) -> Array:
    """Return 500 points on the cubic v(u) through a lid's (4, 2) landmarks, in their order."""
    u = np.linspace(points[0, 0], points[-1, 0], 500, endpoint=False)
    return np.column_stack([u, make_interp_spline(*points[points[:, 0].argsort()].T)(u)])


def _cut_out_face(template: Template, ict: IctHeads) -> tuple[Points, Triangles]:
    """Return ICT-FaceKit's skin, warped to the template, without what the template covers."""
    vertices = ict.mean[:SKIN_VERTEX_COUNT]
    triangles = ict.triangles[ict.triangles.max(axis=1) < SKIN_VERTEX_COUNT]
    targets = template.vertices[template.areas > np.median(template.areas)][::6]
    sources = MeshQuery(vertices, triangles).find_closest_points(targets).points
    warp = RBFInterpolator(
        sources, targets - sources, kernel="gaussian", epsilon=1 / 35, smoothing=0.02, degree=0
    )
    vertices = vertices + warp(vertices)
    face = MeshQuery(template.vertices, template.triangles)
    is_outside = face.find_closest_points(vertices).distances > SEAM_WIDTH_MM
    triangles = triangles[is_outside[triangles].all(axis=1)]
    component_indices = igl.facet_components(triangles)[1]
    back = extract_submesh(
        vertices, triangles[component_indices == np.bincount(component_indices).argmax()]
    )
    return back.vertices, back.triangles


def _stitch_loops(vertices: Points, first: Array, second: Array) -> Triangles:
    """Return the triangle strip between two facing boundary loops, each in its winding order."""
    second = second[::-1]
    second = np.roll(second, -KDTree(vertices[second]).query(vertices[first[0]])[1])
    first = np.append(first, first[0])
    second = np.append(second, second[0])
    triangles = []
    while len(first) + len(second) > 2:
        diagonals_mm = [
            np.linalg.norm(vertices[loop[1]] - vertices[other[0]]) if len(loop) > 1 else np.inf
            for loop, other in ((first, second), (second, first))
        ]
        if diagonals_mm[0] < diagonals_mm[1]:
            triangles.append([first[1], first[0], second[0]])
            first = first[1:]
        else:
            triangles.append([first[0], second[0], second[1]])
            second = second[1:]
    return np.array(triangles)


def _fair_surface(vertices: Points, triangles: Triangles, is_free: Array) -> Points:
    """Return `vertices` with those in `is_free` moved to minimize bending."""
    stiffness = igl.cotmatrix(vertices, triangles)
    inverse_areas = sparse.diags_array(1 / igl.massmatrix(vertices, triangles).diagonal())
    return _solve_free_vertices(stiffness @ inverse_areas @ stiffness, vertices, is_free)


def _build_uniform_laplacian(triangles: Triangles) -> sparse.csr_array:
    vertex_count = triangles.max() + 1
    return sparse.eye_array(vertex_count) - build_neighbor_mean_matrix(triangles, vertex_count)


def _solve_free_vertices(operator: sparse.sparray, vertices: Points, is_free: Array) -> Points:
    """Return `vertices` with the rows `is_free` changed so that `operator` maps them to 0."""
    rows = sparse.csr_array(operator)[is_free]
    solved = vertices.copy()
    solved[is_free] = sparse.linalg.spsolve(
        rows[:, is_free], -rows[:, ~is_free] @ vertices[~is_free]
    )
    return solved


def _close_bust(vertices: Points, triangles: Triangles) -> tuple[Points, Triangles]:
    """Return the mesh with a fan across its lowest boundary loop. The fan's apex comes last."""
    loop = np.array(min(igl.boundary_loop_all(triangles), key=lambda i: vertices[i, 1].max()))
    center = vertices[loop].mean(axis=0)
    # A narrow strip keeps the fan's large triangles out of the normals of the visible surface.
    inset = vertices[loop] + 0.02 * (center - vertices[loop])
    cap_indices = np.append(loop[::-1], len(vertices) + np.arange(len(loop) + 1))
    cap = cap_indices[triangulate_rings(2, len(loop), is_capped=True)]
    return np.vstack([vertices, inset[::-1], center]), np.vstack([triangles, cap])


def _flatten_completion(vertices: Points, triangles: Triangles) -> Array:
    """Return (F, 3, 2) image coordinates. The fan of `_close_bust` gets whatever area remains."""
    disk = extract_submesh(vertices, triangles)
    border = igl.boundary_loop(disk.triangles)
    circle = igl.map_vertices_to_circle(disk.vertices, border.astype(np.int32))
    layout = np.zeros((len(disk.vertices), 2))
    layout[border] = circle
    is_interior = ~np.isin(np.arange(len(layout)), border)
    layout = _solve_free_vertices(_build_uniform_laplacian(disk.triangles), layout, is_interior)
    is_fan = disk.triangles[:, 2] == len(disk.vertices) - 1
    layout[:-1] = relax_layout(disk.vertices[:-1], disk.triangles[~is_fan], 200 * layout[:-1])
    layout[-1] = layout[disk.triangles[is_fan, 0]].mean(axis=0)
    return (0.02 + 0.96 * fit_to_square(layout))[disk.triangles]
