"""3D viewports that share one camera."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QImage, QKeyEvent, QMouseEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QApplication, QVBoxLayout, QWidget
from pyvistaqt import QtInteractor

from app.views.mesh_layer import TextureCache
from app.views.viewport import Viewport
from core.mesh.align import Transform
from core.mesh.mesh import Array, Points
from core.parallel.allocator import release_free_memory

CENTER_MM = np.array([0.0, -2.0, -12.0])
FRAME_SIZE_MM = np.array([205.0, 240.0])
"""The width and height that fit in a viewport when the view is reset."""
HEAD_FRAME_SCALE = 1.28
"""The `frame_scale` at which a whole head fits."""
HEAD_CENTER_MM = np.array([0.0, 9.0, -40.0])
CLICK_TOLERANCE_PIXELS = 5
BUTTON_POLL_MS = 40
MAX_HIDDEN_CELL_COUNT = 1_000_000
KEY_ROTATION_DEGREES = 6
KEY_PAN_MM = 2.0
KEY_ZOOM_FACTOR = 1.15
VIEW_ANGLE_DEGREES = 18.0
ORTHOGRAPHIC_DISTANCE_MM = 800.0
DEFAULT_CAMERA_DIRECTION = np.array([0.26, 0.03, 0.965])
"""From the focal point towards the camera."""
Key = Qt.Key
ARROW_KEY_DIRECTIONS = {
    Key.Key_Left: (-1, 0),
    Key.Key_Right: (1, 0),
    Key.Key_Up: (0, 1),
    Key.Key_Down: (0, -1),
}
ZOOM_KEY_FACTORS = {
    Key.Key_Plus: KEY_ZOOM_FACTOR,
    Key.Key_Equal: KEY_ZOOM_FACTOR,
    Key.Key_Minus: 1 / KEY_ZOOM_FACTOR,
}


@dataclass(frozen=True, eq=False)
class PointerRay:
    """The ray from the camera through the pointer. `origin` and `direction` are in world space."""

    viewport_index: int
    position: Array
    """(2,) normalized viewport coordinates in [-1, 1], with y up."""
    origin: Array
    direction: Array

    def intersect_view_plane(self, point: Array, forward: Array) -> Array:
        """Return the ray's (3,) intersection with the plane through `point` normal to `forward`."""
        return self.origin + self.direction * ((point - self.origin) @ forward) / (
            self.direction @ forward
        )


class DragHandler(Protocol):
    def begin_drag(self, pointer: PointerRay) -> bool:
        """Return True to handle this drag, or False to let it rotate the camera."""

    def update_drag(self, pointer: PointerRay) -> None: ...

    def end_drag(self) -> None: ...


class _Plotter(QtInteractor):  # type: ignore[misc]
    """Draws one frame after a resize. Qt would draw another within each resize event."""

    _is_resizing = False

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._is_resizing = True
        super().resizeEvent(event)
        self._is_resizing = False
        self.update()

    def paintGL(self) -> None:
        if not self._is_resizing:
            super().paintGL()


class MeshView(QWidget):
    pointer_moved = Signal(object)
    clicked = Signal(object)
    """`pointer_moved` and `clicked` carry a `PointerRay`."""
    pointer_left = Signal()

    def __init__(self, viewport_count: int, frame_scale: float = 1) -> None:
        """`frame_scale` multiplies FRAME_SIZE_MM: above 1 for full heads, below 1 to zoom in."""
        super().__init__()
        self._frame_scale = frame_scale
        self._is_released = False
        self.plotter = _Plotter(
            self, shape=(1, viewport_count), border=False, lighting="none", auto_update=False
        )
        self.plotter.setAcceptDrops(False)  # otherwise it loads dropped files itself
        self.plotter.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # VTK's keys quit and change modes
        self.plotter.installEventFilter(self)
        self.plotter.link_views()
        textures = TextureCache()
        self._all_viewports = [
            Viewport(renderer, self.devicePixelRatioF(), textures)
            for renderer in self.plotter.renderers
        ]
        self.viewports = list(self._all_viewports)
        """The active viewports, from left to right."""
        self.tool: DragHandler | None = None
        self._user_moved_camera = False
        self._press_position = QPointF()
        self._is_dragging = False
        self._is_playing = False
        self._has_backdrop = False
        self._sample_count = self.plotter.render_window.GetMultiSamples()
        self._button_timer = QTimer(self, interval=BUTTON_POLL_MS)
        self._button_timer.timeout.connect(self._redraw_after_release)
        self._camera = self.plotter.renderers[0].GetActiveCamera()
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addWidget(self.plotter)
        self.setMinimumSize(120 * viewport_count, 160)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAccessibleName("3D view")
        self._apply_theme()

    @property
    def view_direction(self) -> Array:
        return np.array(self._camera.GetDirectionOfProjection())

    def get_camera(self) -> list[list[float]] | None:
        """Return `[position, focal_point, up]`, or None if the user has not moved the camera.

        An orthographic camera has a fourth element, `[half_height_mm]`.
        """
        if not self._user_moved_camera:
            return None
        camera = list(map(list, self._get_camera_pose()))
        if self._camera.GetParallelProjection():
            camera.append([self._camera.GetParallelScale()])
        return camera

    def set_camera(self, camera: Any) -> None:
        """Restore a result of `get_camera`."""
        self.reset_camera()
        if camera is not None:
            self._set_camera_pose(*camera[:3])
            self._user_moved_camera = True
            for (half_height_mm,) in camera[3:]:
                self._camera.ParallelProjectionOn()
                self._camera.SetParallelScale(half_height_mm)

    def show_orthographic_view(self, center: Array, direction: Array, up: Array) -> None:
        """Look at `center` from the unit `direction`, without perspective until `reset_camera`."""
        position = center + ORTHOGRAPHIC_DISTANCE_MM * direction
        self.set_camera([position, center, up, [self._compute_frame_height_mm(1) / 2]])

    def _compute_frame_height_mm(self, frame_scale: float) -> float:
        aspect = self.plotter.width() / len(self.viewports) / max(self.plotter.height(), 1)
        return float(frame_scale * max(FRAME_SIZE_MM[1], FRAME_SIZE_MM[0] / aspect))

    def reset_camera(self) -> None:
        height_mm = self._compute_frame_height_mm(self._frame_scale)
        distance = height_mm / 2 / np.tan(np.radians(VIEW_ANGLE_DEGREES / 2))
        self._camera.ParallelProjectionOff()
        # A frame that is larger than the face moves up and back, to the center of the head.
        head_fraction = np.interp(self._frame_scale, [1, HEAD_FRAME_SCALE], [0, 1])
        center = CENTER_MM + head_fraction * (HEAD_CENTER_MM - CENTER_MM)
        self._camera.SetViewAngle(VIEW_ANGLE_DEGREES)
        self._set_camera_pose(center + distance * DEFAULT_CAMERA_DIRECTION, center, (0, 1, 0))
        self._user_moved_camera = False

    def rotate_camera(self, degrees: float) -> None:
        self._camera.Azimuth(degrees)
        self.request_redraw()

    def set_viewport_count(self, viewport_count: int) -> None:
        if viewport_count != len(self.viewports):
            self.viewports = self._all_viewports[:viewport_count]
            for index, viewport in enumerate(self._all_viewports):
                viewport.renderer.SetDraw(index < viewport_count)
                viewport.renderer.SetInteractive(index < viewport_count)
                viewport.renderer.SetViewport(
                    min(index / viewport_count, 1), 0, min((index + 1) / viewport_count, 1), 1
                )
            self.set_camera(self.get_camera())

    def enable_backdrop(self) -> None:
        """Lighten the center of each viewport, so that dark hair stands out."""
        for renderer in self.plotter.renderers:
            renderer.SetGradientMode(
                renderer.GradientModes.VTK_GRADIENT_RADIAL_VIEWPORT_FARTHEST_SIDE
            )
            renderer.DitherGradientOff()
        self._has_backdrop = True
        self._apply_theme()

    def set_playing(self, is_playing: bool) -> None:
        """While `is_playing`, draw the light meshes, as during a drag."""
        self._is_playing = is_playing
        self.request_redraw()

    def request_redraw(self) -> None:
        """Schedule a repaint. Qt merges the requests made before the next paint event.

        While the left mouse button is down on any widget, the light meshes are drawn.
        """
        if self._is_released:
            return
        is_button_down = _is_left_button_down()
        if is_button_down:
            self._button_timer.start()
        self._update_layers(use_light_meshes=is_button_down or self._is_playing)
        self.plotter.update()

    def render_image(self, width: int, height: int) -> QImage:
        """Render at `width` x `height` pixels, independently of the widget's size."""
        original_size = self.plotter.size()
        pixel_ratio = self.devicePixelRatioF()
        user_moved_camera = self._user_moved_camera
        pose = self._get_camera_pose()
        self.plotter.resize(-int(-width // pixel_ratio), -int(-height // pixel_ratio))
        is_wide_enough = original_size.width() * height <= width * original_size.height()
        if not user_moved_camera and is_wide_enough:
            # Undo the reset on resize: the scene fits, and an animation may have set the pose.
            self._set_camera_pose(*pose)
        self._update_layers(use_light_meshes=False)
        image: QImage = self.plotter.grabFramebuffer().copy(0, 0, width, height)
        self.plotter.resize(original_size)
        self._set_camera_pose(*pose)
        image.setDevicePixelRatio(1)
        return image

    def release_resources(self) -> None:
        self._is_released = True
        self._button_timer.stop()
        self.plotter.removeEventFilter(self)
        self.plotter.close()

    def hideEvent(self, event: QHideEvent) -> None:
        """Destroy the OpenGL context of a large scene, which holds about 200 bytes a triangle."""
        if self._is_released or event.spontaneous() or self.window().isHidden():
            return
        if sum(viewport.count_cells() for viewport in self._all_viewports) > MAX_HIDDEN_CELL_COUNT:
            self.plotter.setParent(None)
            release_free_memory()

    def showEvent(self, event: QShowEvent) -> None:
        if not self._is_released and self.plotter.parent() is None:
            self._layout.addWidget(self.plotter)
            self.plotter.show()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() in (QEvent.Type.PaletteChange, QEvent.Type.StyleChange):
            self._apply_theme()

    def focusInEvent(self, event: QEvent) -> None:
        """Show a crosshair at the center as the pointer, if focus came from the keyboard."""
        self.viewports[0].set_crosshair_visible(self.hasFocus() and self._is_keyboard_focus(event))
        self.request_redraw()

    focusOutEvent = focusInEvent

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Arrows rotate, or pan with Shift; + and - zoom; Enter clicks; Space toggles a drag."""
        key = Key(event.key())
        camera = self._camera
        if key in ARROW_KEY_DIRECTIONS and event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            x_step, y_step = ARROW_KEY_DIRECTIONS[key]
            up = np.array(camera.GetViewUp())
            offset = KEY_PAN_MM * (x_step * np.cross(self.view_direction, up) + y_step * up)
            self._set_camera_pose(
                camera.GetPosition() + offset, camera.GetFocalPoint() + offset, up
            )
        elif key in ARROW_KEY_DIRECTIONS:
            x_step, y_step = ARROW_KEY_DIRECTIONS[key]
            camera.Azimuth(-KEY_ROTATION_DEGREES * x_step)
            camera.Elevation(-KEY_ROTATION_DEGREES * y_step)
            camera.OrthogonalizeViewUp()
        elif key in ZOOM_KEY_FACTORS and camera.GetParallelProjection():
            camera.Zoom(ZOOM_KEY_FACTORS[key])
        elif key in ZOOM_KEY_FACTORS:
            camera.Dolly(ZOOM_KEY_FACTORS[key])
        elif key not in (Key.Key_Return, Key.Key_Enter, Key.Key_Space):
            super().keyPressEvent(event)
            return
        self._user_moved_camera = True
        origin, direction = self.viewports[0].compute_ray(0, 0)
        crosshair_ray = PointerRay(0, np.zeros(2), origin, direction)
        if key in (Key.Key_Return, Key.Key_Enter):
            self.clicked.emit(crosshair_ray)
        elif self.tool and key == Key.Key_Space and not self._is_dragging:
            self._is_dragging = self.tool.begin_drag(crosshair_ray)
        elif self._is_dragging:
            self._dispatch_drag(crosshair_ray, is_finished=key == Key.Key_Space)
        else:
            self.pointer_moved.emit(crosshair_ray)
        self.request_redraw()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        event_type = event.type()
        if isinstance(event, QMouseEvent) and self._handle_mouse_event(event):
            return True
        if event_type == QEvent.Type.MouseButtonDblClick:
            self.reset_camera()
            return True
        if event_type in (QEvent.Type.MouseButtonPress, QEvent.Type.Wheel):
            self._user_moved_camera = True
        elif event_type == QEvent.Type.Resize and not self._user_moved_camera:
            self.reset_camera()
        elif event_type == QEvent.Type.Leave:
            self.pointer_left.emit()
        return False

    def compute_pointer_ray(self, position: QPointF) -> PointerRay:
        """Return the ray through `position`, which is in the plotter's logical pixels."""
        column = np.clip(position.x() / self.plotter.width(), 0, 0.9999) * len(self.viewports)
        viewport_index = int(column)
        x, y = 2 * np.array([column % 1, 1 - position.y() / self.plotter.height()]) - 1
        origin, direction = self.viewports[viewport_index].compute_ray(x, y)
        return PointerRay(viewport_index, np.array([x, y]), origin, direction)

    @cached_property
    def _is_software_rendered(self) -> bool:
        """Requires a valid OpenGL context."""
        return "llvmpipe" in self.plotter.render_window.ReportCapabilities()

    def _update_layers(self, *, use_light_meshes: bool) -> None:
        # Multisampling doubles the time of a frame on the CPU, and costs little on a GPU.
        is_aliased = use_light_meshes and self.plotter.isValid() and self._is_software_rendered
        self.plotter.render_window.SetMultiSamples(0 if is_aliased else self._sample_count)
        for viewport in self.viewports:
            viewport.update_layers(use_light_meshes)

    def _redraw_after_release(self) -> None:
        if not _is_left_button_down():
            self._button_timer.stop()
            self.request_redraw()

    def _handle_mouse_event(self, event: QMouseEvent) -> bool:
        """Return True if `self.tool` consumes `event`, so that it must not move the camera."""
        event_type = event.type()
        position = event.position()
        is_left = event.button() == Qt.MouseButton.LeftButton
        is_release = event_type == QEvent.Type.MouseButtonRelease and is_left
        if self._is_dragging:
            self._dispatch_drag(self.compute_pointer_ray(position), is_finished=is_release)
            return True
        if (
            event_type in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)
            and is_left
        ):
            self._press_position = position
            self._is_dragging = bool(
                self.tool
                and not event.modifiers()
                and self.tool.begin_drag(self.compute_pointer_ray(position))
            )
        elif event_type == QEvent.Type.MouseMove and not event.buttons():
            self.pointer_moved.emit(self.compute_pointer_ray(position))
        elif is_release:
            distance_pixels = (position - self._press_position).manhattanLength()
            self._press_position = QPointF()
            if distance_pixels < CLICK_TOLERANCE_PIXELS:
                self.clicked.emit(self.compute_pointer_ray(position))
        return self._is_dragging

    def _dispatch_drag(self, pointer: PointerRay, *, is_finished: bool) -> None:
        assert self.tool
        self._is_dragging = not is_finished
        if is_finished:
            self.tool.end_drag()
        else:
            self.tool.update_drag(pointer)

    @staticmethod
    def _is_keyboard_focus(event: Any) -> bool:
        return event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason)

    def _get_camera_pose(self) -> tuple[Any, Any, Any]:
        return self._camera.GetPosition(), self._camera.GetFocalPoint(), self._camera.GetViewUp()

    def _set_camera_pose(self, position: Any, focal_point: Any, up: Any) -> None:
        self._camera.SetFocalPoint(focal_point)
        self._camera.SetPosition(position)
        self._camera.SetViewUp(up)
        self.request_redraw()

    def _apply_theme(self) -> None:
        palette = QApplication.palette()
        edge_color = palette.alternateBase().color()
        center_color = palette.base().color().lighter(165) if self._has_backdrop else edge_color
        for renderer in self.plotter.renderers:
            renderer.SetBackground(center_color.redF(), center_color.greenF(), center_color.blueF())
            renderer.SetBackground2(edge_color.redF(), edge_color.greenF(), edge_color.blueF())
            renderer.SetGradientBackground(self._has_backdrop)
        self.request_redraw()


def _is_left_button_down() -> bool:
    return bool(QApplication.mouseButtons() & Qt.MouseButton.LeftButton)


def compute_framing_transform(vertices: Points) -> Transform:
    """Return the transform that centers and scales an unregistered scan to fit the view."""
    lower_bound, upper_bound = np.quantile(
        vertices[:: 1 + len(vertices) // 20_000], [0.002, 0.998], axis=0
    )
    scale = FRAME_SIZE_MM[0] / ((upper_bound - lower_bound).max() or 1)
    return Transform(np.eye(3), CENTER_MM - scale * (lower_bound + upper_bound) / 2, scale)
