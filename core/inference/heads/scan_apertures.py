"""The openings of a scanned face: the mouth between its lips, and each eye between its lids."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from core.inference.heads.scan_binding import compute_falloff
from core.inference.heads.scan_seams import compute_lip_insets, compute_seam_offsets
from core.inference.heads.scan_view import FrontView
from core.mesh.mesh import Array, Points, Scalars
from core.registration.eyelids import CLOSED_EYE_MM, EYE_CORNERS, LOWER_LIDS, UPPER_LIDS
from core.template.template import get_built_in_template

COLUMN_COUNT = 48
CLOSED_LIPS_MM = 1.5
LID_INSET_FRACTION = 0.07
"""The landmarks lie on the lids' skin; the eyeball starts this fraction of the opening inside."""
DEPTH_RANGE_MM = (-30.0, 6.0)
"""An aperture includes the surface this far behind and in front of its margins."""
CLEARANCE_MM = 0.4
SEALING_RANGE_MM = (0.6, 2.0)
MAX_MARGIN_OFFSET_MM = 5.0
UPPER_TEETH_HEIGHT_MM = 9.0
MIN_JAW_GAP_MM = 15.0
"""Lips that are closer show only the upper teeth."""


class Region(IntEnum):
    """From top to bottom; the interior is the scanned eyeball, or the scanned teeth and tongue."""

    UPPER_SKIN = 0
    UPPER_INTERIOR = 1
    LOWER_INTERIOR = 2
    LOWER_SKIN = 3


@dataclass(frozen=True, eq=False)
class Aperture:
    margins: Array
    """(2, C, 3) the upper and the lower margin on the scan, by increasing x between the corners."""
    margin_matrix: sparse.csr_array
    """(2C, V) gives the margins' displacements from the face's."""
    is_closed: bool
    """If so, both margins are one seam."""
    has_jaw: bool

    def sample_margins(self, face_values: Points) -> Array:
        """Return (2, C, 3) samples of the face's (V, 3) positions or displacements."""
        return (self.margin_matrix @ face_values).reshape(self.margins.shape)

    def move_margins(self, face_displacements: Points) -> Array:
        """Return displaced margins that do not cross, and that leave no hairline gap in a seam."""
        margins = self.margins + self.sample_margins(face_displacements)
        gaps_mm = margins[0, :, 1] - margins[1, :, 1]
        closures = compute_falloff(gaps_mm, *SEALING_RANGE_MM) if self.is_closed else gaps_mm < 0
        return margins + closures[:, None] * (margins.mean(axis=0) - margins)

    def compute_distances(self, points: Array) -> Array:
        """Return the distances in mm of (..., 3) `points` from the aperture; 0 inside."""
        insets, margin_depths = locate_between_margins(self.margins, points)
        depths = points[..., 2] - margin_depths
        return np.hypot(insets.clip(max=0), depths - depths.clip(*DEPTH_RANGE_MM))

    def compute_levels(self, points: Points) -> Array:
        """Return (N, 3) heights of `points` above the three boundaries between the regions."""
        upper, lower = (interpolate_margin(margin, points[:, 0], 1) for margin in self.margins)
        max_gap_mm = np.subtract(*self.margins[..., 1]).max()
        shows_jaw = self.has_jaw and max_gap_mm > MIN_JAW_GAP_MM
        lower_height = shows_jaw * (upper - lower - UPPER_TEETH_HEIGHT_MM).clip(0) / 2
        return points[:, 1:2] - np.column_stack([upper, lower + lower_height, lower])


def classify_levels(levels: Array) -> Array:
    """Return the Region for each (..., 3) of `Aperture.compute_levels`."""
    return (levels < 0).sum(axis=-1)


def interpolate_margin(margin: Points, x: Array, axis: int) -> Array:
    return np.interp(x, margin[:, 0], margin[:, axis])


def locate_between_margins(margins: Array, points: Array) -> tuple[Array, Array]:
    """Return how many mm `points` lie inside `margins` from the front, and the margins' z there."""
    x = points[..., 0]
    y = points[..., 1]
    upper_y, lower_y = (interpolate_margin(margin, x, 1) for margin in margins)
    upper_z, lower_z = (interpolate_margin(margin, x, 2) for margin in margins)
    insets = np.minimum(upper_y - y, y - lower_y)
    overhangs = np.abs(x - x.clip(margins[0, 0, 0], margins[0, -1, 0]))
    heights = ((y - lower_y) / np.maximum(upper_y - lower_y, 1e-6)).clip(0, 1)
    return (
        np.where(overhangs > 0, -np.hypot(insets, overhangs), insets),
        lower_z + heights * (upper_z - lower_z),
    )


def limit_depths(points: Points, margins: Array) -> Points:
    """Return `points`, moved back in z where `margins` or the skin around them could touch."""
    insets_mm, margin_depths = locate_between_margins(margins, points)
    limits = margin_depths + insets_mm - CLEARANCE_MM
    return np.column_stack([points[:, :2], np.minimum(points[:, 2], limits)])


def build_interpolation_matrix(knots: Scalars, x: Scalars) -> sparse.csr_array:
    """Return the (len(x), len(knots)) matrix of linear interpolation, constant beyond the ends."""
    positions = np.interp(x, np.maximum.accumulate(knots), np.arange(len(knots)))
    starts = positions.astype(int).clip(max=len(knots) - 2)
    weights = np.column_stack([starts + 1 - positions, positions - starts])
    columns = np.column_stack([starts, starts + 1])
    return sparse.csr_array(
        (weights.ravel(), columns.ravel(), 2 * np.arange(len(x) + 1)), (len(x), len(knots))
    )


def find_mouth_aperture(face_vertices: Points, view: FrontView) -> Aperture:
    template = get_built_in_template()
    loop = np.roll(template.lips, -template.vertices[template.lips, 0].argmin())
    corner_index = template.vertices[loop, 0].argmax()
    paths = [loop[: corner_index + 1], np.append(loop[0], loop[: corner_index - 1 : -1])]
    paths.sort(key=lambda path: template.landmarks[62] not in path)
    x = np.linspace(face_vertices[loop[0], 0], face_vertices[loop[corner_index], 0], COLUMN_COUNT)
    selection = sparse.eye_array(len(face_vertices), format="csr")
    matrix = sparse.vstack(
        [build_interpolation_matrix(face_vertices[path, 0], x) @ selection[path] for path in paths]
    )
    return _create_aperture(matrix.tocsr(), face_vertices, view, CLOSED_LIPS_MM, has_jaw=True)


def find_eye_aperture(face_vertices: Points, view: FrontView, eye_index: int) -> Aperture:
    """`eye_index` is 0 for the right eye and 1 for the left."""
    template = get_built_in_template()
    first, last = EYE_CORNERS[eye_index]
    selection = sparse.eye_array(len(face_vertices), format="csr")
    lids = []
    for middle in (UPPER_LIDS[eye_index], LOWER_LIDS[eye_index]):
        path = template.landmarks[[first, *middle, last]]
        knots = template.vertices[path, 0]
        weights = CubicSpline(knots, np.eye(len(path)))(
            np.linspace(knots[0], knots[-1], COLUMN_COUNT)
        )
        lids.append(sparse.csr_array(weights) @ selection[path])
    upper, lower = lids
    inset = LID_INSET_FRACTION * (upper - lower)
    matrix = sparse.vstack([upper - inset, lower + inset], format="csr")
    return _create_aperture(matrix, face_vertices, view, CLOSED_EYE_MM, has_jaw=False)


def _create_aperture(
    matrix: sparse.csr_array,
    face_vertices: Points,
    view: FrontView,
    closed_gap_mm: float,
    has_jaw: bool,
) -> Aperture:
    margins = (matrix @ face_vertices).reshape(2, COLUMN_COUNT, 3)
    middle = margins.mean(axis=0)
    gaps_mm = margins[0, :, 1] - margins[1, :, 1]
    is_closed = bool(np.quantile(gaps_mm, 0.75) < closed_gap_mm)
    margins[:, (gaps_mm <= 0) | is_closed] = middle[(gaps_mm <= 0) | is_closed]
    if is_closed:
        margins[..., 1] += compute_seam_offsets(middle, view)
    elif has_jaw:
        max_insets_mm = gaps_mm.clip(0) / 4
        margins[0, :, 1] -= compute_lip_insets(margins[0], -1, view).clip(max=max_insets_mm)
        margins[1, :, 1] += compute_lip_insets(margins[1], 1, view).clip(max=max_insets_mm)
    offsets_mm = view.get_depths(margins) - margins[..., 2]
    # Other hits are on hair or glasses, or pass through a hole.
    offsets_mm = np.where(np.abs(offsets_mm) < MAX_MARGIN_OFFSET_MM, offsets_mm, 0)
    margins[..., 2] += gaussian_filter1d(offsets_mm, 1.5, axis=1)
    return Aperture(margins, matrix, is_closed, has_jaw)
