"""Draw and pick the anthropometric landmarks of a measured face."""

from collections.abc import Collection

import numpy as np

from app.jobs.anthropometry import MeasureResult
from app.views.annotation_layer import Annotation
from app.views.mesh_view import MeshView, PointerRay
from core.mesh.align import Transform
from core.mesh.mesh import Array, Points, get_finite_mask
from core.mesh.normals import normalize_vectors
from core.morphometrics.anthropometry.landmark_definitions import split_landmark_name

AUTOMATIC_COLOR = "#5cc8ff"
MOVED_COLOR = "#7dff9a"
PICK_RADIUS_PIXELS = 8
MIN_LATERAL_COSINE = 0.95
"""Of the angle between the line of sight and the midsagittal plane's normal, in a lateral view."""
SIDE_SIGNS = {"r": -1, "": 0, "l": 1}


def create_landmark_annotations(
    result: MeasureResult, to_view: Transform, labelled_names: Collection[str] = ()
) -> dict[str, Annotation]:
    """Return a dot per present landmark. `to_view` maps from the registration's frame."""
    face = result.face
    rotation = to_view.rotation @ face.to_midsagittal.rotation.T
    annotations = {}
    for name, point in face.landmarks.items():
        if np.isfinite(point).all():
            side_sign = SIDE_SIGNS[split_landmark_name(name)[1]]
            annotations[name] = Annotation(
                to_view(point[None]),
                label=name if name in labelled_names else "",
                color=MOVED_COLOR if name in face.moved_landmarks else AUTOMATIC_COLOR,
                line_width=1.6,
                # The far side's landmarks would cover the near side's in a lateral view.
                normal=rotation @ normalize_vectors(np.array([side_sign, 0, 1.0])),
            )
    return annotations


def pick_landmark(
    result: MeasureResult, to_view: Transform, view: MeshView, pointer: PointerRay
) -> str | None:
    """Return the nearest visible landmark within PICK_RADIUS_PIXELS of `pointer`."""
    view_direction = view.view_direction
    points = {
        name: annotation.polyline[0]
        for name, annotation in create_landmark_annotations(result, to_view).items()
        if annotation.is_visible(view_direction)
    }
    if not points:
        return None
    distances = _compute_pixel_distances(np.array(list(points.values())), view, pointer)
    return list(points)[distances.argmin()] if distances.min() < PICK_RADIUS_PIXELS else None


def pick_profile_point(
    result: MeasureResult, name: str, to_view: Transform, view: MeshView, pointer: PointerRay
) -> Array | None:
    """Return the profile's nearest point, if `name` is a midline landmark in a lateral view.

    The pointer's ray would hit the side of the face there. The point is in the scan's frame.
    """
    face = result.face
    plane_normal = to_view.rotation @ face.to_midsagittal.rotation[0]
    is_lateral = abs(plane_normal @ view.view_direction) > MIN_LATERAL_COSINE
    profile = face.profile[get_finite_mask(face.profile)]
    if split_landmark_name(name)[1] or not is_lateral or not len(profile):
        return None
    distances = _compute_pixel_distances(to_view(profile), view, pointer)
    return result.request.scan.registration.to_scan(profile[distances.argmin()])


def _compute_pixel_distances(points: Points, view: MeshView, pointer: PointerRay) -> Array:
    offsets = view.viewports[0].project_points(points) - pointer.position
    return np.hypot(*(offsets * [view.width() / 2, view.height() / 2]).T)
