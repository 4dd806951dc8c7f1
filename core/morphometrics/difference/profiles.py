"""Profile curves: the same plane cut through two aligned scans."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy

from core.mesh.align import IDENTITY, Transform
from core.mesh.mesh import Array, Points
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.mesh.polylines import split_strokes
from core.mesh.section import compute_plane_section
from core.morphometrics.difference.result import SurfaceDifference

if TYPE_CHECKING:
    from core.registration.result import Registration

MAX_SKIN_DISTANCE_MM = 3.0
"""A point of a section that is further from every scanned vertex is hair, teeth or clothing."""
CUT_RADIUS_MM = 45.0
"""The cuts through a point are displayed within this distance of it, so that 1 mm is visible."""
NORMAL_RADIUS_MM = 15.0
MAX_VERTICAL_DEPTH_MM = 60.0
"""An oblique plane cuts the face again on its other side, beyond this depth behind the point."""


@dataclass(frozen=True, eq=False)
class ProfilePair:
    name: str
    """`midline`, `vertical` or `horizontal`."""
    origin: Array
    axes: Array
    """(2, 3) the unit vectors of the plot's x and y axes, which span the plane."""
    before: Points
    after: Points
    """(N, 3) mm in the earlier registration's frame. Rows of NaN separate the polylines."""

    def crop_points(self, points: Points) -> Points:
        """Return (N, 3) `points` with NaN beyond CUT_RADIUS_MM. The midline is not cropped."""
        if self.name == "midline":
            return points
        distances_mm = np.linalg.norm(points - self.origin, axis=1, keepdims=True)
        return np.where(distances_mm > CUT_RADIUS_MM, np.nan, points)

    def project_points(self, points: Points) -> Array:
        """Return the (N, 2) coordinates in mm of (N, 3) `points` in the plane."""
        return (points - self.origin) @ self.axes.T


def compute_profiles(difference: SurfaceDifference, vertex_index: int) -> list[ProfilePair]:
    """Cut both scans along the midsagittal plane, and through `vertex_index` in two planes.

    The vertical plane through the vertex is perpendicular to the skin as seen from above.
    """
    earlier = difference.registration
    assert difference.later
    to_midsagittal = difference.to_midsagittal
    left, up, forward = to_midsagittal.rotation
    point = difference.points[vertex_index]
    is_near = np.linalg.norm(difference.points - point, axis=1) < NORMAL_RADIUS_MM
    normals = compute_vertex_normals(earlier.vertices, earlier.template.triangles)
    normal = difference.areas_mm2[is_near] @ normals[is_near]
    outward = normalize_vectors(normal - (normal @ up) * up)
    midline_origin = to_midsagittal.invert()(np.zeros(3))
    planes = {
        "midline": (midline_origin, np.array([forward, up])),
        "vertical": (point, np.array([outward, up])),
        "horizontal": (point, np.array([left, forward])),
    }
    earlier_scan = _AlignedScan(earlier, IDENTITY)
    later_scan = _AlignedScan(difference.later, difference.later_to_earlier)
    profiles = []
    for name, (origin, axes) in planes.items():
        min_x_mm = -MAX_VERTICAL_DEPTH_MM if name == "vertical" else -np.inf
        before = earlier_scan.cut_skin(origin, axes, min_x_mm)
        after = later_scan.cut_skin(origin, axes, min_x_mm)
        profiles.append(ProfilePair(name, origin, axes, before, after))
    return profiles


class _AlignedScan:
    def __init__(self, registration: "Registration", to_earlier: Transform) -> None:
        self._surface = registration.scan.surface
        self._to_earlier = to_earlier
        self._skin_tree = scipy.spatial.KDTree(registration.vertices[registration.scanned])

    def cut_skin(self, origin: Array, axes: Array, min_x_mm: float) -> Points:
        """Return the section's (N, 3) points in the earlier frame, with NaN between polylines."""
        to_own = self._to_earlier.invert()
        normal = to_own.rotation @ np.cross(axes[0], axes[1])
        surface = self._surface
        polylines = compute_plane_section(
            surface.vertices, surface.triangles, to_own(origin), normal
        )
        parts = [np.empty((0, 3))]
        for polyline in polylines:
            points = self._to_earlier(polyline)
            is_skin = self._skin_tree.query(polyline)[0] < MAX_SKIN_DISTANCE_MM
            points[~is_skin | ((points - origin) @ axes[0] < min_x_mm)] = np.nan
            for run in split_strokes(points):
                parts += [run, np.full((1, 3), np.nan)]
        return np.concatenate(parts)
