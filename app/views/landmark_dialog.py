"""A dialog to pick landmarks on a scan or load them from a file."""

from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QFileDialog, QVBoxLayout, QWidget

from app.jobs.scans import RenderableScan
from app.views.controls import create_button, create_label, create_row
from app.views.mesh_view import MeshView, PointerRay, compute_framing_transform
from core.errors import StudioError
from core.io.landmarks import LANDMARK_FORMATS
from core.mesh.align import Transform
from core.mesh.mesh import get_finite_mask
from core.mesh.pick import pick_point
from core.registration.user_landmarks import read_user_landmarks

LANDMARK_PROMPTS = {
    30: "the tip of the nose",
    36: "the outer corner of the person's right eye (on your left when the face is upright)",
    45: "the outer corner of the other eye",
    48: "the right corner of the mouth (on your left), if you like",
    54: "the other corner of the mouth, if you like",
}


class LandmarkDialog(QDialog):
    landmarks_placed = Signal(object)
    """(68, 3) landmarks in the scan's coordinates, with NaN rows for undefined ones."""

    def __init__(
        self, parent: QWidget, name: str, scan: RenderableScan, upright_transform: Transform | None
    ) -> None:
        """`upright_transform` maps `scan` to the template's frame; None if no face was detected."""
        super().__init__(parent)
        self._mesh = scan.mesh
        self.landmarks = np.full((68, 3), np.nan)
        self.display_transform = upright_transform or compute_framing_transform(
            scan.render_buffers.vertices
        )
        self._display_vertices = self.display_transform(scan.render_buffers.vertices)
        self._triangles = scan.render_buffers.triangles
        self.view = MeshView(1)
        self._prompt_label = create_label(style="title", centered=True)
        self._error_label = create_label(style="warning")
        self._accept_button = create_button("Register again", self.accept, "primary")
        self._accept_button.setDefault(True)
        self._undo_button = create_button("Undo", self._undo_landmark)
        self.view.viewports[0].show_scan(scan.render_buffers, self.display_transform, colored=True)
        self.view.clicked.connect(self._set_next_landmark)
        layout = QVBoxLayout(self)
        layout.addWidget(self._prompt_label)
        layout.addWidget(
            create_label("Drag to turn the scan, and scroll to zoom.", "quiet", centered=True)
        )
        layout.addWidget(self._error_label)
        layout.addWidget(self.view, 1)
        load_button = create_button("From a file…", self._load_landmarks)
        cancel_button = create_button("Cancel", self.reject)
        layout.addWidget(
            create_row(load_button, self._undo_button, None, cancel_button, self._accept_button)
        )
        self.setWindowTitle(f"Landmarks of {name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(760, 660)
        self._update_display()

    def done(self, result: int) -> None:
        self.view.release_resources()
        super().done(result)
        if result == QDialog.DialogCode.Accepted:
            self.landmarks_placed.emit(self.landmarks)

    def _get_next_index(self) -> int | None:
        return next(
            (index for index in LANDMARK_PROMPTS if np.isnan(self.landmarks[index, 0])), None
        )

    def _set_next_landmark(self, pointer: PointerRay) -> None:
        index = self._get_next_index()
        point = pick_point(
            self._display_vertices, self._triangles, pointer.origin, pointer.direction
        )
        if index is not None and point is not None:
            self.landmarks[index] = self.display_transform.invert()(point)
            self._update_display()

    def _undo_landmark(self) -> None:
        """Clear the last prompted landmark that is defined, or all landmarks if there is none."""
        defined_indices = [
            index for index in LANDMARK_PROMPTS if np.isfinite(self.landmarks[index, 0])
        ]
        self.landmarks[defined_indices[-1:] or slice(None)] = np.nan
        self._update_display()

    def _load_landmarks(self) -> None:
        name_filter = f"Landmarks ({' '.join('*' + suffix for suffix in LANDMARK_FORMATS)})"
        if name := QFileDialog.getOpenFileName(self, "Open landmarks", "", name_filter)[0]:
            try:
                self.landmarks = read_user_landmarks(Path(name), self._mesh)
                self._update_display()
            except StudioError as error:
                self._update_display(str(error))

    def _update_display(self, error_message: str = "") -> None:
        points = self.landmarks[get_finite_mask(self.landmarks)]
        index = self._get_next_index()
        self._prompt_label.setText(
            "All are placed" if index is None else f"Click {LANDMARK_PROMPTS[index]}"
        )
        self._error_label.setText(error_message)
        self._error_label.setVisible(bool(error_message))
        self._accept_button.setEnabled(len(points) >= 3)
        self._undo_button.setEnabled(len(points) > 0)
        self.view.viewports[0].show_landmarks(
            self.display_transform(points) if len(points) else None
        )
        self.view.request_redraw()
