"""A registered face on the built-in template's topology, which the landmark rules refer to."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
import scipy

from core.errors import StudioError
from core.mesh.mesh import Array, Points, Scalars
from core.mesh.normals import compute_vertex_normals
from core.mesh.spatial_query import MeshQuery
from core.template.template import Template, get_built_in_template

NEIGHBORHOOD_RADIUS_MM = 4.0
MAX_GAP_MM = 1.5
"""A vertex is measurable within this distance of a scanned one, as in a narrow crease."""
MAX_GUIDE_DISTANCE_MM = 2.5


@dataclass(frozen=True, eq=False)
class FaceSurface:
    vertices: Points
    """(V, 3) in mm, on the built-in template's topology."""
    scanned: Array

    @cached_property
    def normals(self) -> Points:
        return compute_vertex_normals(self.vertices, get_built_in_template().triangles)

    @cached_property
    def query(self) -> MeshQuery:
        return MeshQuery(self.vertices, get_built_in_template().triangles)

    @cached_property
    def measurable(self) -> Array:
        """(V,) true beside a scanned vertex, if most of the surrounding skin was scanned too."""
        neighborhood_means, adjacency = _get_neighborhoods()
        scanned = self.scanned.astype(float)
        return np.asarray((neighborhood_means @ scanned > 0.5) & (adjacency @ scanned > 0))


@cache
def _get_neighborhoods() -> tuple["scipy.sparse.csr_array", "scipy.sparse.csr_array"]:
    """Return (V, V) means within NEIGHBORHOOD_RADIUS_MM, and the adjacency within MAX_GAP_MM."""
    from core.registration.template_masks import get_inner_lip_mask

    template = get_built_in_template()
    tree = scipy.spatial.KDTree(template.vertices)
    pairs = tree.sparse_distance_matrix(tree, NEIGHBORHOOD_RADIUS_MM, output_type="ndarray")
    indices = (pairs["i"], pairs["j"])
    is_inner_lip = get_inner_lip_mask()
    areas = (template.areas * ~is_inner_lip)[pairs["j"]]
    weights = areas / np.bincount(pairs["i"], areas)[pairs["i"]]
    # Closed lips hide their inner vertices, which therefore rely on the lips' visible skin.
    is_adjacent = (pairs["v"] < MAX_GAP_MM) | is_inner_lip[pairs["i"]]
    return (
        scipy.sparse.csr_array((weights, indices)),
        scipy.sparse.csr_array((is_adjacent.astype(float), indices)),
    )


def create_face_surface(template: Template, vertices: Points, scanned: Array) -> FaceSurface:
    """Return (V, 3) `vertices` of `template`, resampled through its guide if it is a custom one."""
    if template.has_same_topology(get_built_in_template()):
        return FaceSurface(vertices.astype(float), scanned.astype(bool))
    to_guide, distances_mm = _get_guide_resampling(template)
    is_scanned = (to_guide @ scanned.astype(float) > 0.5) & (distances_mm < MAX_GUIDE_DISTANCE_MM)
    return FaceSurface(to_guide @ vertices.astype(float), is_scanned)


def transfer_to_template(values: Scalars, template: Template) -> Scalars:
    """Return the built-in template's (V,) `values` at the vertices of `template`, or NaN."""
    if template.has_same_topology(get_built_in_template()):
        return values
    from core.template.guide_attachment import attach_to_guide

    attachment = attach_to_guide(template)
    return np.where(attachment.is_on_guide, attachment.interpolation_matrix @ values, np.nan)


@lru_cache(maxsize=2)
def _get_guide_resampling(template: Template) -> tuple["scipy.sparse.csr_array", Scalars]:
    """Return the (G, V) interpolation at the guide's vertices, and their distances in mm."""
    from core.template.guide_attachment import attach_to_guide, project_on_surface

    if template.guide is None:
        raise StudioError(
            f"The template with {len(template.vertices):,} vertices has no guide, so the "
            "landmarks cannot be located on it; use the built-in template."
        )
    is_skin = attach_to_guide(template).is_skin[template.triangles].all(axis=1)
    return project_on_surface(template.guide, template.vertices, template.triangles[is_skin])
