"""An eyeball behind the lids of a scan, with the scan's own iris if that is visible."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import minimum_filter

from core.inference.heads.eyes import EYEBALL_RADIUS_MM
from core.inference.heads.generated_parts import create_generated_part
from core.inference.heads.scan_apertures import (
    CLEARANCE_MM,
    Aperture,
    limit_depths,
    locate_between_margins,
)
from core.inference.heads.scan_eyeball_image import complete_eyeball_image, generate_eyeball_image
from core.inference.heads.scan_view import FrontView
from core.mesh.mesh import Array, Mesh, Points, Texture
from core.mesh.submesh import triangulate_grid

HALF_SIZE_MM = (19.5, 12.0)
GRID_STEP_MM = 1.5
PIXELS_PER_STEP = 10
SWAP_DISTANCE_MM = 0.3
"""Once a lid has moved this far, the completed eyeball has replaced the scanned one."""
SCANNED_EYEBALL_RECESSION_MM = 4.0


@dataclass(frozen=True, eq=False)
class ScanEye:
    """The eyeball only translates, so the lids slide over a rigid iris."""

    aperture: Aperture
    center: Points
    eyeball: Mesh
    scanned_points: Points
    """The scan's own vertices between the lids."""

    def deform(self, margins: Array, center: Points) -> tuple[Points, Points]:
        """Return the vertices of `eyeball`, and the new `scanned_points`."""
        displacements = margins - self.aperture.margins
        translation = center - self.center
        eyeball = limit_depths(self.eyeball.vertices + translation, margins)
        scanned = self.scanned_points + translation
        hidden = limit_depths(scanned, margins) - [0, 0, SCANNED_EYEBALL_RECESSION_MM]
        fraction = min(np.abs(displacements - translation).max() / SWAP_DISTANCE_MM, 1)
        return eyeball, scanned + fraction * (hidden - scanned)


def create_eyeball(aperture: Aperture, center: Points, view: FrontView) -> Mesh:
    """Return the front of an eyeball around the (3,) `center`, entirely behind the scan."""
    column_count, row_count = (2 * np.array(HALF_SIZE_MM) / GRID_STEP_MM).round().astype(int)
    x = np.linspace(-1, 1, column_count * PIXELS_PER_STEP + 1) * HALF_SIZE_MM[0]
    y = np.linspace(1, -1, row_count * PIXELS_PER_STEP + 1) * HALF_SIZE_MM[1]
    offsets = np.stack(np.meshgrid(x, y), axis=2)
    pixels = center[:2] + offsets
    insets_mm = locate_between_margins(aperture.margins, pixels)[0]
    scan_depths = np.nan_to_num(view.get_depths(pixels), nan=np.inf)

    # The lids give the curvature in x, so that the eyeball fills the corners.
    margin_points = aperture.margins.reshape(-1, 3) - center
    sags = margin_points[:, 1] ** 2 / (2 * EYEBALL_RADIUS_MM)
    profile = np.polynomial.Polynomial.fit(margin_points[:, 0], margin_points[:, 2] + sags, 2)
    depths = center[2] + profile(x) - y[:, None] ** 2 / (2 * EYEBALL_RADIUS_MM)
    is_exposed = (insets_mm > -1) & (np.abs(x) < HALF_SIZE_MM[0] / 2)
    depths += np.quantile((scan_depths - depths)[is_exposed].clip(-3, 3), 0.1) - 2 * CLEARANCE_MM
    limits = minimum_filter(scan_depths, 2 * PIXELS_PER_STEP + 1) - CLEARANCE_MM / 2

    grid = np.dstack([pixels, np.minimum(depths, limits)])[::PIXELS_PER_STEP, ::PIXELS_PER_STEP]
    surface = triangulate_grid(grid, np.zeros(grid.shape[:2]), 1)
    eyeball = create_generated_part(surface.vertices, surface.triangles[:, ::-1])
    colors = view.get_colors(pixels)
    if colors is None and not aperture.is_closed:
        return eyeball
    if colors is None or aperture.is_closed:
        image = generate_eyeball_image(offsets)
    else:
        image = complete_eyeball_image(offsets, colors, insets_mm)
    uv = 0.5 + (eyeball.vertices - center)[:, :2] / (2 * np.array(HALF_SIZE_MM) + x[1] - x[0])
    return replace(eyeball, texture=Texture(image, uv[eyeball.triangles].astype(np.float32)))
