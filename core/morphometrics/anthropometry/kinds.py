"""The kinds of measurement: each computes a value and a polyline from landmarks.

Points are in the midsagittal frame, in mm: +x is the subject's left, +y up and +z anterior.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from core.mesh.mesh import Array, Points

type MeasurementUnit = Literal["mm", "deg", "ratio"]
type Evaluation = tuple[float, Points]
"""A value, NaN if it is undefined, and the polyline that pictures it."""

STROKE_SEPARATOR = np.full((1, 3), np.nan)
MAX_ARC_LANDMARK_COUNT = 12


@dataclass(frozen=True)
class MeasurementKind:
    unit: MeasurementUnit
    landmark_counts: range
    evaluate: Callable[[Points], Evaluation]
    column_suffix: str = ""
    """Distinguishes the column from that of a distance or angle between the same landmarks."""
    needs_plane: bool = False
    follows_skin: bool = False
    """If true, `evaluate` takes the curve on the skin through the landmarks."""


def _measure_length(points: Points) -> Evaluation:
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum()), points


def _measure_extent(axis: int, points: Points) -> Evaluation:
    start, end = points
    corner = start.copy()
    corner[axis] = end[axis]
    return float(abs(end[axis] - start[axis])), np.array([start, corner, end])


def _join_strokes(points: Points) -> Points:
    return np.vstack([points[:2], STROKE_SEPARATOR, points[2:]])


def _compute_degrees(sine: float, cosine: float) -> float:
    """Return the angle for an unnormalized `sine` and `cosine`, or NaN if both are 0."""
    return float(np.degrees(np.arctan2(sine, cosine))) if sine or cosine else np.nan


def _measure_angle(points: Points) -> Evaluation:
    """The apex of three points is the second. Four points are two directed lines."""
    has_apex = len(points) == 3
    first, second = points[::2] - points[1] if has_apex else points[1::2] - points[::2]
    degrees = _compute_degrees(float(np.linalg.norm(np.cross(first, second))), first @ second)
    return degrees, points if has_apex else _join_strokes(points)


def _order_downwards(points: Points) -> Points:
    return points if points[0, 1] >= points[-1, 1] else points[::-1]


def _measure_convexity(points: Points) -> Evaluation:
    """The angle behind the second point in the profile view: above 180 for a concave profile."""
    upper, lower = _order_downwards(points)[::2] - points[1]
    return _compute_degrees(np.cross(lower, upper)[0], upper[1:] @ lower[1:]) % 360, points


def _measure_angle_from_vertical(axis: int, points: Points) -> Evaluation:
    """Positive if the lower point is further along `axis` than the upper one."""
    upper, lower = _order_downwards(points)
    offset = lower - upper
    vertical_end = upper + offset * [0, 1, 0]
    return _compute_degrees(offset[axis], -offset[1]), np.array([lower, upper, vertical_end])


def _measure_tilt(points: Points) -> Evaluation:
    """The angle from the horizontal in the frontal view: positive if the second point is higher."""
    start, end = points
    offset = end - start
    horizontal_end = start + offset * [1, 0, 1]
    return _compute_degrees(offset[1], abs(offset[0])), np.array([end, start, horizontal_end])


def _measure_deviation(points: Points) -> Evaluation:
    return float(points[0, 0]), np.array([points[0] * [0, 1, 1], points[0]])


def _measure_protrusion(points: Points) -> Evaluation:
    """The distance of the first point in front of the line through the others, in profile view."""
    upper, lower = _order_downwards(points[1:])
    normal: Array = np.cross([1, 0, 0], upper - lower)
    if not normal.any():
        return np.nan, points
    normal = normal / np.linalg.norm(normal)
    distance = float((points[0] - lower) @ normal)
    return distance, _join_strokes(
        np.array([upper, lower, points[0] - distance * normal, points[0]])
    )


def _measure_ratio(points: Points) -> Evaluation:
    numerator, denominator = np.linalg.norm(points[1::2] - points[::2], axis=1)
    return float(numerator / denominator) if denominator else np.nan, _join_strokes(points)


MEASUREMENT_KINDS = {
    "distance": MeasurementKind("mm", range(2, 3), _measure_length),
    "width": MeasurementKind("mm", range(2, 3), partial(_measure_extent, 0), "width"),
    "height": MeasurementKind("mm", range(2, 3), partial(_measure_extent, 1), "height"),
    "depth": MeasurementKind("mm", range(2, 3), partial(_measure_extent, 2), "depth"),
    "arc": MeasurementKind(
        "mm", range(2, MAX_ARC_LANDMARK_COUNT + 1), _measure_length, "arc", follows_skin=True
    ),
    "protrusion": MeasurementKind("mm", range(3, 4), _measure_protrusion, "protrusion"),
    "deviation": MeasurementKind(
        "mm", range(1, 2), _measure_deviation, "deviation", needs_plane=True
    ),
    "angle": MeasurementKind("deg", range(3, 5), _measure_angle),
    "convexity": MeasurementKind("deg", range(3, 4), _measure_convexity),
    "inclination": MeasurementKind(
        "deg", range(2, 3), partial(_measure_angle_from_vertical, 2), "inclination"
    ),
    "deflection": MeasurementKind(
        "deg", range(2, 3), partial(_measure_angle_from_vertical, 0), "deflection", needs_plane=True
    ),
    "tilt": MeasurementKind("deg", range(2, 3), _measure_tilt, "tilt", needs_plane=True),
    "ratio": MeasurementKind("ratio", range(4, 5), _measure_ratio),
}
