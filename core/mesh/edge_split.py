"""Split the edges of some triangles of a mesh, without changing its surface."""

from dataclasses import dataclass, replace

import numpy as np

from core.mesh.graph import get_directed_edges
from core.mesh.mesh import Array, Mesh, Texture, Triangles


@dataclass(frozen=True, eq=False)
class Refinement:
    """F triangles that subdivide selected triangles of a mesh. Indices are only ever appended."""

    vertices: Array
    """(N, D) positions, followed by any attributes to interpolate."""
    triangles: Triangles
    parent_indices: Array
    """(F,) the mesh's triangle that contains each triangle."""
    corner_weights: Array
    """(F, 3, 3) barycentric weights of each corner in that triangle."""
    source_indices: Array
    """The mesh's index of each of the leading, original vertices."""

    def get_edge_endpoints(self) -> tuple[Array, Array]:
        """Return the (F, 3, D) starts and ends of the edges; edge k starts at corner k."""
        corners = self.vertices[self.triangles]
        return corners, np.roll(corners, -1, axis=1)

    def get_merged_indices(self, mesh: Mesh) -> Array:
        """Return the (N,) indices of the vertices in the result of `merge_refinement`."""
        new_count = len(self.vertices) - len(self.source_indices)
        return np.append(self.source_indices, len(mesh.vertices) + np.arange(new_count))

    def append_values(self, mesh: Mesh, values: Array, interpolate: bool = True) -> Array:
        """Return per-vertex `values` of `mesh`, followed by those at the new vertices."""
        corner_indices = np.zeros(len(self.vertices), int)
        corner_indices[self.triangles.ravel()] = np.arange(self.triangles.size)
        rows, columns = np.divmod(corner_indices[len(self.source_indices) :], 3)
        weights = self.corner_weights[rows, columns]
        parent_values = values[mesh.triangles[self.parent_indices[rows]]]
        if interpolate:
            new_values = np.einsum("nc,nc...->n...", weights, parent_values)
        else:
            new_values = parent_values[np.arange(len(rows)), weights.argmax(axis=1)]
        return np.concatenate([values, new_values])


def create_refinement(mesh: Mesh, triangle_indices: Array) -> Refinement:
    source_indices, triangles = np.unique(mesh.triangles[triangle_indices], return_inverse=True)
    return Refinement(
        mesh.vertices[source_indices],
        triangles.reshape(-1, 3),
        triangle_indices,
        np.tile(np.eye(3), (len(triangle_indices), 1, 1)),
        source_indices,
    )


def split_edges(refinement: Refinement, fractions: Array) -> Refinement:
    """Return `refinement` with a vertex at (F, 3) `fractions` along each edge; NaN for none.

    Triangles that share an edge must agree on its split.
    """
    vertices = refinement.vertices
    is_split = ~np.isnan(fractions)
    starts, ends = get_directed_edges(refinement.triangles)[is_split.ravel()].T
    keys = np.minimum(starts, ends) * len(vertices) + np.maximum(starts, ends)
    _, first_indices, edge_indices = np.unique(keys, return_index=True, return_inverse=True)
    new_vertices = vertices[starts] + fractions[is_split][:, None] * (
        vertices[ends] - vertices[starts]
    )
    new_indices = np.full(fractions.shape, -1)
    new_indices[is_split] = len(vertices) + edge_indices
    vertices = np.concatenate([vertices, new_vertices[first_indices]])

    # Per corner: its vertex, the new vertex and the fraction of its edge, and its three weights.
    table = np.dstack([refinement.triangles, new_indices, fractions, refinement.corner_weights])
    parent_indices = refinement.parent_indices
    while len(rows := np.flatnonzero((table[..., 1] >= 0).any(axis=1))):
        corners = vertices[table[rows, :, 0].astype(int), :3]
        lengths = np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=2)
        longest = np.where(table[rows, :, 1] >= 0, lengths, -1).argmax(axis=1)
        start, end, apex = (table[rows, (longest + offset) % 3] for offset in range(3))
        middle = start + start[:, 2:3] * (end - start)
        middle[:, 0] = start[:, 1]
        middle[:, 1] = start[:, 1] = -1
        table[rows] = np.stack([start, middle, apex], axis=1)
        apex[:, 1] = -1
        table = np.concatenate([table, np.stack([middle, end, apex], axis=1)])
        parent_indices = np.append(parent_indices, parent_indices[rows])
    return Refinement(
        vertices,
        table[..., 0].astype(int),
        parent_indices,
        table[..., 3:],
        refinement.source_indices,
    )


def separate_corners(refinement: Refinement, labels: Array) -> tuple[Refinement, Array]:
    """Give a vertex one copy per distinct (F, 3) corner label; also return the vertices' labels."""
    label_count = labels.max(initial=0) + 1
    keys, key_indices = np.unique(refinement.triangles * label_count + labels, return_inverse=True)
    vertex_indices, key_labels = np.divmod(keys, label_count)
    is_copy = np.diff(vertex_indices, prepend=-1) == 0
    vertices = np.concatenate([refinement.vertices, refinement.vertices[vertex_indices[is_copy]]])
    vertex_indices[is_copy] = np.arange(len(refinement.vertices), len(vertices))
    vertex_labels = np.zeros(len(vertices), int)
    vertex_labels[vertex_indices] = key_labels
    triangles = vertex_indices[key_indices].reshape(-1, 3)
    return replace(refinement, vertices=vertices, triangles=triangles), vertex_labels


def merge_refinement(mesh: Mesh, refinement: Refinement) -> Mesh:
    """Return `mesh` with the refined triangles. Its vertices keep their indices."""
    parent_indices = refinement.parent_indices
    is_kept = np.ones(len(mesh.triangles), bool)
    is_kept[parent_indices] = False
    new_triangles = refinement.get_merged_indices(mesh)[refinement.triangles]
    colors = mesh.colors
    if colors is not None:
        colors = refinement.append_values(mesh, colors).round().astype(np.uint8)
    texture = mesh.texture
    if texture is not None:
        new_uv = refinement.corner_weights @ texture.corner_uv[parent_indices]
        corner_uv = np.concatenate([texture.corner_uv[is_kept], new_uv], dtype=np.float32)
        texture = Texture(texture.image, corner_uv)
    return Mesh(
        np.concatenate([mesh.vertices, refinement.vertices[len(refinement.source_indices) :, :3]]),
        np.concatenate([mesh.triangles[is_kept], new_triangles]),
        colors,
        texture,
        {
            name: refinement.append_values(mesh, values, interpolate=False)
            for name, values in mesh.values.items()
        },
    )
