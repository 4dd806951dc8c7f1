"""Find correspondences between a fitted face and the scan."""

from dataclasses import dataclass

import numpy as np

from core.mesh.align import Transform
from core.mesh.mesh import Array, Points, Scalars
from core.registration.depth import compute_pixel_centers
from core.registration.scan_surface import ScanSurface
from core.registration.segmentation import segment_surface

MIN_WINDING_CONSISTENCY = 0.9


@dataclass(frozen=True, eq=False)
class Correspondences:
    offsets: Scalars
    """(N,) signed mm along each normal to the scan; 0 without a correspondence."""
    normals: Points
    """The scan's normals there."""
    normal_cosines: Scalars
    """The cosine between the two normals; 0 where there is no scan."""
    triangle_indices: Array


class CorrespondenceFinder:
    """Casts rays along normals, which unlike closest-point queries ignores hole boundaries."""

    def __init__(self, scan: ScanSurface, pose: Transform) -> None:
        """`pose` maps the face frame, which all methods use, to the frame of `scan.surface`."""
        self.scan = scan
        self.pose = pose
        x, y = np.meshgrid(compute_pixel_centers(20, 4), compute_pixel_centers(20, 4))
        ray_origins = np.stack([x.ravel(), y.ravel(), np.full(x.size, 50)], axis=1)
        _, triangles = scan.surface.cast_rays(pose(ray_origins), -pose.rotation[:, 2])
        votes = np.sign(scan.normals[triangles[triangles >= 0]] @ pose.rotation[:, 2])
        consistent = abs(votes.sum()) > MIN_WINDING_CONSISTENCY * len(votes)
        self.normal_sign = np.sign(votes.sum()) if consistent else 0
        """1 or -1 as the scan's normals point out or in, and 0 if they are mixed."""
        self.class_probabilities = segment_surface(scan.surface, pose)

    def find_correspondences(
        self, points: Points, normals: Points, max_distance_mm: float | Scalars
    ) -> Correspondences:
        directions = np.concatenate([normals, -normals]) @ (self.pose.scale * self.pose.rotation.T)
        # Each ray starts a little behind its point, to find a surface that the point is on.
        origin_offset = 0.01
        distance, triangle = self.scan.surface.cast_rays(
            np.tile(self.pose(points), (2, 1)) - origin_offset * directions,
            directions,
            float(np.max(max_distance_mm)) + origin_offset,
        )
        distance = distance.reshape(2, -1) - origin_offset
        scan_normals = (self.scan.normals.take(triangle, axis=0) @ self.pose.rotation).reshape(
            2, -1, 3
        )
        cosine = np.einsum("snd,nd->sn", scan_normals, normals)
        sign: Array = (
            np.full_like(cosine, self.normal_sign) if self.normal_sign else np.sign(cosine)
        )
        cost = np.where((distance < max_distance_mm) & (cosine * sign > 0), distance, np.inf)
        side = cost.argmin(axis=0)
        point_indices = np.arange(len(points))
        hit = np.isfinite(cost[side, point_indices])
        return Correspondences(
            offsets=np.where(hit, distance[side, point_indices] * (1 - 2 * side), 0),
            normals=scan_normals[side, point_indices] * sign[side, point_indices, None],
            normal_cosines=np.where(hit, (cosine * sign)[side, point_indices], 0),
            triangle_indices=triangle.reshape(2, -1)[side, point_indices],
        )

    def compute_edge_lengths(self, triangle_indices: Array) -> Scalars:
        """Return the mean edge length in mm of the scan triangles at `triangle_indices`."""
        corners = self.scan.surface.vertices[self.scan.surface.triangles[triangle_indices]]
        edges = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)
        return edges.mean(axis=1) / self.pose.scale
