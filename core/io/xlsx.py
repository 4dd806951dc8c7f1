"""Convert a worksheet to the delimited text that a spreadsheet would export."""

import csv
import io
import re
import warnings
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook

from core.io.archives import check_archive
from core.io.validation import ParseError, check_limit
from core.storage.limits import MAX_TABLE_BYTES, MAX_WORKSHEET_CELL_COUNT

COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def read_worksheet_text(path: Path, delimiter: str) -> str:
    """Return the first visible worksheet that has a table, with its row N as line N.

    A sheet with at most one value in each row, such as a title page, is used only as a last resort.
    """
    with path.open("rb") as file:
        if file.read(len(COMPOUND_FILE_SIGNATURE)) == COMPOUND_FILE_SIGNATURE:
            raise ParseError("it has a password, or is an XLS file; save it as plain XLSX or CSV")
    with ZipFile(path) as archive:
        check_archive(archive, MAX_TABLE_BYTES)
    with (
        warnings.catch_warnings(action="ignore"),  # about styles and extensions that are not read
        closing(load_workbook(path, read_only=True, data_only=True, keep_links=False)) as values,
        closing(load_workbook(path, read_only=True, keep_links=False)) as formulas,
    ):
        visible_sheets = [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"]
        rows: list[list[str]] = []
        for sheet in visible_sheets:
            sheet_rows = _read_cells(sheet, formulas[sheet.title])
            if any(sum(map(bool, row)) > 1 for row in sheet_rows):
                rows = sheet_rows
                break
            rows = rows if any(rows) else sheet_rows
    if not any(rows):
        raise ParseError("it has no visible sheet with a value")
    column_count = max(map(len, rows))
    check_limit(column_count * sum(map(bool, rows)), "cells", MAX_WORKSHEET_CELL_COUNT)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows(row and row + [""] * (column_count - len(row)) for row in rows)
    return text.getvalue()


def _read_cells(value_sheet: Any, formula_sheet: Any) -> list[list[str]]:
    """Return each row's text, without its trailing empty cells. The arguments are one sheet."""
    value_sheet.reset_dimensions()  # Some writers declare a range that omits cells.
    formula_sheet.reset_dimensions()
    rows = []
    cell_count = 0
    character_count = 0
    for cells, formula_cells in zip(value_sheet.rows, formula_sheet.rows, strict=True):
        cell_count += max(1, len(cells))
        check_limit(cell_count, "cells", MAX_WORKSHEET_CELL_COUNT)
        row = []
        for cell, formula_cell in zip(cells, formula_cells, strict=True):
            if formula_cell.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise ParseError(
                    f"the formula in cell {cell.coordinate} has no stored result; "
                    "open the file in a spreadsheet and save it again"
                )
            row.append(_format_cell(cell))
            character_count += len(row[-1])
            check_limit(character_count, "size", MAX_TABLE_BYTES)
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    return rows


def _format_cell(cell: Any) -> str:
    """Return a date in ISO 8601, a number at full precision, and text on one line."""
    match cell.value:
        case None:
            return ""
        case bool(value):
            return str(value).upper()
        case datetime() as value:
            return str(value.date() if value.time() == time.min else value)
        case int(value) | float(value) if value % 1 == 0:
            # The format `000` shows the id 7 as 007, and `"P"000` as P007.
            id_format = re.fullmatch(r'(?:"([^"]*)"|\\(\w))?(0+)', cell.number_format)
            if not id_format:
                return f"{value:.0f}"
            return f"{id_format[1] or id_format[2] or ''}{value:0{len(id_format[3])}.0f}"
        case value:
            return re.sub(r"\s*[\r\n]\s*", " ", str(value)).strip()
