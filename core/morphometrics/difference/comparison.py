"""Everything that a comparison's report and exports show."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.editing.comparison_settings import WHOLE_FACE, ComparisonSettings, PaintedRegions
from core.errors import StudioError
from core.mesh.mesh import Array
from core.morphometrics.difference.colors import fit_color_scale_mm
from core.morphometrics.difference.masks import (
    NAMED_REGIONS,
    find_template_indices,
    get_named_region_masks,
)
from core.morphometrics.difference.profiles import ProfilePair, compute_profiles
from core.morphometrics.difference.regions import (
    RegionChange,
    create_painted_masks,
    find_peak_index,
    measure_regions,
)
from core.morphometrics.difference.result import SurfaceDifference
from core.morphometrics.difference.visits import VisitSeries


@dataclass(frozen=True, eq=False)
class Comparison:
    before_name: str
    after_name: str
    difference: SurfaceDifference
    color_scale_mm: float
    is_scale_fixed: bool
    regions: list[RegionChange]
    """The named regions, and then the painted ones."""
    painted_masks: dict[str, Array]
    profiles: list[ProfilePair]
    note_indices: list[int]
    """The vertices whose distances the user noted."""
    series: VisitSeries | None
    plotted_regions: list[str]
    """The regions whose change is plotted over the visits."""


def check_measured_region(name: str, painted: PaintedRegions) -> None:
    names = [*NAMED_REGIONS, *painted.measured]
    if name not in names:
        raise StudioError(f"There is no region {name!r}; use one of {', '.join(names)}.")


def list_plotted_regions(settings: ComparisonSettings) -> list[str]:
    """Return the measured region, followed by the painted ones if that is the whole face."""
    painted_names = settings.painted.measured if settings.measured_region == WHOLE_FACE else []
    return [settings.measured_region, *painted_names]


def create_comparison(
    names: Sequence[str],
    difference: SurfaceDifference,
    settings: ComparisonSettings,
    series: VisitSeries | None = None,
) -> Comparison:
    """`names` are those of the earlier and the later scan of `difference`.

    The profiles pass through the last note, or else the measured region's largest change.
    """
    check_measured_region(settings.measured_region, settings.painted)
    template = difference.registration.template
    painted_masks = create_painted_masks(settings.painted, template)
    masks = get_named_region_masks(template) | painted_masks
    profile_index = find_peak_index(difference, masks[settings.measured_region])
    note_indices = []
    if settings.note_indices:
        note_indices = find_template_indices(template)[list(settings.note_indices)].tolist()
        profile_index = note_indices[-1]
    visit_differences = series.list_differences() if series else []
    fitted_scale_mm = fit_color_scale_mm([difference, *visit_differences])
    return Comparison(
        before_name=names[0],
        after_name=names[1],
        difference=difference,
        color_scale_mm=settings.color_scale_mm or fitted_scale_mm,
        is_scale_fixed=settings.color_scale_mm is not None,
        regions=list(measure_regions(difference, painted_masks).values()),
        painted_masks=painted_masks,
        profiles=compute_profiles(difference, profile_index),
        note_indices=note_indices,
        series=series,
        plotted_regions=list_plotted_regions(settings),
    )
