"""Per-vertex attribute buffers for rendering a mesh."""

from dataclasses import dataclass

import numpy as np

from core.mesh.local_planes import estimate_splats
from core.mesh.mesh import Array, Mesh, Points, Triangles, get_finite_mask, get_scanned_mask
from core.mesh.normals import compute_shading_normals


@dataclass(frozen=True, eq=False)
class RenderBuffers:
    vertices: Points
    triangles: Triangles
    normals: Points | None
    """Unoriented for a point cloud, and None if it has too few points."""
    colors: Array | None = None
    uv: Array | None = None
    image: Array | None = None
    source_indices: Array | None = None
    """The mesh vertex index of each buffer vertex; None for the identity."""
    filled_triangles: Triangles | None = None
    """Triangles that were filled in. They are not in `triangles`."""
    splat_radius: float = 0
    """The radius at which a point cloud's points cover its surface, in the unit of `vertices`."""

    def gather_values(self, mesh_values: Array) -> Array:
        """Return the row of (V, ...) `mesh_values` for each buffer vertex."""
        indices = self.source_indices
        return mesh_values if indices is None else mesh_values.take(indices, axis=0)

    def find_buffer_indices(self, vertices: Array) -> tuple[Array, Array]:
        """Return the buffer indices that map to mesh indices `vertices`, and their mesh indices."""
        if self.source_indices is None:
            return vertices, vertices
        indices = np.flatnonzero(np.isin(self.source_indices, vertices, kind="table"))
        return indices, self.source_indices[indices]


def _select_rows(array: Array, row_mask: Array) -> Array:
    return array if row_mask.all() else array[row_mask]


def build_render_buffers(mesh: Mesh) -> RenderBuffers:
    """Return buffers without non-finite geometry, with vertices duplicated at UV seams.

    They may share arrays with `mesh`.
    """
    finite = get_finite_mask(mesh.vertices)
    if not len(mesh.triangles):
        colors = None if mesh.colors is None else mesh.colors[finite]
        point_normals, splat_radius = estimate_splats(mesh.vertices[finite])
        return RenderBuffers(
            mesh.vertices[finite],
            mesh.triangles,
            point_normals,
            colors,
            source_indices=np.flatnonzero(finite),
            splat_radius=splat_radius,
        )
    vertices = mesh.vertices
    if not finite.all():
        vertices = np.where(finite[:, None], vertices, vertices[finite.argmax()])
    keep_mask = finite[mesh.triangles].all(axis=1)
    finite_triangles = _select_rows(mesh.triangles, keep_mask)
    normals = compute_shading_normals(vertices, finite_triangles, mesh.normal_offsets)
    is_filled = keep_mask & ~get_scanned_mask(mesh)[mesh.triangles].all(axis=1)
    keep_mask &= ~is_filled
    triangles = _select_rows(mesh.triangles, keep_mask)
    filled_triangles = mesh.triangles[is_filled] if is_filled.any() else None
    if mesh.texture is None:
        return RenderBuffers(
            vertices, triangles, normals, mesh.colors, filled_triangles=filled_triangles
        )
    corner_uv = mesh.texture.corner_uv[keep_mask].reshape(-1, 2).astype(np.float32, copy=False)
    corners = triangles.flatten()
    uv = np.zeros((len(vertices), 2), np.float32)
    uv[corners] = corner_uv
    on_seam = (uv[corners] != corner_uv).any(axis=1)
    source_indices = np.append(np.arange(len(vertices)), corners[on_seam])
    corners[on_seam] = np.arange(len(vertices), len(source_indices))
    uv = np.concatenate([uv, corner_uv[on_seam]])
    triangles = corners.reshape(-1, 3)
    return RenderBuffers(
        vertices[source_indices],
        triangles,
        normals[source_indices],
        None,
        uv,
        mesh.texture.image,
        source_indices,
        filled_triangles,
    )
