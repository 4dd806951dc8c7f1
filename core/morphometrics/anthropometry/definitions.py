"""Measurement definitions, read from the built-in table and from users' files of the same form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import resources
from core.io.delimited_text import TABLE_SUFFIXES
from core.io.named_rows import read_named_rows
from core.io.validation import ParseError, wrap_parse_errors
from core.morphometrics.anthropometry.kinds import MEASUREMENT_KINDS, MeasurementUnit
from core.morphometrics.anthropometry.landmark_definitions import (
    LANDMARK_NAMES,
    split_landmark_name,
)

BUILT_IN_DEFINITIONS_PATH = resources.RESOURCE_DIRECTORY / "measurements.csv"
DEFAULT_REGION = "custom"


@dataclass(frozen=True)
class MeasurementDefinition:
    name: str
    kind: str
    """A key of MEASUREMENT_KINDS."""
    landmark_names: tuple[str, ...]
    region: str
    description: str

    @property
    def unit(self) -> MeasurementUnit:
        return MEASUREMENT_KINDS[self.kind].unit

    @property
    def label(self) -> str:
        """Short text such as `en-en`, `ex-en R`, `n-prn arc` or `al-al / n-sn`."""
        if self.kind == "ratio":
            pairs = (self.landmark_names[:2], self.landmark_names[2:])
            return " / ".join(map(_format_landmarks, pairs))
        suffix = MEASUREMENT_KINDS[self.kind].column_suffix
        return f"{_format_landmarks(self.landmark_names)} {suffix}".strip()

    @property
    def column(self) -> str:
        """The key in tables, such as `en_en_mm`, `ex_en_r_mm` or `al_al_to_n_sn_ratio`."""
        words = re.split(r"[- ]", self.label.lower().replace("/", "to"))
        return "_".join([*words, self.unit])


def _format_landmarks(names: Sequence[str]) -> str:
    """Join `names`, with the side stated once if they share it, and not if they are symmetric."""
    stems, sides = zip(*map(split_landmark_name, names), strict=True)
    used_sides = set(sides) - {""}
    if len(used_sides) == 1:
        return f"{'-'.join(stems)} {used_sides.pop().upper()}"
    is_symmetric = stems == stems[::-1] and len(set(names)) == len(names) <= 3
    return "-".join(stems if is_symmetric else names)


def _parse_definition(line: int, cells: dict[str, str]) -> MeasurementDefinition:
    kind = cells["kind"].casefold()
    if kind not in MEASUREMENT_KINDS:
        raise ParseError(
            f"the kind on line {line} is {cells['kind']!r}; "
            f"expected one of {', '.join(MEASUREMENT_KINDS)}"
        )
    names = tuple(re.findall(r"[^\s,;/-]+", cells["landmarks"].casefold()))
    for name in names:
        if name not in LANDMARK_NAMES:
            raise ParseError(
                f"line {line} has the unknown landmark {name!r}; "
                f"expected one of {', '.join(LANDMARK_NAMES)}"
            )
    counts = MEASUREMENT_KINDS[kind].landmark_counts
    if len(names) not in counts:
        expected = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        raise ParseError(
            f"the {kind} on line {line} has {len(names)} landmarks; expected {expected}"
        )
    groups = (names[:2], names[2:]) if len(names) == 4 and kind != "arc" else (names,)
    if any(len(set(group)) < len(group) for group in groups):
        raise ParseError(f"the {kind} on line {line} repeats a landmark; expected distinct ones")
    if not cells["name"]:
        raise ParseError(f"the name on line {line} is empty")
    return MeasurementDefinition(
        name=cells["name"],
        kind=kind,
        landmark_names=names,
        region=cells.get("region") or DEFAULT_REGION,
        description=cells.get("definition") or f"The {kind} {'-'.join(names)}",
    )


def _read_definitions(
    path: Path, existing: Sequence[MeasurementDefinition] = ()
) -> tuple[MeasurementDefinition, ...]:
    """Return `existing` and the file's definitions. One with an existing column replaces it."""
    by_column: dict[str, MeasurementDefinition] = {}
    with wrap_parse_errors(path, path.suffix.lower(), TABLE_SUFFIXES, "table"):
        for line, cells in read_named_rows(path, ("name", "kind", "landmarks")).items():
            definition = _parse_definition(line, cells)
            if definition.column in by_column:
                raise ParseError(f"line {line} defines {definition.column} a second time")
            by_column[definition.column] = definition
    return tuple(({item.column: item for item in existing} | by_column).values())


@cache
def get_built_in_definitions() -> tuple[MeasurementDefinition, ...]:
    return _read_definitions(BUILT_IN_DEFINITIONS_PATH)


def load_definitions(path: Path | None = None) -> tuple[MeasurementDefinition, ...]:
    """Return the built-in definitions, followed by those in the user's file at `path`."""
    built_in = get_built_in_definitions()
    return built_in if path is None else _read_definitions(path, built_in)
