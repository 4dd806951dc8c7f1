"""Read a `--table` file, which has one row per scan."""

import re
from collections.abc import Sequence
from pathlib import Path

from core.io.delimited_text import TABLE_SUFFIXES, normalize_column_name, read_rows
from core.io.validation import ParseError, wrap_parse_errors

NAME_COLUMNS = ("path", "subject", "label", "quality")

type Records = dict[int, dict[str, str]]
"""The cells by line number, then by column name."""


def read_records(table_path: Path, key_columns: Sequence[str] = ()) -> Records:
    """The header needs one of `key_columns`, or by default both `path` and `subject`."""
    with wrap_parse_errors(table_path, table_path.suffix.lower(), TABLE_SUFFIXES, "table"):
        rows = read_rows(table_path)
        names = [set(map(normalize_column_name, cells)) for _, cells in rows]
        is_header = [
            not row.isdisjoint(key_columns) if key_columns else {"path", "subject"} <= row
            for row in names
        ]
        if True not in is_header[:-1]:
            expected = (
                f"column {' or '.join(key_columns)}" if key_columns else "columns path and subject"
            )
            raise ParseError(f"it needs a header with the {expected}, and rows below it")
        header_index = is_header.index(True)
        _, header = rows[header_index]
        columns = _get_column_names(header)
        records = {}
        for line, cells in rows[header_index + 1 :]:
            if cells == header:
                continue
            if any(cells[len(columns) :]):
                raise ParseError(
                    f"line {line} has {len(cells)} cells and the header has {len(columns)}; "
                    "quote any cell that contains the delimiter"
                )
            records[line] = dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))
            for column in NAME_COLUMNS:
                if re.search(r"[\x00-\x1f]", cell := records[line].get(column, "")):
                    raise ParseError(
                        f"the {column} {cell!r} on line {line} has a control character"
                    )
    return records


def _get_column_names(header: list[str]) -> list[str]:
    """Return unique names. A column keeps its unit if another has the same name without it."""
    keys = list(map(normalize_column_name, header))
    columns = [
        cell.casefold() if keys.count(key) > 1 and key not in NAME_COLUMNS else key
        for cell, key in zip(header, keys, strict=True)
    ]
    if duplicates := [name for name in NAME_COLUMNS if columns.count(name) > 1]:
        raise ParseError(f"it has more than one column named {duplicates[0]!r}")
    return [
        name if name and columns.count(name) == 1 else f"{name} #{number}".lstrip()
        for number, name in enumerate(columns, 1)
    ]
