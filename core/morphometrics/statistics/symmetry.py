"""Reflect and relabel a template's vertices, for object symmetry (Klingenberg et al. 2002)."""

from dataclasses import dataclass

import numpy as np
import scipy

from core.errors import StudioError
from core.mesh.mesh import Array, Points
from core.template.template import Template, get_built_in_template


@dataclass(frozen=True, eq=False)
class Mirror:
    matrix: "scipy.sparse.csr_array"
    """(V, V) interpolates a per-vertex value at each vertex's counterpart on the other side."""
    has_counterpart: Array
    """(V,)."""

    def reflect_points(self, points: Points) -> Points:
        """Return the mirror image in x = 0 of (V, 3) `points`, with left and right relabelled."""
        return self.matrix @ points * [-1, 1, 1]

    def get_bilateral_mask(self, mask: Array) -> Array:
        """Return where the (V,) `mask` holds for both a vertex and its counterpart."""
        return mask & self.has_counterpart & (self.matrix @ mask.astype(float) > 0.99)


def create_mirror(template: Template | None) -> Mirror:
    """Pair the vertices of a symmetric template, or of any other through its guide."""
    if template and template.mirror_indices is not None:
        identity = scipy.sparse.eye_array(len(template.vertices), format="csr")
        return Mirror(identity[template.mirror_indices], np.ones(len(template.vertices), bool))
    if template is None or template.guide is None:
        raise StudioError(
            "The symmetric and asymmetric components need a template whose left and right points "
            "are paired, and these shapes have none; use the component total."
        )
    from core.template import guide_attachment

    attachment = guide_attachment.attach_to_guide(template)
    mirrored_guide = template.guide[get_built_in_template().mirror_indices]
    matrix, distances_mm = guide_attachment.project_on_surface(
        attachment.interpolation_matrix @ mirrored_guide, template.vertices, template.triangles
    )
    is_on_template = distances_mm < guide_attachment.MAX_GUIDE_DISTANCE_MM
    return Mirror(matrix, attachment.is_constrained & is_on_template)
