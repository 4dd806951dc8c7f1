"""The fonts of reports: DejaVu Sans, and Noto Sans for Chinese, Japanese and Korean."""

import io
import re
from pathlib import Path

import matplotlib
import noto_cjk_sans_jp_regular

FONT_FAMILIES = ["DejaVu Sans", "Noto Sans CJK JP"]
CJK_FONT_PATH = Path(str(noto_cjk_sans_jp_regular.FONT_PATH))
FONT_DIRECTORIES = [Path(matplotlib.get_data_path(), "fonts", "ttf"), CJK_FONT_PATH.parent]
CJK_CHARACTERS = re.compile(
    "[\u1100-\u11ff\u2e80-\ud7ff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]"
)


def create_cjk_font_subset(text: str) -> bytes | None:
    """Return an OpenType font of the CJK characters in `text`, or None if it has none."""
    characters = CJK_CHARACTERS.findall(text)
    if not characters:
        return None
    from fontTools import subset

    options = subset.Options(layout_features=[])
    subsetter = subset.Subsetter(options)
    subsetter.populate(text="".join(characters))
    buffer = io.BytesIO()
    with subset.load_font(CJK_FONT_PATH, options) as font:
        subsetter.subset(font)
        font.save(buffer)
    return buffer.getvalue()
