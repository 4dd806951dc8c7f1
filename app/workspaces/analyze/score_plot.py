"""The plot of principal component scores, with its choice of axes and colors."""

from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from app.state.observable import Observable
from app.views.controls import create_label, create_row
from app.views.plot_view import PlotView
from app.workspaces.analyze.columns import count_values
from app.workspaces.analyze.option_box import OptionBox
from app.workspaces.analyze.state import AnalyzeState
from core.morphometrics.reports.group_plots import draw_pca_scores, get_score_points

MAX_COMPONENT_COUNT = 10
CLICK_RADIUS_PIXELS = 14
KEY_STEPS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}


class ScorePlot(QWidget):
    def __init__(self, state: AnalyzeState) -> None:
        super().__init__()
        self.state = state
        self.x_index = Observable(0)
        self.y_index = Observable(1)
        self._color_name = Observable("")
        """An empty string selects the tested column."""
        self._plot_key: object = None
        self.plot = PlotView(state.jobs)
        self.plot.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.plot.setCursor(Qt.CursorShape.PointingHandCursor)
        self.plot.setAccessibleName("Scans by principal component")
        self.color_box = OptionBox[str]("Colour", self._color_name.set_value)
        self._x_box = OptionBox[int]("Horizontal axis", self.x_index.set_value)
        self._y_box = OptionBox[int]("Vertical axis", self.y_index.set_value)
        controls = create_row(
            create_label("x"),
            (self._x_box, 2),
            create_label("y"),
            (self._y_box, 2),
            create_label("Colour"),
            (self.color_box, 3),
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.plot, 1)
        layout.addWidget(controls)
        self.plot.clicked.connect(self._open_nearest_scan)
        state.changed.connect(self._update_plot)
        for observable in (self.x_index, self.y_index, self._color_name, state.selected_row):
            observable.changed.connect(self._update_plot)

    @property
    def component_indices(self) -> tuple[int, int]:
        """The chosen axes, or the first two if the sample has fewer components."""
        indices = (self.x_index.value, self.y_index.value)
        sample = self.state.sample
        return indices if sample and max(indices) < sample.pca.scores.shape[1] else (0, 1)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Left and Right select scans in horizontal order, and Enter opens the selected one."""
        sample = self.state.sample
        row_index = self.state.selected_row.value
        key = Qt.Key(event.key())
        if sample and key in KEY_STEPS:
            order = get_score_points(sample.pca, self.component_indices)[:, 0].argsort().tolist()
            rank = 0 if row_index is None else order.index(row_index) + KEY_STEPS[key]
            self.state.selected_row.set_value(order[rank % len(order)])
        elif row_index is not None and key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.state.open_scan(row_index)
        else:
            super().keyPressEvent(event)

    def _update_plot(self) -> None:
        state = self.state
        sample = state.sample
        if sample is None:
            self._plot_key = None
            self.plot.show_plot(None)
            return
        names = [name for name, column in sample.columns.items() if count_values(column) > 1]
        color_name = self._color_name.value if self._color_name.value in names else state.config.by
        x_index, y_index = self.component_indices
        component_count = min(sample.pca.scores.shape[1], MAX_COMPONENT_COUNT)
        axis_labels = {index: f"PC{index + 1}" for index in range(component_count)}
        self._x_box.set_options(axis_labels, x_index)
        self._y_box.set_options(axis_labels, y_index)
        self.color_box.set_options({name: name for name in names}, color_name)
        plot_key = (id(sample), color_name, x_index, y_index, state.selected_row.value)
        if plot_key != self._plot_key:
            self._plot_key = plot_key
            plot_function = partial(
                draw_pca_scores,
                sample.pca,
                sample.columns.get(color_name),
                component_indices=(x_index, y_index),
                subjects=sample.subjects,
                selected_index=state.selected_row.value,
            )
            self.plot.show_plot(plot_function)

    def _open_nearest_scan(self, x: float, y: float) -> None:
        """A click beside every point clears the selection."""
        if (sample := self.state.sample) is None:
            return
        data_per_pixel = np.diag(self.plot.pixel_to_data_matrix)[:2] / self.plot.size().toTuple()
        offsets = get_score_points(sample.pca, self.component_indices) - [x, y]
        distances_pixels = np.linalg.norm(offsets / data_per_pixel, axis=1)
        if distances_pixels.min() <= CLICK_RADIUS_PIXELS:
            self.state.open_scan(int(distances_pixels.argmin()))
        else:
            self.state.selected_row.set_value(None)
