"""Export a surface difference, its regions, profiles and visits as tables or a mesh."""

from collections.abc import Iterable, Sequence

import numpy as np

from core.io.coordinate_systems import label_coordinate_system
from core.mesh.mesh import Mesh
from core.mesh.polylines import split_strokes
from core.morphometrics.difference.profiles import ProfilePair
from core.morphometrics.difference.regions import RegionChange
from core.morphometrics.difference.result import SurfaceDifference
from core.morphometrics.difference.visit_times import DAYS_PER_UNIT
from core.morphometrics.difference.visits import VisitSeries
from core.reporting.tables import Cell, Table

REGION_COLUMNS = (
    "volume_ml",
    "unfiltered_volume_ml",
    "peak_change_mm",
    "mean_change_mm",
    "changed_area_mm2",
    "area_change_mm2",
    "area_mm2",
    "coverage",
)
"""Fields of `RegionChange`."""
UNIT_NAMES = {"ml": "mL", "mm": "mm", "mm2": "mm²", "coverage": "fraction"}
"""By the last word of a column."""
EXTENT_COLUMNS = ("area_mm2", "coverage")
"""The columns that are not a change, and so are empty for the baseline and not 0."""


def build_difference_table(
    difference: SurfaceDifference,
    first_name: str,
    second_name: str,
    regions: Iterable[RegionChange],
    vertex_indices: Sequence[int],
) -> Table:
    """Return the summary values, the local difference at `vertex_indices`, and `regions`' values.

    An asymmetry has no volume or residual row.
    """
    registration = difference.registration
    unit_name = "mm" if registration.unit.is_known else "mm (approximate)"
    no_position = [None] * 3
    quantities: list[list[Cell]] = [
        ["mean difference", difference.mean_mm, unit_name, *no_position]
    ]
    if difference.later:
        quantities += [
            ["change in volume", difference.volume_ml, "mL", *no_position],
            ["fit of the stable region", difference.residual_mm, unit_name, *no_position],
        ]
    for number, vertex_index in enumerate(vertex_indices, 1):
        position = registration.to_scan(difference.points[vertex_index]).tolist()
        quantities.append(
            [
                f"point {number}",
                difference.compute_local_mean_mm(vertex_index),
                unit_name,
                *position,
            ]
        )
    header = ["scan", "compared with", "aligned on", "quantity", "value", "unit", "x", "y", "z"]
    names = [first_name, second_name, difference.stable_region]
    rows = [[*names, *quantity, difference.status, difference.reason] for quantity in quantities]
    for region in regions:
        reason = "; ".join(filter(None, [difference.reason, region.reason]))
        status = "review" if reason else "ok"
        for column in REGION_COLUMNS:
            quantity, _, suffix = column.rpartition("_")
            label = f"{region.name}: {(quantity or column).replace('_', ' ')}"
            value = getattr(region, column)
            rows.append([*names, label, value, UNIT_NAMES[suffix], *no_position, status, reason])
    return Table("Comparison", [*header, "status", "reason"], rows)


def build_region_table(regions: Iterable[RegionChange]) -> Table:
    """Return one row per region. Cells are empty where nothing was compared."""
    rows: list[list[Cell]] = [
        [region.name, *(getattr(region, column) for column in REGION_COLUMNS)] for region in regions
    ]
    return Table("Change by region", ["region", *REGION_COLUMNS], rows)


def build_visit_table(series: VisitSeries, region_names: Sequence[str]) -> Table:
    """Return one row per visit and region, with the change from the baseline."""
    unit = series.times.unit
    time_column = f"time_{unit}" if unit in DAYS_PER_UNIT else "time"
    rows: list[list[Cell]] = []
    for visit in series.visits:
        for name in region_names:
            row: list[Cell] = [visit.name, visit.time_text, visit.time, name]
            if visit.difference:
                reason = visit.get_review_reason(name)
                row += [getattr(visit.regions[name], column) for column in REGION_COLUMNS]
                row += [visit.difference.residual_mm, "review" if reason else "ok", reason]
            else:
                row += [None if column in EXTENT_COLUMNS else 0.0 for column in REGION_COLUMNS]
                row += [None, "baseline", ""]
            rows.append(row)
    header = ["scan", "visit", time_column, "region", *REGION_COLUMNS]
    return Table("Change by visit", [*header, "residual_mm", "status", "reason"], rows)


def build_profile_table(profiles: Iterable[ProfilePair]) -> Table:
    """Return one row per point of each curve, with its coordinates in the profile's plot."""
    rows: list[list[Cell]] = []
    for profile in profiles:
        for scan_name, points in (("before", profile.before), ("after", profile.after)):
            for number, polyline in enumerate(split_strokes(points), 1):
                coordinates = profile.project_points(polyline).tolist()
                rows += [[profile.name, scan_name, number, x, y] for x, y in coordinates]
    return Table("Profiles", ["profile", "scan", "curve", "x_mm", "y_mm"], rows)


def build_difference_mesh(difference: SurfaceDifference) -> Mesh:
    """Return a mesh in the first scan's frame, with `change_mm` per vertex (NaN if unmeasured)."""
    registration = difference.registration
    values = {
        "scanned": registration.scanned,
        "change_mm": np.where(difference.compared_mask, difference.signed_mm, np.nan),
    }
    if difference.generated:
        values["generated"] = np.ones(len(difference.points), bool)
    mesh = Mesh(
        registration.to_scan(difference.points), registration.template.triangles, values=values
    )
    return label_coordinate_system(mesh, registration.coordinate_system)
