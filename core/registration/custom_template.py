"""Create a template from a user's mesh, with landmarks, regions and a UV layout."""

from dataclasses import replace

import igl
import numpy as np
from scipy.spatial import KDTree

from core.errors import StudioError
from core.mesh.graph import build_adjacency_matrix, get_directed_edges
from core.mesh.mesh import Array, Mesh, Points, Triangles, get_finite_mask
from core.registration.register import RegistrationOptions, register
from core.registration.template_transfer import TemplateTransfer
from core.template.template import MAP_SIZES, Template, get_built_in_template
from core.template.unwrap import (
    MAX_TEXEL_OCCUPANCY,
    limit_uv_density,
    project_vertices,
    unfold_projection,
)
from core.template.uv_layout import assign_texels, fit_to_square


def create_template(
    mesh: Mesh | None, map_size: int | None = None, unwrap: str = "face", name: str = "the template"
) -> Template:
    """Return a template for `mesh`, or the built-in template if `mesh` is None.

    `map_size` defaults to 256 texels, or to 512 if the vertices do not fit in 256.
    """
    default_template = get_built_in_template()
    vertex_count = len((mesh or default_template).vertices)
    map_size = map_size or (256 if vertex_count <= MAX_TEXEL_OCCUPANCY * 256**2 else 512)
    if map_size not in MAP_SIZES or vertex_count > MAX_TEXEL_OCCUPANCY * map_size**2:
        max_vertex_count = int(MAX_TEXEL_OCCUPANCY * map_size**2)
        raise StudioError(
            f"{name} has {vertex_count:,} vertices, and a map of "
            f"{map_size} holds {max_vertex_count:,}."
        )
    if mesh is None or np.array_equal(mesh.triangles, default_template.triangles):
        if unwrap == "face" and map_size == default_template.map_size:
            return default_template
        uv = (
            default_template.uv
            if unwrap == "face"
            else fit_to_square(project_vertices(default_template.vertices, unwrap))
        )
        return _apply_uv_layout(default_template, uv, map_size)

    if not len(mesh.triangles) or not get_finite_mask(mesh.vertices).all():
        raise StudioError(f"{name} cannot be a template: it needs triangles and finite vertices.")
    guide = register(mesh, RegistrationOptions(), name=name)
    vertices = guide.to_scan.invert()(mesh.vertices)
    try:
        transfer = TemplateTransfer(vertices, mesh.triangles, guide.vertices)
    except ValueError as error:
        raise StudioError(f"{name} cannot be a template: {error}.") from error
    skin_indices = np.flatnonzero(transfer.skin_mask)
    graph = build_adjacency_matrix(get_directed_edges(mesh.triangles), vertex_count)
    uv = unfold_projection(
        project_vertices(vertices, unwrap), graph, transfer.face_mask, transfer.skin_mask
    )
    template = Template(
        vertices=vertices,
        triangles=mesh.triangles,
        uv=uv,
        texels=np.zeros(vertex_count, int),
        map_size=map_size,
        landmarks=skin_indices[KDTree(vertices[skin_indices]).query(guide.landmarks)[1]],
        regions=default_template.regions[KDTree(guide.vertices).query(vertices)[1]],
        lips=_find_mouth_boundary(vertices, mesh.triangles, guide.vertices[default_template.lips]),
        guide=guide.vertices,
    )
    return _apply_uv_layout(template, uv, map_size)


def _apply_uv_layout(template: Template, uv: Array, map_size: int) -> Template:
    uv = limit_uv_density(uv, map_size).astype(np.float32)
    return replace(template, uv=uv, texels=assign_texels(uv, map_size), map_size=map_size)


def _find_mouth_boundary(vertices: Points, triangles: Triangles, lips: Points) -> Array:
    """Return the vertex indices of the longest boundary loop within 15 mm of `lips`, if any."""
    lip_tree = KDTree(lips)
    loops = (np.array(loop) for loop in igl.boundary_loop_all(triangles))
    lip_loops = (loop for loop in loops if lip_tree.query(vertices[loop])[0].max() < 15)
    return max(lip_loops, key=len, default=np.zeros(0, int))
