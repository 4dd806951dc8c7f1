"""Coarse depth images from surface samples, which are cheaper than those from rays."""

import numpy as np

from core.mesh.align import Transform
from core.mesh.mesh import Array
from core.registration.scan_surface import ScanSurface

SAMPLES_PER_PIXEL = 5
MAX_SAMPLE_COUNT = 400_000
MAX_TRIANGLE_PIXELS = 50
"""A larger triangle, such as a backdrop's, receives the samples of one of this area."""
MIN_NORMAL_Z = 0.3


class SplatRenderer:
    """Samples a scan once, for orthographic depth images with pixels of side `pixel_size`."""

    def __init__(self, scan: ScanSurface, pixel_size: float) -> None:
        """`pixel_size` is in the unit of `scan.surface`."""
        self._pixel_size = pixel_size
        cumulative_pixels = np.minimum(scan.areas / pixel_size**2, MAX_TRIANGLE_PIXELS).cumsum()
        sample_count = min(int(SAMPLES_PER_PIXEL * cumulative_pixels[-1]) + 1, MAX_SAMPLE_COUNT)
        fractions = (np.arange(sample_count) + 0.5) / sample_count
        triangle_indices = cumulative_pixels.searchsorted(fractions * cumulative_pixels[-1])
        corners = scan.surface.vertices[scan.surface.triangles[triangle_indices]]
        weights = np.random.default_rng(0).dirichlet(np.ones(3), sample_count)
        points = np.einsum("nc,ncd->dn", weights, corners)
        self._points = np.ascontiguousarray(points, np.float32)
        self._normals = np.ascontiguousarray(scan.normals[triangle_indices].T, np.float32)

    def render_depth_image(
        self, view: Transform, shape: tuple[int, int], max_depth_mm: float
    ) -> Array:
        """Approximate `depth.render_depth_image` with the same arguments."""
        row_count, column_count = shape
        rotation = view.rotation.T.astype(np.float32)
        origin = view.translation.astype(np.float32)[:, None]
        x, y, z = rotation @ (self._points - origin) / np.float32(self._pixel_size)
        x += column_count / 2
        y += row_count / 2
        columns = np.floor(x)
        rows = np.floor(y)
        # Follow each sample's tangent plane to its pixel's centre, or slopes would look rough.
        normal_x, normal_y, normal_z = rotation @ self._normals
        normal_z = np.copysign(np.maximum(np.abs(normal_z), MIN_NORMAL_Z), normal_z)
        z += (normal_x * (x - columns - 0.5) + normal_y * (y - rows - 0.5)) / normal_z
        depths_mm = z * np.float32(self._pixel_size / view.scale)
        is_visible = (columns >= 0) & (columns < column_count) & (rows >= 0) & (rows < row_count)
        is_visible &= np.abs(depths_mm) < max_depth_mm
        pixel_indices = (rows * column_count + columns)[is_visible].astype(np.intp)
        image = np.full(row_count * column_count, -np.inf, np.float32)
        np.maximum.at(image, pixel_indices, depths_mm[is_visible])
        return np.where(np.isfinite(image), image, np.nan).reshape(shape)
