"""The settings, painted regions and notes of a comparison, and their stored form.

Vertex indices refer to the built-in template, so they apply to any scan, subject and model.
"""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from core.errors import BadFileError, StudioError
from core.storage.limits import check_file_size
from core.storage.schemas.project import COMPARISON, PAINTED_REGIONS
from core.storage.versioned_json import (
    FORMAT_VERSIONS,
    parse_document,
    wrap_read_errors,
    write_json,
)
from core.template.template import get_built_in_template

DEFAULT_STABLE_REGION = "forehead and nose"
WHOLE_FACE = "whole face"
MAX_REGION_FILE_BYTES = 2**24

type VertexIndices = tuple[int, ...]


@dataclass(frozen=True)
class PaintedRegions:
    stable: VertexIndices = ()
    """The region on which the scans are aligned if the stable region is `painted`."""
    measured: dict[str, VertexIndices] = field(default_factory=dict)
    """By name: regions whose volume and area are reported."""


@dataclass(frozen=True)
class ComparisonSettings:
    mode: str = "later"
    """`later` or `mirror`."""
    later_scan_name: str = ""
    stable_region: str = DEFAULT_STABLE_REGION
    measured_region: str = WHOLE_FACE
    color_scale_mm: float | None = None
    """The distance at which the heatmap saturates; None fits it to the result."""
    painted: PaintedRegions = field(default_factory=PaintedRegions)
    note_indices: VertexIndices = ()


def check_color_scale(color_scale_mm: float | None) -> None:
    if color_scale_mm is not None and not 0 < color_scale_mm < math.inf:
        raise StudioError(f"The colour scale is {color_scale_mm} mm; expected a number above 0.")


def serialize_comparison_settings(settings: ComparisonSettings) -> dict[str, Any]:
    return COMPARISON.serialize(settings) | {"painted": PAINTED_REGIONS.serialize(settings.painted)}


def deserialize_comparison_settings(record: dict[str, Any]) -> ComparisonSettings:
    check_color_scale(record["scale_mm"])
    content = {key: str(record[key]) for key in ("mode", "later", "stable", "region")} | {
        "scale_mm": record["scale_mm"],
        "painted": _deserialize_painted_regions(record["painted"]),
        "notes": _parse_vertex_indices(record["notes"]),
    }
    return COMPARISON.deserialize(ComparisonSettings, content)


def write_painted_regions(path: Path, regions: PaintedRegions) -> None:
    version = {"format_version": FORMAT_VERSIONS["regions"]}
    write_json(path, version | PAINTED_REGIONS.serialize(regions))


def read_painted_regions(path: Path) -> PaintedRegions:
    """Read a file that `write_painted_regions` wrote."""
    if not path.is_file():
        raise BadFileError(f"There is no file of painted regions at {path}.")
    with wrap_read_errors(path):
        check_file_size(path, MAX_REGION_FILE_BYTES)
        data = path.read_bytes()
        if not {"format_version", *PAINTED_REGIONS.fields} <= set(json.loads(data)):
            raise BadFileError(
                f"{path} is not a file of painted regions; "
                "expected the keys format_version, stable and regions."
            )
        return _deserialize_painted_regions(parse_document(data, path, "regions"))


def _deserialize_painted_regions(record: dict[str, Any]) -> PaintedRegions:
    regions = {name: _parse_vertex_indices(values) for name, values in record["regions"].items()}
    content = {"stable": _parse_vertex_indices(record["stable"]), "regions": regions}
    return PAINTED_REGIONS.deserialize(PaintedRegions, content)


def _parse_vertex_indices(values: list[Any]) -> VertexIndices:
    vertex_count = len(get_built_in_template().vertices)
    for value in values:
        if type(value) is not int or not 0 <= value < vertex_count:
            raise ValueError(f"vertex index {value!r} is out of range for {vertex_count} vertices")
    return tuple(values)
