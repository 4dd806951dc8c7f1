import numpy as np
from scipy.spatial.transform import Rotation

from core.mesh.align import Transform
from core.mesh.mesh import Mesh
from core.registration.depth import render_depth_image
from core.registration.scan_surface import build_scan_surface
from core.registration.splatting import SplatRenderer


def test_splatted_depth_image_matches_rays(template):
    scan = build_scan_surface(Mesh(template.vertices, template.triangles))
    scale = 1 / scan.to_file.scale
    view = Transform(Rotation.from_rotvec([0.2, 0.3, 1]).as_matrix(), np.array([0.1, 0, 0]), scale)
    expected = render_depth_image(scan.surface, view, (24, 40), 5, 100)
    actual = SplatRenderer(scan, 5 * scale).render_depth_image(view, (24, 40), 100)
    is_hit = np.isfinite(expected)
    assert np.isfinite(actual[is_hit]).mean() > 0.97
    assert np.isfinite(actual[~is_hit]).mean() < 0.2
    assert np.nanmedian(np.abs(actual - expected)) < 0.3
