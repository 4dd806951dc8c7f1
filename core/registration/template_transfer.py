"""Transfer a registration of the built-in template to a custom template."""

from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.spatial import KDTree

from core.mesh.align import fit_procrustes
from core.mesh.graph import build_adjacency_matrix, get_directed_edges
from core.mesh.mesh import Array, Points, Triangles
from core.mesh.normals import compute_area_vectors, compute_vertex_normals, normalize_vectors
from core.mesh.smoothing import HeatSmoother, factorize_matrix
from core.mesh.spatial_query import MeshQuery
from core.registration.correspondences import CorrespondenceFinder
from core.registration.refine import compute_normal_displacements, estimate_resolution_mm
from core.registration.skin_segmentation import SkinSegmentation
from core.template.guide_attachment import LIP_MARGIN_MM, MAX_GUIDE_DISTANCE_MM, MIN_SKIN_EXTENT_MM
from core.template.template import Template, get_built_in_template

MIN_CLEARANCE_MM = 4.0
MIN_ATTACHED_VERTICES = 50


class TemplateTransfer:
    """Attaches a mesh to its guide, which is the built-in template registered to that mesh.

    Visible facial skin takes the displacement of the closest guide point. Other vertices (eyeballs,
    inner lips, the back of the head) are interpolated harmonically.
    """

    def __init__(self, vertices: Points, triangles: Triangles, guide: Points) -> None:
        self.vertices = vertices
        self.guide = guide
        default_template = get_built_in_template()
        graph = build_adjacency_matrix(get_directed_edges(triangles), len(vertices)).astype(float)
        surface = MeshQuery(guide, default_template.triangles)
        closest = surface.find_closest_points(vertices)
        corners = default_template.triangles[closest.triangle_indices]
        row_offsets = np.arange(len(vertices) + 1) * 3
        self.from_guide = sparse.csr_array(
            (closest.barycentric_weights.ravel(), corners.ravel(), row_offsets),
            (len(vertices), len(guide)),
        )

        normals = compute_vertex_normals(vertices, triangles)
        cosines = np.sum(
            normals
            * normalize_vectors(compute_area_vectors(guide, default_template.triangles))[
                closest.triangle_indices
            ],
            1,
        )
        is_near = closest.distances < MAX_GUIDE_DISTANCE_MM
        normal_sign = 1 if cosines[is_near].sum() > 0 else -1
        self.triangles = triangles[:, ::normal_sign]
        clearances_mm = MeshQuery(vertices, triangles).cast_rays(
            vertices + 0.2 * normal_sign * normals, normal_sign * normals
        )[0]
        _, component_labels = connected_components(graph)
        min_corners = np.full((component_labels.max() + 1, 3), np.inf)
        max_corners = np.full((component_labels.max() + 1, 3), -np.inf)
        np.minimum.at(min_corners, component_labels, vertices)
        np.maximum.at(max_corners, component_labels, vertices)
        self.skin_mask: Array = (max_corners - min_corners).max(axis=1)[
            component_labels
        ] > MIN_SKIN_EXTENT_MM
        """(V,) false on small connected components, such as eyeballs and teeth."""
        self.face_mask: Array = (
            is_near
            & self.skin_mask
            & (normal_sign * cosines > 0.3)
            & ~(clearances_mm < MIN_CLEARANCE_MM)
        )

        # Within NEAR_LIPS_MM of the guide's lips, the closest point may lie on the wrong lip.
        is_attached = self.face_mask & (
            KDTree(guide[default_template.lips]).query(vertices)[0] > LIP_MARGIN_MM
        )
        self._attached_indices = np.flatnonzero(is_attached)
        self._free_indices = np.flatnonzero(~is_attached)
        if len(self._attached_indices) < MIN_ATTACHED_VERTICES:
            raise ValueError(
                f"its face has {len(self._attached_indices)} connected skin vertices; "
                f"expected at least {MIN_ATTACHED_VERTICES}"
            )
        self._nearest_attached = KDTree(vertices[is_attached]).query(vertices[~is_attached], 24)[1]
        free_laplacian = sparse.csr_array(laplacian(graph))[self._free_indices]
        self._coupling = free_laplacian[:, self._attached_indices]
        self._solver = factorize_matrix(
            free_laplacian[:, self._free_indices] + 1e-3 * sparse.eye_array(len(self._free_indices))
        )
        self._smoothers = {
            width_mm: HeatSmoother(vertices, triangles, width_mm) for width_mm in (1.2, 0.6)
        }

    def deform_mesh(self, registered: Points) -> Points:
        """Return the mesh's vertices under the deformation from the guide to `registered`."""
        transform = fit_procrustes(self.guide, registered, allow_scaling=True)
        displacements = self.from_guide @ (transform.invert()(registered) - self.guide)
        attached_displacements = displacements[self._attached_indices]
        right_hand_side = (
            1e-3 * attached_displacements[self._nearest_attached].mean(axis=1)
            - self._coupling @ attached_displacements
        )
        displacements[self._free_indices] = self._solver.solve(right_hand_side)
        return transform(self.vertices + displacements)

    def project_onto_scan(
        self,
        matcher: CorrespondenceFinder,
        vertices: Points,
        scanned: Array,
        skin: SkinSegmentation,
    ) -> Points:
        """Return `vertices` refined with scan detail finer than the built-in template's edges."""
        for width_mm in (1.2, 1.2, 0.6):
            if width_mm >= min(estimate_resolution_mm(skin), 1.2):
                displacements, weights = compute_normal_displacements(
                    matcher, vertices, self.triangles, 2.5
                )
                vertices = vertices + self._smoothers[width_mm].smooth_weighted(
                    displacements, weights * scanned, 0.15
                )
        return vertices


@lru_cache(maxsize=2)
def get_template_transfer(template: Template) -> TemplateTransfer:
    assert template.guide is not None
    return TemplateTransfer(template.vertices, template.triangles, template.guide)
