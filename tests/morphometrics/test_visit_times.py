import pytest

from core.errors import StudioError
from core.morphometrics.difference.visit_times import parse_visit_times


@pytest.mark.parametrize(
    ("texts", "expected_values", "expected_unit"),
    [
        (["2024-02-27", " 2024-03-01 ", "2024-02-26T12:00"], [0, 3, -0.5], "days"),
        (["2026-01-01 10:00+02:00", "2026-01-01 14:00Z"], [0, 0.25], "days"),
        (["0", "6 weeks", "12wks", "1,5 W"], [0, 6, 12, 1.5], "weeks"),
        (["-1 day", "48h", "2 w", "1 yr"], [-1, 2, 14, 365.25], "days"),
        (["1", "2.5"], [1, 2.5], ""),
    ],
)
def test_times_are_parsed(texts, expected_values, expected_unit):
    times = parse_visit_times(texts)
    assert list(times.values) == pytest.approx(expected_values)
    assert times.unit == expected_unit


@pytest.mark.parametrize(
    ("texts", "expected_message"),
    [
        (["03/04/2026", "05/04/2026"], "'03/04/2026' is not recognised"),
        (["0", "5 minutes"], "'5 minutes' is not recognised"),
        (["0", "5 s"], "'5 s' is not recognised"),
        (["0", "nan"], "'nan' is not recognised"),
        (["2026-02-30", "2026-03-01"], "not a valid date"),
        (["2026-03-01", "6 weeks"], "different kinds"),
        (["3", "6 weeks"], "different kinds"),
    ],
)
def test_ambiguous_or_invalid_times_are_rejected(texts, expected_message):
    with pytest.raises(StudioError, match=expected_message):
        parse_visit_times(texts)
