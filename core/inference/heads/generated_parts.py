"""Building blocks of the parts that a head adds to a face."""

import numpy as np

from core.mesh.mesh import Array, Mesh, Points, Texture, Triangles


def create_generated_part(
    vertices: Points,
    triangles: Triangles,
    colors: Array | None = None,
    texture: Texture | None = None,
) -> Mesh:
    """Return a mesh whose vertices are all marked `generated`."""
    values = {"generated": np.ones(len(vertices), np.uint8)}
    return Mesh(vertices, triangles, colors, texture, values)


def triangulate_rings(ring_count: int, ring_length: int, is_capped: bool = False) -> Triangles:
    """Return the tube between consecutive closed rings of a (ring_count, ring_length) vertex grid.

    If `is_capped`, a fan joins the last ring to one more vertex.
    """
    grid = np.arange(ring_count * ring_length).reshape(ring_count, ring_length)
    successors = np.roll(grid, -1, axis=1)
    corners = [grid[:-1], successors[:-1], successors[1:], grid[:-1], successors[1:], grid[1:]]
    tube = np.stack(corners, axis=2).reshape(-1, 3)
    fan = np.column_stack([grid[-1], successors[-1], np.full(ring_length, grid.size)])
    return np.vstack([tube, fan]) if is_capped else tube


def add_mirrored_triangles(triangles: Triangles) -> Triangles:
    """Return `triangles` of the right side, then those of its mirror image's vertices."""
    return np.vstack([triangles, triangles[:, ::-1] + triangles.max() + 1])
