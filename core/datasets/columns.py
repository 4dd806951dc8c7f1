"""The numeric and categorical variables of a study, with one value per scan."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from core.datasets.dataset import Dataset
from core.datasets.name_tokens import get_subject_key
from core.datasets.subject_attributes import parse_column
from core.datasets.subject_table import NAME_COLUMNS, Records, read_records
from core.errors import StudioError
from core.io.delimited_text import normalize_column_name

type Value = float | str | None


@dataclass(frozen=True)
class Column:
    name: str
    values: tuple[Value, ...]
    """All numbers or all text, with None for a missing value."""

    @property
    def is_numeric(self) -> bool:
        return any(isinstance(value, float) for value in self.values)

    @property
    def categories(self) -> list[str]:
        """The distinct values as text, in natural order: `t2` precedes `t10`."""
        distinct = {value for value in self.values if value is not None}
        return [format_value(value) for value in sorted(distinct, key=_get_natural_key)]

    def select_rows(self, indices: Iterable[int]) -> "Column":
        return replace(self, values=tuple(self.values[index] for index in indices))


def format_value(value: Value) -> str:
    return f"{value:.12g}" if isinstance(value, float) else value or ""


def find_column(columns: dict[str, Column], name: str) -> Column:
    """Return the column that a user's `name` denotes, ignoring case and a unit in brackets."""
    for key in (name, name.casefold(), normalize_column_name(name)):
        if key in columns:
            return columns[key]
    raise StudioError(f"There is no column {name!r}; expected one of {', '.join(columns)}.")


def load_columns(dataset: Dataset, table: Path | None = None) -> dict[str, Column]:
    """Return every column by name, with one value for each of `dataset.entries`.

    The table that the dataset was prepared with is read again, because `Dataset.attributes` has
    no value per scan and no column with three categories. Another `table` adds or replaces
    columns, `subject` included.
    """
    columns = {
        name: Column(name, tuple(getattr(entry, name) for entry in dataset.entries))
        for name in ("subject", "label", "quality", "status")
    }
    config = dataset.preprocessing
    if config and config.table and Path(config.table).is_file():
        columns |= _read_dataset_table(dataset, Path(config.table))
    else:
        columns |= _convert_attributes(dataset)
    if table and not (config and config.table == str(table.resolve())):
        columns |= _read_dataset_table(dataset, table, use_subjects=True)
    return columns


def join_records(records: Records, lines: Sequence[int | None], table: Path) -> dict[str, Column]:
    """Return the table's variables, with the value on `lines[i]` for scan i."""
    if all(line is None for line in lines):
        raise StudioError(f"No row of {table.name} matches a scan; check its first columns.")
    columns = {}
    for name in next(iter(records.values())):
        if name not in NAME_COLUMNS:
            numbers, categories = parse_column(records, name, table.name)
            values: dict[int | None, Value] = dict((numbers or categories).items())
            if values:
                columns[name] = Column(name, tuple(values.get(line) for line in lines))
    return columns


def index_records(records: Records, keys: Iterable[str], table: Path) -> dict[str, int]:
    """Return the line for each of `keys`, which has one key per record."""
    lines: dict[str, int] = {}
    for line, key in zip(records, keys, strict=True):
        first_line = lines.setdefault(key, line)
        if key and records[first_line] != records[line]:
            raise StudioError(
                f"Lines {first_line} and {line} of {table.name} give different values for {key!r}."
            )
    return lines


def _read_dataset_table(
    dataset: Dataset, table: Path, use_subjects: bool = False
) -> dict[str, Column]:
    """Join `table` to the entries by its column `path`, or else by `subject`."""
    records = read_records(table, ("path", "subject"))
    if "path" not in next(iter(records.values())):
        subjects = (get_subject_key(record["subject"]) for record in records.values())
        line_by_subject = index_records(records, subjects, table)
        lines = [line_by_subject.get(get_subject_key(entry.subject)) for entry in dataset.entries]
        return join_records(records, lines, table)
    paths = (_normalize_path(record["path"]) for record in records.values())
    line_by_path = index_records(records, paths, table)
    source = Path(dataset.preprocessing.source if dataset.preprocessing else "")
    lines = [
        line_by_path.get(_normalize_path(entry.name))
        or line_by_path.get(_normalize_path((source / entry.name).resolve().as_posix()))
        for entry in dataset.entries
    ]
    columns = join_records(records, lines, table)
    if use_subjects:
        subjects = (
            get_subject_key((records[line].get("subject") if line else "") or entry.subject)
            for entry, line in zip(dataset.entries, lines, strict=True)
        )
        columns["subject"] = Column("subject", tuple(subjects))
    return columns


def _normalize_path(path: str) -> str:
    return unicodedata.normalize("NFC", str(PurePosixPath(path.replace("\\", "/"))))


def _convert_attributes(dataset: Dataset) -> dict[str, Column]:
    """Return `dataset.attributes`, with titles such as `sex: f to m` as categories again."""
    columns = {}
    for title in dict.fromkeys(title for row in dataset.attributes.values() for title in row):
        numbers = [
            dataset.attributes.get(entry.subject, {}).get(title) for entry in dataset.entries
        ]
        match = re.fullmatch(r"(.+?): (.+?) to (.+)", title)
        values: list[Value] = [
            None if number is None else match[2 + round(number)] if match else float(number)
            for number in numbers
        ]
        name = match[1] if match else title
        columns[name] = Column(name, tuple(values))
    return columns


def _get_natural_key(value: float | str) -> list[float | str]:
    if not isinstance(value, str):
        return [value]
    parts = re.split(r"(\d+)", value)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
