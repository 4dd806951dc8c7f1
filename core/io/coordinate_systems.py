"""3D Slicer's two coordinate systems, which differ in the signs of x and y.

A mesh keeps the coordinates of its file. One whose header says `SPACE=RAS` carries the value
`RAS_MARK`, which `write_mesh` turns back into that header. Slicer reads any other mesh as LPS.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from core.io.validation import ParseError
from core.mesh.mesh import Mesh, Points, is_marked

type CoordinateSystem = Literal["LPS", "RAS"]
RAS_MARK = "space_ras"


def parse_coordinate_system(name: str) -> CoordinateSystem:
    """Return the system called `name`. Old .fcsv files write RAS as 0 and LPS as 1."""
    if name.upper() in ("RAS", "0"):
        return "RAS"
    if name.upper() in ("LPS", "1"):
        return "LPS"
    raise ParseError(f"its coordinate system is {name[:20]!r}; expected LPS or RAS")


def get_coordinate_system(mesh: Mesh) -> CoordinateSystem:
    return "RAS" if is_marked(mesh, RAS_MARK) else "LPS"


def label_coordinate_system(mesh: Mesh, system: CoordinateSystem) -> Mesh:
    """Return `mesh`, declared to be in `system`. No vertex moves."""
    values = {name: column for name, column in mesh.values.items() if name != RAS_MARK}
    if system == "RAS":
        values[RAS_MARK] = np.ones(len(mesh.vertices), bool)
    return replace(mesh, values=values)


def convert_points(points: Points, source: CoordinateSystem, target: CoordinateSystem) -> Points:
    """Convert (N, 3) `points` from the `source` system to the `target` system."""
    return points if source == target else points * [-1, -1, 1] + 0.0  # the sum turns -0 into 0
