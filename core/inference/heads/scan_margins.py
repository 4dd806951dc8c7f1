"""Strips that give the cut lips and lids of a scan their thickness."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from core.inference.heads.generated_parts import create_generated_part
from core.inference.heads.scan_apertures import Aperture
from core.inference.heads.scan_cutting import Cut
from core.inference.heads.scan_view import FrontView
from core.mesh.colors import DEFAULT_COLOR
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.subdivide import triangulate_quads

CLEARANCE_MM = 1.0
PROBE_OFFSETS_MM = np.array([(0, y, 0) for y in (-1.5, -0.75, 0, 0.75, 1.5)])
"""The deeper rows stay behind the scan at these offsets, so that no triangle pierces a crease."""


@dataclass(frozen=True)
class MarginProfile:
    """The rows of a strip, from the cut backwards."""

    offsets_mm: tuple[tuple[float, float], ...]
    """Per row: the distance away from the opening, and the depth."""
    tints: tuple[tuple[float, float, float], ...]
    """Per row: factors on the skin's color."""
    color_distance_mm: float
    """The skin's color is sampled this far from the opening."""


LIP_PROFILE = MarginProfile(
    ((0, 0.01), (0, 1.6), (0.9, 3.4), (4, 5)),
    ((0.85, 0.8, 0.8), (0.8, 0.62, 0.62), (0.55, 0.38, 0.38), (0.3, 0.18, 0.18)),
    color_distance_mm=1.5,
)
LID_PROFILE = MarginProfile(
    ((0, 0.01), (0, 1.2), (0.3, 11)),
    ((0.85, 0.8, 0.8), (0.8, 0.65, 0.65), (0.5, 0.35, 0.35)),
    color_distance_mm=0.6,
)


def create_margin_strips(
    skin: Mesh, aperture: Aperture, cut: Cut, profile: MarginProfile, view: FrontView
) -> tuple[Mesh, Array]:
    """Return the strips behind both margins, and the skin vertex that each vertex follows."""
    row_count = len(profile.offsets_mm)
    away_mm, depths_mm = np.transpose(profile.offsets_mm)
    blocks = []
    vertex_count = 0
    for edges, margin, sign in zip(cut.skin_edges, aperture.margins, (1, -1), strict=True):
        skin_indices, local_edges = np.unique(edges, return_inverse=True)
        points = skin.vertices[skin_indices]
        offsets = np.column_stack([0 * away_mm, sign * away_mm, -depths_mm])
        margin_colors = _sample_colors(
            np.add(margin, [0, sign * profile.color_distance_mm, 0]), view
        )
        colors = np.column_stack(
            [np.interp(points[:, 0], margin[:, 0], channel) for channel in margin_colors.T]
        )
        start, end = local_edges.reshape(-1, 2).T[..., None] * row_count + np.arange(row_count - 1)
        quads = np.stack([end, start, start + 1, end + 1], axis=2).reshape(-1, 4)
        vertices = points[:, None] + offsets
        probes = vertices[:, 2:] + PROBE_OFFSETS_MM[:, None, None]
        vertices[:, 2:, 2] -= view.compute_recessions(probes, CLEARANCE_MM).max(axis=0)
        blocks.append(
            (
                vertices.reshape(-1, 3),
                vertex_count + triangulate_quads(quads),
                (colors[:, None] * profile.tints).reshape(-1, 3).astype(np.uint8),
                skin_indices.repeat(row_count),
            )
        )
        vertex_count += row_count * len(points)
    vertices, triangles, colors, skin_indices = map(np.concatenate, zip(*blocks, strict=True))
    return create_generated_part(vertices, triangles, colors), skin_indices


def _sample_colors(points: Points, view: FrontView) -> Array:
    colors = view.get_colors(points)
    if colors is None:
        return np.tile(DEFAULT_COLOR, (len(points), 1))
    return gaussian_filter1d(np.where(np.isnan(colors), DEFAULT_COLOR, colors), 2, axis=0)
