"""Simulate a low-quality scan of a colored head."""

from collections.abc import Sequence

import numpy as np

from core.mesh.merge import merge_meshes
from core.mesh.mesh import Mesh, Texture
from core.mesh.portrait import render_portrait
from core.synthetic.scan_simulator import LOW_QUALITY, HeadSurface, ScanConditions, simulate_scan
from core.template.face_texture import fill_gaps

IMAGE_EXTENT_MM = 300
IMAGE_SIZE = 512
CROP_RADIUS_MM = 135
SEED = 12


def simulate_depth_camera_scan(parts: Sequence[Mesh]) -> Mesh:
    """Return a noisy scan of the upright head `parts`, textured by one image from the front."""
    surface = merge_meshes([Mesh(part.vertices, part.triangles) for part in parts], {})
    positions = surface.vertices[surface.triangles[:, 0]]
    head = HeadSurface(surface.vertices, surface.triangles, positions, scale=1)
    conditions = ScanConditions(crop_mm=CROP_RADIUS_MM)
    scan = simulate_scan(head, LOW_QUALITY, conditions, np.random.default_rng(SEED))
    rgba = render_portrait(parts, np.zeros(2), IMAGE_EXTENT_MM, IMAGE_SIZE)
    uv = (scan.vertices[:, :2] / IMAGE_EXTENT_MM + 0.5).clip(0, 1)
    texture = Texture(fill_gaps(rgba[..., :3], rgba[..., 3] > 0), uv[scan.triangles])
    return Mesh(scan.vertices, scan.triangles, texture=texture)
