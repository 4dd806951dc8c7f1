"""Parse CSV and other delimited text from a spreadsheet, R or a text editor, and XLSX."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

from core.io.validation import ParseError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
COMMENT_PREFIXES = ("#", "```")
QUOTED_CELL = re.compile(r'"[^"]*"')
AXIS_NAME = re.compile(
    r"(?:(?:pos|position|coord|coordinate|point|vertex)[\W_]*)?([xyz])"
    r"(?:[\W_]*(?:pos|position|coords?|coordinates?|axis|value|mm|cm|m))*\W*"
)
Row = tuple[int, list[str]]
"""A line number and its cells."""


def read_rows(path: Path) -> list[Row]:
    """Return the non-blank, non-comment rows, split at tabs, semicolons, commas or spaces.

    A row that begins with an ID such as `#101` is not a comment.
    """
    return read_rows_and_comments(path)[0]


def read_rows_and_comments(path: Path) -> tuple[list[Row], list[Row]]:
    """Return the rows of `read_rows`, and the comment lines split into cells."""
    text, known_delimiter = _read_text(path)
    # A quote in a comment need not be closed.
    text = re.sub(r"(?m)^#.*", lambda line: _drop_open_quote(line[0]), text)
    lines = text.split("\n")
    delimiter = known_delimiter or _detect_delimiter(lines)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    records = []
    first_line = 1
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            while delimiter == " " and not cells[-1] and lines[first_line - 1].endswith(" "):
                cells.pop()
            records.append((first_line, cells))
        first_line = reader.line_num + 1
    widths = Counter(
        len(cells) for _, cells in records if not cells[0].startswith(COMMENT_PREFIXES)
    )
    rows: list[Row] = []
    comments: list[Row] = []
    for line, cells in records:
        has_prefix = lines[line - 1].lstrip().startswith(COMMENT_PREFIXES)
        is_comment = has_prefix and not _is_id_row(cells, widths)
        if is_comment:
            comments.append((line, cells))
        else:
            rows.append((line, cells))
    return _add_row_name_header(rows, lines), comments


def _read_text(path: Path) -> tuple[str, str | None]:
    """Return the table's text, and its delimiter if the format determines it."""
    if path.suffix.lower() == ".xlsx":
        from core.io.xlsx import read_worksheet_text

        return read_worksheet_text(path, ","), ","
    try:
        return path.read_text("utf-8-sig"), None
    except UnicodeDecodeError:
        raise ParseError("it is not UTF-8 text; save it as CSV UTF-8") from None


def _drop_open_quote(line: str) -> str:
    return line.replace('"', "") if line.count('"') % 2 else line


def _detect_delimiter(lines: list[str]) -> str:
    """Return the first of tab, semicolon and comma in at least half the data lines, or a space."""
    unquoted_lines = [QUOTED_CELL.sub('""', line).strip(" ") for line in lines if line.strip()]
    data_lines = [line for line in unquoted_lines if not re.match(r"```|#(?! ?\d)", line)]
    data_lines = data_lines or unquoted_lines
    for delimiter in "\t;,":
        if 2 * sum(delimiter in line for line in data_lines) >= len(data_lines):
            has_decimal_commas = delimiter == "," and (
                _count_numeric_rows(data_lines, " ") > _count_numeric_rows(data_lines, ",")
            )
            return " " if has_decimal_commas else delimiter
    return " "


def _is_id_row(cells: list[str], widths: Counter[int]) -> bool:
    """Return whether a row that begins with `#` is data: `#101`, or `#A7` in a full row."""
    if not any(cells[1:]):
        return False
    if re.fullmatch(r"#\s*\d+", cells[0]):
        return True
    is_full_width = not widths or len(cells) in widths
    return is_full_width and bool(re.match(r"#\w", cells[0]))


def _add_row_name_header(rows: list[Row], lines: list[str]) -> list[Row]:
    """Return `rows` with the header cell that R's write.table omits above its row names."""
    widths = [len(cells) for _, cells in rows]
    start = next((index for index in range(len(rows))[::-1] if widths[index] != widths[-1]), None)
    if start is None or widths[start] + 1 != widths[-1]:
        return rows
    header_line, header = rows[start]
    body = rows[start + 1 :]
    names = [cells[0] for _, cells in body]
    if any(parse_number(cell) is not None for cell in header) or not any(
        cells[-1] for _, cells in body
    ):
        return rows
    are_sequential = names == [str(index) for index in range(1, len(names) + 1)]
    are_quoted = all(lines[line - 1].startswith('"') for line, _ in rows[start:])
    if not (are_sequential or are_quoted) or len(set(names)) < len(names):
        return rows
    return [*rows[:start], (header_line, ["", *header]), *body]


def _count_numeric_rows(lines: list[str], delimiter: str) -> int:
    return sum(
        sum(parse_number(cell) is not None for cell in line.split(delimiter)) > 2 for line in lines
    )


def normalize_column_name(cell: str) -> str:
    """Return a column name casefolded, without a leading `#` or a unit in brackets."""
    return re.sub(r"^#\s*(?=\w)|\s*[(\[].*", "", cell).casefold()


def find_axis_columns(keys: list[str]) -> list[int] | None:
    """Return the indices of x, y and z among header `keys`, which may be like `pos_x` or `x_mm`."""
    axes = [match[1] if (match := AXIS_NAME.fullmatch(key)) else "" for key in keys]
    if not {"x", "y", "z"} <= set(axes):
        return None
    if repeated := next((axis for axis in "xyz" if axes.count(axis) > 1), None):
        raise ParseError(f"its header has more than one {repeated} column")
    return [axes.index(axis) for axis in "xyz"]


def parse_number(cell: str) -> float | None:
    """Parse `cell` with a decimal point or a decimal comma, or return None if not numeric."""
    if "_" in cell:  # Python would read the id 1_2 as 12
        return None
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
