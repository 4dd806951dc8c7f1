"""The content of a report, independent of its file format. All strings are plain text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from importlib.metadata import version
from typing import Literal

from core.reporting.tables import Cell, Table

DEFAULT_NUMBER_FORMAT = ",.2f"
DISCLAIMER = (
    "Face Studio is not a medical device. This report is for research and documentation, "
    "and must not be the basis of a diagnosis or treatment."
)


@dataclass(frozen=True)
class Paragraph:
    text: str
    kind: Literal["paragraph"] = "paragraph"


@dataclass(frozen=True)
class Fields:
    """Labels and their values, one per line."""

    items: list[tuple[str, str]]
    kind: Literal["fields"] = "fields"


@dataclass(frozen=True)
class KeyValues:
    """Labels and their values, side by side in large type."""

    items: list[tuple[str, str]]
    kind: Literal["key_values"] = "key_values"


@dataclass(frozen=True)
class Image:
    svg: str
    title: str = ""


@dataclass(frozen=True)
class Figure:
    """A grid of images that stays on one page with its color bar and caption."""

    images: list[Image]
    column_count: int
    caption: str = ""
    color_bar: Image | None = None
    kind: Literal["figure"] = "figure"


@dataclass(frozen=True)
class Column:
    title: str
    relative_width: float = 1
    alignment: Literal["left", "center", "right"] = "right"


@dataclass(frozen=True)
class TableCell:
    text: str = ""
    note: str = ""
    """Smaller text below `text`."""
    image: Image | None = None
    is_highlighted: bool = False


@dataclass(frozen=True)
class ReportTable:
    """A table whose title and header are repeated on each page that it spans."""

    title: str
    columns: list[Column]
    rows: list[list[TableCell]]
    kind: Literal["table"] = "table"

    @classmethod
    def from_table(cls, table: Table, number_formats: Sequence[str] = ()) -> "ReportTable":
        """Format floats with two decimals, or by the trailing columns' `number_formats`.

        Text is left-aligned, in wider columns.
        """
        formats = [DEFAULT_NUMBER_FORMAT] * (len(table.header) - len(number_formats))
        formats += number_formats
        columns = []
        for index, title in enumerate(table.header):
            lengths = [len(cell) for row in table.rows if isinstance(cell := row[index], str)]
            if lengths:
                columns.append(Column(title, min(max(*lengths, 12), 30) / 10, "left"))
            else:
                columns.append(Column(title))
        rows = [[TableCell(text) for text in map(format_value, row, formats)] for row in table.rows]
        return cls(table.title, columns, rows)


type Block = Paragraph | Fields | KeyValues | Figure | ReportTable


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]


@dataclass(frozen=True)
class Report:
    title: str
    subject: str
    """The names of the scans or of the dataset. Every page shows it."""
    status: str
    """`ok` or `review`."""
    reason: str
    fields: Fields
    sections: list[Section]
    software: str = field(default_factory=lambda: f"Face Studio {version('facestudio')}")
    creation_date: str = field(default_factory=lambda: date.today().isoformat())
    disclaimer: str = DISCLAIMER


def format_value(value: Cell, number_format: str = DEFAULT_NUMBER_FORMAT) -> str:
    """Return `value` as text, with a dash for None and NaN."""
    if value is None or value != value:
        return "\N{EN DASH}"
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) else f"{value:z{number_format}}"
