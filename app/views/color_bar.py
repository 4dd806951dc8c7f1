"""The color scale legend of a heatmap."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QLinearGradient, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from core.mesh.mesh import Array
from core.reporting.color_scales import ColorScale
from core.reporting.colormaps import get_colormap

HORIZONTAL_MARGIN = 26


class ColorBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.max_mm: float | None = None
        self._colors: Array | None = None
        self._ticks: list[tuple[float, str]] = []
        self.setFixedHeight(34)

    @property
    def is_empty(self) -> bool:
        return self._colors is None

    def set_range(self, max_mm: float | None, signed: bool = False) -> None:
        """Span 0 to `max_mm`, or ±`max_mm` if `signed`. If `max_mm` is None, draw nothing."""
        self.max_mm = max_mm
        self._colors = None
        if max_mm is not None:
            self._colors = get_colormap(signed)
            self._ticks = [
                (0, f"≤ -{max_mm:g}" if signed else "0"),
                (0.5, "0" if signed else f"{max_mm / 2:g}"),
                (1, f"≥ {max_mm:g} mm"),
            ]
        self.update()

    def set_scale(self, scale: ColorScale) -> None:
        self.max_mm = None
        self._colors = scale.colors
        self._ticks = scale.ticks
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self.paint_scale(painter, self.width())

    def paint_scale(self, painter: QPainter, width: int) -> None:
        if self._colors is None:
            return
        bar_rect = QRectF(HORIZONTAL_MARGIN, 2, width - 2 * HORIZONTAL_MARGIN, 10)
        gradient = QLinearGradient(bar_rect.topLeft(), bar_rect.topRight())
        gradient.setStops(
            [
                (index / (len(self._colors) - 1), QColor(*color))
                for index, color in enumerate(self._colors.tolist())
            ]
        )
        next_left = bar_rect.right()
        for position, text in reversed(self._ticks):
            text_width = painter.fontMetrics().horizontalAdvance(text) + 4
            # Labels at the two ends lie within the bar, and the others are centered on their ticks.
            anchor_fraction = position if position in (0, 1) else 0.5
            left = bar_rect.left() + position * bar_rect.width() - anchor_fraction * text_width
            is_inner = self._ticks[0][0] < position < 1
            if is_inner and left + text_width > next_left:
                continue
            next_left = min(left, next_left - text_width)
            text_rect = QRectF(next_left, bar_rect.top() + 13, text_width, 19)
            painter.drawText(text_rect, Qt.AlignmentFlag.AlignHCenter, text)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(gradient)
        painter.drawRoundedRect(bar_rect, 3, 3)
