"""The multiresolution hierarchy of a template, for mesh convolutions (Ranjan et al. 2018)."""

from dataclasses import replace

from scipy.spatial import KDTree

from core.mesh.decimate import decimate_quadric
from core.mesh.spatial_query import MeshQuery
from core.template.template import MeshLevel, Template

LEVEL_COUNT = 4
DECIMATION_RATIO = 0.25
MIN_TRIANGLES = 24


def add_mesh_hierarchy(template: Template) -> Template:
    """Return `template` with LEVEL_COUNT successively decimated `levels`."""
    vertices = template.vertices
    triangles = template.triangles
    levels = []
    for _ in range(LEVEL_COUNT):
        keep_fraction = min(1, max(DECIMATION_RATIO, MIN_TRIANGLES / len(triangles)))
        coarse_vertices, triangles = decimate_quadric(vertices, triangles, keep_fraction)
        source_indices = KDTree(vertices).query(coarse_vertices)[1]
        closest = MeshQuery(coarse_vertices, triangles).find_closest_points(vertices)
        corner_indices = triangles[closest.triangle_indices]
        levels.append(
            MeshLevel(triangles, source_indices, corner_indices, closest.barycentric_weights)
        )
        vertices = coarse_vertices
    return replace(template, levels=tuple(levels))
