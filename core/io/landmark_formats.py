"""Landmark files of other programs: MeshLab, 3D Slicer and menpo."""

import csv
import io
import json
import math
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from core.io.coordinate_systems import convert_points, parse_coordinate_system
from core.io.landmark_csv import MISSING_POINT, NamedPoint, ParsedLandmarks, escape_formula
from core.io.validation import ParseError

# Maps a pattern for menpo's group labels to the group's first iBUG index on each side of the face.
IBUG_GROUPS = {"brow": (17, 22), "eye": (36, 42), "nose": (27,), "mouth": (48,), "jaw|chin": (0,)}
# The 15th cell of a .fcsv row, which Slicer 5 writes and its header does not name.
FCSV_STATUS_COLUMN = 14
FCSV_UNDEFINED = "0"
FCSV_DEFINED = "2"
FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"


def _is_defined(point: list[float]) -> bool:
    return not math.isnan(point[0])


def read_picked_points(path: Path) -> ParsedLandmarks:
    """Read MeshLab's .pp format."""
    points = []
    for element in ElementTree.parse(path).iter("point"):
        if element.get("active") == "0":
            position = MISSING_POINT
        else:
            position = [float(element.attrib[axis]) for axis in "xyz"]
        points.append((element.get("name", ""), position))
    return points, None


def serialize_picked_points(points: list[NamedPoint]) -> bytes:
    root = ElementTree.Element("PickedPoints")
    for name, point in points:
        position = dict(zip("xyz", map(str, np.nan_to_num(point).tolist()), strict=True))
        ElementTree.SubElement(
            root, "point", position, active=str(int(_is_defined(point))), name=name
        )
    ElementTree.indent(root)
    return b"<!DOCTYPE PickedPoints>\n" + ElementTree.tostring(root, "utf-8")


def _convert_to_lps(point: list[Any], system: str) -> list[float]:
    return convert_points(np.array(point, float), parse_coordinate_system(system), "LPS").tolist()


def read_markups(path: Path) -> ParsedLandmarks:
    """Read 3D Slicer's .mrk.json format, converting to LPS."""
    points = []
    for markup in json.loads(path.read_bytes())["markups"]:
        unit = markup.get("coordinateUnits", "mm")
        unit = unit[0] if isinstance(unit, list) else unit  # a code: value, scheme and meaning
        if unit != "mm":
            raise ParseError(f"its coordinateUnits is {str(unit)[:20]!r}; save it in mm, or as CSV")
        system = markup.get("coordinateSystem", "LPS")
        for point in markup.get("controlPoints", []):
            is_defined = "position" in point and point.get("positionStatus", "defined") == "defined"
            position = _convert_to_lps(point["position"], system) if is_defined else MISSING_POINT
            points.append((point.get("label", ""), position))
    return points, "LPS"


def serialize_markups(points: list[NamedPoint]) -> bytes:
    control_points = [
        {
            "label": name,
            "position": np.nan_to_num(point).tolist(),
            "positionStatus": "defined" if _is_defined(point) else "undefined",
        }
        for name, point in points
    ]
    # Slicer reads the format's version from this name, and fetches nothing.
    schema = (
        "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/"
        "Resources/Schema/markups-schema-v1.0.3.json#"
    )
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": control_points}
    return json.dumps({"@schema": schema, "markups": [markup]}, indent=1).encode()


def read_fcsv(path: Path) -> ParsedLandmarks:
    """Read 3D Slicer's .fcsv format, converting to LPS."""
    text = path.read_bytes().decode("utf-8-sig")
    # Slicer ends a row at LF only, and writes back the CR that a Windows file left in a cell.
    lines = text.replace("\r", "").split("\n") if "\n" in text else text.split("\r")
    header = "\n".join(line for line in lines if line.startswith("#"))
    system = re.search(r"(?i)CoordinateSystem\s*=\s*(\w+)", header)
    # Slicer 3 put the label first. Later versions ignore this line and use fixed columns.
    label_column = 0 if re.search(r"columns\s*=\s*label,", header) else 11
    points = []
    rows = csv.reader(line for line in lines if line.strip(" ,\t") and not line.startswith("#"))
    for index, row in enumerate(rows, 1):
        if len(row) < 4:
            raise ParseError(f"point {index} has {len(row)} cells, and needs an id, x, y and z")
        row += [""] * (FCSV_STATUS_COLUMN + 1 - len(row))
        if row[FCSV_STATUS_COLUMN].strip() in ("0", "1", "3") or not any(row[1:4]):
            points.append((row[label_column], MISSING_POINT))  # undefined, previewed or skipped
        else:
            position = _convert_to_lps(list(row[1:4]), system[1] if system else "RAS")
            points.append((row[label_column], position))
    return points, "LPS"


def serialize_fcsv(points: list[NamedPoint]) -> bytes:
    """Return .fcsv content. A missing point is a row of `nan` with the status `undefined`."""
    text = io.StringIO()
    text.write("# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n")
    text.write(f"# columns = {FCSV_COLUMNS}\n")
    for index, (name, point) in enumerate(points, 1):
        label = escape_formula(" ".join(name.splitlines()))
        row = [index, *point, 0, 0, 0, 1, 1, 1, 0, label, "", ""]
        status = FCSV_DEFINED if _is_defined(point) else FCSV_UNDEFINED
        csv.writer(text, lineterminator="\n").writerow([*row, status, 0])
    return text.getvalue().encode()


def read_ljson(path: Path) -> ParsedLandmarks:
    """Read menpo's .ljson format. Of several groups (version 3), the largest is read."""
    content = json.loads(path.read_bytes())
    groups = content["groups"].values() if "groups" in content else [content]
    group = max(groups, key=lambda group: len(group["landmarks"]["points"]))
    points = [
        MISSING_POINT if not point or None in point else point
        for point in group["landmarks"]["points"]
    ]
    masks = {label["label"]: label["mask"] for label in group.get("labels", [])}
    if len(points) == 68 and (order := _find_ibug_order(masks, np.array(points))):
        return [(f"ibug{number}", points[index]) for number, index in enumerate(order, 1)], None
    names = {mask[0]: label for label, mask in masks.items() if len(mask) == 1}
    return [(names.get(index, ""), point) for index, point in enumerate(points)], None


def _find_ibug_order(masks: dict[str, list[int]], points: Any) -> list[int] | None:
    """Return the permutation from menpo's groups to iBUG order, or None if there is none.

    Files disagree on the meaning of left and right, so the side nearer the start of the jaw is
    first.
    """
    masks_by_group: dict[str, list[list[int]]] = {pattern: [] for pattern in IBUG_GROUPS}
    for label, mask in masks.items():
        if pattern := next(
            (candidate for candidate in IBUG_GROUPS if re.search(candidate, label.lower())), None
        ):
            masks_by_group[pattern].append(sorted(mask))
    if any(len(masks_by_group[pattern]) != len(starts) for pattern, starts in IBUG_GROUPS.items()):
        return None
    jaw = points[masks_by_group["jaw|chin"][0]]
    lateral_axis = np.nansum(np.diff(jaw, axis=0), axis=0)
    starts: dict[int, list[int]] = {}
    for pattern, sides in masks_by_group.items():
        sides.sort(
            key=lambda mask: np.nan_to_num(np.ma.masked_invalid(points[mask] @ lateral_axis).mean())
        )
        starts |= dict(zip(IBUG_GROUPS[pattern], sides, strict=True))
    order = [index for start in sorted(starts) for index in starts[start]]
    return order if sorted(order) == list(range(68)) else None


def serialize_ljson(points: list[NamedPoint]) -> bytes:
    labels = [{"label": name, "mask": [index]} for index, (name, _) in enumerate(points)]
    rows = [point if _is_defined(point) else [None] * 3 for _, point in points]
    landmarks = {"points": rows, "connectivity": []}
    return json.dumps({"version": 2, "labels": labels, "landmarks": landmarks}, indent=1).encode()
