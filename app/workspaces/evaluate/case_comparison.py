"""A view of one test pair's target and two methods' predictions, shown instead of Inspect."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QComboBox

from app.state.observable import Observable
from app.views.color_bar import ColorBar
from app.views.controls import (
    create_button,
    create_check_box,
    create_column,
    create_label,
    create_row,
    create_side_panel,
)
from app.views.mesh_view import MeshView
from app.workspaces.evaluate.state import EvaluateState
from app.workspaces.workspace import Workspace
from core.mesh.colors import mark_unscanned_colors
from core.mesh.normals import compute_vertex_normals
from core.reporting import colormaps

if TYPE_CHECKING:
    from core.evaluation.evaluator import PairPredictions
    from core.template.template import Template


class CaseComparisonView(Workspace):
    def __init__(self, state: EvaluateState) -> None:
        super().__init__()
        self.state = state
        self.view = MeshView(3)
        self._color_bar = ColorBar()
        self._shows_heatmap = Observable(True)
        self.title_labels = [create_label(style="title", centered=True) for _ in range(3)]
        self._caption_labels = [create_label(style="quiet", centered=True) for _ in range(3)]
        self.combo_boxes = [QComboBox() for _ in range(3)]
        for column_index, combo_box in enumerate(self.combo_boxes):
            combo_box.activated.connect(partial(self._on_combo_box_activated, column_index))
        headers = (
            create_column(title, caption, spacing=1)
            for title, caption in zip(self.title_labels, self._caption_labels, strict=True)
        )
        stage = create_column(
            create_row(*((header, 1) for header in headers), margin=8),
            (self.view, 1),
            create_row(None, (self._color_bar, 2), margin=6),
            spacing=0,
            style="stage",
        )
        pair_box, first_method_box, second_method_box = self.combo_boxes
        panel = create_side_panel(
            create_label("Test face", "heading"),
            pair_box,
            create_label("Methods", "heading"),
            first_method_box,
            second_method_box,
            create_check_box("Errors as colours", self._shows_heatmap),
            create_button("Back to the scans", partial(state.case_selection.set_value, None)),
        )
        self.create_layout(stage, panel)
        state.case_changed.connect(self._update_view)
        self._shows_heatmap.changed.connect(self._update_view)
        self._update_view()

    def get_captions(self) -> list[str]:
        return [
            f"{title.text()}. {caption.text()}"
            for title, caption in zip(self.title_labels, self._caption_labels, strict=True)
        ]

    def _on_combo_box_activated(self, column_index: int, item_index: int) -> None:
        if selection := self.state.case_selection.value:
            indices = list(selection)
            indices[column_index] = item_index
            self.state.case_selection.set_value((indices[0], indices[1], indices[2]))

    def _update_view(self) -> None:
        selection = self.state.case_selection.value
        summary = self.state.summary
        if not selection or not summary:
            return
        pair_names = [
            f"{target.subject}, {target.label}" for _, target, _ in summary.comparison.pairs
        ]
        method_names = [score.title for score in summary.scores]
        names_by_column = (pair_names, method_names, method_names)
        for combo_box, title, names, index in zip(
            self.combo_boxes, self.title_labels, names_by_column, selection, strict=True
        ):
            combo_box.clear()
            combo_box.addItems(names)
            combo_box.setCurrentIndex(index)
            title.setText(names[index])
        for viewport, caption in zip(self.view.viewports, self._caption_labels, strict=True):
            viewport.clear()
            caption.setText("Working…")
        if self.state.case:
            self._draw_case(self.state.case, summary.comparison.template)
        self.view.request_redraw()

    def _draw_case(self, case: "PairPredictions", template: "Template") -> None:
        """Draw the target in viewport 0, and the predictions in the others on one colour scale."""
        shows_heatmap = self._shows_heatmap.value
        max_error_mm = colormaps.select_color_scale_mm(
            max(float(np.quantile(errors_mm[case.scanned], 0.95)) for errors_mm in case.errors_mm)
        )
        colors = [mark_unscanned_colors(None, case.scanned)] * 3
        if shows_heatmap:
            colors[1:] = [
                colormaps.compute_error_colors(errors_mm, case.scanned, max_error_mm)
                for errors_mm in case.errors_mm
            ]
        captions = ["The registered scan"] + [
            f"Generated. Mean error {errors_mm[case.scanned].mean():.3f} mm"
            for errors_mm in case.errors_mm
        ]
        for index, vertices in enumerate([case.target, *case.shapes]):
            normals = compute_vertex_normals(vertices, template.triangles)
            flatness = 0.7 if shows_heatmap and index > 0 else 0.0
            self.view.viewports[index].show_face(
                template, vertices, normals, colors[index], flatness
            )
            self._caption_labels[index].setText(captions[index])
        self._color_bar.set_range(max_error_mm if shows_heatmap else None)
