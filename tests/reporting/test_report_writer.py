import base64
import io
import re
import warnings
from dataclasses import replace

import numpy as np
import pytest
from fontTools.ttLib import TTFont

from core.errors import StudioError
from core.reporting.document import (
    Fields,
    Figure,
    KeyValues,
    Paragraph,
    Report,
    ReportTable,
    Section,
)
from core.reporting.face_renderer import Rendering, ViewWindow
from core.reporting.images import Annotation, create_annotated_image, create_plot_image
from core.reporting.plot_style import create_axes
from core.reporting.report_writer import serialize_report, write_report
from core.reporting.standard_views import STANDARD_VIEWS
from core.reporting.tables import Table
from tests.support.report_files import (
    HtmlContent,
    extract_page_text,
    extract_report_texts,
    rasterize_page,
    render_pdf_pages,
)

NAMES = [
    "Zoë Łukasz Nguyễn",
    "Борис",
    "山田太郎 张伟 김민수",
    "<script>alert(1)</script>",
    '#read("/x") $a$ *b* \\',
    "{{ 7 * 7 }} &amp; \"'",
]


def create_report(name, row_count=1):
    """Return a report with `name` in every kind of text."""
    window = ViewWindow(STANDARD_VIEWS["frontal"], np.zeros(2), np.array([100, 20]))
    rendering = Rendering(window, np.full((2, 10, 3), 200, np.uint8))
    label = Annotation(np.array([[50, -10, 0]]), name)
    rows = [[name, f"row{index}.", 0.5] for index in range(row_count)]
    blocks = [
        Paragraph(name),
        KeyValues([(name, "1")]),
        Figure([create_annotated_image(rendering, 178, [label], title=name)], 1, name),
        ReportTable.from_table(Table(name, [name, "Index", "Value"], rows)),
    ]
    return Report("Title", name, "review", name, Fields([("File", name)]), [Section("A", blocks)])


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(name):
    report = create_report(name)
    pdf_text, html_text = extract_report_texts(report)
    assert html_text.count(name) == 11
    assert pdf_text.replace(" ", "").count(name.replace(" ", "")) == 11
    assert "script" not in HtmlContent(serialize_report(report, ".html")).tags


def test_cjk_characters_have_distinct_glyphs():
    first, second = (rasterize_page(render_pdf_pages(create_report(name))[0]) for name in "山田")
    assert (first != second).any()


def test_html_embeds_only_required_cjk_glyphs():
    html = serialize_report(create_report("Anna 山김"), ".html").decode()
    font = TTFont(io.BytesIO(base64.b64decode(re.search(r'font/otf;base64,([^"]+)', html)[1])))
    assert set(map(chr, font.getBestCmap())) == set("山김")
    assert b"font/otf" not in serialize_report(create_report("Anna"), ".html")


@pytest.mark.filterwarnings("ignore:Glyph")
def test_control_character_in_plot_label_gives_valid_svg():
    image = create_plot_image(lambda figure, theme: create_axes(figure, theme, "a\x07--", ""), 40)
    report = replace(create_report("a"), sections=[Section("A", [Figure([image], 1)])])
    assert len(render_pdf_pages(report)) == 1


def test_plot_labels_have_cjk_glyphs():
    with warnings.catch_warnings(action="error"):
        image = create_plot_image(lambda figure, theme: create_axes(figure, theme, "山", "김"), 40)
    assert "NotoSansCJK" in image.svg


def test_undecodable_and_control_characters_are_replaced():
    for text in extract_report_texts(create_report("a\udcffb\x07c")):
        assert "a\ufffdb\ufffdc" in text


def test_long_name_wraps_within_margins():
    name = "W" * 300
    pages = render_pdf_pages(create_report(name))
    for page in pages:
        assert (rasterize_page(page)[:, -40:] == 255).all()
    assert name in extract_page_text(pages[0]).replace(" ", "")


def test_every_page_has_header_row_subject_and_disclaimer():
    report = create_report("anna.ply", row_count=120)
    texts = list(map(extract_page_text, render_pdf_pages(report)))
    assert len(texts) > 2
    for number, text in enumerate(texts, 1):
        for expected in ("Index", "anna.ply", "Status: review", "not a medical device"):
            assert expected in text
        assert report.software in text
        assert f"Page {number} of {len(texts)}" in text
    assert all("".join(texts).count(f"row{index}.") == 1 for index in range(120))


def test_html_is_self_contained():
    content = HtmlContent(serialize_report(create_report("anna.ply"), ".html"))
    assert content.urls
    assert all(url.startswith("data:") for url in content.urls)
    assert "not a medical device" in content.text


def test_suffix_selects_format(tmp_path):
    report = replace(create_report("anna.ply"), creation_date="2027-01-01")
    write_report(report, tmp_path / "a.PDF")
    write_report(report, tmp_path / "a.html")
    assert (tmp_path / "a.PDF").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "a.PDF").read_bytes() == serialize_report(report, ".pdf")
    assert "2027-01-01" in (tmp_path / "a.html").read_text("utf-8")
    with pytest.raises(StudioError, match=r"\.pdf or \.html, but it is '\.docx'"):
        write_report(report, tmp_path / "a.docx")
    assert len(list(tmp_path.iterdir())) == 2
