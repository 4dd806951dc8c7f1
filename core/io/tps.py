"""Rohlf's TPS landmark files, as geomorph, MorphoJ and the tps programs read and write them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from core.io.delimited_text import parse_number
from core.io.validation import ParseError, wrap_parse_errors
from core.mesh.mesh import Array, Points
from core.storage.limits import MAX_FILE_BYTES

TPS_SUFFIX = ".tps"
RECORD_START = re.compile(r"(?im)^[ \t]*(?=LM3?[ \t]*=)")
FIELD = re.compile(r"(?m)^[ \t]*(\w+)[ \t]*=(.*)")
MISSING_TOKEN = "NA"
MISSING_CODES = (-1, -999, 9999)
"""Programs mark a missing landmark by giving all its coordinates one of these values."""


@dataclass(frozen=True, eq=False)
class Specimen:
    id: str
    image: str
    """The file name of the `IMAGE` field, or ""."""
    points: Array
    """(L, 2) or (L, 3) as stored, with NaN for a missing landmark."""
    scale: float | None


def read_tps(path: Path) -> list[Specimen]:
    """Return each specimen's fixed landmarks. Curves, outlines and variables are skipped."""
    with wrap_parse_errors(path, path.suffix.lower(), (TPS_SUFFIX,), "TPS", MAX_FILE_BYTES):
        content = path.read_bytes()
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252")  # tpsDig writes the Windows code page
        records = RECORD_START.split(text.replace("\r", "\n"))[1:]
        if not records:
            raise ParseError("it has no line that starts with LM= or LM3=")
        return [_parse_record(record, number) for number, record in enumerate(records, 1)]


def serialize_tps(specimens: Iterable[tuple[str, Points]]) -> Iterator[bytes]:
    """Yield a record for each ID with its (L, 3) points, in which NaN is a missing landmark."""
    for name, points in specimens:
        lines = ("%.9g %.9g %.9g\n" * len(points)) % tuple(points.ravel().tolist())
        # geomorph finds fields by searching whole lines for `LM=` and the like.
        identifier = " ".join(name.replace("=", "_").split())
        record = f"LM3={len(points)}\n{lines.replace('nan', MISSING_TOKEN)}ID={identifier}\n"
        yield record.encode("utf-8", "replace")


def _parse_record(record: str, number: int) -> Specimen:
    _, *parts = FIELD.split(record)
    keyword, count, body = parts[:3]
    fields = {key.upper(): text.strip() for key, text in zip(parts[::3], parts[1::3], strict=True)}
    rows = [line.split() for line in body.splitlines() if line.strip()]
    if not count.strip().isdecimal() or not rows or len(rows) != int(count):
        raise ParseError(f"specimen {number} has {len(rows)} landmarks after {keyword}={count}")
    dimension_count = 3 if keyword.endswith("3") else min(max(len(rows[0]), 2), 3)
    points = np.full((len(rows), dimension_count), np.nan)
    for index, tokens in enumerate(rows):
        values = [np.nan if token == MISSING_TOKEN else parse_number(token) for token in tokens]
        if len(values) != dimension_count or None in values:
            raise ParseError(
                f"landmark {index + 1} of specimen {number} is {' '.join(tokens)[:40]!r}; "
                f"expected {dimension_count} numbers"
            )
        points[index] = values
    is_coded = (points == points[:, :1]).all(axis=1) & np.isin(points[:, 0], MISSING_CODES)
    points[is_coded | ~np.isfinite(points).all(axis=1)] = np.nan
    scale = None
    if "SCALE" in fields:
        scale = parse_number(fields["SCALE"])
        if scale is None or not 0 < scale < np.inf:
            raise ParseError(
                f"specimen {number} has SCALE={fields['SCALE']}; expected a positive number"
            )
    image = PureWindowsPath(fields.get("IMAGE", "")).name
    return Specimen(fields.get("ID", ""), image, points, scale)
