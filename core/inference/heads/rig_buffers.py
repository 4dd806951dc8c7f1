"""The render buffers of a rig's parts, and their vertices and normals for any face."""

from typing import NamedTuple

import numpy as np
import scipy

from core.inference.heads.rig import HeadRig
from core.mesh.mesh import Array, Points
from core.mesh.normals import compute_area_vectors, normalize_vectors
from core.mesh.render_buffers import build_render_buffers

JOIN_TOLERANCE_MM = 1e-3


class PartPose(NamedTuple):
    """(N, 3) float32 arrays with one row per vertex of a part's render buffers."""

    vertices: Points
    normals: Points | None


class RigBuffers:
    """Normals are continuous across texture seams, and across parts whose vertices coincide."""

    def __init__(self, rig: HeadRig) -> None:
        self.rig = rig
        parts = {name: mesh for name, mesh in rig.parts.items() if len(mesh.vertices)}
        self.buffers = {name: build_render_buffers(mesh) for name, mesh in parts.items()}
        vertices = np.concatenate([mesh.vertices for mesh in parts.values()])
        vertex_counts = [len(mesh.vertices) for mesh in parts.values()]
        offsets = np.cumsum([0, *vertex_counts[:-1]])
        is_finite = np.isfinite(vertices).all(axis=1)
        finite_indices = np.where(is_finite, np.arange(len(vertices)), is_finite.argmax())
        self._source_indices = {
            name: buffers.gather_values(finite_indices[offset : offset + vertex_count])
            for (name, buffers), offset, vertex_count in zip(
                self.buffers.items(), offsets, vertex_counts, strict=True
            )
        }
        """By part, the index of each buffer vertex in the concatenated vertices of all parts."""
        triangles = np.concatenate(
            [mesh.triangles + offset for mesh, offset in zip(parts.values(), offsets, strict=True)]
        ).astype(np.int32)
        triangles = triangles[is_finite[triangles].all(axis=1)]
        self._triangles = np.asfortranarray(triangles)
        incidence = _create_indicator_matrix(
            triangles.ravel(),
            np.arange(len(triangles), dtype=np.int32).repeat(3),
            shape=(len(vertices), len(self._triangles)),
        )
        part_indices = np.repeat(np.arange(len(parts)), vertex_counts)
        self._normal_sum = _create_join_matrix(vertices, part_indices, is_finite) @ incidence
        self._normal_offsets = np.concatenate(
            [
                np.zeros_like(mesh.vertices) if mesh.normal_offsets is None else mesh.normal_offsets
                for mesh in parts.values()
            ],
            dtype=np.float32,
        )

    def compute_poses(self, face_vertices: Points) -> dict[str, PartPose]:
        """Return the pose of each part for (V, 3) `face_vertices` on the template."""
        deformed = self.rig.deform(face_vertices)
        vertices = np.concatenate([deformed[name] for name in self.buffers], dtype=np.float32)
        normal_sums = self._normal_sum @ compute_area_vectors(vertices, self._triangles)
        normals = normalize_vectors(normalize_vectors(normal_sums) + self._normal_offsets)
        return {
            name: PartPose(
                vertices.take(indices, axis=0),
                # A point cloud keeps the normals of its rest pose.
                self.buffers[name].normals
                if not len(self.rig.parts[name].triangles)
                else normals.take(indices, axis=0),
            )
            for name, indices in self._source_indices.items()
        }


def _create_indicator_matrix(
    rows: Array, columns: Array, shape: tuple[int, int]
) -> "scipy.sparse.csr_array":
    indices = (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))
    return scipy.sparse.csr_array((np.ones(len(rows), np.float32), indices), shape)


def _create_join_matrix(
    vertices: Points, part_indices: Array, is_finite: Array
) -> "scipy.sparse.csr_array":
    """Return the (V, V) matrix that adds to each vertex the coincident ones of other parts."""
    indices = np.flatnonzero(is_finite)
    tree = scipy.spatial.KDTree(vertices[indices], balanced_tree=False)
    pairs = indices[tree.query_pairs(JOIN_TOLERANCE_MM, output_type="ndarray")]
    first, second = pairs[part_indices[pairs[:, 0]] != part_indices[pairs[:, 1]]].T
    diagonal = np.arange(len(vertices))
    return _create_indicator_matrix(
        np.concatenate([diagonal, first, second]),
        np.concatenate([diagonal, second, first]),
        shape=(len(vertices), len(vertices)),
    )
