"""A rig that cuts a textured mesh into horizontal bands, which follow its vertices."""

import numpy as np

from core.mesh.mesh import Mesh, Texture


class SplitRig:
    def __init__(self, mesh, part_names):
        self.parts = {}
        self.vertex_indices = {}
        order = np.argsort(-mesh.vertices[mesh.triangles[:, 0], 1])
        for name, rows in zip(part_names, np.array_split(order, len(part_names)), strict=True):
            indices, triangles = np.unique(mesh.triangles[rows], return_inverse=True)
            texture = Texture(mesh.texture.image, mesh.texture.corner_uv[rows])
            self.parts[name] = Mesh(mesh.vertices[indices], triangles, texture=texture)
            self.vertex_indices[name] = indices

    def deform(self, face_vertices):
        return {name: face_vertices[indices] for name, indices in self.vertex_indices.items()}
