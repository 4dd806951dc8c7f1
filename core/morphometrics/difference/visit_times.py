"""Parse the times of visits: ISO dates, or numbers with an optional unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from core.errors import StudioError

DAYS_PER_UNIT = {"hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 30.4375, "years": 365.25}
UNIT_ABBREVIATIONS = {"hr": "hours", "wk": "weeks", "yr": "years"}
NUMBER_PATTERN = re.compile(r"([+-]?[0-9]{1,6}(?:[.,][0-9]+)?)\s*([a-z]*)")
DATE_PATTERN = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


@dataclass(frozen=True)
class VisitTimes:
    values: tuple[float, ...]
    """Dates become days since the first visit."""
    unit: str
    """A key of DAYS_PER_UNIT, `visit` for numbered visits, or empty for numbers without a unit."""
    first_date: str = ""
    """The date at time 0, if the times were dates."""


def parse_visit_times(texts: Sequence[str]) -> VisitTimes:
    """Parse `texts`, which are all like `2026-03-14`, all like `6 weeks`, or all plain numbers.

    A plain 0 may accompany numbers with a unit. Mixed units become days.
    """
    times = [_parse_time(text) for text in texts]
    dates = [time for time in times if isinstance(time, datetime)]
    if len(dates) == len(times):
        days = tuple((date - dates[0]) / timedelta(days=1) for date in dates)
        return VisitTimes(days, "days", texts[0].strip())
    numbers = [time for time in times if not isinstance(time, datetime)]
    units = {unit for value, unit in numbers if unit or value} or {""}
    if dates or ("" in units and len(units) > 1):
        raise StudioError(
            f"The times {', '.join(texts)} are of different kinds; expected only dates, "
            "only numbers with a unit, or only plain numbers."
        )
    if len(units) == 1:
        return VisitTimes(tuple(value for value, _ in numbers), units.pop())
    return VisitTimes(tuple(value * DAYS_PER_UNIT.get(unit, 0) for value, unit in numbers), "days")


def _parse_time(text: str) -> datetime | tuple[float, str]:
    """Return a date, or `(value, unit)`."""
    stripped = text.strip()
    if DATE_PATTERN.match(stripped):
        try:
            date = datetime.fromisoformat(stripped)
        except ValueError as error:
            raise StudioError(f"The time {text!r} is not a valid date: {error}.") from None
        return date if date.tzinfo else date.replace(tzinfo=UTC)
    if match := NUMBER_PATTERN.fullmatch(stripped.casefold()):
        value = float(match[1].replace(",", "."))
        if not match[2]:
            return value, ""
        prefix = UNIT_ABBREVIATIONS.get(match[2].removesuffix("s"), match[2])
        for unit in DAYS_PER_UNIT:
            if unit.startswith(prefix):
                return value, unit
    raise StudioError(
        f"The time {text!r} is not recognised; expected a date like 2026-03-14, "
        f"or a number with an optional unit: {', '.join(DAYS_PER_UNIT)}."
    )
