"""Mesh cleaning operations. Lengths are in the mesh's unit, and no input is modified."""

from dataclasses import replace

import numpy as np
import scipy

from core.errors import StudioError
from core.mesh.graph import (
    build_adjacency_matrix,
    build_neighbor_mean_matrix,
    find_boundary_edges,
    get_directed_edges,
)
from core.mesh.mesh import Array, Mesh, Points, Texture, get_finite_mask
from core.mesh.normals import compute_area_vectors
from core.mesh.simplify import simplify_mesh

TAUBIN_FACTORS = (0.5, -0.53)
"""Taubin's λ and μ: a shrinking step, then an inflating step."""


def select_vertices(mesh: Mesh, keep_mask: Array) -> Mesh:
    """Return the submesh of the finite vertices in the (V,) `keep_mask`, in their original order.

    A triangle remains if all 3 of its vertices do. Unless `mesh` is a point cloud, vertices that no
    remaining triangle references are removed too.
    """
    vertex_mask = keep_mask & get_finite_mask(mesh.vertices)
    triangle_mask = vertex_mask[mesh.triangles].all(axis=1)
    if len(mesh.triangles):
        vertex_mask = np.zeros_like(vertex_mask)
        vertex_mask[mesh.triangles[triangle_mask]] = True
    if not vertex_mask.any():
        raise StudioError(
            f"The edit would remove all {len(mesh.vertices):,} vertices; at least 1 must remain."
        )
    new_indices = np.cumsum(vertex_mask) - 1
    return Mesh(
        mesh.vertices[vertex_mask],
        new_indices[mesh.triangles[triangle_mask]],
        None if mesh.colors is None else mesh.colors[vertex_mask],
        mesh.texture and Texture(mesh.texture.image, mesh.texture.corner_uv[triangle_mask]),
        {name: values[vertex_mask] for name, values in mesh.values.items()},
    )


def extract_finite_surface(mesh: Mesh) -> Mesh:
    """Return `mesh` without non-finite vertices. Raise StudioError for a point cloud."""
    if not len(mesh.triangles):
        raise StudioError("This operation needs a triangle mesh, and the scan is a point cloud.")
    is_finite = get_finite_mask(mesh.vertices)
    return mesh if is_finite.all() else select_vertices(mesh, is_finite)


def crop_to_shape(mesh: Mesh, shape: Points, margin: float) -> Mesh:
    """Return the submesh within `margin` of a vertex of the registered (V, 3) `shape`."""
    distances, _ = scipy.spatial.KDTree(shape).query(
        np.nan_to_num(mesh.vertices), distance_upper_bound=margin
    )
    return select_vertices(mesh, distances <= margin)


def remove_small_components(mesh: Mesh, min_area_fraction: float = 0.05) -> Mesh:
    """Remove connected components with less than `min_area_fraction` of the largest one's area."""
    mesh = extract_finite_surface(mesh)
    # Scanners duplicate vertices along texture seams; weld them, so that a seam splits nothing.
    welded_indices = np.unique(mesh.vertices, axis=0, return_inverse=True)[1].ravel()
    graph = build_adjacency_matrix(
        get_directed_edges(welded_indices[mesh.triangles]), len(welded_indices)
    )
    components = scipy.sparse.csgraph.connected_components(graph)[1][welded_indices]
    triangle_areas = np.linalg.norm(compute_area_vectors(mesh.vertices, mesh.triangles), axis=1)
    areas = np.bincount(components[mesh.triangles[:, 0]], triangle_areas, components.max() + 1)
    return select_vertices(mesh, areas[components] >= min_area_fraction * areas.max())


def smooth_mesh(mesh: Mesh, iterations: int = 10, vertex_mask: Array | None = None) -> Mesh:
    """Apply Taubin's (1995) non-shrinking smoothing to the (V,) `vertex_mask`, or to all vertices.

    Boundary vertices stay fixed.
    """
    extract_finite_surface(mesh)  # Only validates: the result keeps every vertex index.
    is_finite = get_finite_mask(mesh.vertices)
    is_free = is_finite.copy() if vertex_mask is None else is_finite & vertex_mask
    triangles = (
        mesh.triangles if is_finite.all() else mesh.triangles[is_finite[mesh.triangles].all(axis=1)]
    )
    is_free[find_boundary_edges(triangles)] = False
    vertex_count = len(is_free)
    # A fixed vertex has an empty row, so its displacement is 0.
    laplacian = scipy.sparse.diags_array(1.0 * is_free).tocsr() @ (
        build_neighbor_mean_matrix(triangles, vertex_count) - scipy.sparse.eye_array(vertex_count)
    )
    vertices = mesh.vertices.astype(float)
    for factor in TAUBIN_FACTORS * iterations:
        vertices += factor * (laplacian @ vertices)
    return replace(mesh, vertices=vertices)


def decimate_mesh(mesh: Mesh, keep_fraction: float = 0.5) -> Mesh:
    """Keep about `keep_fraction` of the triangles, with the boundary and the texture."""
    mesh = extract_finite_surface(mesh)
    result = simplify_mesh(mesh, keep_fraction)
    if not 0 < len(result.triangles) < len(mesh.triangles):
        raise StudioError(
            f"Decimation left {len(result.triangles):,} of {len(mesh.triangles):,} triangles: "
            "too few of the scan's triangles are joined by shared edges."
        )
    return result


def flip_winding(mesh: Mesh) -> Mesh:
    texture = mesh.texture and Texture(mesh.texture.image, mesh.texture.corner_uv[:, ::-1].copy())
    return replace(mesh, triangles=mesh.triangles[:, ::-1].copy(), texture=texture)
