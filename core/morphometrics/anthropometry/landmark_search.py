"""Locate the landmarks on a registered face by their definitions."""

from functools import cache

import numpy as np

from core.mesh.align import Transform
from core.mesh.mesh import Array, Points, Scalars
from core.mesh.normals import normalize_vectors
from core.mesh.pick import find_nearest_vertex
from core.morphometrics.anthropometry.face_surface import FaceSurface
from core.morphometrics.anthropometry.landmark_definitions import (
    LANDMARK_DEFINITIONS,
    LANDMARK_NAMES,
    MIDLINE,
    ExtremumRule,
    split_landmark_name,
)
from core.template.template import get_built_in_template

INNER_LIP_MIDPOINTS = [62, 66]
"""The iBUG indices of the upper and the lower lip's inner midpoints."""
GNATHION_TILT_RADIANS = np.radians(25)
"""`inferior` is tilted forwards by this, because the chin's underside descends to the neck."""
MIN_MEASURABLE_WEIGHT = 0.75
"""A landmark is unscanned if less of its interpolation weight lies on measurable vertices."""


def _get_side_signs(name: str) -> Array:
    """Return the (3,) factors that take a left-side vector to the side of landmark `name`."""
    return np.array([-1 if split_landmark_name(name)[1] == "r" else 1, 1, 1])


@cache
def _get_template_index(name: str) -> int:
    position = np.array(LANDMARK_DEFINITIONS[split_landmark_name(name)[0]].position)
    return find_nearest_vertex(get_built_in_template().vertices, position * _get_side_signs(name))


@cache
def _get_search_window(name: str, rule: ExtremumRule) -> tuple[Array, Scalars]:
    """Return the window's vertex indices, and weights that fall to 0 at its boundary."""
    template = get_built_in_template()
    offsets = (template.vertices - rule.center * _get_side_signs(name)) / rule.radii_mm
    squared_radii = np.vecdot(offsets, offsets)
    indices = np.flatnonzero(squared_radii < 1)
    areas = template.areas[indices]
    sample_sizes = np.sqrt(areas) if rule.radii_mm[0] == MIDLINE else areas
    return indices, sample_sizes * (1 - squared_radii[indices] ** 2)


def _find_extremum(
    name: str, rule: ExtremumRule, surface: FaceSurface, axes: Array
) -> tuple[Array, Scalars]:
    """Return vertex indices and their weights: a soft argmax of the height along the direction.

    The rows of `axes` are the face's left, up and anterior directions.
    """
    indices, window = _get_search_window(name, rule)
    left, up, anterior = axes
    match rule.direction:
        case "anterior":
            direction = anterior
        case "inferior":
            direction = anterior * np.sin(GNATHION_TILT_RADIANS) - up * np.cos(
                GNATHION_TILT_RADIANS
            )
        case "lateral":
            direction = left * _get_side_signs(name)[0]
        case "deepest":
            direction = -normalize_vectors(window @ surface.normals[indices])
    heights = surface.vertices[indices] @ direction
    weights = window * np.exp((heights - heights.max()) / rule.tolerance_mm)
    return indices, weights / weights.sum()


def _interpolate_nasion(sellion_indices: Array, sellion_weights: Scalars) -> tuple[Array, Scalars]:
    """Return vertex indices and weights of the point as far above sellion as on the template."""
    vertices = get_built_in_template().vertices
    offset_mm = LANDMARK_DEFINITIONS["n"].position[1] - LANDMARK_DEFINITIONS["se"].position[1]
    nasion_y = sellion_weights @ vertices[sellion_indices, 1] + offset_mm
    midline = np.flatnonzero(np.abs(vertices[:, 0]) < MIDLINE)
    midline = midline[np.argsort(vertices[midline, 1])]
    upper = int(np.searchsorted(vertices[midline, 1], nasion_y))
    indices = midline[[upper - 1, upper]]
    weights = np.abs(vertices[indices[::-1], 1] - nasion_y)
    return indices, weights / weights.sum()


def locate_landmarks(surface: FaceSurface, to_midsagittal: Transform) -> dict[str, Points]:
    """Return each of LANDMARK_NAMES as a (3,) point on `surface`, or NaN if it is unscanned."""
    left = to_midsagittal.rotation[0]
    # The facial plane stands in for the vertical: the template has no ears, so no Frankfort plane.
    facial_line = surface.vertices[_get_template_index("n")]
    facial_line = facial_line - surface.vertices[_get_template_index("pg")]
    anterior = normalize_vectors(np.cross(left, facial_line))
    axes = np.array([left, np.cross(anterior, left), anterior])

    stencils = {}
    for name in LANDMARK_NAMES:
        if rule := LANDMARK_DEFINITIONS[split_landmark_name(name)[0]].rule:
            stencils[name] = _find_extremum(name, rule, surface, axes)
        else:
            stencils[name] = (np.array([_get_template_index(name)]), np.ones(1))
    stencils["n"] = _interpolate_nasion(*stencils["se"])
    stencils["sto"] = (get_built_in_template().landmarks[INNER_LIP_MIDPOINTS], np.full(2, 0.5))

    means = np.array(
        [weights @ surface.vertices[indices] for indices, weights in stencils.values()]
    )
    points = surface.query.find_closest_points(means).points
    for point, (indices, weights) in zip(points, stencils.values(), strict=True):
        if weights @ surface.measurable[indices] < MIN_MEASURABLE_WEIGHT:
            point[:] = np.nan
    return dict(zip(stencils, points, strict=True))
