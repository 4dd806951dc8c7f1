"""A series of visits, each compared with one baseline scan."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from core.errors import StudioError
from core.mesh.mesh import Array
from core.morphometrics.difference.regions import RegionChange, measure_regions
from core.morphometrics.difference.result import SurfaceDifference
from core.morphometrics.difference.visit_times import VisitTimes, parse_visit_times


@dataclass(frozen=True, eq=False)
class Visit:
    name: str
    time_text: str
    """As the user gave it."""
    time: float
    """In the unit of the series."""
    difference: SurfaceDifference | None
    """From the baseline to this visit; None for the baseline."""
    regions: dict[str, RegionChange]
    """By name; empty for the baseline."""

    def get_review_reason(self, region_name: str) -> str:
        """Return why the values of one region need review, or an empty string."""
        if not self.difference:
            return ""
        return "; ".join(filter(None, [self.difference.reason, self.regions[region_name].reason]))


@dataclass(frozen=True, eq=False)
class VisitSeries:
    visits: list[Visit]
    """In order of time, including the baseline."""
    times: VisitTimes

    def list_differences(self) -> list[SurfaceDifference]:
        """Return those of all visits but the baseline, in order of time."""
        return [visit.difference for visit in self.visits if visit.difference]


def resolve_visit_times(time_texts: Sequence[str] | None, scan_count: int) -> VisitTimes:
    """Parse one time per scan, or number the visits from 1 if `time_texts` is None."""
    if time_texts is None:
        return VisitTimes(tuple(range(1, scan_count + 1)), "visit")
    if len(time_texts) != scan_count:
        raise StudioError(
            f"There are {len(time_texts)} times for {scan_count} scans; "
            "expected one per scan, beginning with the baseline's."
        )
    return parse_visit_times(time_texts)


def create_visit_series(
    names: Sequence[str],
    time_texts: Sequence[str] | None,
    differences: Sequence[SurfaceDifference],
    painted_masks: dict[str, Array],
) -> VisitSeries:
    """`names` and `time_texts` begin with the baseline, which has no entry in `differences`."""
    times = resolve_visit_times(time_texts, len(names))
    texts = time_texts or [str(number) for number in times.values]
    visits = [Visit(names[0], texts[0], times.values[0], None, {})]
    for index, difference in enumerate(differences, 1):
        regions = measure_regions(difference, painted_masks)
        visits.append(Visit(names[index], texts[index], times.values[index], difference, regions))
    return VisitSeries(sorted(visits, key=lambda visit: visit.time), times)


def number_repeated_names(names: Sequence[str]) -> list[str]:
    """Return `names` with ` (2)`, ` (3)` and so on appended to repetitions."""
    counts: Counter[str] = Counter()
    numbered_names = []
    for name in names:
        counts[name] += 1
        numbered_names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return numbered_names
