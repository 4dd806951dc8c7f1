"""Read and write landmarks, selecting the format by file suffix."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from core.errors import BadFileError, StudioError
from core.io import landmark_formats, validation
from core.io.coordinate_systems import (
    CoordinateSystem,
    convert_points,
    get_coordinate_system,
    parse_coordinate_system,
)
from core.io.landmark_csv import (
    NamedPoint,
    ParsedLandmarks,
    read_landmark_table,
    serialize_landmark_table,
)
from core.io.meshes import read_mesh
from core.mesh.mesh import Mesh, Points, get_finite_mask
from core.storage.atomic import write_bytes


@dataclass(frozen=True, eq=False)
class Landmarks:
    names: list[str]
    """One per point; an empty string for an unnamed point."""
    points: Points
    """(N, 3) in the unit of the scan's file; NaN for a point that is not placed."""
    coordinate_system: CoordinateSystem | None = None
    """None where the file states none: the points are then in the frame of the scan's file."""

    def convert_to(self, system: CoordinateSystem) -> "Landmarks":
        """Return the same landmarks for a mesh in `system`."""
        points = convert_points(self.points, self.coordinate_system or system, system)
        return replace(self, points=points, coordinate_system=system)


def _read_npy(path: Path) -> ParsedLandmarks:
    return [("", point) for point in np.load(path).tolist()], None


def _serialize_npy(points: list[NamedPoint]) -> bytes:
    content = io.BytesIO()
    np.save(content, [point for _, point in points])
    return content.getvalue()


def _read_report(path: Path) -> ParsedLandmarks:
    """Read the landmarks in the JSON report that `register` writes."""
    report = json.loads(path.read_bytes())
    points = [(f"ibug{number}", point) for number, point in enumerate(report["landmarks"], 1)]
    system = report.get("coordinate_system")
    return points, parse_coordinate_system(system) if system else None


type Reader = Callable[[Path], ParsedLandmarks]
type Writer = Callable[[list[NamedPoint]], bytes]
SLICER_SUFFIXES = (".mrk.json", ".fcsv")
LANDMARK_FORMATS: dict[str, tuple[Reader, Writer | None]] = {
    ".csv": (read_landmark_table, serialize_landmark_table),
    ".txt": (read_landmark_table, partial(serialize_landmark_table, delimiter="\t")),
    ".xlsx": (read_landmark_table, None),
    ".npy": (_read_npy, _serialize_npy),
    ".pp": (landmark_formats.read_picked_points, landmark_formats.serialize_picked_points),
    ".mrk.json": (landmark_formats.read_markups, landmark_formats.serialize_markups),
    ".fcsv": (landmark_formats.read_fcsv, landmark_formats.serialize_fcsv),
    ".ljson": (landmark_formats.read_ljson, landmark_formats.serialize_ljson),
    ".json": (_read_report, None),
}
WRITABLE_LANDMARK_SUFFIXES = [suffix for suffix, (_, writer) in LANDMARK_FORMATS.items() if writer]


def get_landmark_suffix(path: Path) -> str:
    """Return the key of LANDMARK_FORMATS that `path` ends in, or an empty string."""
    return next((suffix for suffix in LANDMARK_FORMATS if path.name.lower().endswith(suffix)), "")


def read_landmarks(path: str | Path) -> Landmarks:
    """Return the landmarks in `path`. Raises BadFileError if the file cannot be read."""
    path = Path(path)
    suffix = get_landmark_suffix(path)
    with validation.wrap_parse_errors(path, suffix, LANDMARK_FORMATS, "landmark"):
        reader, _ = LANDMARK_FORMATS[suffix]
        named_points, system = reader(path)
        points = np.array([point for _, point in named_points], float)
        if points.shape[1:] != (3,):
            raise validation.ParseError(
                f"it has no points with x, y and z (shape {points.shape}; expected (N, 3))"
            )
        points[~get_finite_mask(points)] = np.nan
        return Landmarks([str(name) for name, _ in named_points], points, system)


def read_scan_landmarks(path: str | Path, scan: Mesh | str | Path) -> Landmarks:
    """Return the landmarks in `path`, in the coordinate system of `scan`.

    A `scan` path is read only if the landmark file declares a coordinate system.
    """
    landmarks = read_landmarks(path)
    if landmarks.coordinate_system is None:
        return landmarks
    try:
        mesh = scan if isinstance(scan, Mesh) else read_mesh(scan)
    except BadFileError:
        return landmarks  # the caller reports the scan when it reads it
    return landmarks.convert_to(get_coordinate_system(mesh))


def write_landmarks(path: str | Path, landmarks: Landmarks) -> None:
    """Write `landmarks` atomically. An unnamed point is named by its 1-based index."""
    path = Path(path)
    suffix = get_landmark_suffix(path)
    _, serialize = LANDMARK_FORMATS.get(suffix, (None, None))
    if serialize is None:
        raise StudioError(
            f"Cannot write landmarks to {path.name}: its suffix is {path.suffix!r}; "
            f"use one of {', '.join(WRITABLE_LANDMARK_SUFFIXES)}."
        )
    if suffix in SLICER_SUFFIXES:
        landmarks = landmarks.convert_to("LPS")
    names = [name or str(index) for index, name in enumerate(landmarks.names, 1)]
    write_bytes(path, serialize(list(zip(names, landmarks.points.tolist(), strict=True))))
