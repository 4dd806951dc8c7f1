"""A generic table and its CSV, LaTeX, Markdown and HTML serializers, which escape every cell."""

import csv
import html
import io
import re
from collections.abc import Callable
from dataclasses import dataclass

Cell = str | float | None
LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    **{character: "\\" + character for character in "&%$#_{}"},
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]

    @property
    def rows_with_header(self) -> list[list[Cell]]:
        """The header row, followed by `rows`."""
        return [list(self.header), *self.rows]


def format_cell(cell: Cell) -> str:
    """Return `cell` as one line of text: 3 significant digits for a float, `-` for None."""
    if cell is None:
        return "-"
    if isinstance(cell, str):
        return " ".join(cell.splitlines())
    if isinstance(cell, int):
        return str(cell)
    return f"{cell:#.3g}" if 1e-4 <= abs(cell) < 99.9 else f"{cell:.3g}"


def serialize_csv(table: Table) -> bytes:
    """Return UTF-8 CSV with a byte order mark and full-precision numbers."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [_escape_formula(cell) for cell in row] for row in table.rows_with_header
    )
    return buffer.getvalue().encode("utf-8-sig", "replace")


def serialize_latex(table: Table, caption: str) -> str:
    """Return a `table` environment that requires no LaTeX package."""
    header, *rows = (" & ".join(row) + r" \\" for row in _format_rows(table, _escape_latex))
    escaped_caption = _escape_latex(format_cell(f"{table.title}. {caption}"))
    column_alignments = "l" + "r" * (len(table.header) - 1)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escaped_caption}}}",
        rf"\begin{{tabular}}{{{column_alignments}}}",
        r"\hline",
        header,
        r"\hline",
        *rows,
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def serialize_latex_figure(file_name: str, caption: str) -> str:
    """Return a `figure` environment for `graphicx` that includes `file_name` at its own size."""
    lines = [
        r"\begin{figure}",
        r"\centering",
        rf"\includegraphics{{{file_name}}}",
        rf"\caption{{{_escape_latex(format_cell(caption))}}}",
        r"\end{figure}",
    ]
    return "\n".join(lines) + "\n"


def serialize_markdown(table: Table) -> str:
    header, *rows = _format_rows(table, escape_markdown)
    separator = ["---"] * len(header)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, separator, *rows))


def serialize_html(table: Table) -> str:
    header, *rows = _format_rows(table, html.escape)
    caption = f"<caption>{html.escape(table.title)}</caption>"
    header_cells = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>\n" for row in rows)
    return f"<table>{caption}\n<tr>{header_cells}</tr>\n{body}</table>\n"


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", text)


def _escape_latex(text: str) -> str:
    return text.translate(str.maketrans(LATEX_ESCAPES))


def _escape_formula(cell: Cell) -> Cell:
    """Prefix a quote to text that a spreadsheet would evaluate as a formula."""
    return re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", cell) if isinstance(cell, str) else cell


def _format_rows(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    return [[escape(format_cell(cell)) for cell in row] for row in table.rows_with_header]
