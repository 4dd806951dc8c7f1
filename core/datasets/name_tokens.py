"""Split a scan's path into tokens, and classify those that cannot identify a person."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

QUALITIES = {"hi": "hi", "high": "hi", "hq": "hi", "lo": "lo", "low": "lo", "lq": "lo"}
DATE = r"(?:19|20)\d\d[-_.][01]\d[-_.][0-3]\d|[0-3]?\d[-.][0-3]?\d[-.](?:19|20)\d\d"
TOKEN = re.compile(
    rf"(?:{DATE})(?!\d)|(?:pre|post|follow)[-_ ](?:op|up)(?![a-z])|\(\d+\)"
    # An id with a visit appended: P001a, P001T2.
    r"|[a-z]*\d{2,}(?=(?:[a-z]|[tv]\d|pre|post)(?![^\W_]))"
    r"|[^\s_.()-]+",
    re.IGNORECASE,
)
TOKEN_KIND_PATTERNS = {
    "quality": "|".join(QUALITIES),
    "expression": (
        "neutral|anger|angry|disgust|disgusted|fear|happiness|happy|sadness|sad|surprise|surprised"
        "|smile|smiling|candid|contempt|frown|pout|pucker|kiss|laugh|grin|wink|blink|rest|relaxed"
    ),
    "visit": (
        rf"{DATE}|[tv]\d|(?:pre|post)(?:[-_ ]?op)?\d*|before|after|baseline|follow[-_ ]?up\d*|copy"
        r"|(?:visit|session|ses|timepoint|tp|take|repeat|rep|day|week|month|year)\d{0,3}"
        r"|\d{1,2}(?:days?|weeks?|wks?|months?|mo|years?|yrs?)"
    ),
    "generic": (
        "scans?|mesh|meshes|models?|faces?|heads?|surface|capture|img|image|dsc|output|export"
        "|raw|clean|cleaned|cropped|final|textured|front|frontal|side|left|right|profile"
        "|3d|obj|ply|stl|data"
    ),
    "counter": r"\(\d+\)",
    "number": r"\d+",
}
"""A token has the first kind whose regular expression matches it fully, or else `name`."""
VISIT_AFTER_ID = r"[tv]\d\d|(?:19|20)\d\d[01]\d[0-3]\d"
"""These could be ids themselves, so they are visits only after a token with a digit."""
SERIAL_NAME = rf"(?:(?:{TOKEN_KIND_PATTERNS['generic']})[\W_]*)?\d+\)?"
"""Such as `3` or `scan_003`, which may number either people or one person's scans."""
SITE_DIRECTORY = (
    r"(?:site|clinic|hospital|cent(?:re|er)|lab|study|cohort|group)(?:[\W_].*|[a-z]|\d*)"
    r"|patients|controls|cases|males?|females?|men|women|adults|children"
)
"""Directories of several people, each of which may have its own series of ids."""
BATCH_DIRECTORY = (
    r"(?:batch|set|part|run|seed|scanner)(?:[\W_].*|[a-z]|\d*)|train|training|test|val|validation"
)
"""Directories of several people that share one series of ids."""


def get_subject_key(subject: str) -> str:
    """Return the form in which two spellings of one subject are equal."""
    return unicodedata.normalize("NFKC", subject).casefold()


def count_digits(text: str) -> int:
    return sum(map(str.isdigit, text))


@dataclass(frozen=True)
class Token:
    text: str
    start: int
    """The offset in the full path."""
    kind: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


type Tokens = tuple[Token, ...]


@dataclass(frozen=True)
class Component:
    """A directory's name, or a file's without its suffix."""

    text: str
    start: int
    tokens: Tokens

    @cached_property
    def name(self) -> Tokens:
        """The tokens that remain without the leading and trailing labels, qualities and visits."""
        tokens = self.tokens
        while tokens and _ends_with_qualifier(tokens):
            tokens = tokens[:-1]
        while tokens[1:] and _starts_with_qualifier(tokens):
            tokens = tokens[1:]
        return tokens

    def find_token(self, kind: str) -> Token | None:
        """Return the last token of `kind` outside `name`."""
        matches = (t for t in reversed(self.tokens) if t.kind == kind and t not in self.name)
        return next(matches, None)

    def matches_pattern(self, expression: str) -> bool:
        return bool(re.fullmatch(expression, self.text, re.IGNORECASE))


def _ends_with_qualifier(tokens: Tokens) -> bool:
    *leading, last = tokens
    if last.kind not in ("number", "counter"):
        return last.kind != "name"
    if not leading:
        return False
    # A file manager names different people `scan (1)`, `scan (2)`, but a copy `P001 (1)`.
    if last.kind == "counter" and any(count_digits(token.text) for token in leading):
        return True
    if leading[-1].kind == "generic":
        return any(token.kind in ("name", "number") for token in leading)
    return leading[-1].kind in ("expression", "visit", "quality")


def _starts_with_qualifier(tokens: Tokens) -> bool:
    first, *following = tokens
    if first.kind == "visit" and len(first.text) > 2:
        return True
    has_id = any(count_digits(token.text) for token in following)
    return has_id and first.kind in ("expression", "visit")


def split_path(path: str) -> list[Component]:
    """Return the components of a relative POSIX `path` that has no suffix."""
    components = []
    follows_id = False
    for segment in re.finditer("[^/]+", path):
        tokens = []
        for match in TOKEN.finditer(path, segment.start(), segment.end()):
            text = match[0].casefold()
            kind = next(
                (
                    kind
                    for kind in TOKEN_KIND_PATTERNS
                    if re.fullmatch(TOKEN_KIND_PATTERNS[kind], text)
                ),
                "name",
            )
            if follows_id and re.fullmatch(VISIT_AFTER_ID, text):
                kind = "visit"
            tokens.append(Token(match[0], match.start(), kind))
            follows_id |= kind in ("name", "number") and count_digits(text) > 0
        components.append(Component(segment[0], segment.start(), tuple(tokens)))
        if components[-1].matches_pattern(f"{SITE_DIRECTORY}|{BATCH_DIRECTORY}"):
            follows_id = False
    return components
