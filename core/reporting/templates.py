"""Render the Jinja templates of resources/reports, with every value escaped."""

import base64
import re
from functools import cache

import jinja2

import resources

TEMPLATE_DIRECTORY = resources.RESOURCE_DIRECTORY / "reports"
INVALID_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
"""Control characters, and the surrogates that stand for undecodable bytes of a file name."""


def render_template(name: str, **context: object) -> str:
    return replace_invalid_characters(_get_environment().get_template(name).render(context))


def replace_invalid_characters(text: str) -> str:
    return INVALID_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)


def encode_data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["svg_url"] = lambda svg: encode_data_url(svg.encode(), "image/svg+xml")
    return environment
