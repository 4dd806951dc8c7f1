"""The intersection of a triangle mesh with a plane."""

from collections import defaultdict

import numpy as np

from core.mesh.graph import get_directed_edges
from core.mesh.mesh import Array, Points, Triangles


def compute_plane_section(
    vertices: Points, triangles: Triangles, origin: Array, normal: Array
) -> list[Points]:
    """Return the (N, 3) polylines in which the plane through `origin` cuts the mesh.

    A closed polyline ends with its first point. Vertices on the plane count as below it.
    """
    heights = vertices @ normal - origin @ normal
    is_above = heights > 0
    above_counts = is_above.view(np.uint8)[triangles] @ np.ones(3, np.uint8)
    edges = get_directed_edges(triangles[above_counts % 3 > 0])
    cut_edges = np.sort(edges[is_above[edges[:, 0]] != is_above[edges[:, 1]]], axis=1)
    unique_edges, point_indices = np.unique(cut_edges, axis=0, return_inverse=True)
    start, end = unique_edges.T
    fractions = heights[start] / (heights[start] - heights[end])
    points = vertices[start] + fractions[:, None] * (vertices[end] - vertices[start])
    return [points[chain] for chain in _chain_segments(point_indices.reshape(-1, 2))]


def _chain_segments(segments: Array) -> list[list[int]]:
    """Join (S, 2) `segments` into chains of point indices, using each segment once."""
    neighbors: dict[int, list[int]] = defaultdict(list)
    for first, second in segments.tolist():
        neighbors[first].append(second)
        neighbors[second].append(first)
    chains = []
    # Open chains come first, so that none is started in its middle.
    for start in sorted(neighbors, key=lambda index: len(neighbors[index]) % 2 == 0):
        while neighbors[start]:
            chain = [start]
            while neighbors[chain[-1]]:
                following = neighbors[chain[-1]].pop()
                neighbors[following].remove(chain[-1])
                chain.append(following)
            chains.append(chain)
    return chains
