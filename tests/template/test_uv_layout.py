import igl
import numpy as np

from core.template.template import Template
from core.template.uv_layout import assign_texels


def test_layout_has_no_flipped_triangles_and_bounded_area_distortion(template: Template):
    uv_areas = igl.doublearea(template.uv.astype(float) * [1, -1], template.triangles)
    assert (uv_areas > 0).all()
    area_ratios = uv_areas / igl.doublearea(template.vertices, template.triangles)
    min_ratio, max_ratio = np.quantile(area_ratios / np.median(area_ratios), [0.01, 0.99])
    assert 0.45 < min_ratio < max_ratio < 1.6


def test_clustered_vertices_get_distinct_texels(rng):
    uv = 0.5 + rng.normal(0, 0.01, (12, 2))
    assert len(set(assign_texels(uv, 32))) == 12
