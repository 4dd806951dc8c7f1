"""A matplotlib figure, rendered on a worker thread so that it never blocks the GUI."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QEvent, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPixmap, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QApplication, QWidget

from app.jobs.scheduler import Job, JobScheduler
from app.views.controls import create_pixmap
from core.mesh.mesh import Array
from core.reporting.plot_style import PlotTheme

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PlotFunction = Callable[["Figure", PlotTheme], None]
DOTS_PER_INCH = 100


@dataclass(frozen=True, eq=False)
class _RenderedPlot:
    pixels: Array
    figure_to_data: Array
    """(3, 3) affine map from figure fractions (y up) to the first axes' data coordinates."""


def _render_plot(
    plot_function: PlotFunction, plot_theme: PlotTheme, width: int, height: int, pixel_ratio: float
) -> _RenderedPlot:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((width / DOTS_PER_INCH, height / DOTS_PER_INCH), DOTS_PER_INCH * pixel_ratio)
    canvas = FigureCanvasAgg(figure)
    plot_function(figure, plot_theme)
    canvas.draw()
    figure_to_data = figure.transFigure + figure.axes[0].transData.get_affine().inverted()
    return _RenderedPlot(np.array(canvas.buffer_rgba()), figure_to_data.get_matrix())


class PlotView(QWidget):
    clicked = Signal(float, float)
    """(x, y) in the data coordinates of the first axes."""

    def __init__(self, jobs: JobScheduler) -> None:
        super().__init__()
        self.jobs = jobs
        self.pixel_to_data_matrix = np.eye(3)
        self._plot_function: PlotFunction | None = None
        self._pixmap = QPixmap()
        self._render_job: Job | None = None
        self.setMinimumSize(240, 170)

    def show_plot(self, plot_function: PlotFunction | None) -> None:
        self._plot_function = plot_function
        self._request_render()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._plot_function:
            with QPainter(self) as painter:
                painter.drawPixmap(self.rect(), self._pixmap)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._request_render()

    def showEvent(self, event: QShowEvent) -> None:
        self._request_render()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._request_render()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        x, y, _ = self.pixel_to_data_matrix @ [
            position.x() / self.width(),
            1 - position.y() / self.height(),
            1,
        ]
        self.clicked.emit(x, y)

    def _request_render(self) -> None:
        self.update()
        if self._plot_function and self.isVisible():
            palette = QApplication.palette()
            plot_theme = PlotTheme(
                text=palette.text().color().name(),
                line=palette.mid().color().name(),
                background=palette.alternateBase().color().name(),
            )
            # Cancelled, not discarded: a render in progress is still shown, so the plot keeps
            # updating when requests arrive faster than it renders.
            if self._render_job:
                self.jobs.cancel_job(self._render_job)
            render = partial(
                _render_plot,
                self._plot_function,
                plot_theme,
                self.width(),
                self.height(),
                self.devicePixelRatioF(),
            )
            self._render_job = self.jobs.submit_function(
                "views", render, self._show_rendered_plot, on_error=lambda _: self.update()
            )

    def _show_rendered_plot(self, plot: _RenderedPlot) -> None:
        self._pixmap = create_pixmap(plot.pixels)
        self.pixel_to_data_matrix = plot.figure_to_data
        self.update()
