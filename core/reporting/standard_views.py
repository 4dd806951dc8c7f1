"""The standard views of a face, as camera directions in its midsagittal frame."""

from dataclasses import dataclass
from math import cos, radians, sin


@dataclass(frozen=True)
class StandardView:
    name: str
    label: str
    direction: tuple[float, float, float]
    """The unit vector from the face to the camera. +x is the subject's left and +y is up."""
    up: tuple[float, float, float]
    """The unit vector to the top of the image, perpendicular to `direction`."""


def _create_view(name: str, yaw_degrees: float, pitch_degrees: float = 0) -> StandardView:
    """Positive angles move the camera to the subject's left, and below the face."""
    yaw = radians(yaw_degrees)
    pitch = radians(pitch_degrees)
    return StandardView(
        name,
        name.replace("_", " ").capitalize(),
        direction=(sin(yaw) * cos(pitch), -sin(pitch), cos(yaw) * cos(pitch)),
        up=(sin(yaw) * sin(pitch), cos(pitch), cos(yaw) * sin(pitch)),
    )


STANDARD_VIEWS = {
    view.name: view
    for view in (
        _create_view("frontal", 0),
        _create_view("right_oblique", -45),
        _create_view("right_lateral", -90),
        _create_view("left_oblique", 45),
        _create_view("left_lateral", 90),
        _create_view("submental", 0, 60),
    )
}
