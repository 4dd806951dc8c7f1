"""Signed differences between scanned surfaces: before and after, or a face and its mirror image."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from core.mesh.align import Transform
from core.mesh.mesh import Array, Points, Scalars
from core.morphometrics.anthropometry.face_surface import create_face_surface
from core.morphometrics.anthropometry.midsagittal import fit_midsagittal_frame
from core.template.template import REGIONS

if TYPE_CHECKING:
    from core.registration.result import Registration

STABLE_REGIONS = {
    "forehead and nose": ("forehead", "nose"),
    "forehead and eyes": ("forehead", "eyes"),
    "upper face": ("forehead", "eyes", "nose"),
    "lower face": ("cheeks", "mouth", "chin"),
    "whole face": REGIONS,
}
"""The template regions of each choice of stable region, on which two scans are aligned."""
PAINTED_STABLE_REGION = "painted"
AVERAGING_RADIUS_MM = 1.5


@dataclass(frozen=True, eq=False)
class SurfaceDifference:
    registration: "Registration"
    points: Points
    """(V, 3) on the first scan, in its registration's frame."""
    signed_mm: Scalars
    """(V,) positive where the second surface lies outside the first."""
    smoothed_mm: Scalars
    """(V,) `signed_mm` without the noise of single vertices."""
    prominences_mm: Scalars
    """(V,) the magnitude of `signed_mm` blurred over 5 mm, which locates a change's peak."""
    compared_mask: Array
    """(V,) True where both surfaces were scanned."""
    volumes_ml: Scalars
    """(V,) per-vertex signed volumes between the surfaces, interpolated across holes.

    They are 0 where the change is within the noise.
    """
    unfiltered_volumes_ml: Scalars
    """(V,) the same, including changes within the noise."""
    areas_mm2: Scalars
    """(V,) vertex areas on the first surface."""
    area_changes_mm2: Scalars
    """(V,) their increase on the second surface; meaningful only on `compared_mask`."""
    stable_mask: Array
    """(V,) the scanned vertices of the region on which the surfaces were aligned."""
    later_to_earlier: Transform
    """The rigid alignment, from the second surface's frame to the first's."""
    residual_mm: float
    """The median absolute distance on the stable region, after alignment."""
    generated: bool
    """Whether either surface is a model's output."""
    reason: str = ""
    """Why the result needs review; empty if `status` is `ok`."""
    stable_region: str = "whole face"
    """A key of STABLE_REGIONS, or PAINTED_STABLE_REGION."""
    later: "Registration | None" = None
    """None for a mirror image."""

    @property
    def status(self) -> str:
        return "review" if self.reason else "ok"

    @cached_property
    def to_midsagittal(self) -> Transform:
        """From the registration's frame to one whose x = 0 is its midsagittal plane."""
        first = self.registration
        surface = create_face_surface(first.template, first.vertices, first.scanned)
        return fit_midsagittal_frame(surface)[0]

    @property
    def volume_ml(self) -> float:
        return float(self.volumes_ml.sum())

    def sum_volumes_by_region(self) -> dict[str, float]:
        sums = np.bincount(self.registration.template.regions, self.volumes_ml, len(REGIONS))
        return dict(zip(REGIONS, sums.tolist(), strict=True))

    @property
    def mean_mm(self) -> float:
        """The area-weighted mean absolute distance over the compared vertices."""
        return float(
            np.average(
                np.abs(self.signed_mm), weights=self.registration.weights * self.compared_mask
            )
        )

    def compute_local_mean_mm(self, vertex_index: int) -> float | None:
        """Return the mean signed distance within AVERAGING_RADIUS_MM, which reduces scanner noise.

        Return None if the vertex was not compared.
        """
        if not self.compared_mask[vertex_index]:
            return None
        distances_mm = np.linalg.norm(self.points - self.points[vertex_index], axis=1)
        is_near = self.compared_mask & (distances_mm <= AVERAGING_RADIUS_MM)
        return float(self.signed_mm[is_near].mean())
