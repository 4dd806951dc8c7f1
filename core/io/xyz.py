"""XYZ point clouds: a row of numbers per point."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import compute

from core.io import validation
from core.io.delimited_text import find_axis_columns, normalize_column_name, parse_number
from core.io.number_parsing import InvalidTokenError, parse_tokens, split_tokens
from core.io.textures import convert_colors_to_uint8
from core.mesh.mesh import Array, Mesh
from core.storage.limits import MAX_VERTEX_COUNT

COMMENT = re.compile(r"(?m)(?:(?<![\d.])#|//).*")
"""The `#` of 1.#QNAN starts no comment."""
LEADING_COMMENTS = re.compile(r"\A(?:\s*+(?:#|//).*)*+")
SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
MAX_HEADER_LINES = 100
COLOR_COLUMNS = (("r", "g", "b"), ("red", "green", "blue"), ("rf", "gf", "bf"))


def read_xyz(path: Path) -> Mesh:
    """Read the columns that a header names, or else x, y, z and optional colours."""
    text = path.read_text("utf-8-sig", "replace")
    validation.check_limit(text.count("\n"), "lines", MAX_VERTEX_COUNT)
    content = COMMENT.sub("", text) if "#" in text or "//" in text else text
    lines = [line for line in map(str.strip, content.split("\n")) if line]
    column_names = _parse_column_names(LEADING_COMMENTS.findall(text)[0].splitlines())
    declared_count = None
    headers = list(takewhile(_is_header, lines[:MAX_HEADER_LINES]))
    del lines[: len(headers)]
    for header in headers:
        column_names = _parse_column_names([header]) or column_names
        declared_count = int(header) if header.isdecimal() else declared_count
    if not lines:
        raise validation.ParseError("it has no vertices")
    if declared_count is not None and len(lines) < declared_count:
        raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
    if any(re.search(r"\d,\d+[\s;]+[-+\d]", line) for line in lines[:1000]):
        raise validation.ParseError(validation.DECIMAL_COMMAS_MESSAGE)

    cells, cell_counts = _split_cells(lines)
    starts = cell_counts.cumsum() - cell_counts
    if column_names and lines[0].startswith('"') and (cell_counts == len(column_names) + 1).all():
        column_names = ["", *column_names]  # R's write.table has no header for its row names

    def parse_columns(columns: list[int]) -> Array:
        if (cell_counts <= max(columns)).any():
            index = (cell_counts <= max(columns)).argmax()
            raise validation.ParseError(
                f"point {index + 1} has {cell_counts[index]} values; "
                f"expected at least {max(columns) + 1}"
            )
        tokens = cells.take((starts[:, None] + columns).ravel())
        tokens = compute.if_else(compute.equal(tokens, "NA"), "nan", tokens)
        return np.array(parse_tokens(tokens)).reshape(-1, len(columns))

    try:
        vertices = parse_columns(find_axis_columns(column_names) or [0, 1, 2])
    except InvalidTokenError as error:
        raise validation.ParseError(
            f"point {error.token_index // 3 + 1} is incomplete or garbled"
        ) from None
    colors = None
    if names := next((names for names in COLOR_COLUMNS if set(names) <= set(column_names)), None):
        colors = convert_colors_to_uint8(
            parse_columns([column_names.index(name) for name in names])
        )
    elif not column_names and cell_counts.min() == cell_counts.max():
        # Unnamed columns are colours only as bytes: fractions may be the components of a normal.
        for start in {6: [3], 7: [4, 3], 9: [3, 6]}.get(int(cell_counts[0]), []):
            tokens = cells.take((starts[:, None] + start + np.arange(3)).ravel())
            if compute.all(compute.match_substring_regex(tokens, r"^\d{1,3}(\.0*)?$")).as_py():
                values = parse_tokens(tokens).reshape(-1, 3)
                is_alpha = start == 4 and (values[:, 2] == 255).all()
                if 1 < values.max() <= 255 and not is_alpha:
                    colors = convert_colors_to_uint8(values)
                    break
    return Mesh(vertices, np.zeros((0, 3), np.int64), colors)


def _split_cells(lines: list[str]) -> tuple[pyarrow.Array, Array]:
    """Return the cells of all `lines`, and the number in each. An empty cell keeps its column."""
    strings = pyarrow.array(lines)
    if not compute.any(compute.match_substring_regex(strings, "[,;]")).as_py():
        return split_tokens(strings)
    strings = compute.replace_substring_regex(strings, SEPARATOR.pattern, ",")
    return split_tokens(compute.utf8_rtrim(strings, ","), ",")


def _is_header(line: str) -> bool:
    """Return True for a point count, a title or a row of column names."""
    cells = SEPARATOR.split(line.rstrip(",;"))
    is_numeric = [
        cell == "NA" or parse_number(cell.partition("#")[0]) is not None for cell in cells
    ]
    is_text = not is_numeric[0] and sum(is_numeric) < 3 and 2 * sum(is_numeric) <= len(cells)
    return line.isdecimal() or is_text


def _parse_column_names(lines: list[str]) -> list[str]:
    """Return the cells of the last of `lines` that names an x, a y and a z column, if any."""
    for line in reversed(lines):
        line = re.sub(r"\s*[(\[].*?[)\]]|\"", "", line).lstrip("#/ \t").strip()
        names = list(map(normalize_column_name, SEPARATOR.split(line)))
        if find_axis_columns(names):
            return names
    return []
