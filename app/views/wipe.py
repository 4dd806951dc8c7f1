"""Split a viewport at a vertical line, with different actors on each side."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyvista as pv
from vtkmodules.vtkCommonDataModel import vtkPlane
from vtkmodules.vtkRenderingCore import vtkActor2D, vtkCoordinate, vtkPolyDataMapper2D

from core.mesh.mesh import Array
from core.mesh.normals import normalize_vectors

LINE_COLOR = (0.37, 0.69, 1.0)
LINE_HALF_WIDTH = 0.0012
"""As a fraction of the viewport's width."""

type ActorGetter = Callable[[], list[Any]]


def compute_view_ray(renderer: Any, x: float, y: float) -> tuple[Array, Array]:
    """Return `(origin, direction)` of the ray through viewport point (x, y) in [-1, 1]."""
    camera = renderer.GetActiveCamera()
    origin = np.array(camera.GetPosition())
    renderer.SetViewPoint(x, y, 0)
    renderer.ViewToWorld()
    target = np.array(renderer.GetWorldPoint()[:3])
    if camera.GetParallelProjection():
        forward = np.array(camera.GetDirectionOfProjection())
        origin = target - forward * ((target - origin) @ forward)
    return origin, target - origin


class Wipe:
    """Clips on the GPU with a plane through the camera, so the meshes are not modified."""

    def __init__(
        self, renderer: Any, get_left_actors: ActorGetter, get_right_actors: ActorGetter
    ) -> None:
        self._renderer = renderer
        self._x_fraction = 0.5
        self._sides = [(get_left_actors, vtkPlane(), -1), (get_right_actors, vtkPlane(), 1)]
        self._observer_id: int | None = None
        self._line_actor = vtkActor2D()
        mapper = vtkPolyDataMapper2D()
        coordinate = vtkCoordinate()
        coordinate.SetCoordinateSystemToNormalizedViewport()
        mapper.SetTransformCoordinate(coordinate)
        corners = np.array([[-1, 0, 0], [1, 0, 0], [1, 1, 0], [-1, 1, 0]]) * [LINE_HALF_WIDTH, 1, 1]
        mapper.SetInputData(pv.PolyData(corners, [4, 0, 1, 2, 3]))
        self._line_actor.SetMapper(mapper)
        self._line_actor.GetProperty().SetColor(LINE_COLOR)
        self._line_actor.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()

    def set_position(self, x_fraction: float | None) -> None:
        """Move the line to `x_fraction`, from 0 (left) to 1 (right). None disables clipping."""
        if x_fraction is not None:
            self._x_fraction = x_fraction
            self._line_actor.SetPosition(x_fraction, 0)
        if (x_fraction is None) == (self._observer_id is None):
            return
        if x_fraction is None:
            for get_actors, _, _ in self._sides:
                for actor in get_actors():
                    actor.mapper.RemoveAllClippingPlanes()
                    actor.mapper.Modified()
            self._renderer.RemoveObserver(self._observer_id)
            self._renderer.RemoveViewProp(self._line_actor)
            self._observer_id = None
        else:
            self._renderer.AddViewProp(self._line_actor)
            self._observer_id = self._renderer.AddObserver(
                "StartEvent", self._update_clipping_planes
            )

    def _update_clipping_planes(self, renderer: Any, _event: str) -> None:
        x = 2 * self._x_fraction - 1
        origin, bottom_direction = compute_view_ray(renderer, x, -1)
        _, top_direction = compute_view_ray(renderer, x, 1)
        for get_actors, plane, normal_sign in self._sides:
            for actor in get_actors():
                if not actor.mapper.GetNumberOfClippingPlanes():
                    actor.mapper.AddClippingPlane(plane)
            plane.SetOrigin(origin)
            plane.SetNormal(
                normal_sign * normalize_vectors(np.cross(bottom_direction, top_direction))
            )
