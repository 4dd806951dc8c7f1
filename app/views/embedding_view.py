"""A scatter plot of a dataset's 2D embedding, with one selectable point per face."""

import numpy as np
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QSizePolicy, QWidget

from app.views.xy_slider import ARROW_KEY_DIRECTIONS
from core.mesh.mesh import Array

MARGIN_PIXELS = 10


class EmbeddingView(QWidget):
    point_selected = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._points = np.zeros((0, 2))
        self._selected_index: int | None = None
        self.setMinimumSize(100, 100)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAccessibleName("Map of faces")

    def show_points(self, points: Array) -> None:
        """Show (N, 2) `points` in [0, 1], and clear the selection."""
        self._points = points
        self._selected_index = None
        self.update()

    def compute_pixel_positions(self) -> Array:
        plot_size = [self.width() - 2 * MARGIN_PIXELS, self.height() - 2 * MARGIN_PIXELS]
        return MARGIN_PIXELS + self._points * plot_size

    def paintEvent(self, event: QPaintEvent) -> None:
        palette = self.palette()
        pixel_positions = [QPointF(x, y) for x, y in self.compute_pixel_positions().tolist()]
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(palette.accent() if self.hasFocus() else palette.mid(), 1))
            painter.setBrush(palette.window())
            painter.drawRoundedRect(self.rect().adjusted(1, 1, -1, -1), 6, 6)
            painter.setPen(QPen(palette.placeholderText(), 5, c=Qt.PenCapStyle.RoundCap))
            painter.drawPoints(QPolygonF(pixel_positions))
            if self._selected_index is not None:
                painter.setPen(QPen(palette.accent(), 13, c=Qt.PenCapStyle.RoundCap))
                painter.drawPoint(pixel_positions[self._selected_index])

    def mousePressEvent(self, event: QMouseEvent) -> None:
        offsets = self.compute_pixel_positions() - [event.position().x(), event.position().y()]
        self._select_nearest_point(np.linalg.norm(offsets, axis=1))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Select the nearest point within about 45 degrees of the arrow key's direction."""
        if (direction := ARROW_KEY_DIRECTIONS.get(Qt.Key(event.key()))) is None:
            super().keyPressEvent(event)
            return
        offsets = self._points - (
            0.5 if self._selected_index is None else self._points[self._selected_index]
        )
        distances = np.linalg.norm(offsets, axis=1)
        self._select_nearest_point(
            np.where(offsets @ direction > 0.7 * distances, distances, np.inf)
        )

    def _select_nearest_point(self, distances: Array) -> None:
        if np.isfinite(distances).any():
            self._selected_index = int(distances.argmin())
            self.update()
            self.point_selected.emit(self._selected_index)
