"""A UV map, with a marker at the vertex that is hovered in any view."""

from functools import lru_cache

import numpy as np
from PIL import Image
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from app.views.viewport import MARKER_COLOR
from core.mesh.mesh import Array
from core.template.position_map import MapLayout
from core.template.template import Template

IMAGE_SIZE = 512
get_map_layout = lru_cache(maxsize=2)(MapLayout)


class UvMapView(QWidget):
    hovered = Signal(object)
    """The index of the vertex under the pointer, or None."""

    def __init__(self) -> None:
        super().__init__()
        self._layout: MapLayout | None = None
        self._pixels = np.zeros((1, 1), np.uint32)
        self._marked_vertex: int | None = None
        self.setMouseTracking(True)
        self.setMinimumSize(100, 100)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_colors(self, template: Template, colors: Array) -> None:
        """Draw (V, 3) uint8 vertex `colors` in the UV layout of `template`."""
        self._layout = get_map_layout(template)
        rgba = np.full((len(colors), 4), 255, np.uint8)
        rgba[:, :3] = colors
        self._pixels = (
            self._layout.create_map(rgba.view(np.uint32)[:, 0]) * self._layout.coverage_mask
        )
        self.update()

    def show_image(self, template: Template, image: Array) -> None:
        """Draw the (S, S, 3) uint8 face `image`, which is in the UV layout of `template`."""
        self._layout = get_map_layout(template)
        rgba = Image.fromarray(image).resize((IMAGE_SIZE, IMAGE_SIZE))
        rgba.putalpha(Image.fromarray(self._layout.coverage_mask).convert("L").resize(rgba.size))
        self._pixels = np.array(rgba.convert("RGBa")).view(np.uint32)[..., 0]
        self.update()

    def show_marker(self, vertex: int | None) -> None:
        self._marked_vertex = vertex
        self.update()

    def clear(self) -> None:
        self._layout = None
        self.update()

    def get_map_rect(self) -> QRectF:
        side = min(self.width(), self.height())
        return QRectF((self.width() - side) / 2, (self.height() - side) / 2, side, side)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._layout is None:
            return
        size = self._layout.size
        map_rect = self.get_map_rect()
        image = QImage(
            self._pixels.data, *self._pixels.shape, QImage.Format.Format_RGBA8888_Premultiplied
        )
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(map_rect, image)
            if self._marked_vertex is not None:
                row, column = (
                    np.add(divmod(self._layout.texels[self._marked_vertex], size), 0.5) / size
                )
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(Qt.GlobalColor.white, 1.5))
                painter.setBrush(QColor(MARKER_COLOR))
                painter.drawEllipse(
                    map_rect.topLeft() + QPointF(column, row) * map_rect.width(), 5, 5
                )

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        vertex = None
        map_rect = self.get_map_rect()
        if self._layout and map_rect.contains(event.position()):
            texel_position = (event.position() - map_rect.topLeft()) * (
                (self._layout.size - 1e-6) / map_rect.width()
            )
            texel = int(texel_position.y()), int(texel_position.x())
            if self._layout.coverage_mask[texel]:
                vertex = int(self._layout.nearest_vertex_indices[texel])
        self.hovered.emit(vertex)

    def leaveEvent(self, event: QEvent) -> None:
        self.hovered.emit(None)
