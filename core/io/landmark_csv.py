"""Landmarks in a table: `x y z` or `name x y z` per row, or any order under a header."""

import csv
import io
import math
import re
from pathlib import Path

from core.io.coordinate_systems import CoordinateSystem
from core.io.delimited_text import (
    Row,
    find_axis_columns,
    normalize_column_name,
    parse_number,
    read_rows_and_comments,
)
from core.io.validation import ParseError

NamedPoint = tuple[str, list[float]]
"""A name, which may be empty, and x, y and z, which are NaN for a point that is not placed."""
MISSING_POINT = [math.nan] * 3
ParsedLandmarks = tuple[list[NamedPoint], CoordinateSystem | None]
"""A file's points, and their coordinate system if the file states one."""
NAME_COLUMNS = ("name", "label", "landmark", "point", "id")
NUMBERING_COLUMNS = {"ibug": range(1, 69), "dlib": range(68)}
"""A column of these names has each point's number among the 68, in that convention."""
MISSING_VALUE_MARKERS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
SUMMARY_NAMES = ("total", "sum", "mean", "average")
"""Rows that a spreadsheet adds below the points."""
SLICER_AXES: dict[CoordinateSystem, str] = {"LPS": "lps", "RAS": "ras"}
DEFAULT_HEADERS = (["0", "1", "2"], ["1", "2", "3"])
"""The column names that pandas and R give an unlabelled matrix."""


def read_landmark_table(path: Path) -> ParsedLandmarks:
    rows, comments = read_rows_and_comments(path)
    # Here `#3` is a name, and any other row with a `#` is a point that was commented out.
    comments += [row for row in rows if _is_commented_out(row)]
    rows = [row for row in rows if not _is_commented_out(row)]
    first_point_line = next((row[0] for row in rows if _count_numbers(row) >= 3), math.inf)
    commented_headers = [
        (line, cells[1:] if cells[0] == "#" and not _matches_width(cells, rows) else cells)
        for line, cells in sorted(comments, reverse=True)
        if line < first_point_line
        if _matches_width(cells, rows) or (cells[0] == "#" and _matches_width(cells[1:], rows))
    ]
    for line, cells in (*rows, *commented_headers):
        keys = list(map(normalize_column_name, cells))
        body = [row for row in rows if row[0] > line]
        if axes := find_axis_columns(keys):
            return _parse_under_header(body, keys, axes), None
        if keys[-2:] == ["x", "y"] and len(keys) == 3 and line < first_point_line:
            raise ParseError("its header has x and y but no z; expected 3D points")
        for system, names in SLICER_AXES.items():
            if {"label", *names} <= set(keys):
                return _parse_under_header(body, keys, list(map(keys.index, names))), system
    return _parse_without_header(rows), None


def _is_commented_out(row: Row) -> bool:
    name, *other_cells = row[1]
    if not name.startswith("#") or name.casefold() in MISSING_VALUE_MARKERS:
        return False
    values = [
        cell
        for cell in other_cells
        if parse_number(cell) is not None or cell.casefold() in MISSING_VALUE_MARKERS
    ]
    return not (re.fullmatch(r"#\s*\d*", name) and (len(values) >= 3 or name == "#"))


def _get_width(row: Row) -> int:
    return len(row[1])


def _matches_width(cells: list[str], rows: list[Row]) -> bool:
    """Return whether `cells` has one cell for each column of `rows`."""
    return bool(rows) and len(cells) == _get_width(rows[-1])


def _count_numbers(row: Row) -> int:
    return sum(parse_number(cell) is not None for cell in row[1])


def _parse_under_header(rows: list[Row], keys: list[str], axes: list[int]) -> list[NamedPoint]:
    """Parse `rows` under the normalized column names `keys`. `axes` indexes x, y and z."""
    rows = [
        row for row in rows if list(map(normalize_column_name, row[1])) != keys
    ]  # a repeated header
    if rows and _is_units_row(rows[0], rows[1:], axes):
        rows = rows[1:]
    has_text_names = all(cells[0] and parse_number(cells[0]) is None for _, cells in rows)
    if 0 in axes and has_text_names and {_get_width(row) for row in rows} == {len(keys) + 1}:
        keys = ["", *keys]  # R's write.table with quote = FALSE
        axes = [axis + 1 for axis in axes]
    for line, cells in rows:
        if any(parse_number(cell) is not None for cell in cells[len(keys) :]):
            raise ParseError(
                f"line {line} has {len(cells)} cells and the header has {len(keys)}; "
                "name every column, and quote numbers that have decimal commas"
            )
    other_columns = [column for column in range(len(keys)) if column not in axes]
    name_columns = [keys.index(key) for key in NAME_COLUMNS if key in keys]

    def has_text(column: int) -> bool:
        cells = [cell for _, cells in rows for cell in cells[column : column + 1]]
        return all(cell and parse_number(cell) is None for cell in cells)

    # A column of row numbers gives the names only where no column has text in every row.
    candidates = name_columns + other_columns
    is_named = bool(name_columns) and keys[name_columns[0]] in ("name", "label", "landmark")
    name_column = (candidates if is_named else [*filter(has_text, candidates), *candidates])[:1]
    if convention := next((key for key in NUMBERING_COLUMNS if key in keys), None):
        points = [
            (_format_numbered_name(convention, number), point)
            for number, point in _parse_points(rows, axes, [keys.index(convention)])
        ]
    else:
        points = _parse_points(rows, axes, name_column)
    if "defined" not in keys:
        return points
    flags = [cells[keys.index("defined") :][:1] for _, cells in rows]  # of Slicer's table export
    return [
        (name, MISSING_POINT if flag == ["0"] else point)
        for (name, point), flag in zip(points, flags, strict=True)
    ]


def _format_numbered_name(convention: str, cell: str) -> str:
    """Return a name such as `ibug31`, or an empty one for a point outside the convention."""
    number = parse_number(cell)
    if number is None or math.isnan(number):
        return "" if cell.casefold() in MISSING_VALUE_MARKERS else cell
    numbers = NUMBERING_COLUMNS[convention]
    if number not in numbers:
        raise ParseError(
            f"its {convention} column has {cell}; expected {numbers[0]} to {numbers[-1]}"
        )
    return f"{convention}{number:.0f}"


def _is_units_row(row: Row, later_rows: list[Row], axes: list[int]) -> bool:
    """Return whether `row` holds units, or only dashes and is the sole unnamed row."""
    cells = [cell.strip("()[]").casefold() for cell in row[1]]
    if all(cells[axis : axis + 1] in (["mm"], ["cm"], ["m"]) for axis in axes):
        return True
    are_others_named = 0 not in axes and all(later[0] for _, later in later_rows)
    return are_others_named and not cells[0] and set(cells) <= MISSING_VALUE_MARKERS


def _parse_without_header(rows: list[Row]) -> list[NamedPoint]:
    start = next(
        (
            index
            for index, row in enumerate(rows)
            if _count_numbers(row) >= 3 or _is_missing_point(row)
        ),
        len(rows),
    )
    # What precedes the points is a title or an unrecognized header, unless it is a damaged point.
    while 0 < start < len(rows) and _is_damaged_point(rows[start - 1], rows[start]):
        start -= 1
    rows = rows[start:]
    if rows[1:] and rows[0][1][-3:] in DEFAULT_HEADERS and not any(rows[0][1][:-3]):
        are_named = all(cells[:-3] and cells[0] for _, cells in rows[1:])
        are_decimal = all("." in "".join(cells[-3:]) for _, cells in rows[1:] if any(cells[-3:]))
        if are_named or (are_decimal and rows[0][1][-1] == "2"):
            rows = rows[1:]
    used_columns = sorted(
        {column for _, cells in rows for column, cell in enumerate(cells) if cell}
    )
    names = [
        cell
        for _, cells in rows
        if len(used_columns) == 4
        for cell in cells[used_columns[0] : used_columns[0] + 1]
    ]
    has_fractional_names = any((parse_number(name) or 0) % 1 > 0 for name in names)
    if len(used_columns) not in (3, 4) or has_fractional_names:
        raise ParseError(
            f"its {len(used_columns)} columns should be x y z or name x y z, "
            "or it needs a header with x, y and z"
        )
    return _parse_points(rows, used_columns[-3:], used_columns[:-3])


def _is_damaged_point(row: Row, next_row: Row) -> bool:
    is_aligned = _get_width(row) == _get_width(next_row)
    return is_aligned and sum(parse_number(cell) is not None for cell in row[1][-3:]) == 2


def _parse_points(rows: list[Row], axes: list[int], name_column: list[int]) -> list[NamedPoint]:
    """Parse `rows`, rejecting `1,234` if other numbers have decimal points, and vice versa."""
    cells = [(line, row[axis]) for line, row in rows for axis in axes if axis < len(row)]
    for separator, other in (",.", ".,"):
        grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}\{separator}\d{{3}}")
        separated = [(line, cell) for line, cell in cells if separator in cell]
        is_ambiguous = separated and all(grouped.fullmatch(cell) for _, cell in separated)
        if is_ambiguous and any(
            other in cell and not re.search(rf"\{other}\d{{3}}$", cell) for _, cell in cells
        ):
            line, cell = separated[0]
            raise ParseError(
                f"{cell!r} in line {line} may have a thousands separator; save it without one"
            )
    points = [_parse_point(row, axes, name_column) for row in rows]
    return [(name, point) for name, point in points if name.casefold() not in SUMMARY_NAMES]


def _is_missing_point(row: Row) -> bool:
    return sum(bool(cell) and cell.casefold() in MISSING_VALUE_MARKERS for cell in row[1]) == 3


def _parse_point(row: Row, axes: list[int], name_column: list[int]) -> NamedPoint:
    line, cells = row
    cells = cells + [""] * (max(axes + name_column) + 1 - len(cells))
    name = "".join(cells[column] for column in name_column)
    if all(cells[axis].casefold() in MISSING_VALUE_MARKERS for axis in axes):
        return name, MISSING_POINT
    values = [parse_number(cells[axis]) for axis in axes]
    point = [value for value in values if value is not None and math.isfinite(value)]
    if len(point) < 3:
        raise ParseError(
            f"line {line} does not have three numbers: {[cells[axis] for axis in axes]}"
        )
    return name, point


def escape_formula(name: str) -> str:
    """Prefix `name` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "#")) else name


def serialize_landmark_table(points: list[NamedPoint], delimiter: str = ",") -> bytes:
    text = io.StringIO()
    rows = [[escape_formula(name), *point] for name, point in points]
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([["name", *"xyz"], *rows])
    return text.getvalue().encode()
