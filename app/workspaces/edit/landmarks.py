"""The Landmarks tool: add, move and name landmarks, and register the scan from them."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QComboBox, QLabel, QListWidget

from app.views.controls import create_button, create_grid, create_label, create_pixmap
from app.views.mesh_view import PointerRay
from app.views.viewport import MARKER_COLOR
from app.workspaces.edit.tool import EditCanvas, Tool, ToolContext
from core.errors import StudioError
from core.io.coordinate_systems import get_coordinate_system
from core.io.landmarks import WRITABLE_LANDMARK_SUFFIXES, Landmarks, write_landmarks
from core.mesh.mesh import Array
from core.mesh.thumbnail import project_to_thumbnail, render_thumbnail
from core.template.landmark_names import (
    SUGGESTED_LANDMARK_NAMES,
    get_landmark_index,
    sort_into_ibug_order,
)
from core.template.template import get_built_in_template

GUIDE_SIZE_PIXELS = 150
GUIDE_PIXEL_RATIO = 2
PICK_RADIUS_MM = 3.0
MIN_LANDMARK_COUNT = 3
"""The number of landmarks with a known template index that registration requires."""


@cache
def _render_guide_image() -> Array:
    template = get_built_in_template()
    return render_thumbnail(
        template.vertices, template.triangles, size=GUIDE_PIXEL_RATIO * GUIDE_SIZE_PIXELS
    )


class LandmarkTool(Tool):
    usage_hint = (
        "Click to place the named landmark, or drag one. Left and right are the person's own."
    )

    def __init__(self, context: ToolContext, canvas: EditCanvas) -> None:
        super().__init__(context, canvas)
        self._dragged_landmark: tuple[str, Array] | None = None
        """`(name, position)`, with the position in scan coordinates."""
        self.name_box = QComboBox(editable=True)
        self.name_box.addItems(SUGGESTED_LANDMARK_NAMES)
        self.name_box.setToolTip("Choose a landmark, or type a name of your own")
        self.name_box.currentTextChanged.connect(self._update_guide)
        self.landmark_list = QListWidget()
        self.landmark_list.setFixedHeight(78)
        self.landmark_list.itemClicked.connect(
            lambda list_item: self.name_box.setCurrentText(list_item.text())
        )
        self._guide_label = QLabel()
        self._guide_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._register_button = create_button(
            "Register again", self._register_scan, "primary", "Hold the face to these landmarks"
        )
        self._landmark_buttons = create_grid(
            create_button(
                "Remove", self._remove_landmark, tooltip="The landmark that is named above"
            ),
            create_button(
                "Save…", self._export_landmarks, tooltip="As CSV, or for MeshLab, Slicer or menpo"
            ),
        )
        self.add_widgets(
            create_label("Next landmark", "heading"),
            self.name_box,
            self._guide_label,
            self.landmark_list,
            self._landmark_buttons,
            self._register_button,
        )
        self._update_guide()

    def draw_scene(self) -> None:
        super().draw_scene()
        landmarks = self.item.document.landmarks
        self.landmark_list.clear()
        self.landmark_list.addItems(list(landmarks))
        self._landmark_buttons.setEnabled(bool(landmarks))
        recognized_count = sum(get_landmark_index(name) is not None for name in landmarks)
        self._register_button.setEnabled(recognized_count >= MIN_LANDMARK_COUNT)
        self._draw_landmarks(landmarks)
        if self.item.error_message:
            self.canvas.readout_label.setText(self.item.error_message)

    def begin_drag(self, pointer: PointerRay) -> bool:
        point = self.pick_scan_point(pointer)
        landmarks = self.item.document.landmarks if self.item.history else {}
        if point is not None and landmarks:
            nearest_name = min(landmarks, key=lambda name: np.linalg.norm(landmarks[name] - point))
            position = landmarks[nearest_name]
            if np.linalg.norm(position - point) * self.display_transform.scale < PICK_RADIUS_MM:
                self._dragged_landmark = (nearest_name, position)
        return self._dragged_landmark is not None

    def update_drag(self, pointer: PointerRay) -> None:
        if self._dragged_landmark and (point := self.pick_scan_point(pointer)) is not None:
            name, _ = self._dragged_landmark
            self._dragged_landmark = (name, point)
            self._draw_landmarks(self.item.document.landmarks | {name: point})

    def end_drag(self) -> None:
        if self._dragged_landmark:
            name, position = self._dragged_landmark
            self._dragged_landmark = None
            self._record_landmarks("move landmark", self.item.document.landmarks | {name: position})

    def handle_click(self, pointer: PointerRay) -> None:
        current_name = self.name_box.currentText().strip()
        point = self.pick_scan_point(pointer)
        if current_name and point is not None:
            landmarks = self.item.document.landmarks | {current_name: point}
            self._record_landmarks("place landmark", landmarks)
            unused_names = (name for name in SUGGESTED_LANDMARK_NAMES if name not in landmarks)
            self.name_box.setCurrentText(next(unused_names, ""))

    def _record_landmarks(self, undo_name: str, landmarks: dict[str, Array]) -> None:
        self.record_edit(undo_name, replace(self.item.document, landmarks=landmarks))

    def _draw_landmarks(self, landmarks: dict[str, Array]) -> None:
        self.viewport.show_landmarks(
            self.display_transform(np.array(list(landmarks.values()))) if landmarks else None
        )
        self.canvas.view.request_redraw()

    def _remove_landmark(self) -> None:
        landmarks = dict(self.item.document.landmarks)
        landmarks.pop(self.name_box.currentText(), None)
        self._record_landmarks("remove landmark", landmarks)

    def _collect_landmarks(self) -> Landmarks:
        document = self.item.document
        points = np.array(list(document.landmarks.values()))
        return Landmarks(list(document.landmarks), points, get_coordinate_system(document.mesh))

    def _register_scan(self) -> None:
        landmarks = self._collect_landmarks()
        try:
            points = sort_into_ibug_order(landmarks.names, landmarks.points, "The list")
            self.context.scan_editor.set_landmarks(self.item, points)
        except StudioError as error:
            self.context.error_reporter.report_error(str(error))

    def _export_landmarks(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in WRITABLE_LANDMARK_SUFFIXES)
        self.export_file(
            "Save landmarks",
            f"{Path(self.item.name).stem}_landmarks.csv",
            f"Landmarks ({patterns})",
            partial(write_landmarks, landmarks=self._collect_landmarks()),
        )

    def _update_guide(self) -> None:
        """Show a thumbnail of the template, with a marker on the landmark in `name_box`."""
        template = get_built_in_template()
        pixmap = create_pixmap(_render_guide_image())
        if (index := get_landmark_index(self.name_box.currentText())) is not None:
            position = template.vertices[template.landmarks[index]]
            image_size = GUIDE_PIXEL_RATIO * GUIDE_SIZE_PIXELS
            x, y = image_size * project_to_thumbnail(template.vertices, position)
            with QPainter(pixmap) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(Qt.GlobalColor.white, 3))
                painter.setBrush(QColor(MARKER_COLOR))
                painter.drawEllipse(QPointF(x, y), 8, 8)
        pixmap.setDevicePixelRatio(GUIDE_PIXEL_RATIO)
        self._guide_label.setPixmap(pixmap)
