"""Teeth, gums and tongue behind the lips of a scan."""

from dataclasses import dataclass, replace

import numpy as np

from core.inference.heads.head_model import HeadPose, get_head_model
from core.inference.heads.mouth import MouthRig, compute_mouth_vertices
from core.inference.heads.scan_apertures import Aperture, limit_depths, locate_between_margins
from core.inference.heads.scan_view import FrontView
from core.mesh.mesh import Array, Mesh, Points

TEETH_CLEARANCE_MM = 0.8
CAVITY_CLEARANCE_MM = 2.5
MAX_RIGID_RECESSION_MM = 6.0
COVERED_DISTANCE_MM = 0.5
INCISOR_VERTEX_COUNT = 30
SKIN_OFFSETS_MM = np.array([-25, -15, 10, 15])
SKIN_RED_RANGE = (100, 230)
EXPOSURE_RANGE = (0.62, 1.0)
"""Factors on the teeth's color. The range is narrow, as dark skin is not always underexposed."""


@dataclass(frozen=True, eq=False)
class ScanMouth:
    aperture: Aperture
    rig: MouthRig
    offsets: dict[str, Points]
    """For each part of `rig`, the offsets that hide it behind the scan."""
    incisor_indices: Array
    """(2, N) the foremost vertices of the upper and the lower teeth."""
    scanned_points: Points
    """The scan's own vertices between the lips."""
    scanned_arch_indices: Array
    """For each of those, 0 if it follows the upper teeth and 1 if the lower."""

    def deform(
        self, face_vertices: Points, margins: Array, pose: HeadPose
    ) -> tuple[dict[str, Points], Points]:
        """Return the vertices of the rig's parts, and the new `scanned_points`."""
        vertices = compute_mouth_vertices(face_vertices, pose)
        scanned = self.scanned_points
        if len(scanned):
            scanned = self._move_scanned_points(vertices["teeth"], margins)
        return {name: part + self.offsets[name] for name, part in vertices.items()}, scanned

    def _move_scanned_points(self, teeth: Points, margins: Array) -> Points:
        """Return the points translated with the incisors, and behind any lip that covers them."""
        indices = self.incisor_indices
        translations = (teeth[indices] - self.rig.parts["teeth"].vertices[indices]).mean(axis=1)
        points = self.scanned_points + translations[self.scanned_arch_indices]
        insets_mm = locate_between_margins(margins, points)[0]
        rest_insets_mm = locate_between_margins(self.aperture.margins, self.scanned_points)[0]
        fractions = ((rest_insets_mm.clip(max=0) - insets_mm) / COVERED_DISTANCE_MM).clip(0, 1)
        return points + fractions[:, None] * (limit_depths(points, margins) - points)


def compute_hiding_offsets(
    rig: MouthRig, aperture: Aperture, face_vertices: Points, view: FrontView
) -> dict[str, Points]:
    """Return offsets that put the parts of `rig` behind the scan, with the cavity at its lips."""
    teeth = rig.parts["teeth"].vertices
    recessions_mm = view.compute_recessions(teeth, TEETH_CLEARANCE_MM)
    recessions_mm = recessions_mm.clip(min(recessions_mm.max(), MAX_RIGID_RECESSION_MM))
    offsets = {"teeth": recessions_mm[:, None] * [0, 0, -1]}

    cavity = rig.parts["mouth_cavity"].vertices
    face_margins = aperture.sample_margins(face_vertices)
    seam_offsets_mm = (aperture.margins - face_margins)[..., 1].mean(axis=0)
    shifts = np.interp(cavity[:, :1], face_margins[0, :, 0], seam_offsets_mm) * [0, 1, 0]
    recessions_mm = view.compute_recessions(cavity + shifts, CAVITY_CLEARANCE_MM)
    return offsets | {"mouth_cavity": shifts + recessions_mm[:, None] * [0, 0, -1]}


def create_mouth_parts(rig: MouthRig, aperture: Aperture, view: FrontView) -> dict[str, Mesh]:
    """Return the parts of `rig`, darkened for a scan whose skin around the lips is dark."""
    colors = view.get_colors(aperture.margins[0] + SKIN_OFFSETS_MM[:, None, None] * [0, 1, 0])
    if colors is None or np.isnan(colors).all():
        return dict(rig.parts)
    exposure = np.interp(np.nanquantile(colors[..., 0], 0.9), SKIN_RED_RANGE, EXPOSURE_RANGE)
    return {
        name: replace(part, colors=(exposure * np.asarray(part.colors)).astype(np.uint8))
        for name, part in rig.parts.items()
    }


def find_incisor_indices() -> Array:
    model = get_head_model()
    depths = model.teeth_vertices[:, 2]
    return np.stack(
        [
            np.where(model.teeth_is_lower == is_lower, -depths, np.inf).argsort()[
                :INCISOR_VERTEX_COUNT
            ]
            for is_lower in (False, True)
        ]
    )
