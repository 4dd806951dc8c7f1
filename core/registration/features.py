"""Which landmarks and facial features have scan under them."""

from functools import cache

import numpy as np
from scipy.spatial.distance import cdist

from core.mesh.mesh import Array
from core.mesh.normals import compute_vertex_normals
from core.registration.template_masks import get_inner_lip_mask
from core.template.template import REGIONS, get_built_in_template

FEATURE_LANDMARKS = {
    "right eye": slice(36, 42),
    "left eye": slice(42, 48),
    "nose": slice(28, 36),
    "mouth": slice(48, 60),
}
FEATURE_NAMES = (*FEATURE_LANDMARKS, "chin")
FEATURE_RADIUS_MM, LANDMARK_RADIUS_MM = 10.0, 4.0


@cache
def _get_weights() -> tuple[Array, Array]:
    """Return the (68, V) and (len(FEATURE_NAMES), V) weights of the means over each."""
    template = get_built_in_template()
    distances = cdist(template.vertices[template.landmarks], template.vertices)
    # Scanners often miss what faces down or sideways, such as nostrils and the jaw's underside.
    is_frontal = compute_vertex_normals(template.vertices, template.triangles)[:, 2] > 0.4
    features = [
        distances[indices].min(axis=0) < FEATURE_RADIUS_MM for indices in FEATURE_LANDMARKS.values()
    ]
    features.append(template.regions == REGIONS.index("chin"))
    areas = template.areas * ~get_inner_lip_mask()
    landmark_weights = areas * (distances < LANDMARK_RADIUS_MM)
    feature_weights = areas * is_frontal * np.array(features)
    return (
        landmark_weights / landmark_weights.sum(axis=1, keepdims=True),
        feature_weights / feature_weights.sum(axis=1, keepdims=True),
    )


def find_scanned_landmarks(scanned: Array) -> Array:
    """Return (68,) true where most of the skin within LANDMARK_RADIUS_MM is in (V,) `scanned`."""
    return _get_weights()[0] @ scanned > 0.5


def average_by_feature(mask: Array) -> dict[str, float]:
    """Return the fraction of each feature's area that lies in the (V,) `mask`."""
    return dict(zip(FEATURE_NAMES, (_get_weights()[1] @ mask).tolist(), strict=True))
