"""The Translate workspace: compares a scan with its enhanced or expression-edited result."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QWidget

from app.jobs.exports import ExportableFace, export_head
from app.jobs.heads import PosedHead, RenderableHead
from app.jobs.scans import RenderableScan
from app.state.head_store import HeadStore
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from app.views.controls import (
    create_bound_slider,
    create_button,
    create_button_group,
    create_check_box,
    create_column,
    create_label,
    create_row,
    create_side_panel,
)
from app.views.mesh_view import HEAD_FRAME_SCALE, MeshView, compute_framing_transform
from app.views.rig_layer import HeadStyle
from app.views.slider_group import SliderGroup
from app.workspaces.face_display import (
    UNCHANGED_CAPTION,
    create_head_controls,
    draw_face,
    format_face_caption,
)
from app.workspaces.translate.state import TranslateState
from app.workspaces.workspace import (
    ANIMATION_SECONDS,
    Animation,
    MeshExport,
    Workspace,
)
from core.mesh.colors import mark_unscanned_colors
from core.mesh.mesh import Points

if TYPE_CHECKING:
    from core.registration.result import Registration

PHOTOGRAPH_CAPTION = "A head estimated from the photograph"
MAX_STRENGTH = 1.25
MAX_PRELOADED_VERTEX_COUNT = 300_000
"""Binding a larger scan would occupy the worker process for several seconds."""
EXPRESSION_SOURCE_LABELS: dict[ScanItem | str, str] = {
    "own": "Its own expression",
    "none": "Take the expression off",
}
EXPRESSION_LABELS = {
    "neutral": "Calmer",
    "happiness": "Happier",
    "surprise": "Surprised",
    "sadness": "Sadder",
    "anger": "Angrier",
    "disgust": "Disgusted",
    "fear": "Afraid",
}


class TranslateWorkspace(Workspace):
    def __init__(self, state: TranslateState, scan_store: ScanStore, head_store: HeadStore) -> None:
        super().__init__()
        self.state = state
        self.scan_store = scan_store
        self.head_store = head_store
        self.view = MeshView(2, frame_scale=HEAD_FRAME_SCALE)
        self.view.enable_backdrop()
        self.sliders = SliderGroup(state.strengths, 0, MAX_STRENGTH)
        self.face: ExportableFace | None = None
        """The displayed result."""
        self.wipe_slider = create_bound_slider("Wipe", state.wipe_position, 0, 1)
        self._result_caption = create_label(style="quiet", centered=True)
        self._scan_caption = create_label(style="quiet", centered=True)
        for caption in (self._scan_caption, self._result_caption):
            # A fixed height, so that a caption that wraps does not resize the view during a drag.
            caption.setFixedHeight(2 * caption.fontMetrics().lineSpacing())
            caption.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        scan_header = create_column(
            create_label("Before", "title", centered=True),
            self._scan_caption,
            spacing=1,
        )
        result_header = create_column(
            create_label("After", "title", centered=True), self._result_caption, spacing=1
        )
        stage = create_column(
            create_row((scan_header, 1), (result_header, 1), margin=8),
            (self.view, 1),
            self.wipe_slider,
            spacing=0,
            style="stage",
        )
        self._enhance_box = create_check_box(
            "Clean up scan", state.is_enhanced, "As a better scanner would have seen it"
        )
        self._mismatch_label = create_label(
            "The two models have different templates, so they do not chain.", "quiet"
        )
        self.expression_source_box = QComboBox()
        self.expression_source_box.setAccessibleName("Whose expression")
        self.expression_source_box.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.expression_source_box.activated.connect(
            lambda index: state.expression_source.set_value(self._expression_sources[index])
        )
        self._expression_sources: list[ScanItem | str] = []
        for signal in (scan_store.scan_updated, scan_store.list_changed, state.translation_changed):
            signal.connect(self._update_expression_sources)
        self._update_expression_sources()
        self.create_layout(stage, self._create_panel())
        for signal in (
            state.translation_changed,
            state.layout.changed,
            state.show_colors.changed,
            head_store.head_bound,
        ):
            signal.connect(self._show_scan)
        for observable in (
            state.strengths,
            state.is_enhanced,
            state.head_options.surface,
            state.head_options.tints_generated,
        ):
            observable.changed.connect(self._show_face)
        state.wipe_position.changed.connect(self._update_wipe)

    def get_mesh_export(self) -> MeshExport | None:
        face = self.face
        if face is None or not self.state.translation or not self.scan_store.selected:
            return None
        from core.tasks.export import write_translation

        registration = self.state.translation.registration
        write_file = partial(write_translation, registration=registration, vertices=face.vertices)
        if face.head:
            write_file = partial(export_head, face.head, registration=registration)
        return MeshExport(
            f"{Path(self.scan_store.selected.name).stem}_translated", write_file, face
        )

    def get_captions(self) -> list[str]:
        captions = [self._scan_caption.text(), self._result_caption.text()]
        if self.state.layout.value == "beside":
            return captions
        left, right = (caption[:1].lower() + caption[1:] for caption in captions)
        return [f"Left: {left}. Right: {right}"]

    def create_animation(self) -> Animation:
        """Oscillate the wipe position in the `wipe` layout, otherwise the expression strengths."""
        state = self.state
        initial_strengths = state.strengths.value
        initial_wipe_position = state.wipe_position.value
        if state.layout.value == "beside" and not any(initial_strengths.values()):
            return super().create_animation()

        def show_frame(fraction: float) -> None:
            if state.layout.value == "wipe":
                offset = 0.2 * math.sin(2 * math.pi * fraction) if fraction < 1 else 0.0
                state.wipe_position.set_value(initial_wipe_position + offset)
            else:
                scale = math.cos(math.pi * fraction) ** 2
                state.strengths.set_value(
                    {label: strength * scale for label, strength in initial_strengths.items()}
                )

        return Animation(ANIMATION_SECONDS, show_frame)

    def preload_content(self) -> None:
        item = self.scan_store.selected
        if item and item.scan and len(item.scan.mesh.vertices) <= MAX_PRELOADED_VERTEX_COUNT:
            self._request_scan_head()

    def showEvent(self, event: object) -> None:
        self._show_scan()

    def _create_panel(self) -> QWidget:
        state = self.state
        return create_side_panel(
            create_label("Quality", "heading"),
            self._enhance_box,
            self._mismatch_label,
            create_label("Expression", "heading"),
            self.expression_source_box,
            self.sliders,
            create_button("As it was scanned", self._reset_expression),
            create_label("Compare", "heading"),
            create_button_group(state.layout, {"beside": "Side by side", "wipe": "Wipe"}),
            create_label("Show", "heading"),
            create_head_controls(state.head_options),
            create_check_box("Colours of the scan", state.show_colors),
        )

    def _reset_expression(self) -> None:
        self.state.strengths.set_value({})
        self.state.expression_source.set_value("own")

    def _update_expression_sources(self) -> None:
        source = self.state.expression_source.value
        texts = dict(EXPRESSION_SOURCE_LABELS)
        for item in self.scan_store.items:
            if item.analysis or item is source:
                texts[item] = f"That of {item.name}"
        if list(texts) != self._expression_sources:
            self._expression_sources = list(texts)
            self.expression_source_box.clear()
            self.expression_source_box.addItems(list(texts.values()))
        self.expression_source_box.setCurrentIndex(
            self._expression_sources.index(source) if source in texts else 0
        )

    def _show_scan(self) -> None:
        if not self.isVisible():
            return
        state = self.state
        item = self.scan_store.selected
        shows_wipe = state.layout.value == "wipe"
        can_enhance = not state.translation or bool(state.translation.enhanced)
        self.view.set_viewport_count(1 if shows_wipe else 2)
        self.wipe_slider.setVisible(shows_wipe)
        self.sliders.set_labels(
            {label: EXPRESSION_LABELS.get(label, label.capitalize()) for label in state.labels}
        )
        self._enhance_box.setEnabled(can_enhance)
        self._mismatch_label.setVisible(not can_enhance)
        for viewport in self.view.viewports:
            viewport.clear()
        if item and item.scan:
            scan = item.scan.render_buffers
            transform = (
                state.translation.registration.to_scan.invert()
                if state.translation
                else compute_framing_transform(scan.vertices)
            )
            head = self._request_scan_head()
            self.view.viewports[0].show_scan(
                scan, transform, state.show_colors.value, head.light_scan if head else None
            )
            if head and state.translation and not head.is_scan:
                vertices = state.translation.registration.vertices
                style = HeadStyle(colored=state.show_colors.value)
                self.view.viewports[0].show_original_head(head, vertices, style)
        self._scan_caption.setText(
            PHOTOGRAPH_CAPTION if item and item.is_photograph else "The scan"
        )
        self._result_caption.setText(
            "No face was found in this scan" if item and item.error_message else "Working…"
        )
        self._update_wipe()
        self._show_face()

    def _update_wipe(self) -> None:
        shows_wipe = self.state.layout.value == "wipe" and self.state.translation
        self.view.viewports[0].set_wipe(self.state.wipe_position.value if shows_wipe else None)
        self.view.request_redraw()

    def _request_scan_head(self) -> RenderableHead | None:
        item = self.scan_store.selected
        translation = self.state.translation
        if not (item and translation):
            return None
        return self.head_store.request_scan_head(item, translation.registration)

    def _show_face(self) -> None:
        state = self.state
        item = self.scan_store.selected
        vertices = state.compute_vertices()
        self.face = None
        if vertices is not None and state.translation and item and item.scan:
            self._draw_result(item.scan, state.translation.registration, vertices)
        self.view.request_redraw()

    def _draw_result(
        self, scan: RenderableScan, registration: "Registration", vertices: Points
    ) -> None:
        options = self.state.head_options
        viewport = self.view.viewports[-1]
        colored = self.state.show_colors.value and registration.colors is not None
        head = None
        if options.shows_head:
            # Enhancement replaces the scan's surface, whose noise and holes a scan rig would keep.
            head = (
                self.head_store.request_whole_head(registration.template, registration)
                if self.state.is_enhanced.value
                else self._request_scan_head()
            )
        posed_head = PosedHead(head, vertices) if head else None
        face = ExportableFace(registration.template, vertices, registration.colors, head=posed_head)
        self.face = face
        is_unchanged = np.array_equal(vertices, registration.vertices)
        if options.shows_head and is_unchanged and registration.source == "scan":
            transform = registration.to_scan.invert()
            light_scan = head.light_scan if head else None
            viewport.show_unchanged_scan(scan.render_buffers, transform, colored, light_scan)
            self._result_caption.setText(UNCHANGED_CAPTION)
            return
        if head:
            draw_face(viewport, face, options, colored, flatness=1)
        else:
            colors = mark_unscanned_colors(face.colors if colored else None, registration.scanned)
            draw_face(viewport, replace(face, colors=colors), options, True, float(colored))
        self._result_caption.setText(format_face_caption(face))
