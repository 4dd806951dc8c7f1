"""Convert a table's other columns, such as age and sex, to numbers per subject."""

import math
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from core.datasets.name_tokens import get_subject_key
from core.datasets.subject_table import NAME_COLUMNS, Records
from core.errors import StudioError
from core.io.delimited_text import parse_number

MISSING_VALUE = r"|na|n/a|nan|null|unknown|[-\u2013\u2014?.]|#(?!\d).*"
TEXT_ID = r"0\d{2,}|#\d+"
SYNONYMS: list[dict[str, tuple[str, ...]]] = [
    {"f": ("female", "fem", "woman", "women", "w", "girl"), "m": ("male", "man", "men", "boy")},
    {"no": ("n", "false"), "yes": ("y", "true")},
    {"left": ("l",), "right": ("r",)},
]
"""A group applies to a column only if it covers all of the column's categories."""


@dataclass
class SubjectAttributes:
    by_subject: dict[str, dict[str, float]] = field(default_factory=dict)
    """By `get_subject_key`, then by the attribute's title."""
    warnings: list[str] = field(default_factory=list)
    """One for each column or value that is not used."""


def parse_attributes(records: Records, table_name: str) -> SubjectAttributes:
    """Return the numeric and two-category columns. A subject's numbers are averaged."""
    attributes = SubjectAttributes()
    for column in next(iter(records.values()), {}):
        if column in NAME_COLUMNS:
            continue
        title = column
        values, cells = parse_column(records, column, table_name)
        is_categorical = not values
        if is_categorical:
            categories = sorted(set(cells.values()))
            if len(categories) != 2:
                if any(row[column] for row in records.values()) or not column.startswith("#"):
                    attributes.warnings.append(
                        _format_unused_column_warning(column, categories, table_name)
                    )
                continue
            title = f"{column}: {' to '.join(categories)}"
            values = {line: float(categories.index(cell)) for line, cell in cells.items()}
        values_by_subject = defaultdict(list)
        for line, value in values.items():
            values_by_subject[get_subject_key(records[line]["subject"])].append(value)
        for subject, subject_values in values_by_subject.items():
            if is_categorical and len(set(subject_values)) > 1:
                attributes.warnings.append(
                    f"The {column} of subject {subject!r} is not used: its rows in {table_name} "
                    "disagree."
                )
            else:
                attributes.by_subject.setdefault(subject, {})[title] = fmean(subject_values)
    return attributes


def parse_column(
    records: Records, column: str, table_name: str
) -> tuple[dict[int, float], dict[int, str]]:
    """Return a column's numbers and its categories, by line. At most one of them has items."""
    texts = {line: normalize_category(record[column]) for line, record in records.items()}
    cells = {line: text for line, text in texts.items() if not re.fullmatch(MISSING_VALUE, text)}
    numbers = _parse_numbers(column, cells, table_name)
    return numbers, {} if numbers else _merge_synonyms(cells)


def normalize_category(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def _format_unused_column_warning(column: str, categories: list[str], table_name: str) -> str:
    content = f"{len(categories)} distinct text value{'s' * (len(categories) != 1)}"
    examples = (
        f" ({', '.join(categories[:4])}{', ...' * (len(categories) > 4)})" if categories else ""
    )
    return (
        f"The column {column!r} of {table_name} is not used: it has {content}{examples}, "
        "and an attribute needs numbers or exactly two categories."
    )


def _merge_synonyms(cells: dict[int, str]) -> dict[int, str]:
    categories = set(cells.values())
    for group in SYNONYMS:
        standard = {word: key for key, synonyms in group.items() for word in (key, *synonyms)}
        merged = {line: standard.get(cell.rstrip("."), "") for line, cell in cells.items()}
        if all(merged.values()) and len(set(merged.values())) < len(categories):
            return merged
    return cells


def _parse_numbers(column: str, cells: dict[int, str], table_name: str) -> dict[int, float]:
    """Return the values by line, or none if the column is text."""
    parsed = {line: parse_number(cell.replace(" ", "")) for line, cell in cells.items()}
    values = {
        line: value for line, value in parsed.items() if value is not None and math.isfinite(value)
    }
    if 2 * len(values) <= len(cells) or any(re.fullmatch(TEXT_ID, cell) for cell in cells.values()):
        return {}
    # In a column with values of 100 or more, 1,720 may contain a thousands separator.
    has_large_values = max(map(abs, values.values())) >= 100
    for line, cell in cells.items():
        if line not in values or (has_large_values and re.fullmatch(r"-?[1-9]\d?[.,]\d{3}", cell)):
            raise StudioError(
                f"The {column} {cell!r} on line {line} of {table_name} is not a plain number; "
                "correct it, or remove that column."
            )
    return values
