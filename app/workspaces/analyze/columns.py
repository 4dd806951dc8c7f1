"""Select the columns that the workspace offers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.datasets.columns import Column

MAX_GROUP_COUNT = 30
MAX_CODE_COUNT = 5
"""A numeric column with more distinct values is a measurement, and is not offered as a filter."""
PREFERRED_COLUMNS = ("group", "diagnosis", "treatment", "visit")
SIZE_COLUMN = "centroid_size"
"""Every sample adds this column to those of its source."""
TECHNICAL_COLUMNS = ("quality", "status")
"""These describe the scan and not the subject, so they are tested only on request."""

type Filters = tuple[tuple[str, str], ...]


def count_values(column: "Column") -> int:
    return len(set(column.values) - {None})


def is_grouping(column: "Column") -> bool:
    """Return whether `column` has 2 to MAX_GROUP_COUNT values, of which at least one repeats."""
    known_count = len(column.values) - column.values.count(None)
    return 2 <= count_values(column) <= min(MAX_GROUP_COUNT, known_count - 1)


def list_testable_columns(columns: Mapping[str, "Column"]) -> list[str]:
    """Return the names of the columns that vary, except identifiers. The table's come first."""
    names = [
        name
        for name, column in columns.items()
        if name not in ("subject", SIZE_COLUMN)
        if (count_values(column) > 1 if column.is_numeric else is_grouping(column))
    ]
    return sorted(names, key=lambda name: (name in TECHNICAL_COLUMNS, name == "label"))


def select_default_column(columns: Mapping[str, "Column"]) -> str:
    """Return the name of the column to test first, or "" if the user has supplied none."""
    names = [name for name in list_testable_columns(columns) if name not in TECHNICAL_COLUMNS]
    preferred_names = [name for name in PREFERRED_COLUMNS if name in names]
    return next(iter(preferred_names + names), "")


def create_filter_labels(columns: Mapping[str, "Column"]) -> dict[Filters, str]:
    """Return the caption of each choice of scans, by its value of `AnalysisConfig.filters`."""
    labels: dict[Filters, str] = {(): "All scans"}
    for name, column in columns.items():
        if name == "subject" or not is_grouping(column):
            continue
        values = column.categories
        if column.is_numeric and len(values) > MAX_CODE_COUNT:
            continue
        pairs = [(name, value) for value in values]
        labels |= {(pair,): f"Only {name} = {pair[1]}" for pair in pairs}
        for excluded in pairs:
            others = tuple(pair for pair in pairs if pair != excluded)
            labels.setdefault(others, f"Without {name} = {excluded[1]}")
    return labels
