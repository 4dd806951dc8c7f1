"""Cut a scan along the margins of its apertures, so that lips and lids can part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.inference.heads.scan_apertures import Aperture, Region, classify_levels
from core.inference.heads.scan_view import FrontView
from core.mesh.edge_split import (
    Refinement,
    create_refinement,
    merge_refinement,
    separate_corners,
    split_edges,
)
from core.mesh.graph import get_directed_edges
from core.mesh.mesh import Array, Mesh, get_finite_mask
from core.mesh.normals import compute_vertex_normals, normalize_vectors

CUT_RANGE_MM = 4.5
"""Vertices within this distance of an aperture are assigned to one of its regions."""
TARGET_EDGE_MM = 1.6
"""At an aperture; farther away, an edge may be as long as its distance."""
MAX_EDGE_MM = 30.0
"""A triangle with a longer edge is an artifact, and is not refined."""
REFINEMENT_PASS_COUNT = 5
SNAP_DISTANCE_MM = 0.02
CONCEALED_RANGE_MM = 20.0


@dataclass(frozen=True, eq=False)
class Cut:
    """The vertices of a cut scan that lie within CUT_RANGE_MM of one aperture."""

    vertex_indices: Array
    regions: Array
    """The Region of each of `vertex_indices`."""
    skin_edges: tuple[Array, Array]
    """(E, 2) vertex indices of the new boundary of the upper skin, and of the lower skin."""

    def get_vertex_indices(self, *regions: Region) -> Array:
        return self.vertex_indices[np.isin(self.regions, regions)]


def remove_concealed_triangles(scan: Mesh, apertures: Sequence[Aperture], view: FrontView) -> Mesh:
    """Return `scan` without the inner surfaces that a sculpted head has behind closed lips or lids.

    They would obstruct the opening. All vertices remain.
    """
    is_concealed = np.zeros(len(scan.vertices), bool)
    for aperture in apertures:
        if aperture.is_closed:
            is_near = aperture.compute_distances(scan.vertices) < CONCEALED_RANGE_MM
            is_concealed[is_near] = view.find_concealed_points(scan.vertices[is_near])
    if not is_concealed.any():
        return scan
    is_kept = ~is_concealed[scan.triangles].all(axis=1)
    texture = scan.texture and replace(scan.texture, corner_uv=scan.texture.corner_uv[is_kept])
    return replace(scan, triangles=scan.triangles[is_kept], texture=texture)


def cut_scan(scan: Mesh, apertures: Sequence[Aperture], view: FrontView) -> tuple[Mesh, list[Cut]]:
    """Return `scan` with the same surface and shading, and with new vertices after its own."""
    if not len(scan.triangles):
        return scan, [_classify_points(scan, aperture) for aperture in apertures]
    normals = _compute_normals(scan)
    scan = remove_concealed_triangles(scan, apertures, view)
    refinement = create_refinement(scan, _select_triangles(scan, apertures))
    for _ in range(REFINEMENT_PASS_COUNT):
        starts, ends = refinement.get_edge_endpoints()
        distances_mm = _compute_distances((starts + ends) / 2, apertures)
        is_long = np.linalg.norm(ends - starts, axis=2) > distances_mm.clip(TARGET_EDGE_MM)
        if not is_long.any():
            break
        refinement = split_edges(refinement, np.where(is_long, 0.5, np.nan))
    cuts = []
    for aperture in apertures:
        refinement, cut = _cut_aperture(refinement, aperture, scan)
        cuts.append(cut)
    skin = merge_refinement(scan, refinement)
    normals = refinement.append_values(scan, normals)
    offsets = (normalize_vectors(normals) - _compute_normals(skin)).astype(np.float32)
    return replace(skin, normal_offsets=offsets), cuts


def _compute_normals(mesh: Mesh) -> Array:
    is_finite = get_finite_mask(mesh.vertices)
    triangles = (
        mesh.triangles if is_finite.all() else mesh.triangles[is_finite[mesh.triangles].all(axis=1)]
    )
    return compute_vertex_normals(mesh.vertices, triangles)


def _compute_distances(points: Array, apertures: Sequence[Aperture]) -> Array:
    return np.min([aperture.compute_distances(points) for aperture in apertures], axis=0)


def _select_triangles(scan: Mesh, apertures: Sequence[Aperture]) -> Array:
    """Return the indices of the triangles with an edge that can be refined or cut."""
    distances_mm = _compute_distances(scan.vertices, apertures)
    first, second, third = distances_mm[scan.triangles.T]
    distances_mm = np.minimum(np.minimum(first, second), third)
    indices = np.flatnonzero(distances_mm < CUT_RANGE_MM + 2 * MAX_EDGE_MM)
    a, b, c = (scan.vertices.take(corner, axis=0) for corner in scan.triangles[indices].T)
    squared_lengths = [np.einsum("nd,nd->n", edge, edge) for edge in (b - a, c - b, a - c)]
    lengths_mm = np.sqrt(np.max(squared_lengths, axis=0))
    is_near = distances_mm[indices] < CUT_RANGE_MM + 2 * lengths_mm
    return indices[is_near & (lengths_mm < MAX_EDGE_MM)]


def _classify_points(cloud: Mesh, aperture: Aperture) -> Cut:
    indices = np.flatnonzero(aperture.compute_distances(cloud.vertices) < CUT_RANGE_MM)
    no_edges = np.zeros((0, 2), int)
    regions = classify_levels(aperture.compute_levels(cloud.vertices[indices]))
    return Cut(indices, regions, (no_edges, no_edges))


def _cut_aperture(refinement: Refinement, aperture: Aperture, scan: Mesh) -> tuple[Refinement, Cut]:
    levels = aperture.compute_levels(refinement.vertices)
    refinement = replace(refinement, vertices=np.hstack([refinement.vertices, levels]))
    for column in (3, 5, 4):
        _snap_levels(refinement)
        starts, ends = refinement.get_edge_endpoints()
        is_crossing = starts[..., column] * ends[..., column] < 0
        is_crossing[is_crossing] = (
            aperture.compute_distances((starts + ends)[is_crossing] / 2) < CUT_RANGE_MM
        )
        fractions = np.full(is_crossing.shape, np.nan)
        np.divide(starts[..., column], (starts - ends)[..., column], fractions, where=is_crossing)
        refinement = split_edges(refinement, fractions)
    _snap_levels(refinement)

    # A corner on a boundary belongs to the side of its triangle.
    is_near = aperture.compute_distances(refinement.vertices) < CUT_RANGE_MM
    corner_levels = refinement.vertices[refinement.triangles, 3:]
    is_on_boundary = (corner_levels == 0) & is_near[refinement.triangles, None]
    corner_regions = classify_levels(
        np.where(is_on_boundary, corner_levels.mean(axis=1, keepdims=True), corner_levels)
    )
    refinement, regions = separate_corners(refinement, corner_regions)

    merged_indices = refinement.get_merged_indices(scan)
    edges = merged_indices[get_directed_edges(refinement.triangles)].reshape(-1, 3, 2)
    upper_edges, lower_edges = (
        edges[mask & np.roll(mask, -1, axis=1)]
        for mask in (
            is_on_boundary[..., 0] & (corner_regions == Region.UPPER_SKIN),
            is_on_boundary[..., 2] & (corner_regions == Region.LOWER_SKIN),
        )
    )
    is_near = aperture.compute_distances(refinement.vertices) < CUT_RANGE_MM
    cut = Cut(merged_indices[is_near], regions[is_near], (upper_edges, lower_edges))
    return replace(refinement, vertices=refinement.vertices[:, :3]), cut


def _snap_levels(refinement: Refinement) -> None:
    """Set small levels to 0 in place, so that a boundary passes through a vertex beside it."""
    levels = refinement.vertices[:, 3:]
    levels[np.abs(levels) < SNAP_DISTANCE_MM] = 0
