"""A face prior that uses no scan: the built-in population's modes on a template."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from core.mesh.mesh import Array
from core.mesh.normals import compute_vertex_normals
from core.models.pca import compute_modes
from core.models.protection.smooth_subspace import SmoothSubspace
from core.synthetic.population import get_built_in_population
from core.template.field_extension import FieldExtension
from core.template.guide_attachment import attach_to_guide
from core.template.template import Template, get_built_in_template

ACTION_DEVIATION = 0.25
"""The standard deviation of a facial action's strength."""
NORMAL_LENGTH_MM = 2.0
"""Weights normals against positions in the search for mirror vertices, to tell the lips apart."""


class FacePrior:
    """`template` holds no person's geometry. Faces are read at the (V,) `vertex_mask` only."""

    def __init__(self, template: Template, vertex_mask: Array) -> None:
        self.template = template
        self.vertex_mask = vertex_mask
        self._extension = FieldExtension(template.vertices, template.triangles, vertex_mask)
        self._subspace = SmoothSubspace(template.triangles, len(template.vertices))

    @cached_property
    def modes(self) -> Array:
        """(K, V, 3) in mm per standard deviation, and orthogonal over `vertex_mask`."""
        template = self.template
        population = get_built_in_population()
        head_modes = np.concatenate([population.identity, ACTION_DEVIATION * population.actions])
        subdivision = get_built_in_template().subdivision
        fields = np.empty((len(head_modes), *template.vertices.shape), np.float32)
        if template.guide is None:
            for field, mode in zip(fields, head_modes, strict=True):
                field[:] = subdivision @ mode
        else:
            attachment = attach_to_guide(template)
            extension = FieldExtension(
                template.vertices, template.triangles, attachment.is_constrained
            )
            for field, mode in zip(fields, head_modes, strict=True):
                field[:] = extension.extend_field(
                    attachment.interpolation_matrix @ (subdivision @ mode)
                )
        return compute_modes(fields, len(fields), fields[:, self.vertex_mask])

    @cached_property
    def mirror_indices(self) -> Array:
        """(V,) the vertex nearest to each vertex's reflection in the plane x = 0."""
        vertices = self.template.vertices
        normals = compute_vertex_normals(vertices, self.template.triangles)
        points = np.hstack([vertices, NORMAL_LENGTH_MM * normals])
        return KDTree(points).query(points * [-1, 1, 1, -1, 1, 1])[1]

    def extend_field(self, field: Array) -> Array:
        """Return the (V, 3) `field` with its values outside `vertex_mask` extrapolated."""
        return self._extension.extend_field(field)

    def project_on_modes(self, fields: Array) -> Array:
        """Return the part of (N, V, 3) `fields` that lies in the span of `modes`."""
        modes = self.modes.reshape(len(self.modes), -1)
        masked_fields = (fields * self.vertex_mask[:, None]).reshape(len(fields), -1)
        return ((masked_fields @ modes.T / self._mode_variances) @ modes).reshape(fields.shape)

    def remove_detail(self, fields: Array) -> Array:
        """Return (N, V, 3) `fields` with their residual beyond `modes` smoothed.

        Values outside `vertex_mask` are not read, since they come from the user's template mesh.
        """
        smoothed = self.project_on_modes(fields)
        for result, field in zip(smoothed, fields, strict=True):
            result += self._subspace.project_field(self.extend_field(field - result))
        return smoothed

    @cached_property
    def _mode_variances(self) -> Array:
        return (np.einsum("kvd,kvd->kv", self.modes, self.modes) @ self.vertex_mask).clip(1e-9)
