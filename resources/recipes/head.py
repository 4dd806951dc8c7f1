"""anny's CC0 head as a closed quad cage, from which the template and the population derive."""

from collections import defaultdict

import anny
import numpy as np
import torch
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from core.mesh.mesh import Array, Points

SKIN_VERTEX_COUNT = 4200  # the tongue and the eyeballs follow these
# One edge of each edge loop that we cut along, in anny's numbering, on the subject's left.
EYE_RIM = (3061, 3060)
NOSTRIL_RIM = (2452, 2466)
MOUTH_RIM = (535, 534)
LIP_LINE = (418, 433)
# For eyes, nostrils and mouth: a cap's row count, and its bulge relative to the opening's height.
CAPS = [(2, 0.22), (2, 0.22), (2, 0.0), (2, 0.0), (3, -0.4)]
LIP_GAP_MM = -0.1  # subdivision opens the lips a little again
ORIGIN_MM = np.array([0, 675, 120])
# The face ends where z falls below this curve of y: under the chin, before the ears, hairline.
FACE_BORDER = CubicSpline([-95, -70, -40, 0, 35, 65, 88], [-12, -37, -51, -56, -48, -27, 2])


def trace_edge_loop(quads: Array, start_edge: tuple[int, int]) -> Array:
    """Return the vertex indices of the closed edge loop that contains `start_edge`."""
    neighbors: dict[int, set[int]] = defaultdict(set)
    same_quad_successors: dict[tuple[int, int], set[int]] = defaultdict(set)
    for quad in quads:
        for a, b, c in zip(np.roll(quad, 1), quad, np.roll(quad, -1), strict=True):
            neighbors[b] |= {a, c}
            same_quad_successors[a, b].add(c)
            same_quad_successors[c, b].add(a)
    loop = list(start_edge)
    while loop[-1] != loop[0]:
        (next_vertex,) = neighbors[loop[-1]] - same_quad_successors[loop[-2], loop[-1]] - {loop[-2]}
        loop.append(next_vertex)
    return np.array(loop[:-1])


def select_largest_component(quads: Array, loops: list[Array]) -> Array:
    """Return a (Q,) mask of the largest component after cutting the mesh along `loops`."""
    is_off_loop = ~np.isin(quads, np.concatenate(loops))
    incidence = sparse.csr_array(
        (np.ones(is_off_loop.sum()), (is_off_loop.nonzero()[0], quads[is_off_loop]))
    )
    _, component_indices = connected_components(incidence @ incidence.T)
    return np.asarray(component_indices == np.bincount(component_indices).argmax())


def create_cap_grid(rim: Array, row_count: int) -> Array:
    """Return a grid of vertex indices with `rim` on its boundary and -1 in its interior."""
    column_count = len(rim) // 2 - row_count
    grid = np.full((row_count + 1, column_count + 1), -1)
    top, right, bottom, left = np.split(rim, np.cumsum([column_count, row_count, column_count]))
    grid[0, :-1] = top
    grid[:-1, -1] = right
    grid[-1, :0:-1] = bottom
    grid[:0:-1, 0] = left
    return grid


class HeadCage:
    """The cage, with caps that replace the eye sockets, the nostrils and the mouth's interior."""

    def __init__(self) -> None:
        self.model = anny.Anny(
            rig="makehuman-head",
            topology="head",
            local_changes="all",
            facial_actions="all",
            phenotypes="all",
        )
        rest = self._compute_skin_vertices()[0]
        quads = self._extract_skin_quads()
        mirror_indices = KDTree(rest).query(rest * [-1, 1, 1])[1]
        eye = trace_edge_loop(quads, EYE_RIM)
        nostril = trace_edge_loop(quads, NOSTRIL_RIM)
        mouth = trace_edge_loop(quads, MOUTH_RIM)
        lips = trace_edge_loop(quads, LIP_LINE)
        # A rim starts at a corner of its cap. The mouth's cap is centred on the midline.
        eye = np.roll(eye, -1 - rest[eye, 0].argmin())
        nostril = np.roll(nostril, -1 - rest[nostril, 0].argmin())
        mouth = np.roll(mouth, 8 - np.abs(rest[mouth, 0]).argmin())
        rims = [eye, mirror_indices[eye], nostril, mirror_indices[nostril], mouth]
        quads = quads[select_largest_component(quads, rims)]
        directed_edges = {
            (a, b) for quad in quads for a, b in zip(quad, np.roll(quad, -1), strict=True)
        }
        quad_blocks = [quads]
        caps: list[tuple[int, int, float, float]] = []
        for rim, (row_count, bulge) in zip(rims, CAPS, strict=True):
            grid = create_cap_grid(rim, row_count)
            for row, column in np.argwhere(grid < 0):
                grid[row, column] = SKIN_VERTEX_COUNT + len(caps)
                caps.append((grid[0, column], grid[-1, column], row / row_count, bulge))
            cap = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2)
            winding = -1 if (rim[0], rim[1]) in directed_edges else 1
            quad_blocks.append(cap.reshape(-1, 4)[:, ::winding])
        self._caps = [np.array(column) for column in zip(*caps, strict=True)]
        closed_quads = np.concatenate(quad_blocks)
        self._vertex_indices, compact_indices = np.unique(closed_quads, return_inverse=True)
        self.quads = compact_indices.reshape(-1, 4)
        self.is_outside_lips = select_largest_component(closed_quads, [lips])
        """(Q,) true for the quads that are not inside the mouth."""
        self.is_cap = self._vertex_indices >= SKIN_VERTEX_COUNT
        """(V,) true for the interior vertices of the caps."""
        self.is_outer_skin = np.isin(np.arange(len(self.is_cap)), self.quads[self.is_outside_lips])
        """(V,) true for the vertices that are not inside the mouth."""
        self.mouth_indices = np.searchsorted(self._vertex_indices, grid[1:-1, 1:-1].ravel())
        """Indices of the interior vertices of the mouth's cap."""
        self.lip_line_indices = np.searchsorted(self._vertex_indices, lips)
        """The edge loop along which the lips meet."""
        midline_indices = lips[np.abs(rest[lips, 0]) < 0.01]
        self._lip_indices = np.searchsorted(
            self._vertex_indices, midline_indices[rest[midline_indices, 1].argsort()]
        )
        self.rest_vertices = self.compute_shapes()[0]
        self.mirror_indices = KDTree(self.rest_vertices).query(self.rest_vertices * [-1, 1, 1])[1]

    def compute_shapes(self, **parameters: object) -> Array:
        """Return (N, V, 3) cages in mm. `parameters` are passed to anny's model."""
        skin = self._compute_skin_vertices(**parameters)
        top_indices, bottom_indices, row_fractions, bulge = self._caps
        span = skin[:, bottom_indices] - skin[:, top_indices]
        caps = skin[:, top_indices] + row_fractions[:, None] * span
        caps[..., 2] += bulge * np.abs(span[..., 1])
        return np.concatenate([skin, caps], axis=1)[:, self._vertex_indices]

    def compute_action_offsets(self, name: str) -> Points:
        """Return the (V, 3) offsets in mm of facial action `name` at full strength."""
        return self.compute_shapes(facial_actions={name: 1.0})[0] - self.rest_vertices

    def close_lips(self, shapes: Array) -> Array:
        """Return (N, V, 3) `shapes` with touching lips. MakeHuman's are 2 mm apart at rest."""
        closing = self.compute_action_offsets("mouthClose")
        lower, upper = self._lip_indices
        gaps_mm = shapes[:, upper, 1] - shapes[:, lower, 1] - LIP_GAP_MM
        return shapes + (gaps_mm / (closing[lower, 1] - closing[upper, 1]))[:, None, None] * closing

    def _compute_skin_vertices(self, **parameters: object) -> Array:
        with torch.no_grad():
            vertices_m = self.model(**parameters)["rest_vertices"].numpy()[:, :SKIN_VERTEX_COUNT]
        return vertices_m[..., [0, 2, 1]] * [1000, 1000, -1000] - ORIGIN_MM

    def _extract_skin_quads(self) -> Array:
        """Return (Q, 4) quads. anny stores each MakeHuman quad as two consecutive triangles."""
        quads = []
        for first, second in self.model.faces.numpy().reshape(-1, 2, 3).tolist():
            (unshared,) = set(first) - set(second)
            (opposite,) = set(second) - set(first)
            _, next_corner, previous_corner = np.roll(first, -first.index(unshared))
            quads.append([unshared, next_corner, opposite, previous_corner])
        return np.array([quad for quad in quads if max(quad) < SKIN_VERTEX_COUNT])


def compute_face_depth(points: Points) -> Array:
    """Return (N,) signed distances in mm along z from the face's border; positive on the face."""
    height = points[:, 1]
    return np.where(height > -100, points[:, 2] - FACE_BORDER(height.clip(-100, 100)), -100)
