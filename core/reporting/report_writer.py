"""Write a Report as PDF or as self-contained HTML."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import typst

from core.errors import StudioError
from core.reporting.document import Report
from core.reporting.fonts import FONT_DIRECTORIES, FONT_FAMILIES, create_cjk_font_subset
from core.reporting.templates import (
    TEMPLATE_DIRECTORY,
    encode_data_url,
    render_template,
    replace_invalid_characters,
)
from core.storage.atomic import write_bytes

REPORT_SUFFIXES = (".pdf", ".html")


def write_report(report: Report, path: Path) -> None:
    """Write `report` atomically, in the format of the suffix of `path`."""
    write_bytes(path, serialize_report(report, path.suffix))


def serialize_report(report: Report, suffix: str) -> bytes:
    """Raise StudioError unless `suffix` is one of REPORT_SUFFIXES."""
    match suffix.lower():
        case ".pdf":
            return _serialize_pdf(report)
        case ".html":
            return _serialize_html(report)
    raise StudioError(
        f"A report's suffix must be {' or '.join(REPORT_SUFFIXES)}, but it is {suffix!r}."
    )


def _serialize_html(report: Report) -> bytes:
    """Embed the CJK glyphs, which the reader's system may lack."""
    font = create_cjk_font_subset(json.dumps(asdict(report), ensure_ascii=False))
    font_url = font and encode_data_url(font, "font/otf")
    return render_template("report.html", report=report, font_url=font_url).encode()


def _serialize_pdf(report: Report) -> bytes:
    """The report reaches Typst as JSON, so none of its text is parsed as markup."""
    content = json.dumps({**asdict(report), "fonts": FONT_FAMILIES}, ensure_ascii=False)
    return typst.compile(
        (TEMPLATE_DIRECTORY / "report.typ").read_bytes(),
        font_paths=_load_fonts(),
        sys_inputs={"report": replace_invalid_characters(content)},
        timestamp=datetime.fromisoformat(report.creation_date).replace(tzinfo=UTC),
        pdf_tags=False,
    )


@cache
def _load_fonts() -> typst.Fonts:
    """The system's fonts supply the scripts that FONT_FAMILIES lack."""
    return typst.Fonts(include_embedded_fonts=False, font_paths=FONT_DIRECTORIES)
