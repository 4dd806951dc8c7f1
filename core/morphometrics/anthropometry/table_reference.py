"""A reference table of means and standard deviations, optionally by sex and age."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from core.io.delimited_text import TABLE_SUFFIXES
from core.io.named_rows import read_named_rows
from core.io.validation import ParseError, wrap_parse_errors
from core.morphometrics.anthropometry.definitions import MeasurementDefinition
from core.morphometrics.anthropometry.demographics import (
    Demographics,
    Sex,
    parse_number_cell,
    parse_sex_cell,
)
from core.morphometrics.anthropometry.result import list_columns

COLUMN_ALIASES = {
    **dict.fromkeys(("column", "name", "measure"), "measurement"),
    **dict.fromkeys(("std", "stdev", "standard_deviation"), "sd"),
    **dict.fromkeys(("min_age", "age_from"), "age_min"),
    **dict.fromkeys(("max_age", "age_to"), "age_max"),
    "gender": "sex",
}
AGE_COLUMNS = ("age_min", "age_max", "age")


@dataclass(frozen=True)
class Norm:
    mean: float
    sd: float
    sex: Sex | None = None
    min_age: float = -math.inf
    max_age: float = math.inf
    """In completed years and inclusive: 6 to 7 covers an age of 7.9."""

    @property
    def has_age_range(self) -> bool:
        return math.isfinite(self.min_age) or math.isfinite(self.max_age)

    def applies_to(self, demographics: Demographics) -> bool:
        if self.sex not in (None, demographics.sex):
            return False
        if demographics.age is None:
            return not self.has_age_range
        return self.min_age <= demographics.age < self.max_age + 1


@dataclass(frozen=True, eq=False)
class TableReference:
    name: str
    norms_by_column: dict[str, list[Norm]]
    has_shapes = False

    @property
    def description(self) -> str:
        return f"The table {self.name}, with norms for {len(self.norms_by_column)} measurements."

    @property
    def covariates(self) -> tuple[str, ...]:
        norms = [norm for norms in self.norms_by_column.values() for norm in norms]
        has_age = any(norm.has_age_range for norm in norms)
        has_sex = any(norm.sex for norm in norms)
        return ("age",) * has_age + ("sex",) * has_sex

    def find_norms(self, demographics: Demographics) -> dict[str, Norm]:
        """Return each column's row for `demographics`; of several, the most specific one."""
        return {
            column: max(matches, key=lambda norm: (bool(norm.sex), norm.min_age, -norm.max_age))
            for column, norms in self.norms_by_column.items()
            if (matches := [norm for norm in norms if norm.applies_to(demographics)])
        }

    def describe_adjustment(self, demographics: Demographics) -> str:
        missing_count = len(self.norms_by_column) - len(self.find_norms(demographics))
        if missing_count:
            return (
                f"For {missing_count} of them, no row matches this subject's "
                f"{' and '.join(self.covariates)}."
            )
        if self.covariates:
            return f"Its rows for this subject's {' and '.join(self.covariates)} are used."
        return "It is not adjusted for age or sex."


def read_table_reference(
    path: Path, definitions: Sequence[MeasurementDefinition]
) -> TableReference:
    """Read rows of `measurement`, `mean`, `sd` and optionally `sex`, `age_min` and `age_max`.

    A measurement is given by its column, label or name.
    """
    column_by_key = {column: column for column in list_columns(definitions)}
    for item in definitions:
        column_by_key |= dict.fromkeys((item.label.casefold(), item.name.casefold()), item.column)
    norms_by_column = defaultdict(list)
    with wrap_parse_errors(path, path.suffix.lower(), TABLE_SUFFIXES, "table"):
        records = read_named_rows(path, ("measurement", "mean", "sd"), COLUMN_ALIASES)
        for line, cells in records.items():
            if (column := column_by_key.get(cells["measurement"].casefold())) is None:
                raise ParseError(
                    f"line {line} has the unknown measurement {cells['measurement']!r}; "
                    "expected a column of measurements.csv, such as en_en_mm"
                )
            norms_by_column[column].append(_parse_norm(cells, line))
        for column, norms in norms_by_column.items():
            strata = [(norm.sex, norm.min_age, norm.max_age) for norm in norms]
            if any(first == second for first, second in combinations(strata, 2)):
                raise ParseError(f"it has two rows of {column} for the same sex and ages")
    return TableReference(path.name, dict(norms_by_column))


def _parse_norm(cells: dict[str, str], line: int) -> Norm:
    for column in cells:
        if "age" in column.split("_") and column not in AGE_COLUMNS:
            raise ParseError(f"it has the column {column!r}; expected age_min and age_max")
    mean, sd, min_age, max_age, age = (
        parse_number_cell(cells, column, line) for column in ("mean", "sd", *AGE_COLUMNS)
    )
    if mean is None or sd is None or sd <= 0:
        raise ParseError(
            f"line {line} has the mean {cells['mean']!r} and the sd {cells['sd']!r}; "
            "expected a number and a positive number"
        )
    if age is not None:
        min_age = max_age = age
    min_age = -math.inf if min_age is None else min_age
    max_age = math.inf if max_age is None else max_age
    if min_age > max_age:
        raise ParseError(f"age_min on line {line} is {min_age:g}; expected at most {max_age:g}")
    return Norm(mean, sd, parse_sex_cell(cells, line), min_age, max_age)
