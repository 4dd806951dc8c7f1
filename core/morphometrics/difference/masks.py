"""Named and painted regions as vertex masks of a template."""

from functools import lru_cache

import numpy as np
import scipy

from core.editing.comparison_settings import WHOLE_FACE, VertexIndices
from core.errors import StudioError
from core.mesh.mesh import Array, Points
from core.template.template import REGIONS, Template, get_built_in_template

PAIRED_REGIONS = {"cheeks": "cheek", "eyes": "eye"}
"""The singular of each region that is also reported per side."""
SIDE_SIGNS = {"right": -1, "left": 1}
"""The sign of x on each of the subject's sides."""
NAMED_REGIONS = (
    WHOLE_FACE,
    *REGIONS,
    *(f"{side} {name}" for name in PAIRED_REGIONS.values() for side in SIDE_SIGNS),
)
MAX_GUIDE_DISTANCE_MM = 4.0
"""A custom template's vertex that is further from every vertex of its guide cannot be painted."""


def get_named_region_masks(template: Template) -> dict[str, Array]:
    """Return a (V,) mask for each of NAMED_REGIONS."""
    masks = {WHOLE_FACE: np.ones(len(template.vertices), bool)}
    masks |= {name: template.regions == index for index, name in enumerate(REGIONS)}
    x = template.vertices[:, 0] - template.vertices[template.landmarks[27:31], 0].mean()
    for plural, singular in PAIRED_REGIONS.items():
        for side, sign in SIDE_SIGNS.items():
            masks[f"{side} {singular}"] = masks[plural] & (sign * x > 0)
    return masks


def create_painted_mask(built_in_indices: VertexIndices, template: Template) -> Array:
    """Return the (V,) mask on `template` of a region of the built-in template."""
    mask = np.zeros(len(get_built_in_template().vertices), bool)
    mask[list(built_in_indices)] = True
    guide = _get_guide(template)
    if guide is None:
        return mask
    distances_mm, nearest_indices = scipy.spatial.KDTree(guide).query(template.vertices)
    return mask[nearest_indices] & (distances_mm < MAX_GUIDE_DISTANCE_MM)


@lru_cache(maxsize=2)
def find_template_indices(template: Template) -> Array:
    """Return for each vertex of the built-in template the nearest vertex of `template`."""
    guide = _get_guide(template)
    if guide is None:
        return np.arange(len(template.vertices))
    return scipy.spatial.KDTree(template.vertices).query(guide)[1]


def find_stroke_indices(points: Points, segment: Points, radius_mm: float) -> Array:
    """Return the indices of the `points` within `radius_mm` of the (2, 3) `segment`."""
    direction = segment[1] - segment[0]
    offsets = points - segment[0]
    fractions = (offsets @ direction / max(direction @ direction, 1e-12)).clip(0, 1)
    distances_mm = np.linalg.norm(offsets - np.outer(fractions, direction), axis=1)
    return np.flatnonzero(distances_mm <= radius_mm)


def _get_guide(template: Template) -> Points | None:
    """Return the built-in vertices on a custom template, or None for the built-in topology."""
    built_in = get_built_in_template()
    if template is built_in or template.has_same_topology(built_in):
        return None
    if template.guide is None:
        raise StudioError(
            f"Painted regions need the built-in template or one with a guide; this template has "
            f"{len(template.vertices):,} vertices and no guide."
        )
    return template.guide
