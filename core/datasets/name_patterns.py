"""Match paths against a `--pattern`, and derive the pattern that gives an interpretation."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path

from core.datasets.name_layouts import Interpretation
from core.datasets.name_tokens import TOKEN
from core.errors import StudioError
from core.io.meshes import get_mesh_stem

PATTERN_FIELDS = {"subject", "label", "quality", "site"}
MAX_ALTERNATIVE_COUNT = 12


def remove_suffix(path: Path) -> str:
    return path.with_name(get_mesh_stem(path)).as_posix()


def _compile_alternative(pattern: str) -> re.Pattern[str]:
    text = remove_suffix(Path(pattern)) if pattern.strip("./") else ""
    segments = re.split(r"(\{[\w:]*\}|\*)", text)
    field_names = {
        segment[1:-1].removesuffix(":word") for segment in segments[1::2] if segment != "*"
    }
    if "subject" not in field_names or field_names - PATTERN_FIELDS:
        raise StudioError(
            f"The pattern {pattern!r} is invalid: it needs {{subject}}, and may have {{label}}, "
            "{quality}, {site} and *."
        )
    expression = "(?:^|/)"
    names = set()
    for index, segment in enumerate(segments):
        name = segment[1:-1].removesuffix(":word")
        if index % 2 == 0:
            expression += re.escape(segment)
        elif segment == "*":
            expression += "[^/]*"
        elif name in names:
            expression += f"(?P={name})"
        else:
            names.add(name)
            characters = r"[^\W\d_]" if segment.endswith(":word}") else "[^/]"
            expression += f"(?P<{name}>{characters}+?)"
    return re.compile(f"{expression}$")


@lru_cache(maxsize=8)
def _compile_pattern(pattern: str) -> list[re.Pattern[str]]:
    # A `|` with no {subject} on one side of it is a character of the name.
    alternatives = pattern.split("|")
    if not all("{subject" in alternative for alternative in alternatives):
        alternatives = [pattern]
    return list(map(_compile_alternative, alternatives))


def match_pattern(pattern: str, path: str) -> dict[str, str] | None:
    """Return the fields of the first alternative in `pattern` that matches the end of `path`."""
    matches = (expression.search(path) for expression in _compile_pattern(pattern))
    return next((match.groupdict() for match in matches if match), None)


def _format_alternative(
    interpretation: Interpretation, use_wildcards: bool, use_word_fields: bool
) -> str:
    """Return the path with a placeholder for each field.

    `use_wildcards` replaces the other tokens with `*`. `use_word_fields` restricts the label and
    the quality to letters.
    """
    path = interpretation.path
    fields = sorted(interpretation.get_tokens().items(), key=lambda item: item[1].start)

    def format_literal(text: str) -> str:
        text = re.sub(r"(?<=/)[^/]+(?=/)", "*", text)
        if not use_wildcards:
            return text
        text = TOKEN.sub(lambda match: "(*)" if match[0].startswith("(") else "*", text)
        return re.sub(r"\*(?:[-_. ]\*)+", "*", text)

    pattern = ""
    position = path.rfind("/", 0, fields[0][1].start) + 1
    for name, token in fields:
        field = f"{name}:word" if use_word_fields and name in ("label", "quality") else name
        pattern += format_literal(path[position : token.start]) + f"{{{field}}}"
        position = token.end
    directories, separator, stem = path[position:].rpartition("/")
    return pattern + (
        format_literal(directories + separator) + "*" if separator else format_literal(stem)
    )


def derive_pattern(interpretations: Sequence[Interpretation]) -> str | None:
    """Return a pattern that gives every path exactly its fields, or None if no short one does."""
    for use_wildcards, use_word_fields in product((True, False), (False, True)):
        alternatives = {
            _format_alternative(interpretation, use_wildcards, use_word_fields)
            for interpretation in interpretations
        }
        if len(alternatives) > MAX_ALTERNATIVE_COUNT:
            continue
        # The first alternative that matches is used, so the most specific one comes first.
        ordered = sorted(
            alternatives, key=lambda text: (-len(re.sub(r"\{.*?\}", "**", text)), text)
        )
        pattern = "|".join(ordered)
        if all(
            match_pattern(pattern, interpretation.path) == interpretation.get_fields()
            for interpretation in interpretations
        ):
            return pattern
    return None
