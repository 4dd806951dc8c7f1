"""Orthographic views of a face, drawn without OpenGL."""

from dataclasses import dataclass, replace

import numpy as np

from core.mesh.colors import DEFAULT_COLOR, UNSCANNED_COLOR, interpolate_colors
from core.mesh.mesh import Array, Mesh, Points, Texture, get_scanned_mask
from core.mesh.normals import compute_vertex_normals
from core.mesh.spatial_query import MeshQuery
from core.reporting.standard_views import StandardView

BACKGROUND_COLOR = (240, 242, 245)
CROP_MARGIN_MM = 70
"""Surface that is farther from the face's bounding box, such as a backdrop, is not drawn."""
CAMERA_DISTANCE_MM = 600
CAMERA_LIGHT = np.array([0, -0.35, 1])
FACE_LIGHT = np.array([0, 0, 0.45])
"""The light's direction is their sum, in the view's and the face's axes. It has no lateral part,
which would make a symmetric face look asymmetric."""


@dataclass(frozen=True, eq=False)
class ViewWindow:
    """A rectangle in the image plane of `view`. Its coordinates are mm, and y points down."""

    view: StandardView
    corner: Array
    """(2,) the top left corner."""
    size: Array
    """(2,) width and height."""

    @classmethod
    def from_points(
        cls, view: StandardView, points: Points, aspect_ratio: float, margin_mm: float
    ) -> "ViewWindow":
        """Return the smallest window of that width / height with `margin_mm` around `points`."""
        projected = points @ get_view_axes(view)[:2].T
        low = np.nanmin(projected, axis=0) - margin_mm
        high = np.nanmax(projected, axis=0) + margin_mm
        proportions = np.array([aspect_ratio, 1])
        size = proportions * ((high - low) / proportions).max()
        return cls(view, (low + high - size) / 2, size)

    def project_points(self, points: Points) -> Array:
        """Return (N, 2) mm from the top left corner."""
        return points @ get_view_axes(self.view)[:2].T - self.corner

    def resize(self, size: Array) -> "ViewWindow":
        """Return a window of `size` with the same center."""
        return replace(self, corner=self.corner + (self.size - size) / 2, size=size)


@dataclass(frozen=True, eq=False)
class Rendering:
    window: ViewWindow
    pixels: Array
    """(H, W, 3) uint8, top row first."""


def get_view_axes(view: StandardView) -> Array:
    """Return the (3, 3) rows that point right, down and to the camera."""
    return np.array([np.cross(view.up, view.direction), np.negative(view.up), view.direction])


class FaceRenderer:
    """Draws `mesh`, which is in mm in the midsagittal frame, around the (N, 3) `face_points`.

    Unscanned surface has UNSCANNED_COLOR. `shading` is 0 for unlit colors and 1 for diffuse light
    alone; by default it is weak for a mesh with colors, which hold the scanner's light.
    """

    def __init__(self, mesh: Mesh, face_points: Points, shading: float | None = None) -> None:
        low = face_points.min(axis=0) - CROP_MARGIN_MM
        high = face_points.max(axis=0) + CROP_MARGIN_MM
        is_near = ((mesh.vertices > low) & (mesh.vertices < high)).all(axis=1)
        keep_mask = is_near[mesh.triangles].all(axis=1)
        texture = mesh.texture and Texture(mesh.texture.image, mesh.texture.corner_uv[keep_mask])
        vertices = np.where(is_near[:, None], mesh.vertices, 0)
        self._mesh = Mesh(vertices, mesh.triangles[keep_mask], mesh.colors, texture)
        self._query = MeshQuery(vertices, self._mesh.triangles)
        self._normals = compute_vertex_normals(vertices, self._mesh.triangles)
        self._is_unscanned = ~get_scanned_mask(mesh)
        has_colors = mesh.colors is not None or texture is not None
        self._shading = (0.35 if has_colors else 0.8) if shading is None else shading

    def render_view(self, window: ViewWindow, pixel_count: int) -> Rendering:
        """Return an image of `window` that is `pixel_count` pixels wide."""
        axes = get_view_axes(window.view)
        shape = (round(pixel_count * window.size[1] / window.size[0]), pixel_count)
        x, y = (
            start + (np.arange(count) + 0.5) * length / count
            for start, length, count in zip(window.corner, window.size, shape[::-1], strict=True)
        )
        row_origins = np.float32(np.outer(y, axes[1]) + CAMERA_DISTANCE_MM * axes[2])
        origins = row_origins[:, None] + np.float32(np.outer(x, axes[0]))
        hits = self._query.find_ray_hits(origins.reshape(-1, 3), np.float32(-axes[2]))
        colors = interpolate_colors(self._mesh, hits.triangle_indices, hits.barycentric_weights)
        if colors is None:
            colors = np.full((len(hits.distances), 3), DEFAULT_COLOR, np.uint8)
        if self._is_unscanned.any():
            is_unscanned = self._query.interpolate_at_hits(hits, self._is_unscanned) > 0.5
            colors[is_unscanned] = UNSCANNED_COLOR
        light = CAMERA_LIGHT @ axes + FACE_LIGHT
        diffuse = np.abs(self._normals @ light) / np.linalg.norm(light)
        vertex_brightness = np.float32(1 + self._shading * (1.08 * diffuse - 1))
        brightness = self._query.interpolate_at_hits(hits, vertex_brightness)
        pixels = np.full((len(hits.is_hit), 3), BACKGROUND_COLOR, np.uint8)
        pixels[hits.is_hit] = np.minimum(colors * brightness[:, None], 255)
        return Rendering(window, pixels.reshape(*shape, 3))
