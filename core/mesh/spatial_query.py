"""Rays and closest points on a fixed triangle mesh."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import fcpw
import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.parallel.cores import count_compute_threads

MIN_RAYS_PER_THREAD = 6000
SORT_GRID_SIZE = 20
EMBREE_BASE_BYTES = 192 * 2**20
EMBREE_BYTES_PER_TRIANGLE = 160
"""Bounds on the address space of a build, which was measured as 128 MB + 120 bytes a triangle."""


@dataclass(frozen=True, eq=False)
class ClosestPoints:
    points: Points
    triangle_indices: Array
    distances: Scalars
    barycentric_weights: Array
    """(N, 3) barycentric coordinates of each point."""


@dataclass(frozen=True, eq=False)
class RayHits:
    """The first intersections of N rays, of which H hit the mesh."""

    is_hit: Array
    """(N,)"""
    distances: Scalars
    """(H,) in lengths of the ray's direction."""
    triangle_indices: Array
    """(H,)"""
    barycentric_weights: Array
    """(H, 3)"""


class MeshQuery:
    """A mesh with its search trees, each built on first use."""

    def __init__(self, vertices: Points, triangles: Triangles) -> None:
        self.vertices = np.ascontiguousarray(vertices, np.float64)
        self.triangles = np.ascontiguousarray(triangles, np.int64)

    def cast_rays(
        self, origins: Points, directions: Points, max_distance: float = 1e37
    ) -> tuple[Scalars, Array]:
        """Return each ray's hit distance, in lengths of its direction, and triangle index.

        A ray without a hit within `max_distance` gives NaN and -1. Rays are single precision, so
        keep the mesh near the origin.
        """
        hits = self._trace_rays(origins, directions, max_distance)
        missed = hits["geomID"] < 0
        return np.where(missed, np.nan, hits["tfar"]), np.where(missed, -1, hits["primID"])

    def find_ray_hits(
        self, origins: Points, directions: Points, max_distance: float = 1e37
    ) -> RayHits:
        """Like `cast_rays`, with the barycentric weights that interpolate values at the hits."""
        hits = self._trace_rays(origins, directions, max_distance)
        is_hit = hits["geomID"] >= 0
        u = hits["u"][is_hit]
        v = hits["v"][is_hit]
        weights = np.column_stack([1 - u - v, u, v])
        return RayHits(is_hit, hits["tfar"][is_hit], hits["primID"][is_hit], weights)

    def interpolate_at_hits(self, hits: RayHits, values: Scalars) -> Scalars:
        """Return the (H,) interpolation of the (V,) `values`."""
        corners = self.triangles.take(hits.triangle_indices, axis=0)
        return _dot_rows(hits.barycentric_weights, values.take(corners))

    def find_closest_points(self, points: Points) -> ClosestPoints:
        """The search is in single precision, and the point on the triangle found in double."""
        centered = np.subtract(points, self._center, dtype=float)
        # Sorting the queries spatially halves the search time.
        cells = (centered * (SORT_GRID_SIZE / (np.abs(centered).max(initial=0) + 1e-30))).astype(
            int
        )
        order = np.argsort(cells @ (3 * SORT_GRID_SIZE) ** np.arange(3))
        interactions = fcpw.interaction_3D_list()
        query_points = np.asfortranarray(centered[order], np.float32)
        self._tree[0].find_closest_points(
            query_points, np.full(len(query_points), np.inf, np.float32), interactions
        )
        triangle_indices = np.empty(len(points), np.int64)
        triangle_indices[order] = [interaction.primitive_index for interaction in interactions]
        a, b, c = (
            self.vertices.take(corner, axis=0) for corner in self.triangles[triangle_indices].T
        )
        weights = compute_closest_barycentric_weights(points, a, b, c)
        nearest = weights[:, :1] * a + weights[:, 1:2] * b + weights[:, 2:] * c
        return ClosestPoints(
            nearest,
            triangle_indices,
            np.sqrt(_dot_rows(points - nearest, points - nearest)),
            weights,
        )

    def __getstate__(self) -> dict[str, Array]:
        """Omit the cached search trees, which take several times the mesh's memory."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _trace_rays(
        self, origins: Points, directions: Points, max_distance: float
    ) -> dict[str, Array]:
        scene = self._scene
        directions = np.broadcast_to(directions, origins.shape)

        def trace_chunk(chunk: slice) -> dict[str, Array]:
            return scene.run(
                np.ascontiguousarray(origins[chunk], np.float32),
                np.ascontiguousarray(directions[chunk], np.float32),
                dists=np.full(len(origins[chunk]), max_distance, np.float32),
                output=1,
            )

        thread_count = min(count_compute_threads(), len(origins) // MIN_RAYS_PER_THREAD)
        if thread_count < 2:
            return trace_chunk(slice(None))
        trace_chunk(slice(1))  # the first query builds the tree
        bounds = np.linspace(0, len(origins), thread_count + 1, dtype=int)
        with ThreadPoolExecutor(thread_count) as executor:  # queries release the GIL
            results = list(executor.map(trace_chunk, map(slice, bounds, bounds[1:])))
        return {key: np.concatenate([result[key] for result in results]) for key in results[0]}

    @cached_property
    def _scene(self) -> Any:
        # Embree segfaults when an allocation fails, so let numpy raise MemoryError first.
        # The pages are never touched, which makes this take microseconds.
        np.empty(EMBREE_BASE_BYTES + EMBREE_BYTES_PER_TRIANGLE * len(self.triangles), np.uint8)
        scene = EmbreeScene()
        TriangleMesh(scene, self.vertices.astype(np.float32), self.triangles.astype(np.int32))
        return scene

    @cached_property
    def _center(self) -> Array:
        return self.vertices[self.triangles[len(self.triangles) // 2, 0]]

    @cached_property
    def _tree(self) -> list[Any]:
        """In a list that is emptied at exit, or FCPW would print a page about a leak."""
        tree = fcpw.scene_3D()
        tree.set_object_count(1)
        tree.set_object_vertices(np.asfortranarray(self.vertices - self._center, np.float32), 0)
        tree.set_object_triangles(np.asfortranarray(self.triangles, np.int32), 0)
        tree.build(fcpw.aggregate_type.bvh_longest_axis_center, True)
        weakref.finalize(self, (tree_holder := [tree]).clear)
        return tree_holder


def _dot_rows(a: Points, b: Points) -> Scalars:
    return np.einsum("nd,nd->n", a, b)


def compute_closest_barycentric_weights(points: Points, a: Points, b: Points, c: Points) -> Array:
    """Return (N, 3) barycentric weights of the closest point on each triangle `a, b, c`."""
    u = b - a
    v = c - a
    p = points - a
    uu = _dot_rows(u, u)
    uv = _dot_rows(u, v)
    vv = _dot_rows(v, v)
    pu = _dot_rows(p, u)
    pv = _dot_rows(p, v)
    with np.errstate(invalid="ignore", divide="ignore"):
        inner = np.array([vv * pu - uv * pv, uu * pv - uv * pu]) / (uu * vv - uv**2)
        on_u, on_v, on_opposite = np.nan_to_num(
            [pu / uu, pv / vv, (pv - pu + uu - uv) / (uu + vv - 2 * uv)]
        ).clip(0, 1)
        # Four candidates, as steps along u and v: the foot, if it is inside, and one on each edge.
        inner = np.where((inner.min(axis=0) >= 0) & (inner.sum(axis=0) <= 1), inner, 0)
    zero = np.zeros(len(points))
    s = np.array([inner[0], on_u, zero, 1 - on_opposite])
    t = np.array([inner[1], zero, on_v, on_opposite])
    best = (s * (s * uu + 2 * (t * uv - pu)) + t * (t * vv - 2 * pv)).argmin(axis=0)
    s, t = (candidates[best, np.arange(len(points))] for candidates in (s, t))
    return np.column_stack([1 - s - t, s, t])
