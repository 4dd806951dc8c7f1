"""Recognise the unmodified results of version 0.1.0, which stored no checksums.

It wrote each group of files in a fixed order, so a group is accepted if its content has that
version's form and its modification times are still in that order, seconds apart.
"""

import json
import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from core.storage.limits import MAX_TABLE_BYTES

MAX_WRITE_INTERVAL_SECONDS = 10
RESULT_HEADER = re.compile(
    rb"ply\nformat binary_little_endian 1\.0\ncomment Face Studio "
    rb"(?:registration\. Vertices with scanned = 0 were filled in"
    rb"|generated surface: a model's output, not a scan)\n"
    rb"element vertex "
)
REPORT_KEYS = ["status", "reason", "landmarks", "unit", "mm_per_unit", "surface_mm", "seconds"]
EVALUATION_HEADER = b'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>Face Studio'
EVALUATION_NAMES = [
    *("metrics.json", "report.html", "faces.csv"),
    *(
        f"{name}.{suffix}"
        for name in ("ced", "regions", "heatmaps")
        for suffix in ("svg", "pdf", "png")
    ),
    *(
        f"{name}.{suffix}"
        for name in ("table", "by_region", "by_label", "generation")
        for suffix in ("csv", "tex")
    ),
]
COMPARISON_NAMES = [
    "metrics.json",
    *(f"landmarks.{suffix}" for suffix in ("csv", "tex", "svg", "pdf", "png")),
]


def find_legacy_outputs(path: Path) -> list[Path]:
    """Return the files that version 0.1.0 wrote together with `path`, or [] if not certain."""
    for find_group in (_find_scan_results, _find_sequence, _find_evaluation, _find_comparison):
        with suppress(OSError, ValueError, RecursionError):
            group = find_group(path)
            if path in group and _is_in_write_order(group):
                return group
    return []


def has_result_header(path: Path) -> bool:
    """Return whether `path` has the PLY header of a registration or a generated surface."""
    with suppress(OSError):
        return bool(RESULT_HEADER.match(_read_header(path)))
    return False


def _find_scan_results(path: Path) -> list[Path]:
    mesh_path = path.with_suffix(".ply")
    report_path = path.with_suffix(".json")
    report = _read_unmodified_json(report_path)
    if list(report) == ["status", "reason"] and report["status"] == "failed":
        return [report_path]
    is_legacy_report = list(report)[: len(REPORT_KEYS)] == REPORT_KEYS and "generated" not in report
    return [mesh_path, report_path] if is_legacy_report and has_result_header(mesh_path) else []


def _find_sequence(path: Path) -> list[Path]:
    codes_path = path.with_name("codes.json")
    mesh_paths = [path.with_name(name) for name in _read_unmodified_json(codes_path)]
    if mesh_paths and all(map(has_result_header, mesh_paths)):
        return [*mesh_paths, codes_path]
    return []


def _find_evaluation(path: Path) -> list[Path]:
    if not _read_header(path.with_name("report.html")).startswith(EVALUATION_HEADER):
        return []
    return list(filter(Path.exists, map(path.with_name, EVALUATION_NAMES)))


def _find_comparison(path: Path) -> list[Path]:
    if b'"basis (default)"' not in _read_header(path.with_name("metrics.json")):
        return []
    return list(map(path.with_name, COMPARISON_NAMES))


def _is_in_write_order(paths: list[Path]) -> bool:
    if any(path.is_symlink() or not path.is_file() for path in paths):
        return False
    times = [path.stat().st_mtime for path in paths]
    return all(0 <= end - start <= MAX_WRITE_INTERVAL_SECONDS for start, end in pairwise(times))


def _read_header(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(512)


def _read_unmodified_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path` if it is formatted as `write_json` does, and else {}."""
    if not path.is_file() or path.stat().st_size > MAX_TABLE_BYTES:
        return {}
    content = path.read_bytes()
    value = json.loads(content)
    is_unmodified = json.dumps(value, indent=1).encode() + b"\n" == content
    return value if is_unmodified and isinstance(value, dict) else {}
