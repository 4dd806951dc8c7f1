"""Lines, markers and labels that are drawn over a viewport, so that no surface hides them.

Qt paints them, because VTK's text has one font and parses `$` as mathtext. The image is drawn by
the renderer, so that exported pictures contain it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QPolygonF
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkRenderingCore import vtkActor2D, vtkImageMapper

from core.mesh.mesh import Array, Points
from core.mesh.polylines import split_strokes

OUTLINE_COLOR = QColor(12, 16, 22, 150)
LABEL_BACKGROUND_COLOR = QColor(12, 16, 22, 230)
LEADER_COLOR = "#ffffff"
FONT_PIXELS = 12
LABEL_HEIGHT_PIXELS = 18
MAX_LABEL_WIDTH_PIXELS = 260
LABEL_GAPS_PIXELS = (8, 36, 64, 92)
MAX_UNSCALED_HEIGHT_PIXELS = 800
"""In a taller viewport, such as an exported picture, pens and text grow with the height."""
MIN_FACING_COSINE = -0.15


@dataclass(frozen=True, eq=False)
class Annotation:
    polyline: Points
    """(N, 3) in the view's frame, where rows of NaN separate strokes. One point is a dot."""
    label: str = ""
    color: str = "#ffd24a"
    has_markers: bool = True
    """Whether the ends of each stroke get a dot."""
    line_width: float = 2
    normal: Array | None = None
    """(3,) unit vector. If given, the annotation is hidden while it faces away from the camera."""

    def is_visible(self, view_direction: Array) -> bool:
        return self.normal is None or bool(-self.normal @ view_direction > MIN_FACING_COSINE)


class AnnotationLayer:
    def __init__(
        self, renderer: Any, pixel_ratio: float, project_points: Callable[[Points], Array]
    ) -> None:
        self.annotations: Sequence[Annotation] = ()
        self._renderer = renderer
        self._pixel_ratio = pixel_ratio
        self._project_points = project_points
        self._image_data = vtkImageData()
        mapper = vtkImageMapper(color_window=255, color_level=127.5)
        mapper.SetInputData(self._image_data)
        self._actor = vtkActor2D(mapper=mapper, visibility=False)
        renderer.AddViewProp(self._actor)

    def update_image(self) -> None:
        """Paint the annotations for the current camera. Call it before each frame."""
        self._actor.visibility = bool(self.annotations)
        if not self.annotations:
            return
        width, height = self._renderer.GetSize()
        scale = max(self._pixel_ratio, height / MAX_UNSCALED_HEIGHT_PIXELS)
        image = QImage(width, height, QImage.Format.Format_ARGB32_Premultiplied)
        image.fill(0)
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.translate(0, height)  # VTK's images start with the bottom row
            painter.scale(scale, -scale)
            self._paint_annotations(painter, QRectF(0, 0, width / scale, height / scale))
        image.convertTo(QImage.Format.Format_RGBA8888)
        pixels = np.frombuffer(image.constBits(), np.uint8).reshape(-1, 4)
        self._image_data.SetDimensions(width, height, 1)
        self._image_data.GetPointData().SetScalars(numpy_to_vtk(pixels, deep=True))

    def _paint_annotations(self, painter: QPainter, bounds: QRectF) -> None:
        view_direction = np.array(self._renderer.GetActiveCamera().GetDirectionOfProjection())
        half_size = np.array([bounds.width(), bounds.height()]) / 2
        labelled = []
        occupied_rects: list[QRectF] = []
        for annotation in self.annotations:
            if not annotation.is_visible(view_direction):
                continue
            points = half_size * (1 + self._project_points(annotation.polyline) * [1, -1])
            strokes = split_strokes(points)
            for stroke in strokes:
                _paint_stroke(painter, stroke, annotation)
            if len(points) == 1:
                x, y = points[0]
                occupied_rects.append(QRectF(x - 3, y - 3, 6, 6))
            if annotation.label and strokes:
                labelled.append((annotation, strokes[0]))
        font = painter.font()
        font.setPixelSize(FONT_PIXELS)
        painter.setFont(font)
        for annotation, stroke in labelled:
            anchor = _select_anchor(stroke)
            if bounds.contains(anchor):
                _paint_label(painter, annotation, anchor, bounds, occupied_rects)


def _paint_stroke(painter: QPainter, stroke: Array, annotation: Annotation) -> None:
    points = [QPointF(x, y) for x, y in stroke.tolist()]
    color = QColor(annotation.color)
    for pen_color, extra_width in ((OUTLINE_COLOR, 1.6), (color, 0)):
        pen = QPen(pen_color, annotation.line_width + extra_width)
        pen.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
        painter.setPen(pen)
        painter.drawPolyline(QPolygonF(points))
    if annotation.has_markers:
        radius = annotation.line_width + 1.2
        painter.setPen(QPen(OUTLINE_COLOR, 1))
        painter.setBrush(color)
        for point in points if len(points) < 4 else (points[0], points[-1]):
            painter.drawEllipse(point, radius, radius)


def _select_anchor(stroke: Array) -> QPointF:
    """Return the right end of a mainly horizontal `stroke`, and otherwise its middle."""
    width, height = np.ptp(stroke, axis=0)
    if width > height and len(stroke) != 3:
        return QPointF(*stroke[stroke[:, 0].argmax()])
    return QPointF(*(stroke.mean(axis=0) if len(stroke) == 2 else stroke[len(stroke) // 2]))


def _paint_label(
    painter: QPainter,
    annotation: Annotation,
    anchor: QPointF,
    bounds: QRectF,
    occupied_rects: list[QRectF],
) -> None:
    """Paint the label at the nearest free position, and append that to `occupied_rects`."""
    metrics = painter.fontMetrics()
    text = metrics.elidedText(
        annotation.label, Qt.TextElideMode.ElideMiddle, MAX_LABEL_WIDTH_PIXELS
    )
    width = metrics.horizontalAdvance(text) + 8
    is_dot = len(annotation.polyline) == 1
    sides = (-1, 1) if is_dot and anchor.x() < 0.49 * bounds.width() else (1, -1)
    rows = (0, -1, 1, -2, 2)
    # A dot's label stays close to it, and a line's label moves outward to keep the face clear.
    slots = list(product(sides, LABEL_GAPS_PIXELS, rows))
    slots.sort(key=lambda slot: slot[1] + 12 * abs(slot[2]) if is_dot else abs(slot[2]))
    rects = [
        QRectF(
            anchor.x() + (gap if side > 0 else -gap - width),
            anchor.y() + (row - 0.5) * LABEL_HEIGHT_PIXELS,
            width,
            LABEL_HEIGHT_PIXELS - 1,
        )
        for side, gap, row in slots
    ]
    rects = [rect for rect in rects if bounds.contains(rect)] or rects
    rect = next((rect for rect in rects if not any(map(rect.intersects, occupied_rects))), rects[0])
    occupied_rects.append(rect)
    edge_x = rect.left() if rect.left() > anchor.x() else rect.right()
    for pen in (QPen(OUTLINE_COLOR, 1.6), QPen(QColor(LEADER_COLOR), 1, Qt.PenStyle.DotLine)):
        painter.setPen(pen)
        painter.drawLine(anchor, QPointF(edge_x, rect.center().y()))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(LABEL_BACKGROUND_COLOR)
    painter.drawRoundedRect(rect, 4, 4)
    painter.setPen(QColor(annotation.color))
    painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)
