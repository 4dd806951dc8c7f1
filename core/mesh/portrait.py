"""An orthographic front view of colored meshes, drawn without OpenGL."""

from collections.abc import Sequence

import numpy as np

from core.mesh.colors import DEFAULT_COLOR, interpolate_colors
from core.mesh.mesh import Array, Mesh
from core.mesh.normals import compute_vertex_normals
from core.mesh.spatial_query import MeshQuery
from core.mesh.thumbnail import LIGHT_DIRECTION

CAMERA_Z_MM = 500


def render_portrait(
    meshes: Sequence[Mesh], center: Array, extent_mm: float, size: int, shading: float = 0
) -> Array:
    """Return the (size, size, 4) uint8 view of the square of `extent_mm` at the (2,) `center`.

    The background is transparent. `shading` is 0 for unlit colors and 1 for diffuse light alone.
    """
    steps = ((np.arange(size) + 0.5) / size - 0.5) * extent_mm
    x, y = np.meshgrid(center[0] + steps, center[1] - steps)
    origins = np.column_stack([x.ravel(), y.ravel(), np.full(x.size, CAMERA_Z_MM)])
    direction = np.array([0, 0, -1])
    depths = np.full(x.size, np.inf)
    image = np.zeros((x.size, 4), np.uint8)
    for mesh in meshes:
        vertices = np.nan_to_num(mesh.vertices)
        query = MeshQuery(vertices, mesh.triangles)
        hits = query.find_ray_hits(origins, direction)
        colors = interpolate_colors(mesh, hits.triangle_indices, hits.barycentric_weights)
        normals = compute_vertex_normals(vertices, mesh.triangles)
        diffuse = query.interpolate_at_hits(hits, np.abs(normals @ LIGHT_DIRECTION))
        brightness = 1 + shading * (1.2 * diffuse[:, None] - 1)
        lit_colors = brightness * (DEFAULT_COLOR if colors is None else colors)
        is_nearer = hits.distances < depths[hits.is_hit]
        pixel_indices = np.flatnonzero(hits.is_hit)[is_nearer]
        depths[pixel_indices] = hits.distances[is_nearer]
        image[pixel_indices, :3] = lit_colors[is_nearer].clip(0, 255)
        image[pixel_indices, 3] = 255
    return image.reshape(size, size, 4)
