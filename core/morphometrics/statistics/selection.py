"""Narrow a list of scans step by step, and record what each step leaves out."""

from collections import defaultdict
from collections.abc import Sequence

from core.datasets.columns import Column, find_column, format_value
from core.datasets.subject_attributes import normalize_category
from core.errors import StudioError
from core.io.delimited_text import parse_number

MAX_LISTED_COUNT = 8


class ScanSelection:
    def __init__(self, scan_count: int) -> None:
        self.indices = list(range(scan_count))
        self.notes: list[str] = []

    def keep_scans(self, is_kept: Sequence[bool], reason: str) -> None:
        """`is_kept` has a value for every scan. `reason` completes "Left out: 2 scans ..."."""
        kept = [index for index in self.indices if is_kept[index]]
        if dropped_count := len(self.indices) - len(kept):
            self.notes.append(f"Left out: {format_count(dropped_count, 'scan')} {reason}.")
        self.indices = kept

    def apply_filters(self, columns: dict[str, Column], filters: Sequence[tuple[str, str]]) -> None:
        """Keep the scans that have one of the listed values in each of the listed columns."""
        accepted = defaultdict(list)
        for name, text in filters:
            column = find_column(columns, name)
            accepted[column.name].append(find_category(column, text))
        for name, categories in accepted.items():
            self.keep_scans(
                [format_value(value) in categories for value in columns[name].values],
                f"whose {name} is not {' or '.join(categories)}",
            )

    def require_scans(self, min_count: int) -> None:
        if len(self.indices) < min_count:
            found = format_count(len(self.indices), "scan")
            message = f"The analysis has {found}; expected at least {min_count}."
            raise StudioError(" ".join([message, *self.notes]))


def find_category(column: Column, text: str) -> str:
    """Return the item of `column.categories` that a user's `text` denotes."""
    key = format_value(parse_number(text)) if column.is_numeric else normalize_category(text)
    categories = column.categories
    for category in categories:
        if normalize_category(category) == key:
            return category
    raise StudioError(
        f"No scan has the {column.name} {text!r}; expected one of {format_list(categories)}."
    )


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_list(items: Sequence[str]) -> str:
    return ", ".join(items[:MAX_LISTED_COUNT]) + ", ..." * (len(items) > MAX_LISTED_COUNT)
