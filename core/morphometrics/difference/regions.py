"""Volume, area and height of the change within named and painted regions."""

from dataclasses import dataclass

import numpy as np

from core.editing.comparison_settings import PaintedRegions
from core.errors import StudioError
from core.mesh.mesh import Array
from core.morphometrics.difference.masks import (
    NAMED_REGIONS,
    create_painted_mask,
    get_named_region_masks,
)
from core.morphometrics.difference.result import SurfaceDifference
from core.template.template import Template

CHANGE_THRESHOLD_MM = 0.5
MIN_NOTABLE_VOLUME_ML = 0.05
MIN_PAINTED_COVERAGE = 0.9


@dataclass(frozen=True)
class RegionChange:
    """The values are None if no vertex of the region was compared."""

    name: str
    is_painted: bool
    coverage: float
    """The area fraction of the region that both scans show."""
    volume_ml: float | None = None
    """The region's part of `SurfaceDifference.volume_ml`: changes within the noise add nothing."""
    unfiltered_volume_ml: float | None = None
    """The volume between the scans over all of the region, whether or not it exceeds the noise."""
    area_mm2: float | None = None
    """Of the compared skin, in the earlier scan."""
    area_change_mm2: float | None = None
    changed_area_mm2: float | None = None
    """The area that moved by more than CHANGE_THRESHOLD_MM."""
    mean_change_mm: float | None = None
    """Signed, and weighted by area."""
    peak_change_mm: float | None = None
    """Signed: the smoothed distance at the center of the largest change."""

    @property
    def reason(self) -> str:
        """Why the values of a painted region need review, or an empty string."""
        if self.is_painted and self.coverage < MIN_PAINTED_COVERAGE:
            return f"only {self.coverage:.0%} of the region {self.name} is in both scans"
        return ""

    def format_values(self) -> list[str]:
        """Return one `quantity: value` text per line of a summary."""
        if self.volume_ml is None or self.unfiltered_volume_ml is None:
            return ["Not in both scans"]
        lines = [f"Change in volume: {self.volume_ml:+z.2f} mL"]
        if abs(self.unfiltered_volume_ml - self.volume_ml) > MIN_NOTABLE_VOLUME_ML:
            lines.append(f"Unfiltered volume: {self.unfiltered_volume_ml:+z.2f} mL")
        return [
            *lines,
            f"Largest change: {self.peak_change_mm:+z.2f} mm",
            f"Mean change: {self.mean_change_mm:+z.2f} mm",
            f"Area: {self.area_mm2:,.0f} mm²",
            f"Change in area: {self.area_change_mm2:+z,.0f} mm²",
            f"Moved over {CHANGE_THRESHOLD_MM} mm: {self.changed_area_mm2:,.0f} mm²",
            f"In both scans: {self.coverage:.0%}",
        ]


def check_painted_region_name(name: str) -> None:
    if not name.strip() or name.casefold() in NAMED_REGIONS:
        raise StudioError(
            f"A painted region cannot be called {name!r}; expected a name that is not empty "
            f"and none of: {', '.join(NAMED_REGIONS)}."
        )


def create_painted_masks(painted: PaintedRegions, template: Template) -> dict[str, Array]:
    """Return the (V,) mask of each painted region that is measured."""
    for name in painted.measured:
        check_painted_region_name(name)
    return {
        name: create_painted_mask(indices, template) for name, indices in painted.measured.items()
    }


def measure_regions(
    difference: SurfaceDifference, painted_masks: dict[str, Array]
) -> dict[str, RegionChange]:
    """Return the change in each of NAMED_REGIONS, and then in each of `painted_masks`."""
    masks = get_named_region_masks(difference.registration.template) | painted_masks
    return {name: measure_region(difference, name, mask) for name, mask in masks.items()}


def measure_region(difference: SurfaceDifference, name: str, mask: Array) -> RegionChange:
    is_painted = name not in NAMED_REGIONS
    is_measured = mask & difference.compared_mask
    areas_mm2 = difference.areas_mm2 * is_measured
    area_mm2 = float(areas_mm2.sum())
    if not area_mm2:
        return RegionChange(name, is_painted, coverage=0.0)
    is_changed = np.abs(difference.smoothed_mm) > CHANGE_THRESHOLD_MM
    return RegionChange(
        name,
        is_painted,
        coverage=area_mm2 / float(difference.areas_mm2[mask].sum()),
        volume_ml=float(difference.volumes_ml[mask].sum()),
        unfiltered_volume_ml=float(difference.unfiltered_volumes_ml[mask].sum()),
        area_mm2=area_mm2,
        area_change_mm2=float(difference.area_changes_mm2[is_measured].sum()),
        changed_area_mm2=float(areas_mm2[is_changed].sum()),
        mean_change_mm=float(areas_mm2 @ difference.signed_mm) / area_mm2,
        peak_change_mm=float(difference.smoothed_mm[find_peak_index(difference, mask)]),
    )


def find_peak_index(difference: SurfaceDifference, mask: Array) -> int:
    """Return the vertex of largest change in `mask`, or anywhere if none of it was compared."""
    is_measured = mask & difference.compared_mask
    candidates = is_measured if is_measured.any() else difference.compared_mask
    return int(np.where(candidates, difference.prominences_mm, -1).argmax())
