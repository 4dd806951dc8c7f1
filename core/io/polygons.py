"""Triangulate polygons, triangle fans and triangle strips."""

from collections.abc import Callable

import numpy as np

from core.io import validation
from core.mesh.mesh import Array, Points, Triangles
from core.mesh.normals import compute_area_vectors

MAX_CONCAVE_POLYGONS = 200_000
MAX_CONCAVE_CORNERS = 2_000


def _enumerate_triangles(polygon_sizes: Array) -> tuple[Array, Array]:
    """Return (F,) offsets of each triangle's polygon, and (F,) indices within that polygon."""
    polygon_sizes = polygon_sizes.astype(np.int64)
    triangle_counts = (polygon_sizes - 2).clip(0)
    validation.check_mesh_size(polygon_count=triangle_counts.sum())
    triangle_starts = triangle_counts.cumsum() - triangle_counts
    local_indices = np.arange(triangle_counts.sum()) - np.repeat(triangle_starts, triangle_counts)
    return np.repeat(polygon_sizes.cumsum() - polygon_sizes, triangle_counts), local_indices


def triangulate_fans(polygon_sizes: Array) -> Array:
    """Return (F, 3) indices into a flat corner array, fanning from each first corner."""
    starts, local_indices = _enumerate_triangles(polygon_sizes)
    return np.stack([starts, starts + local_indices + 1, starts + local_indices + 2], axis=1)


def triangulate_polygons(
    vertices: Points, indices: Array, polygon_sizes: Array, *, concave_quads: bool = False
) -> Callable[[Array], Array]:
    """Return a function that maps a flat array of per-corner values to (F, 3) values.

    A polygon of N corners becomes N - 2 triangles: a fan from its first corner, unless that fan
    would leave its outline. A quad is always a fan unless `concave_quads` is set, so that
    registered quad meshes keep one topology whatever their shape.
    """
    validation.check_vertex_indices(indices, len(vertices))
    if (polygon_sizes == 3).all():
        return lambda values: values.reshape(-1, 3)
    corners = triangulate_fans(polygon_sizes)
    polygon_sizes = polygon_sizes.astype(np.int64)
    triangle_counts = (polygon_sizes - 2).clip(0)
    is_candidate = polygon_sizes >= (4 if concave_quads else 5)
    if is_candidate.any():
        triangles = indices[corners[is_candidate.repeat(triangle_counts)]]
        is_folded = _find_folded_fans(vertices, triangles, triangle_counts[is_candidate])
        polygons = np.flatnonzero(is_candidate)[is_folded]
        validation.check_limit(len(polygons), "concave polygons", MAX_CONCAVE_POLYGONS)
        validation.check_limit(
            polygon_sizes[polygons].max(initial=0),
            "corners in a concave polygon",
            MAX_CONCAVE_CORNERS,
        )
        corner_starts = polygon_sizes.cumsum() - polygon_sizes
        triangle_starts = triangle_counts.cumsum() - triangle_counts
        for polygon in polygons:
            start = corner_starts[polygon]
            ears = _clip_ears(vertices[indices[start : start + polygon_sizes[polygon]]])
            if len(ears) == triangle_counts[polygon]:  # a self-intersecting outline has fewer
                corners[triangle_starts[polygon] :][: len(ears)] = start + ears
    return lambda values: values[corners]


def _find_folded_fans(vertices: Points, triangles: Triangles, triangle_counts: Array) -> Array:
    """Return, for each fan, whether one of its triangles faces away from the polygon's normal."""
    areas = compute_area_vectors(vertices, triangles)
    starts = triangle_counts.cumsum() - triangle_counts
    normals = np.add.reduceat(areas, starts).repeat(triangle_counts, axis=0)
    is_reversed = (areas * normals).sum(axis=1) < -1e-9 * (normals**2).sum(axis=1)
    return np.logical_or.reduceat(is_reversed, starts)


def _clip_ears(outline: Points) -> Triangles:
    """Return triangles that fill a closed (N, 3) `outline`, as indices into it."""
    # Few files need VTK, and it is slow to import.
    from vtkmodules.vtkCommonCore import vtkIdList
    from vtkmodules.vtkCommonDataModel import vtkPolygon

    polygon = vtkPolygon()
    for index, point in enumerate((outline - outline[0]).tolist()):
        polygon.GetPoints().InsertNextPoint(point)
        polygon.GetPointIds().InsertNextId(index)
    result = vtkIdList()
    polygon.TriangulateLocalIds(0, result)
    indices = [result.GetId(index) for index in range(result.GetNumberOfIds())]
    return np.array(indices, np.int64).reshape(-1, 3)


def triangulate_strips(indices: Array, strip_sizes: Array) -> Array:
    """Return (F, 3) consistently wound triangles of strips, without degenerate triangles."""
    starts, local_indices = _enumerate_triangles(strip_sizes)
    first_corners = starts + local_indices
    parity = local_indices % 2
    corners = [first_corners + parity, first_corners + 1 - parity, first_corners + 2]
    triangles = indices[np.stack(corners, axis=1)]
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    min_first_order = (triangles.argmin(axis=1)[:, None] + np.arange(3)) % 3
    return np.take_along_axis(triangles, min_first_order, axis=1)


def split_index_runs(indices: Array) -> tuple[Array, Array]:
    """Return `indices` without their -1 separators, and the length of each run."""
    ends = np.flatnonzero(np.append(indices, -1) == -1)
    return indices[indices != -1], np.diff(ends, prepend=-1) - 1
