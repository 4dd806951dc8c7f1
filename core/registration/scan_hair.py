"""Continue a scan's hair color over the edge of its face image."""

import numpy as np

from core.mesh.colors import sample_texture
from core.mesh.mesh import Array, Mesh, Points
from core.template.hairline import paint_hairline

HEIGHT_RANGE_MM = (5.0, 40.0)
"""Of the sampled hair, above the top of the registered face."""
HALF_WIDTH_MM = 50.0
MIN_Z_MM = -80.0
MIN_SAMPLE_COUNT = 20
MIN_CONTRAST = 40.0
"""The sRGB distance between hair and skin below which a head is bald."""


def add_scan_hairline(face_image: Array, face_vertices: Points, scan: Mesh) -> Array:
    """Return `face_image` with the color above the forehead of `scan`, unless that is skin.

    `face_vertices` are on the built-in template, and `scan` is in their frame.
    """
    x, y, z = scan.vertices.T
    heights_mm = y - face_vertices[:, 1].max()
    is_hair = (HEIGHT_RANGE_MM[0] < heights_mm) & (heights_mm < HEIGHT_RANGE_MM[1])
    is_hair &= (np.abs(x) < HALF_WIDTH_MM) & (z > MIN_Z_MM)
    if scan.texture:
        uv = scan.texture.corner_uv[is_hair[scan.triangles[:, 0]], 0]
        colors = sample_texture(scan.texture.image, uv)
    else:
        assert scan.colors is not None
        colors = scan.colors[is_hair]
    if len(colors) < MIN_SAMPLE_COUNT:
        return face_image
    hair_color = np.median(colors, axis=0)
    skin_color = np.median(face_image[::16, ::16], axis=(0, 1))
    if np.linalg.norm(hair_color - skin_color) < MIN_CONTRAST:
        return face_image
    return paint_hairline(face_image, hair_color)
