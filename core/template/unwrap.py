"""Compute a UV layout for any upright face mesh: open, closed or with several components."""

import numpy as np
import scipy
from scipy import sparse
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import splu

from core.mesh.mesh import Array, Points
from core.mesh.normals import normalize_vectors
from core.template.uv_layout import fit_to_square

MAX_TEXEL_OCCUPANCY = 0.9
"""The maximum ratio of a template's vertex count to its map's texel count."""
AXIS_Z_MM = -70.0
FACE_RADIUS_MM = 70.0
SEAM_EDGE_LENGTH_MM = 20.0
"""An edge at least this long in the projection crosses the seam behind the head."""


def project_vertices(vertices: Points, unwrap: str) -> Array:
    """Return a (V, 2) projection in mm: `cylindrical`, or azimuthal equal-area for `face`."""
    x, y, z = (vertices - [0, 0, AXIS_Z_MM]).T
    if unwrap == "cylindrical":
        return np.stack([np.arctan2(x, z) * np.median(np.hypot(x, z)), y], axis=1)
    direction = normalize_vectors(np.stack([x, y, z], axis=1))
    return -AXIS_Z_MM * direction[:, :2] * np.sqrt(2 / (1.001 + direction[:, 2:]))


def unfold_projection(
    projection: Array, graph: sparse.csr_array, is_visible: Array, is_skin: Array
) -> Array:
    """Return (V, 2) UVs in the unit square, by Laplacian smoothing of the (V, 2) `projection`.

    Smoothing removes fold-overs. Within FACE_RADIUS_MM, only `is_visible` vertices are strongly
    anchored to the projection. Components outside `is_skin` move to the square's corners.
    """
    is_anchored = is_visible | (np.hypot(*projection.T) > FACE_RADIUS_MM)
    anchor_weights = sparse.diags_array(np.where(is_anchored, 0.3, 0.002))
    edge_starts, edge_ends = graph.nonzero()
    is_uncut = np.hypot(*(projection[edge_starts] - projection[edge_ends]).T) < SEAM_EDGE_LENGTH_MM
    cut_graph = sparse.csr_array((1.0 * is_uncut, (edge_starts, edge_ends)), graph.shape)
    solver = splu(sparse.csc_array(laplacian(cut_graph) + anchor_weights))
    uv = solver.solve(anchor_weights @ projection)
    uv[is_skin] = fit_to_square(uv[is_skin])
    x, y = projection.T
    for is_right in (False, True):
        for is_bottom in (False, True):
            mask = ~is_skin & ((x > 0) == is_right) & ((y < 0) == is_bottom)
            if mask.sum() > 1:
                corner = np.array([is_right, is_bottom])
                uv[mask] = 0.12 * fit_to_square(projection[mask]) + 0.88 * corner
    return np.nan_to_num(uv, nan=0.5).clip(0, 1)


def limit_uv_density(uv: Array, size: int) -> Array:
    """Return `uv` with dense regions expanded to about one texel per vertex of a `size`² map.

    Points descend the potential whose Laplacian is the excess density, as in a cartogram.
    """
    max_density = max(0.8, min(0.97, len(uv) / size**2 + 0.08))
    axis_eigenvalues = 2 - 2 * np.cos(np.pi * np.arange(size) / size)
    eigenvalues = np.maximum(axis_eigenvalues + axis_eigenvalues[:, None], 1e-12)
    positions = uv.T * size + np.random.default_rng(0).normal(0, 0.05, uv.T.shape)
    for _ in range(150):
        counts = np.histogramdd(positions.T.clip(0, size), size, [(0, size)] * 2)[0]
        density = gaussian_filter(counts, 1.2)
        excess = (density - max_density).clip(0)
        if excess.sum() < 0.004 * len(uv):
            break
        source = excess - excess.mean()
        potential = scipy.fft.idctn(scipy.fft.dctn(source) / eigenvalues * (eigenvalues > 1e-12))
        flow = [-gradient / np.maximum(density, max_density) for gradient in np.gradient(potential)]
        step = np.stack(
            [map_coordinates(axis, positions - 0.5, order=1, mode="nearest") for axis in flow]
        )
        positions = positions + step * min(0.8, 2 / np.abs(step).max())
    return positions.T.clip(0, size) / size
