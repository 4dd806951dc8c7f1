"""Distances, angles, geodesic paths and profiles between points on a mesh."""

from dataclasses import dataclass

import numpy as np
import scipy

from core.editing.clean import extract_finite_surface, select_vertices
from core.errors import StudioError
from core.mesh.graph import build_adjacency_matrix, get_directed_edges
from core.mesh.mesh import Array, Mesh, Points, get_scanned_mask, is_marked
from core.mesh.normals import normalize_vectors
from core.mesh.pick import find_nearest_vertex
from core.mesh.spatial_query import MeshQuery

POINT_COUNTS = {"distance": 2, "path": 2, "angle": 3, "profile": 2}
"""The number of points for each kind of measurement. An angle's apex is its second point."""
MAX_DETOUR_RATIO = 2.5
"""Bounds the search region: a path's length over the distance between its endpoints."""
PATH_RESOLUTIONS = (17, 33, 65, 129)
"""The number of points at each level of coarse-to-fine path shortening."""
PATH_SHORTENING_ITERATIONS = 60
PROFILE_POINT_COUNT = 400


@dataclass(frozen=True, eq=False)
class Measurement:
    kind: str
    """A key of POINT_COUNTS."""
    points: Points
    polyline: Points
    """(N, 3) the displayed polyline. Except for an angle, its length is the measured value."""
    surface_kind: str
    """`scan`, `registration`, `generated surface`, or `edited scan` on filled or sculpted skin."""
    name: str = ""
    """The user's name for it, if any."""

    def compute_value(self) -> float:
        """Return an angle in degrees, or a length in the mesh's unit."""
        if self.kind == "angle":
            first_arm, second_arm = normalize_vectors(self.points[::2] - self.points[1])
            sine = np.linalg.norm(np.cross(first_arm, second_arm))
            return float(np.degrees(np.arctan2(sine, first_arm @ second_arm)))
        return float(_compute_arc_lengths(self.polyline)[-1])

    def compute_section(self) -> Array:
        """Return the polyline's (N, 2) coordinates: along its chord, and perpendicular to it."""
        chord_direction = normalize_vectors(self.points[1] - self.points[0])
        offsets = self.polyline - self.points[0]
        chord_positions = offsets @ chord_direction
        deviations = offsets - np.outer(chord_positions, chord_direction)
        height_direction = normalize_vectors(
            deviations[np.linalg.norm(deviations, axis=1).argmax()]
        )
        return np.column_stack([chord_positions, deviations @ height_direction])


def create_measurement(
    kind: str, points: Points, mesh: Mesh, outward: Array, surface_kind: str = "scan"
) -> Measurement:
    """Measure between `points` on `mesh`. Only a profile uses the (3,) direction `outward`.

    The result's `surface_kind` is overridden for a generated mesh and for edited vertices.
    """
    if not np.diff(points, axis=0).any(axis=1).all():
        raise StudioError(f"Two consecutive points of the {kind} coincide; they must be distinct.")
    polyline = points
    if kind == "path":
        polyline = compute_geodesic_path(mesh, points[0], points[1])
    elif kind == "profile":
        polyline = compute_profile(mesh, points[0], points[1], outward)
    if is_marked(mesh, "generated"):
        surface_kind = "generated surface"
    elif surface_kind == "scan" and crosses_edited_vertices(mesh, polyline):
        surface_kind = "edited scan"
    return Measurement(kind, points, polyline, surface_kind)


def compute_geodesic_path(mesh: Mesh, start: Array, end: Array) -> Points:
    """Return an approximate geodesic: the shortest edge path, smoothed and reprojected."""
    region = _crop_search_region(mesh, start, end)
    polyline = np.vstack([start, _find_edge_path(region, start, end), end])
    query = MeshQuery(region.vertices, region.triangles)
    for point_count in PATH_RESOLUTIONS:
        polyline = _resample_polyline(polyline, point_count)
        for _ in range(PATH_SHORTENING_ITERATIONS):
            relaxed_points = (polyline[:-2] + polyline[2:]) * 0.4 + polyline[1:-1] * 0.2
            polyline[1:-1] = query.find_closest_points(relaxed_points).points
    return polyline


def compute_profile(mesh: Mesh, start: Array, end: Array, outward: Array) -> Points:
    """Return the chord from `start` to `end`, projected along `outward` onto the outermost skin."""
    region = _crop_search_region(mesh, start, end)
    direction = normalize_vectors(outward)
    chord = np.linspace(0, end - start, PROFILE_POINT_COUNT)
    ray_origins = chord + direction * 2 * np.ptp(region.vertices, axis=0).max()
    depths, _ = MeshQuery(region.vertices - start, region.triangles).cast_rays(
        ray_origins, -direction
    )
    hit_points = (start + ray_origins - np.outer(depths, direction))[1:-1]
    return np.vstack([start, hit_points[np.isfinite(depths[1:-1])], end])


def _compute_arc_lengths(polyline: Points) -> Array:
    """Return (N,) cumulative lengths, starting at 0."""
    return np.append(0, np.linalg.norm(np.diff(polyline, axis=0), axis=1).cumsum())


def _resample_polyline(polyline: Points, point_count: int) -> Points:
    arc_lengths = _compute_arc_lengths(polyline)
    uniform_lengths = np.linspace(0, arc_lengths[-1], point_count)
    return np.column_stack(
        [np.interp(uniform_lengths, arc_lengths, coordinates) for coordinates in polyline.T]
    )


def _crop_search_region(mesh: Mesh, start: Array, end: Array) -> Mesh:
    """Return the triangles that touch an ellipsoid with foci `start` and `end`."""
    mesh = extract_finite_surface(mesh)
    start_distances = np.linalg.norm(mesh.vertices - start, axis=1)
    detour_lengths = start_distances + np.linalg.norm(mesh.vertices - end, axis=1)
    max_length = MAX_DETOUR_RATIO * np.linalg.norm(start - end) + 2 * detour_lengths.min()
    is_inside = detour_lengths <= max_length
    is_inside[mesh.triangles[is_inside[mesh.triangles].any(axis=1)]] = True
    return select_vertices(mesh, is_inside)


def _find_edge_path(mesh: Mesh, start: Array, end: Array) -> Points:
    """Return the shortest path along edges between the vertices nearest `start` and `end`."""
    # Weld duplicate vertices, so that the path can cross texture seams.
    vertices, welded_indices = np.unique(mesh.vertices, axis=0, return_inverse=True)
    graph = build_adjacency_matrix(
        get_directed_edges(welded_indices.ravel()[mesh.triangles]), len(vertices)
    ).tocoo()
    graph.data = np.linalg.norm(vertices[graph.row] - vertices[graph.col], axis=1)
    end_index = find_nearest_vertex(vertices, end)
    _, predecessors = scipy.sparse.csgraph.dijkstra(
        graph, indices=end_index, return_predecessors=True
    )
    path_indices = [find_nearest_vertex(vertices, start)]
    while path_indices[-1] != end_index:
        next_index = predecessors[path_indices[-1]]
        if next_index < 0:
            raise StudioError(
                "No path on the surface connects the two points; fill the hole, or measure the "
                "distance."
            )
        path_indices.append(next_index)
    return vertices[path_indices]


def crosses_edited_vertices(mesh: Mesh, polyline: Points) -> bool:
    """Test the nearest vertices of up to 64 points of `polyline` for being filled or sculpted."""
    is_edited = ~get_scanned_mask(mesh) | (mesh.values.get("sculpted", 0) > 0)
    if not is_edited.any():
        return False
    stride = 1 + len(polyline) // 64
    return any(is_edited[find_nearest_vertex(mesh.vertices, point)] for point in polyline[::stride])
