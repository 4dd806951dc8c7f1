"""The three pages of results: the effect, the mean faces and the principal components."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QVBoxLayout, QWidget

from app.state.observable import Observable
from app.views.color_bar import ColorBar
from app.views.controls import (
    create_bound_slider,
    create_button_group,
    create_column,
    create_label,
    create_row,
)
from app.views.mesh_view import PointerRay
from app.workspaces.analyze import scenes
from app.workspaces.analyze.face_row import MAX_VIEWPORT_COUNT, FaceRow
from app.workspaces.analyze.option_box import OptionBox
from app.workspaces.analyze.result_header import ResultHeader
from app.workspaces.analyze.scenes import Scene
from app.workspaces.analyze.score_plot import ScorePlot
from app.workspaces.analyze.state import AnalyzeState
from core.mesh.pick import pick_vertex
from core.morphometrics.reports.group_plots import select_effect_scale_mm
from core.reporting.color_scales import SIGNIFICANCE_SCALE

if TYPE_CHECKING:
    from core.morphometrics.statistics.analysis import GroupAnalysis
    from core.morphometrics.statistics.sample import ShapeSample

PAGE_LABELS = {"effect": "Effect", "means": "Mean faces", "variation": "Variation (PCA)"}
MAX_EXAGGERATION = 5.0
MAX_SCORE_SD = 3.0
LEGEND_TEXT = (
    "Red lies further out, blue further in. Dark grey was not tested. Point at a map to read it."
)


class ResultPages(QWidget):
    def __init__(self, state: AnalyzeState) -> None:
        super().__init__()
        self.state = state
        self.page_name = Observable("effect")
        self.exaggeration = Observable(1.0)
        self.score_sd = Observable(0.0)
        self._effect_label = Observable("")
        self._first_group_index = Observable(0)
        self._map_key: tuple[GroupAnalysis, str] | None = None
        self._map_scenes: list[Scene] = []
        self._effect_mm = np.zeros(0)
        self.header = ResultHeader(state)
        self.faces = FaceRow()
        self.score_plot = ScorePlot(state)
        self.readout_label = create_label(LEGEND_TEXT, "quiet", centered=True)
        self.effect_bar = ColorBar()
        significance_bar = ColorBar()
        significance_bar.set_scale(SIGNIFICANCE_SCALE)
        self.exaggeration_slider = create_bound_slider(
            "Exaggerate", self.exaggeration, -MAX_EXAGGERATION, MAX_EXAGGERATION
        )
        self.score_slider = create_bound_slider(
            "Along the horizontal axis", self.score_sd, -MAX_SCORE_SD, MAX_SCORE_SD
        )
        self.effect_box = OptionBox[str]("Contrast", self._effect_label.set_value)
        self.group_box = OptionBox[int]("Groups", self._first_group_index.set_value)
        slider_row = create_row(create_label("Exaggerate"), (self.exaggeration_slider, 1), margin=4)
        self._effect_controls = create_column(
            create_row((slider_row, 1), (self.effect_bar, 1), (significance_bar, 1), spacing=0),
            self.readout_label,
            spacing=0,
        )
        self._page_row = create_row(
            (create_button_group(self.page_name, PAGE_LABELS), 2),
            (create_row(None, (self.effect_box, 9), (self.group_box, 9)), 1),
        )
        self._score_row = create_row(create_label("Along x"), (self.score_slider, 1))
        self._face_column = create_column((self.faces, 1), self._score_row, self._effect_controls)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(8)
        layout.addWidget(self.header)
        layout.addWidget(self._page_row)
        layout.addWidget(create_row((self.score_plot, 5), (self._face_column, 3)), 1)

        self.score_sd.changed.connect(lambda: state.selected_row.set_value(None))
        for signal in (state.changed, state.scan_store.scan_updated, state.scan_store.list_changed):
            signal.connect(self._update_page)
        for observable in (
            self.page_name,
            self.exaggeration,
            self.score_sd,
            self._effect_label,
            self._first_group_index,
            self.score_plot.x_index,
            self.score_plot.y_index,
            state.selected_row,
        ):
            observable.changed.connect(self._update_page)
        self.faces.view.pointer_moved.connect(self._show_readout)
        self.faces.view.pointer_left.connect(lambda: self.readout_label.setText(LEGEND_TEXT))

    @property
    def shows_effect(self) -> bool:
        return self.page_name.value == "effect" and self.state.analysis is not None

    def _update_page(self) -> None:
        sample = self.state.sample
        analysis = self.state.analysis
        if analysis is None:
            self._map_key = None
        if sample is None:
            return
        # Landmarks from a TPS file have no surface, and so only the plot.
        page_name = self.page_name.value if sample.template else "variation"
        self._page_row.setVisible(sample.template is not None)
        self._face_column.setVisible(sample.template is not None)
        self.score_plot.setVisible(page_name == "variation")
        self._score_row.setVisible(page_name == "variation")
        self._effect_controls.setVisible(self.shows_effect)
        self.effect_box.setVisible(
            self.shows_effect and bool(analysis and len(analysis.effects) > 1)
        )
        group_count = len(analysis.group_means) if analysis else 0
        self.group_box.setVisible(page_name == "means" and group_count > MAX_VIEWPORT_COUNT)
        if sample.template is None:
            return
        if page_name == "variation":
            page_scenes = [self._create_variation_scene(sample)]
        elif analysis is None:
            page_scenes = [scenes.create_mean_scene(sample)]
        elif page_name == "means":
            page_scenes = self._create_group_scenes(analysis)
        else:
            page_scenes = self._create_effect_scenes(analysis)
        self.faces.show_scenes(sample.template, page_scenes)

    def _create_variation_scene(self, sample: "ShapeSample") -> Scene:
        if (row_index := self.state.selected_row.value) is not None:
            return scenes.create_row_scene(sample, row_index, self.state.selected_scan)
        component_index, _ = self.score_plot.component_indices
        return scenes.create_component_scene(sample, component_index, self.score_sd.value)

    def _create_group_scenes(self, analysis: "GroupAnalysis") -> list[Scene]:
        group_scenes = scenes.create_group_scenes(analysis)
        group_count = len(group_scenes)
        labels = {
            index: f"Groups {index + 1} to {min(index + MAX_VIEWPORT_COUNT, group_count)}"
            for index in range(0, group_count, MAX_VIEWPORT_COUNT)
        }
        first_index = (
            self._first_group_index.value if self._first_group_index.value in labels else 0
        )
        self.group_box.set_options(labels, first_index)
        return group_scenes[first_index : first_index + MAX_VIEWPORT_COUNT]

    def _create_effect_scenes(self, analysis: "GroupAnalysis") -> list[Scene]:
        label = self._effect_label.value
        if label not in analysis.effects:
            label = analysis.effect_label
        if self._map_key != (analysis, label):
            self._map_key = (analysis, label)
            scale_mm = select_effect_scale_mm(analysis)
            self._map_scenes = scenes.create_map_scenes(analysis, label, scale_mm)
            self._effect_mm = analysis.compute_effect_mm(label)
            self.effect_bar.set_range(scale_mm, signed=True)
            self.effect_box.set_options({name: name for name in analysis.effects}, label)
        exaggerated = scenes.create_exaggerated_scene(analysis, label, self.exaggeration.value)
        return [exaggerated, *self._map_scenes]

    def _show_readout(self, pointer: PointerRay) -> None:
        analysis = self.state.analysis
        if not (self.shows_effect and analysis and analysis.sample.template):
            return
        vertices = self.faces.scenes[pointer.viewport_index].vertices
        triangles = analysis.sample.template.triangles
        index = pick_vertex(vertices, triangles, pointer.origin, pointer.direction)
        if index is None:
            text = LEGEND_TEXT
        elif analysis.tested_mask[index]:
            p_value = analysis.p_corrected[index]
            text = f"Here: {self._effect_mm[index]:+.2f} mm, corrected p = {p_value:.3g}"
        else:
            text = "Here: not tested, because too few scans cover it"
        self.readout_label.setText(text)
