"""Find and read the user's landmark files."""

import re
from collections.abc import Sequence
from pathlib import Path

from core.errors import StudioError
from core.io.landmarks import get_landmark_suffix, read_landmarks, read_scan_landmarks
from core.io.meshes import get_mesh_stem
from core.io.validation import ParseError, wrap_parse_errors
from core.mesh.mesh import Mesh, Points
from core.template.landmark_names import (
    get_landmark_index,
    has_recognized_names,
    sort_into_ibug_order,
)

ORDER_FILENAME = "landmark_order.txt"
"""Names the rows of those landmark files in its directory that have no recognized names."""
NAME_RANGE = re.compile(r"(?i)(ibug|dlib) *(\d\d?) *[-\N{EN DASH}] *(\d\d?)")


def read_user_landmarks(path: Path, scan: Mesh | Path | None = None) -> Points:
    """(68, 3) in iBUG order and in the coordinates of `scan`, with NaN for those not given."""
    landmarks = read_landmarks(path) if scan is None else read_scan_landmarks(path, scan)
    names = landmarks.names
    order_path = path.with_name(ORDER_FILENAME)
    if order_path.is_file() and not has_recognized_names(names):
        stated_names = _read_landmark_order(order_path)
        if len(stated_names) == len(names):
            names = stated_names
        elif len(names) != 68:
            raise StudioError(
                f"{path.name} has {len(names)} points; expected the {len(stated_names)} that "
                f"{ORDER_FILENAME} names."
            )
    try:
        return sort_into_ibug_order(names, landmarks.points, path.name)
    except StudioError as error:
        if has_recognized_names(names):
            raise
        raise StudioError(f"{error} Or name its rows in a {ORDER_FILENAME} beside it.") from error


def _read_landmark_order(path: Path) -> list[str]:
    """Return the names in `path`, one per line or comma, with ranges like `ibug18-68` expanded."""
    names = []
    with wrap_parse_errors(path, path.suffix, [path.suffix], "table"):
        text = re.sub(r"#.*", "", path.read_text("utf-8-sig"))
        for entry in filter(None, map(str.strip, re.split(r"[\n,;\t]", text))):
            if match := NAME_RANGE.fullmatch(entry):
                names += [f"{match[1]}{n}" for n in range(int(match[2]), int(match[3]) + 1)]
            else:
                names.append(entry)
        for name in names:
            if name != "-" and get_landmark_index(name) is None:
                raise ParseError(
                    f"{name[:40]!r} is not a landmark; expected ibug1 to ibug68, dlib0 to dlib67, "
                    "a name such as nose_tip, or - for a row to ignore"
                )
    return names


def find_landmark_files(scans: Sequence[Path], landmark_path: Path | None) -> list[Path | None]:
    """Return each scan's landmark file: `landmark_path`, or a same-stem file below it."""
    if landmark_path is None:
        return [None] * len(scans)
    if not landmark_path.is_dir():
        if len(scans) > 1:
            raise StudioError(
                f"{landmark_path} is one file for {len(scans)} scans; "
                "expected a directory of landmark files named after them."
            )
        return [landmark_path]
    by_stem: dict[str, list[Path]] = {}
    for path in sorted(landmark_path.rglob("*")):
        if suffix := get_landmark_suffix(path):
            by_stem.setdefault(path.name[: -len(suffix)], []).append(path)
    stems = [get_mesh_stem(scan) for scan in scans]
    files = []
    for scan, stem in zip(scans, stems, strict=True):
        matches = by_stem.get(stem, [])
        if matches and (matches[1:] or stems.count(stem) > 1):
            # Disambiguate equal stems by the name of the parent directory.
            matches = [
                path for path in matches if path.parent.resolve().name == scan.parent.resolve().name
            ]
        if matches[1:]:
            raise StudioError(
                f"Both {matches[0]} and {matches[1]} could hold {scan.name}'s landmarks."
            )
        files.append(matches[0] if matches else None)
    if not any(files):
        raise StudioError(f"No landmark file in {landmark_path} is named after a scan.")
    return files
