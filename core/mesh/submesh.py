"""Parts of a mesh, and meshes from grids of samples."""

import numpy as np

from core.mesh.mesh import Array, Mesh, Points, Scalars, Triangles


def extract_submesh(vertices: Points, triangles: Triangles, **values: Scalars) -> Mesh:
    """Return a mesh of `triangles` with only the vertices and `values` that they reference."""
    used = np.zeros(len(vertices), bool)
    used[triangles] = True
    used_values = {name: array.ravel()[used] for name, array in values.items()}
    return Mesh(vertices[used], (np.cumsum(used) - 1)[triangles], values=used_values)


def triangulate_grid(points: Array, depth: Array, max_depth_step: float, **values: Array) -> Mesh:
    """Triangulate an (H, W, 3) grid, except across NaN or a depth step above `max_depth_step`."""
    cell = np.arange(depth.size).reshape(depth.shape)
    a = cell[:-1, :-1]
    b = cell[:-1, 1:]
    c = cell[1:, 1:]
    d = cell[1:, :-1]
    triangles = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3)
    first, second, third = depth.ravel()[triangles.T]
    span = np.abs(first - second) + np.abs(second - third) + np.abs(third - first)
    return extract_submesh(points.reshape(-1, 3), triangles[span < 2 * max_depth_step], **values)
