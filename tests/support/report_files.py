"""Read back the text and pixels of reports."""

import re
from html.parser import HTMLParser

import numpy as np
import pypdfium2

from core.reporting.report_writer import serialize_report


class HtmlContent(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags = set()
        self.urls = []
        self.text = ""
        self.feed(content.decode())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.urls += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def render_pdf_pages(report):
    return list(pypdfium2.PdfDocument(serialize_report(report, ".pdf")))


def extract_page_text(page):
    """Return the text of a PDF page, with each run of whitespace as one space."""
    return re.sub(r"\s+", " ", page.get_textpage().get_text_range())


def extract_report_texts(report):
    """Return the text of the PDF and that of the HTML page."""
    pdf_text = " ".join(map(extract_page_text, render_pdf_pages(report)))
    return pdf_text, HtmlContent(serialize_report(report, ".html")).text


def rasterize_page(page):
    return np.asarray(page.render().to_pil().convert("RGB")).astype(int)


def find_section(report, title):
    return next(section for section in report.sections if section.title == title)
