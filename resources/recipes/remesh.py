"""Remesh half of a flattened face with evenly spaced, well-shaped triangles."""

import igl
import numpy as np
from matplotlib.path import Path as Polygon
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import Delaunay, KDTree

from core.mesh.mesh import Array, Scalars, Triangles

MIDLINE, LIPS, BORDER = range(3)


def resample_boundary(
    layout: Array, triangles: Triangles, boundary_types: Array, spacing: Scalars
) -> Array:
    """Return (B, 2) points on the boundary of a 2D mesh, `spacing` apart.

    `boundary_types` is (V,) MIDLINE, LIPS or BORDER. Each change of type is kept as a corner.
    """
    loop = igl.boundary_loop(triangles)
    # An edge belongs to the midline only if both ends do, and likewise to the lips.
    edge_types = np.maximum(boundary_types[loop], np.roll(boundary_types[loop], -1))
    corners = np.flatnonzero(edge_types != np.roll(edge_types, 1))
    points = []
    for start, stop in zip(corners, np.append(corners[1:], corners[0] + len(loop)), strict=True):
        segment = loop[np.arange(start, stop + 1) % len(loop)]
        curve = layout[segment]
        if edge_types[start] == BORDER:
            # Smoothed together with its mirror image, it meets the midline at a right angle.
            ring = np.concatenate([curve, curve[-2:0:-1] * [-1, 1]])
            curve = gaussian_filter1d(ring, 10, axis=0, mode="wrap")[: len(curve)]
        steps = np.linalg.norm(np.diff(curve, axis=0), axis=1) / spacing[segment[1:]]
        arc_lengths = np.append(0, steps.cumsum())
        sample_positions = np.linspace(0, arc_lengths[-1], round(arc_lengths[-1]), endpoint=False)
        points.append(
            np.stack([np.interp(sample_positions, arc_lengths, axis) for axis in curve.T], axis=1)
        )
    return np.concatenate(points)


def fill_boundary(
    boundary: Array, layout: Array, areas: Scalars, spacing: Scalars, rng: np.random.Generator
) -> tuple[Array, Triangles]:
    """Return 2D vertices and triangles inside `boundary`, by Lloyd's relaxation over `layout`."""
    is_inside = Polygon(boundary).contains_points(layout)
    layout = layout[is_inside]
    areas = areas[is_inside]
    spacing = spacing[is_inside]
    site_densities = areas / (np.sqrt(3) / 2 * spacing**2)
    site_count = round(site_densities.sum() - len(boundary) / 2)
    # Initialize by Poisson-disk sampling, so that relaxation starts at the target density.
    tree = KDTree(layout)
    is_available = KDTree(boundary).query(layout)[0] > 0.75 * spacing
    seed_indices: list[int] = []
    for index in rng.permutation(len(layout)):
        if is_available[index] and len(seed_indices) < site_count:
            seed_indices.append(int(index))
            is_available[tree.query_ball_point(layout[index], 0.75 * spacing[index])] = False
    sites = np.concatenate([boundary, layout[seed_indices]])
    mass = areas / spacing**4
    for _ in range(60):
        nearest_sites = KDTree(sites).query(layout, workers=-1)[1]
        sums = np.stack(
            [np.bincount(nearest_sites, mass * axis, len(sites)) for axis in layout.T], axis=1
        )
        centroids = sums / np.bincount(nearest_sites, mass, len(sites))[:, None]
        sites[len(boundary) :] = centroids[len(boundary) :]
    return sites, triangulate_polygon(boundary, sites)


def triangulate_polygon(boundary: Array, sites: Array) -> Triangles:
    """Return the Delaunay triangles of (N, 2) `sites` that lie inside the polygon `boundary`."""
    triangles = Delaunay(sites).simplices
    has_area = igl.doublearea(sites, triangles) > 1e-6
    return triangles[has_area & Polygon(boundary).contains_points(sites[triangles].mean(axis=1))]
