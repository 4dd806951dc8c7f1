"""Rebuild template.npz from population.npz: `python -m resources.recipes.template ICT_CHECKOUT`.

The topology and the UV layout depend on anny alone. Stored models and datasets need them unchanged.
"""

import sys
from pathlib import Path

import igl
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import compute_vertex_areas
from core.mesh.subdivide import build_catmull_clark_matrix, triangulate_quads
from core.synthetic.population import get_built_in_population
from core.template import uv_layout
from core.template.template import BUILT_IN_TEMPLATE_PATH, REGIONS, Template
from resources.recipes import flattening, remesh
from resources.recipes.head import HeadCage, compute_face_depth
from resources.recipes.ict import read_ict_model
from resources.recipes.ict_transfer import JAW_OPENING, IctCage, transfer_ict_model

SEED = 0
SUBDIVISION_LEVELS = 4
MAP_SIZE = 256
INNER_LIP_LANDMARKS = range(60, 68)
MIN_EDGE_LENGTH_MM = 1.05
MAX_EDGE_LENGTH_MM = 2.9
# Ellipsoids of dense vertices: center and radii in mm of the left eye, the nostril and the lips.
DETAIL_REGIONS = [
    ((31, 21, 12), (16, 8, 14)),
    ((9, -19, 30), (11, 6, 12)),
    ((0, -46, 27), (27, 8, 16)),
]


def compute_target_edge_lengths(points: Points) -> Scalars:
    """Return (N,) vertex spacings in mm, which grow with distance from DETAIL_REGIONS."""
    left_points = np.column_stack([np.abs(points[:, 0]), points[:, 1:]])
    distances_mm = [
        (np.linalg.norm((left_points - center) / radii, axis=1) - 1).clip(0) * min(radii)
        for center, radii in DETAIL_REGIONS
    ]
    return np.minimum(MIN_EDGE_LENGTH_MM + 0.07 * np.min(distances_mm, axis=0), MAX_EDGE_LENGTH_MM)


def compute_layout_areas(layout: Array, triangles: Triangles) -> Scalars:
    return compute_vertex_areas(np.pad(layout, [(0, 0), (0, 1)]), triangles)


def resample_face(head: HeadCage) -> tuple[sparse.csr_array, Triangles, Array, Array]:
    """Return the (V, C) subdivision matrix, triangles, a conformal layout and mirror indices."""
    is_near_face = compute_face_depth(head.rest_vertices)[head.quads].max(axis=1) > -12
    subdivision, quads = build_catmull_clark_matrix(head.quads, SUBDIVISION_LEVELS)
    triangles = triangulate_quads(quads[is_near_face.repeat(4**SUBDIVISION_LEVELS)])
    vertex_indices, triangles = np.unique(triangles, return_inverse=True)
    subdivision = subdivision[vertex_indices]
    triangles = triangles.reshape(-1, 3)
    dense_vertices = subdivision @ head.rest_vertices
    is_on_midline = np.abs(dense_vertices[:, 0]) < 1e-4
    midline = np.flatnonzero(is_on_midline)
    midline_y = dense_vertices[midline, 1]
    pinned_indices = midline[[midline_y.argmin(), midline_y.argmax()]]
    layout = flattening.compute_conformal_layout(dense_vertices, triangles, pinned_indices)
    layout[is_on_midline, 0] = 0
    spacing = compute_target_edge_lengths(dense_vertices)
    areas = compute_layout_areas(layout, triangles)
    spacing *= np.sqrt(areas / compute_vertex_areas(dense_vertices, triangles))
    triangles = triangles[head.is_outside_lips[is_near_face].repeat(2 * 4**SUBDIVISION_LEVELS)]

    boundary_types = np.full(len(dense_vertices), remesh.BORDER)
    boundary_types[min(igl.boundary_loop_all(triangles), key=len)] = remesh.LIPS
    boundary_types[is_on_midline] = remesh.MIDLINE
    is_left_half = (compute_face_depth(dense_vertices) > 0) & (dense_vertices[:, 0] > -1e-4)
    half_triangles = triangles[is_left_half[triangles].all(axis=1)]
    boundary = remesh.resample_boundary(layout, half_triangles, boundary_types, spacing)
    sites, left_triangles = remesh.fill_boundary(
        boundary, layout, areas, spacing, np.random.default_rng(SEED)
    )

    _, triangle_indices, closest_points = igl.point_mesh_squared_distance(sites, layout, triangles)
    corners = triangles[triangle_indices]
    a, b, c = (layout[corner] for corner in corners.T)
    barycentric_weights = igl.barycentric_coordinates(closest_points, a, b, c)
    rows = np.arange(len(sites)).repeat(3)
    interpolation = sparse.csr_array(
        (barycentric_weights.ravel(), (rows, corners.ravel())), (len(sites), len(dense_vertices))
    )
    weights = interpolation @ subdivision
    weights.data[weights.data < 1e-4] = 0
    weights.eliminate_zeros()
    weights = sparse.diags_array(1 / weights.sum(axis=1)) @ weights

    off_midline = np.flatnonzero(sites[:, 0] > 1e-6)
    mirror_indices = np.append(np.arange(len(sites)), off_midline)
    mirror_indices[off_midline] = len(sites) + np.arange(len(off_midline))
    weights = sparse.vstack([weights, weights[off_midline][:, head.mirror_indices]], format="csr")
    weights = ((weights + weights[mirror_indices][:, head.mirror_indices]) / 2).tocsr()
    sites = np.concatenate([sites, sites[off_midline] * [-1, 1]])
    right_triangles = mirror_indices[left_triangles][:, ::-1]
    triangles = np.concatenate([left_triangles, right_triangles]).astype(int)
    return weights, triangles, sites, mirror_indices


def locate_landmarks(
    ict: IctCage, subdivision: sparse.csr_array, lips: Array, mirror_indices: Array
) -> Array:
    """Return the (68,) indices of the vertices nearest to ICT-FaceKit's iBUG landmarks."""
    model = ict.model
    # With parted lips, the nearest vertex lies on the correct one.
    jaw_offsets = JAW_OPENING * ict.expressions[model.expression_names == "jawOpen"][0]
    vertices = subdivision @ (ict.mean + jaw_offsets)
    points = (model.mean + JAW_OPENING * model.get_expression("jawOpen"))[model.landmarks]
    mirror_landmarks = KDTree(points).query(points * [-1, 1, 1])[1]
    is_on_midline = mirror_indices == np.arange(len(vertices))
    landmarks = np.zeros(68, int)
    for index in np.flatnonzero(points[:, 0] >= points[mirror_landmarks, 0]):
        is_allowed = is_on_midline == (mirror_landmarks[index] == index)
        if index in INNER_LIP_LANDMARKS:
            is_allowed &= np.isin(np.arange(len(vertices)), lips)
        candidates = np.flatnonzero(is_allowed)
        landmarks[index] = candidates[KDTree(vertices[candidates]).query(points[index])[1]]
        landmarks[mirror_landmarks[index]] = mirror_indices[landmarks[index]]
    return landmarks


def assign_regions(vertices: Points) -> Array:
    """Return (V,) indices into REGIONS. The first matching mask takes precedence."""
    x = np.abs(vertices[:, 0])
    y = vertices[:, 1]
    masks = {
        "eyes": ((x - 32) / 22) ** 2 + ((y - 22) / 15) ** 2 < 1,
        "nose": (y > -26) & (y < 28) & (x < np.interp(y, [-26, -14, 12], [17, 21, 11])),
        "mouth": (x / 32) ** 2 + ((y + 43) / 18) ** 2 < 1,
        "forehead": y > 26,
        "chin": (y < -52) & (x < np.interp(y, [-90, -52], [42, 26])),
    }
    region_indices = [REGIONS.index(name) for name in masks]
    return np.select(list(masks.values()), region_indices, REGIONS.index("cheeks"))


def main() -> None:
    head = HeadCage()
    ict = transfer_ict_model(head, read_ict_model(Path(sys.argv[1])))
    subdivision, triangles, layout, mirror_indices = resample_face(head)
    vertices = subdivision @ head.rest_vertices
    lips = np.array(min(igl.boundary_loop_all(triangles), key=len))
    # Triangulate the mouth's opening during flattening, so that the lips stay adjacent.
    mouth_triangles = lips[remesh.triangulate_polygon(layout[lips], layout[lips])]
    layout = flattening.relax_layout(vertices, np.concatenate([triangles, mouth_triangles]), layout)
    layout -= layout.mean(axis=0)
    x_axis = (layout - layout[mirror_indices]).T @ vertices[:, 0]
    x_axis /= np.linalg.norm(x_axis)
    layout = layout @ np.array([x_axis, [-x_axis[1], x_axis[0]]]).T
    uv = uv_layout.fit_to_square((layout + layout[mirror_indices] * [-1, 1]) / 2)
    template = Template(
        vertices=subdivision @ get_built_in_population().mean,
        triangles=triangles,
        uv=uv,
        texels=uv_layout.assign_texels(uv, MAP_SIZE),
        map_size=MAP_SIZE,
        landmarks=locate_landmarks(ict, subdivision, lips, mirror_indices),
        regions=assign_regions(vertices),
        lips=lips,
        subdivision=subdivision,
    )
    template.save(BUILT_IN_TEMPLATE_PATH)


if __name__ == "__main__":
    main()
