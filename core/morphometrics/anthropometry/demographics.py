"""A subject's age and sex, from arguments, a table or a dataset's attributes."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal
from unicodedata import normalize

from core.datasets.subject_attributes import MISSING_VALUE, SYNONYMS
from core.errors import StudioError
from core.io.delimited_text import TABLE_SUFFIXES, parse_number
from core.io.named_rows import read_named_rows
from core.io.validation import ParseError, wrap_parse_errors

type Sex = Literal["f", "m"]

SEXES: tuple[Sex, Sex] = ("f", "m")
MAX_AGE_YEARS = 120
COLUMN_ALIASES = {"age_years": "age", "age_in_years": "age", "gender": "sex"}


@dataclass(frozen=True)
class Demographics:
    age: float | None = None
    """In years."""
    sex: Sex | None = None

    def __post_init__(self) -> None:
        if self.age is not None and not 0 <= self.age <= MAX_AGE_YEARS:
            raise StudioError(f"The age is {self.age:g}; expected 0 to {MAX_AGE_YEARS} years.")
        if self.sex not in (None, *SEXES):
            raise StudioError(f"The sex is {self.sex!r}; expected f or m.")


def find_sex(text: str) -> Sex | None:
    """Return the sex for text such as `F` or `male`, or None if it names none."""
    word = text.casefold().rstrip(".")
    return next((sex for sex in SEXES if word in (sex, *SYNONYMS[0][sex])), None)


def parse_sex_cell(cells: Mapping[str, str], line: int) -> Sex | None:
    text = cells.get("sex", "")
    sex = find_sex(text)
    if not (sex or re.fullmatch(f"{MISSING_VALUE}|both|all", text.casefold())):
        raise ParseError(f"the sex on line {line} is {text!r}; expected f, m or nothing")
    return sex


def parse_number_cell(cells: Mapping[str, str], column: str, line: int) -> float | None:
    """Return None for an absent column and for a missing value."""
    text = cells.get(column, "")
    if re.fullmatch(MISSING_VALUE, text.casefold()):
        return None
    number = parse_number(text)
    if number is None or not math.isfinite(number):
        raise ParseError(f"the {column} on line {line} is {text!r}; expected a number")
    return number


def convert_attributes(attributes: Mapping[str, float]) -> Demographics:
    """Interpret one subject's `Dataset.attributes`, such as `age` and `sex: f to m`.

    A sex that is coded as numbers is not used, since the coding is unknown.
    """
    age = None
    sex = None
    for title, value in attributes.items():
        column, _, categories = title.partition(": ")
        column = COLUMN_ALIASES.get(column.replace(" ", "_"), column)
        if column == "age" and not categories and 0 <= value <= MAX_AGE_YEARS:
            age = value
        elif column == "sex" and categories:
            sex = find_sex(categories.split(" to ")[int(value)])
    return Demographics(age, sex)


def read_demographics(table_path: Path, scan_paths: Sequence[Path]) -> list[Demographics]:
    """Return each scan's age and sex from the row whose `path` is the longest end of its path."""
    by_path: dict[tuple[str, ...], Demographics] = {}
    with wrap_parse_errors(table_path, table_path.suffix.lower(), TABLE_SUFFIXES, "table"):
        for line, cells in read_named_rows(table_path, ("path",), COLUMN_ALIASES).items():
            if not cells.keys() & {"age", "sex"}:
                raise ParseError("it has no column named age or sex")
            age = parse_number_cell(cells, "age", line)
            if age is not None and not 0 <= age <= MAX_AGE_YEARS:
                raise ParseError(
                    f"the age on line {line} is {age:g}; expected 0 to {MAX_AGE_YEARS}"
                )
            demographics = Demographics(age, parse_sex_cell(cells, line))
            if by_path.setdefault(_split_path(cells["path"]), demographics) != demographics:
                raise ParseError(f"line {line} lists {cells['path']} again, differently")
    matches = []
    for scan_path in scan_paths:
        parts = _split_path(str(scan_path.absolute()))
        key = next((parts[start:] for start in range(len(parts)) if parts[start:] in by_path), None)
        if key is None:
            raise StudioError(f"{table_path.name} has no row whose path is that of {scan_path}.")
        matches.append(by_path[key])
    return matches


def _split_path(text: str) -> tuple[str, ...]:
    return PurePosixPath(normalize("NFC", text).replace("\\", "/")).parts
