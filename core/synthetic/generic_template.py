"""Replace the geometry of a custom template, which may be a person's, and keep its topology."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from core.mesh.graph import build_adjacency_matrix, build_neighbor_mean_matrix, get_directed_edges
from core.mesh.mesh import Array, Points
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.synthetic.head_augmentation import get_head_subdivision
from core.synthetic.population import get_built_in_population
from core.template.field_extension import FieldExtension
from core.template.guide_attachment import attach_to_guide, project_on_surface
from core.template.template import Template, get_built_in_template
from core.template.unwrap import limit_uv_density, project_vertices, unfold_projection
from core.template.uv_layout import assign_texels

MAX_CAVITY_DEPTH_MM = 30.0
"""Skin at most this far behind the face lines the mouth, a nostril or an eye socket."""
MIN_ELLIPSOID_VERTICES = 32
RELAXATION_STEPS = 8
GUIDE_NEIGHBOR_COUNT = 6


def make_generic_template(template: Template) -> Template:
    """Return the custom `template` with the shape of the built-in mean head.

    Skin moves onto that head, cavities are smoothed, and other components become ellipsoids. The UV
    layout still derives from the original geometry, until `reshape_template` replaces it.
    """
    assert template.guide is not None
    built_in = get_built_in_template()
    attachment = attach_to_guide(template)
    from_guide = attachment.interpolation_matrix
    extension = FieldExtension(template.vertices, template.triangles, attachment.is_on_guide)
    warped = template.vertices + extension.extend_field(
        from_guide @ (built_in.vertices - template.guide)
    )

    subdivision, head_triangles, _ = get_head_subdivision()
    head = subdivision @ get_built_in_population().mean
    vertices = project_on_surface(warped, head, head_triangles)[0] @ head
    on_face = from_guide @ built_in.vertices
    vertices[attachment.is_on_guide] = on_face[attachment.is_on_guide]

    offsets = warped - on_face
    distances_mm = np.linalg.norm(offsets, axis=1)
    normals = from_guide @ compute_vertex_normals(built_in.vertices, built_in.triangles)
    is_behind_face = np.einsum("vd,vd->v", offsets, normals) < -0.7 * distances_mm
    is_cavity = is_behind_face & (distances_mm < MAX_CAVITY_DEPTH_MM)
    is_cavity &= attachment.is_skin & ~attachment.is_on_guide
    vertices[is_cavity] = warped[is_cavity]

    # Relaxation also reopens the triangles that the projection collapsed.
    averaging = build_neighbor_mean_matrix(template.triangles, len(vertices))
    is_free = ~attachment.is_on_guide
    for _ in range(RELAXATION_STEPS):
        vertices[is_free] = (vertices + averaging @ vertices)[is_free] / 2

    components = attachment.component_indices
    component_sizes = np.bincount(components, ~attachment.is_skin)
    for component in np.flatnonzero(component_sizes >= MIN_ELLIPSOID_VERTICES):
        is_member = components == component
        vertices[is_member] = _project_on_ellipsoid(warped[is_member])
    return replace(template, vertices=vertices, guide=built_in.vertices, levels=())


def reshape_template(generic: Template, vertices: Points, original: Template) -> Template:
    """Return `generic` with the (V, 3) `vertices`, and a guide and a UV layout computed from them.

    `original` only selects the projection: the one that its own layout is closer to.
    """
    assert generic.guide is not None
    vertices = vertices.astype(float)
    attachment = attach_to_guide(generic)
    on_guide = np.flatnonzero(attachment.is_on_guide)
    tree = KDTree(generic.vertices[on_guide])
    distances_mm, neighbors = tree.query(generic.guide, GUIDE_NEIGHBOR_COUNT)
    weights = 1 / (distances_mm + 0.1) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    displacements = (vertices - generic.vertices)[on_guide[neighbors]]
    guide = generic.guide + np.einsum("gn,gnd->gd", weights, displacements)

    graph = build_adjacency_matrix(get_directed_edges(generic.triangles), len(vertices))

    def compute_layout(points: Points, unwrap: str) -> Array:
        projection = project_vertices(points, unwrap)
        return unfold_projection(projection, graph, attachment.is_on_guide, attachment.is_skin)

    unwrap = min(
        ("face", "cylindrical"),
        key=lambda name: np.abs(compute_layout(original.vertices, name) - original.uv).mean(),
    )
    uv = limit_uv_density(compute_layout(vertices, unwrap), generic.map_size).astype(np.float32)
    texels = assign_texels(uv, generic.map_size)
    # Rounded as in the file, so that a resumed run computes with the same values.
    guide = guide.astype(np.float32).astype(float)
    return replace(generic, vertices=vertices, guide=guide, uv=uv, texels=texels)


def _project_on_ellipsoid(points: Points) -> Points:
    """Return (N, 3) `points` moved radially onto the ellipsoid of their second moments."""
    center = points.mean(axis=0)
    whitened, scales, axes = np.linalg.svd(points - center, full_matrices=False)
    radius = np.linalg.norm(whitened, axis=1).mean()
    return center + (radius * normalize_vectors(whitened) * scales) @ axes
