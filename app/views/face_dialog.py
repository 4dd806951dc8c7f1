"""A dialog to choose one of a photograph's faces."""

from functools import partial

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QGridLayout, QVBoxLayout, QWidget

from app.views.controls import create_button, create_label, create_pixmap, create_row
from core.mesh.mesh import Array

MIN_COLUMN_COUNT = 6
MAX_ROW_COUNT = 4


class FaceDialog(QDialog):
    """Closing it without a choice emits `rejected`."""

    face_chosen = Signal(int)

    def __init__(self, parent: QWidget, name: str, thumbnails: list[Array]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Choose a face")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        column_count = max(MIN_COLUMN_COUNT, -(-len(thumbnails) // MAX_ROW_COUNT))
        grid = QGridLayout()
        self.face_buttons = []
        for index, thumbnail in enumerate(thumbnails):
            pixmap = create_pixmap(np.pad(thumbnail, [(0, 0), (0, 0), (0, 1)], constant_values=255))
            button = create_button("", partial(self._choose_face, index))
            button.setAccessibleName(f"Face {index + 1}")
            button.setIcon(pixmap)
            button.setIconSize(pixmap.size() * (MIN_COLUMN_COUNT / column_count))
            grid.addWidget(button, *divmod(index, column_count))
            self.face_buttons.append(button)
        layout = QVBoxLayout(self)
        layout.addWidget(create_label(f"{name} shows {len(thumbnails)} faces. Click one.", "title"))
        layout.addLayout(grid)
        layout.addWidget(create_row(None, create_button("Cancel", self.reject)))

    def _choose_face(self, index: int) -> None:
        self.face_chosen.emit(index)
        self.accept()
