"""The tables of measurements and landmarks that `measure` and the window write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from core.mesh.mesh import Points
from core.morphometrics.anthropometry.reference import ZScore
from core.morphometrics.anthropometry.result import FaceMeasurements
from core.registration.result import Registration
from core.reporting.tables import Cell, Table

VALUE_DECIMALS = 4


@dataclass(frozen=True, eq=False)
class MeasuredScan:
    """The exported results of one scan. A failed scan has only a name, a status and a reason."""

    name: str
    status: str
    reason: str
    unit: str = ""
    """Of the scan's file."""
    values: dict[str, float | None] = field(default_factory=dict)
    z_scores: dict[str, ZScore] = field(default_factory=dict)
    landmarks: dict[str, Points] = field(default_factory=dict)
    """In the frame and unit of the scan's file."""
    moved_landmarks: frozenset[str] = frozenset()
    reference_note: str = ""
    """What the z-scores refer to, and how they are adjusted."""

    @staticmethod
    def from_face(
        name: str,
        registration: Registration,
        face: FaceMeasurements,
        z_scores: Mapping[str, ZScore] | None = None,
        reference_note: str = "",
    ) -> "MeasuredScan":
        return MeasuredScan(
            name=name,
            status=face.status,
            reason=face.reason,
            unit=registration.unit.name,
            values=face.values,
            z_scores=dict(z_scores or {}),
            landmarks={key: registration.to_scan(point) for key, point in face.landmarks.items()},
            moved_landmarks=face.moved_landmarks,
            reference_note=reference_note,
        )


def _round_value(value: float | None) -> float | None:
    return None if value is None else round(value, VALUE_DECIMALS)


def create_measurement_table(scans: Sequence[MeasuredScan], columns: Sequence[str] = ()) -> Table:
    """Return one row per scan. `columns` default to those of `scans`; z-scores follow as `*_z`."""
    columns = columns or list(dict.fromkeys(column for scan in scans for column in scan.values))
    z_columns = [column for column in columns if any(column in scan.z_scores for scan in scans)]
    rows: list[list[Cell]] = []
    for scan in scans:
        z_values = {column: score.z for column, score in scan.z_scores.items()}
        numbers = [*map(scan.values.get, columns), *map(z_values.get, z_columns)]
        rows.append([scan.name, scan.status, scan.reason, scan.unit, *map(_round_value, numbers)])
    header = ["scan", "status", "reason", "unit", *columns, *(f"{name}_z" for name in z_columns)]
    return Table("Measurements", header, rows)


def create_landmark_table(scans: Sequence[MeasuredScan]) -> Table:
    """Return one row per scan and landmark, with empty coordinates for a missing one."""
    rows: list[list[Cell]] = []
    for scan in scans:
        for name, point in scan.landmarks.items():
            if np.isfinite(point).all():
                source = "user" if name in scan.moved_landmarks else "model-labelled"
                rows.append([scan.name, name, *point.tolist(), scan.unit, source])
            else:
                rows.append([scan.name, name, None, None, None, scan.unit, "missing"])
    return Table("Landmarks", ["scan", "landmark", "x", "y", "z", "unit", "source"], rows)
