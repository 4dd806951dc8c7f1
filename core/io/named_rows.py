"""Read delimited text whose header names its columns."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from core.io.delimited_text import normalize_column_name, read_rows
from core.io.validation import ParseError


def read_named_rows(
    path: Path, required_columns: Sequence[str], aliases: Mapping[str, str] | None = None
) -> dict[int, dict[str, str]]:
    """Return the cells below the header, by line number and then by column name in snake case.

    The header is the first row with all `required_columns`, after renaming by `aliases`.
    """
    aliases = aliases or {}
    columns: list[str] = []
    records = {}
    for line, cells in read_rows(path):
        names = ["_".join(re.findall(r"[^\W_]+", normalize_column_name(cell))) for cell in cells]
        keys = [aliases.get(name, name) for name in names]
        if set(required_columns) <= set(keys):
            if repeated := [key for key in keys if key and keys.count(key) > 1]:
                raise ParseError(f"it has more than one column named {repeated[0]!r}")
            columns = keys
        elif columns:
            if any(cells[len(columns) :]):
                raise ParseError(
                    f"line {line} has {len(cells)} cells and the header has {len(columns)}; "
                    "quote any cell that contains the delimiter"
                )
            records[line] = dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))
    if not records:
        raise ParseError(
            f"it needs a header with the columns {', '.join(required_columns)}, and rows below it"
        )
    return records
