"""Fast decimation that keeps a mesh's boundary, texture, colors and values."""

from functools import partial

import numpy as np
import scipy
from fast_simplification import simplify

from core.mesh.mesh import Array, Mesh, Points, Texture, Triangles, get_finite_mask
from core.mesh.normals import compute_area_vectors

MAX_CLUSTERED_FRACTION = 0.1
"""Below this `keep_fraction`, vertex clustering first removes most triangles, which is faster."""
MAX_SEAM_FRACTION = 0.1
"""Texture seams are preserved unless they need more than this fraction of the result's vertices."""


def simplify_mesh(mesh: Mesh, keep_fraction: float, keep_boundary: bool = True) -> Mesh:
    """Keep about `keep_fraction` of the finite triangles. The texture's image is shared.

    Coincident vertices of a textured mesh are merged. Without `keep_boundary` the boundary is
    simplified too, so that a scan with many holes reaches a small `keep_fraction`.
    """
    is_finite = get_finite_mask(mesh.vertices)
    triangle_mask = is_finite[mesh.triangles].all(axis=1)
    triangles = mesh.triangles[triangle_mask]
    vertices = np.where(is_finite[:, None], mesh.vertices, mesh.vertices[is_finite.argmax()])
    collapse_edges = partial(
        _collapse_edges, keep_fraction=keep_fraction, keep_boundary=keep_boundary
    )
    texture = None
    if mesh.texture is None:
        new_vertices, new_triangles = collapse_edges(vertices, triangles)
    else:
        from core.mesh.uv_transfer import transfer_uv

        corner_uv = mesh.texture.corner_uv[triangle_mask]
        source_indices, split_triangles = _split_at_seams(triangles, corner_uv, len(vertices))
        split_vertices = vertices[source_indices]
        seam_vertex_count = len(source_indices) - len(vertices)
        if keep_boundary and seam_vertex_count < MAX_SEAM_FRACTION * keep_fraction * len(vertices):
            collapsed = collapse_edges(split_vertices, split_triangles)
        else:
            collapsed = collapse_edges(vertices, triangles)
        new_vertices, new_triangles = _merge_coincident_vertices(*collapsed)
        new_uv = transfer_uv(
            Mesh(split_vertices, split_triangles), corner_uv, Mesh(new_vertices, new_triangles)
        )
        texture = Texture(mesh.texture.image, new_uv)
    colors = None
    values = {}
    if mesh.colors is not None or mesh.values:
        tree = scipy.spatial.KDTree(vertices[is_finite], balanced_tree=False)
        nearest_indices = np.flatnonzero(is_finite)[tree.query(new_vertices)[1]]
        colors = None if mesh.colors is None else mesh.colors[nearest_indices]
        values = {name: column[nearest_indices] for name, column in mesh.values.items()}
    return Mesh(new_vertices, new_triangles, colors, texture, values)


def _collapse_edges(
    vertices: Points, triangles: Triangles, keep_fraction: float, keep_boundary: bool
) -> tuple[Points, Triangles]:
    # fast_simplification's thresholds are absolute, so scale the median triangle to unit area.
    areas = np.linalg.norm(compute_area_vectors(vertices, triangles), axis=1)
    origin = vertices[triangles[0, 0]]
    scale = np.sqrt(np.median(areas)) or 1.0
    reduction = 1 - keep_fraction
    if not keep_boundary and keep_fraction < MAX_CLUSTERED_FRACTION:
        triangle_count = keep_fraction * len(triangles)
        # Cells of this size leave about four times `triangle_count`. The cap excludes spikes.
        scale = np.sqrt(areas.clip(max=np.quantile(areas, 0.99)).sum() / (2 * triangle_count)) or 1
        vertices, triangles = _cluster_vertices(vertices, triangles, scale)
        reduction = max(0, 1 - triangle_count / len(triangles))
    new_vertices, new_triangles = simplify(
        (vertices - origin) / scale, triangles, reduction, preserve_border=keep_boundary
    )
    return new_vertices * scale + origin, new_triangles.astype(np.int64)


def _cluster_vertices(
    vertices: Points, triangles: Triangles, cell_size: float
) -> tuple[Points, Triangles]:
    """Merge the vertices in each cell of a grid into their mean (Rossignac and Borrel 1993)."""
    cells = np.floor((vertices - np.median(vertices[::16], axis=0)) / cell_size)
    keys = cells.clip(-(2**19), 2**19).astype(np.int64) @ 2 ** np.array([0, 21, 42])
    _, cluster_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(cluster_indices, axis) / counts for axis in vertices.T])
    triangles = cluster_indices[triangles]
    return means, triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]


def _merge_coincident_vertices(vertices: Points, triangles: Triangles) -> tuple[Points, Triangles]:
    """Keep the first vertex at each position, in the original order."""
    _, first_indices, groups = np.unique(vertices, axis=0, return_index=True, return_inverse=True)
    kept_indices = np.sort(first_indices)
    new_indices = kept_indices.searchsorted(first_indices[groups.ravel()])
    return vertices[kept_indices], new_indices[triangles]


def _split_at_seams(
    triangles: Triangles, corner_uv: Array, vertex_count: int
) -> tuple[Array, Triangles]:
    """Return the source index of each vertex, and triangles with one UV per vertex."""
    corners = triangles.flatten()
    uv_keys = np.ascontiguousarray(corner_uv, np.float32).view(np.int64).ravel()
    vertex_keys = np.zeros(vertex_count, np.int64)
    vertex_keys[corners] = uv_keys
    on_seam = vertex_keys[corners] != uv_keys
    copies, copy_indices = np.unique(
        np.column_stack([corners[on_seam], uv_keys[on_seam]]), axis=0, return_inverse=True
    )
    corners[on_seam] = vertex_count + copy_indices.ravel()
    return np.append(np.arange(vertex_count), copies[:, 0]), corners.reshape(-1, 3)
