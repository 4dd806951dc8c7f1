"""A two-dimensional slider. Its position is (x, y) in [0, 1], from the top left corner."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from app.state.observable import Observable

HANDLE_RADIUS = 9
KEY_STEP = 0.05
ARROW_KEY_DIRECTIONS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}


class XYSlider(QWidget):
    def __init__(self, position: Observable[tuple[float, float]]) -> None:
        super().__init__()
        self.position = position
        position.changed.connect(self.update)
        self.setMinimumSize(150, 150)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def paintEvent(self, event: QPaintEvent) -> None:
        bounds = self._get_handle_bounds()
        palette = self.palette()
        x, y = self.position.value
        handle = QPointF(bounds.left() + x * bounds.width(), bounds.top() + y * bounds.height())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(palette.accent() if self.hasFocus() else palette.mid(), 1))
            painter.setBrush(palette.window())
            painter.drawRoundedRect(bounds, 6, 6)
            painter.setPen(QPen(palette.mid(), 1))
            for corner in (
                bounds.topLeft(),
                bounds.topRight(),
                bounds.bottomLeft(),
                bounds.bottomRight(),
            ):
                painter.drawLine(corner, handle)
            painter.setBrush(palette.accent())
            painter.drawEllipse(handle, HANDLE_RADIUS, HANDLE_RADIUS)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        bounds = self._get_handle_bounds()
        offset = event.position() - bounds.topLeft()
        self._move_handle(offset.x() / bounds.width(), offset.y() / bounds.height())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if step := ARROW_KEY_DIRECTIONS.get(Qt.Key(event.key())):
            x, y = self.position.value
            self._move_handle(x + KEY_STEP * step[0], y + KEY_STEP * step[1])
        else:
            super().keyPressEvent(event)

    def _move_handle(self, x: float, y: float) -> None:
        self.position.set_value((min(max(x, 0), 1), min(max(y, 0), 1)))

    def _get_handle_bounds(self) -> QRectF:
        return QRectF(self.rect()).adjusted(
            HANDLE_RADIUS, HANDLE_RADIUS, -HANDLE_RADIUS, -HANDLE_RADIUS
        )
