"""Any scan as a surface that rays can hit, point clouds included."""

from dataclasses import dataclass

import numpy as np

from core.errors import NoFaceError
from core.mesh.align import Transform
from core.mesh.mesh import (
    Array,
    Mesh,
    Points,
    Scalars,
    Texture,
    Triangles,
    get_finite_mask,
    get_scanned_mask,
)
from core.mesh.normals import compute_area_vectors
from core.mesh.spatial_query import MeshQuery
from core.registration import surfels

MIN_VERTEX_COUNT = 200
SAMPLE_COUNT = 2000
MAX_VALENCE = 16
SPIKE_LENGTH_RATIO = 25


@dataclass(frozen=True, eq=False)
class ScanSurface:
    """The usable part of a scan, centred, and scaled to an area of 1."""

    surface: MeshQuery
    normals: Points
    """(F, 3) unit normals, pointing in or out as the file's winding has them."""
    areas: Scalars
    mesh: Mesh
    """The same triangles with their colours."""
    samples: Points
    """Points spread evenly over the surface."""
    to_file: Transform


def _find_dropouts(scan: Mesh) -> Array:
    """Return (V,) true for the vertices at 0 0 0, a depth camera's code for an invalid sample.

    One ordinary vertex may lie there too, as in a scan that was centred on the nose tip.
    """
    is_zero = ~scan.vertices.any(axis=1)
    return is_zero & (is_zero.sum() > 1 or is_zero[scan.triangles].sum() > MAX_VALENCE)


def _find_spikes(vertices: Points, triangles: Triangles, areas: Scalars) -> Array:
    """Return the indices of the long slivers that join an outlying vertex to the surface."""
    typical_area = np.quantile(areas[:: 1 + len(areas) // 20_000], 0.75)
    indices = np.flatnonzero(areas > 4 * typical_area)
    corners = vertices[triangles[indices]]
    squared_lengths = ((corners - np.roll(corners, 1, axis=1)) ** 2).sum(axis=2).max(axis=1)
    is_long = squared_lengths > SPIKE_LENGTH_RATIO**2 * typical_area
    return indices[is_long & (squared_lengths > 2 * SPIKE_LENGTH_RATIO * areas[indices])]


def build_scan_surface(scan: Mesh) -> ScanSurface:
    finite = get_finite_mask(scan.vertices) & ~_find_dropouts(scan)
    if finite.sum() < MIN_VERTEX_COUNT:
        raise NoFaceError(
            f"it has only {finite.sum()} vertices, and a face needs {MIN_VERTEX_COUNT}"
        )
    center = np.median(scan.vertices[finite], axis=0)
    vertices = np.where(finite[:, None], scan.vertices - center, 0)
    triangles = scan.triangles
    texture = scan.texture
    colors = scan.colors
    overlap = 1.0
    if not len(triangles):
        unique_indices = np.flatnonzero(finite)[
            np.unique(vertices[finite], axis=0, return_index=True)[1]
        ]
        if len(unique_indices) < MIN_VERTEX_COUNT:
            raise NoFaceError(
                f"it has only {len(unique_indices)} distinct points, "
                f"and a face needs {MIN_VERTEX_COUNT}"
            )
        surfel_mesh = surfels.build_surfels(
            vertices[unique_indices], None if colors is None else colors[unique_indices]
        )
        vertices = surfel_mesh.vertices
        triangles = surfel_mesh.triangles
        colors = surfel_mesh.colors
        finite = np.ones(len(vertices), bool)
        overlap = surfels.OVERLAP
    area_normals = compute_area_vectors(vertices, triangles)
    areas: Scalars = np.linalg.norm(area_normals, axis=1)
    usable = (areas > 0) & finite[triangles].all(axis=1)
    usable[_find_spikes(vertices, triangles, areas * usable)] = False
    if "scanned" in scan.values and len(scan.triangles):
        usable &= get_scanned_mask(scan)[triangles].all(
            axis=1
        )  # a patch over a hole is no evidence
    if not usable.any():
        raise NoFaceError("its triangles have no area")
    if not usable.all():
        triangles = triangles[usable]
        area_normals = area_normals[usable]
        areas = areas[usable]
        texture = texture and Texture(texture.image, texture.corner_uv[usable])
    # A few huge triangles, such as spikes or a backdrop, must not decide the scan's size.
    cumulative_areas = np.minimum(areas, 4 * np.quantile(areas, 0.95)).cumsum()
    size = float(np.sqrt(cumulative_areas[-1] / overlap))
    vertices = vertices / size
    sample_indices = cumulative_areas.searchsorted(
        (np.arange(SAMPLE_COUNT) + 0.5) / SAMPLE_COUNT * cumulative_areas[-1]
    )
    return ScanSurface(
        surface=MeshQuery(vertices, triangles),
        normals=area_normals / areas[:, None],
        areas=areas / size**2,
        mesh=Mesh(vertices, triangles, colors, texture),
        samples=vertices[triangles[sample_indices]].mean(axis=1),
        to_file=Transform(np.eye(3), center, size),
    )
