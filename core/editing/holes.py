"""Fill a mesh's holes with smooth patches, whose vertices are marked as not scanned."""

import numpy as np
import scipy

from core.editing.clean import extract_finite_surface
from core.mesh.colors import UNSCANNED_COLOR
from core.mesh.graph import (
    build_adjacency_matrix,
    build_neighbor_mean_matrix,
    find_boundary_edges,
    get_directed_edges,
)
from core.mesh.mesh import Array, Mesh, Points, Texture, Triangles, get_scanned_mask

BOUNDARY_VERTICES_PER_RING = 8
MAX_RING_COUNT = 6


def fill_holes(mesh: Mesh, max_diameter: float) -> Mesh:
    """Fill the holes of at most `max_diameter`, in the mesh's unit. Existing vertices are fixed."""
    mesh = extract_finite_surface(mesh)
    vertex_count = len(mesh.vertices)
    patches = []
    for boundary in _find_holes(mesh, max_diameter):
        patch, patch_vertex_count = _triangulate_hole(boundary, vertex_count)
        patches.append(patch)
        vertex_count += patch_vertex_count
    if not patches:
        return mesh
    triangles = np.concatenate([mesh.triangles, *patches])
    new_vertices = _solve_patch_positions(mesh.vertices, triangles, vertex_count)
    colors = mesh.colors
    if colors is not None:
        colors = np.concatenate(
            [colors, np.full((len(new_vertices), 3), UNSCANNED_COLOR, np.uint8)]
        )
    texture = mesh.texture
    if texture:
        patch_uv = np.zeros((len(triangles) - len(mesh.triangles), 3, 2), np.float32)
        texture = Texture(texture.image, np.concatenate([texture.corner_uv, patch_uv]))
    padded_values = {
        name: np.append(values, np.zeros(len(new_vertices), values.dtype))
        for name, values in (mesh.values | {"scanned": get_scanned_mask(mesh)}).items()
    }
    vertices = np.concatenate([mesh.vertices, new_vertices])
    return Mesh(vertices, triangles, colors, texture, padded_values)


def _find_holes(mesh: Mesh, max_diameter: float) -> list[Array]:
    """Return the (N, 2) boundary edges of each hole of at most `max_diameter`.

    A component's widest boundary is its outer boundary, not a hole, unless it is small relative to
    the component: a closed head has no outer boundary.
    """
    vertex_count = len(mesh.vertices)
    boundaries = _find_boundary_loops(mesh.triangles, vertex_count)
    components = _label_components(get_directed_edges(mesh.triangles), vertex_count)
    diameters = [
        np.linalg.norm(np.ptp(mesh.vertices[boundary[:, 0]], axis=0)) / 2**0.5
        for boundary in boundaries
    ]
    holes = []
    visited_components = set()
    for index in np.argsort(diameters)[::-1]:
        component = components[boundaries[index][0, 0]]
        if diameters[index] <= max_diameter and (
            component in visited_components
            or diameters[index] < np.ptp(mesh.vertices[components == component], axis=0).max() / 3
        ):
            holes.append(boundaries[index])
        visited_components.add(component)
    return holes


def _find_boundary_loops(triangles: Triangles, vertex_count: int) -> list[Array]:
    """Return the (N, 2) edges of each connected boundary."""
    edges = find_boundary_edges(triangles)
    if not len(edges):
        return []
    loop_labels = _label_components(edges, vertex_count)[edges[:, 0]]
    order = np.argsort(loop_labels, kind="stable")
    return np.split(edges[order], np.flatnonzero(np.diff(loop_labels[order])) + 1)


def _label_components(edges: Array, vertex_count: int) -> Array:
    return scipy.sparse.csgraph.connected_components(build_adjacency_matrix(edges, vertex_count))[1]


def _triangulate_hole(boundary: Array, first_index: int) -> tuple[Triangles, int]:
    """Return `(triangles, new_vertex_count)` for concentric rings around one center vertex.

    The new vertices are numbered from `first_index`.
    """
    boundary_indices, local_indices = np.unique(boundary, return_inverse=True)
    local_edges = local_indices.reshape(-1, 2)
    ring_size = len(boundary_indices)
    ring_count = min(ring_size // BOUNDARY_VERTICES_PER_RING, MAX_RING_COUNT)
    outer_edges = boundary
    triangles = []
    for ring_index in range(ring_count):
        inner_edges = first_index + ring_index * ring_size + local_edges
        triangles.append(np.column_stack([outer_edges[:, ::-1], inner_edges[:, 0]]))
        triangles.append(np.column_stack([inner_edges, outer_edges[:, 1]]))
        outer_edges = inner_edges
    center_indices = np.full(len(outer_edges), first_index + ring_count * ring_size)
    triangles.append(np.column_stack([outer_edges[:, ::-1], center_indices]))
    return np.concatenate(triangles), ring_count * ring_size + 1


def _solve_patch_positions(
    fixed_vertices: Points, triangles: Triangles, vertex_count: int
) -> Points:
    """Return the vertices after `fixed_vertices` that minimize the squared uniform Laplacian.

    This bending energy makes a patch continue the slope of the surrounding surface.
    """
    fixed_count = len(fixed_vertices)
    laplacian = scipy.sparse.csc_array(
        build_neighbor_mean_matrix(triangles, vertex_count) - scipy.sparse.eye_array(vertex_count)
    )
    free_columns = laplacian[:, fixed_count:]
    solver = scipy.sparse.linalg.splu(scipy.sparse.csc_array(free_columns.T @ free_columns))
    return solver.solve(-(free_columns.T @ (laplacian[:, :fixed_count] @ fixed_vertices)))
