"""The Morph workspace: interpolates two or four faces in the model's latent space."""

import math
import time
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QTimer

from app.jobs.exports import ExportableFace
from app.jobs.heads import PosedHead
from app.state.head_store import HeadStore
from app.state.model_store import ModelStore
from app.views.controls import (
    create_bound_slider,
    create_button_group,
    create_column,
    create_label,
    create_row,
    create_slider,
)
from app.views.embedding_view import EmbeddingView
from app.views.mesh_view import HEAD_FRAME_SCALE, MeshView
from app.views.uv_map_view import UvMapView
from app.views.xy_slider import XYSlider
from app.workspaces.face_display import draw_face, format_face_caption
from app.workspaces.morph.panel import MorphPanel
from app.workspaces.morph.source_button import MorphSourceButton
from app.workspaces.morph.state import MorphState
from app.workspaces.workspace import GENERATED_CAPTION, Animation, MeshExport, Workspace
from core.mesh.mesh import Points
from core.mesh.normals import compute_vertex_normals
from core.reporting import colormaps
from core.template.position_map import BoundingCube

if TYPE_CHECKING:
    from core.inference.morph import BlendedFace
    from core.models.model import LatentModel

SLIDER_STEP_COUNT = 1000
FRAME_INTERVAL_MS = 25
KEYFRAME_SECONDS = 1.5
MIN_VIDEO_WEIGHT = 1e-3
"""At weight 0, a scan's own surface would replace the whole head for a single frame."""
MAP_LABELS = {"faces": "Map of faces", "position": "Position", "normal": "Normal"}


class MorphWorkspace(Workspace):
    def __init__(self, state: MorphState, model_store: ModelStore, head_store: HeadStore) -> None:
        super().__init__()
        self.state = state
        state.setParent(self)
        self.model_store = model_store
        self.head_store = head_store
        self.view = MeshView(1, HEAD_FRAME_SCALE)
        self.view.enable_backdrop()
        self.map_view = UvMapView()
        self.xy_slider = XYSlider(state.position)
        self.blend: BlendedFace | None = None
        self.face: ExportableFace | None = None
        """`blend` as it is displayed."""
        self._bounds: BoundingCube | None = None
        self.slider = create_slider("From face A to face B", 0, SLIDER_STEP_COUNT)
        self.slider.valueChanged.connect(self._on_slider_changed)
        self._caption_label = create_label(style="quiet", centered=True)
        self.expression_slider = create_bound_slider(
            "From A's expression to B's", state.expression_weight, 0, 1
        )
        identity_label = create_label("Who it is", "quiet")
        expression_label = create_label("Expression", "quiet")
        self._expression_widgets = (identity_label, expression_label, self.expression_slider)
        sliders = create_column(
            None,
            identity_label,
            self.slider,
            expression_label,
            self.expression_slider,
            None,
            spacing=2,
        )
        self._two_source_controls = create_row(
            MorphSourceButton(state, 0),
            (sliders, 1),
            MorphSourceButton(state, 1),
            margin=12,
            spacing=16,
        )
        source_buttons = [MorphSourceButton(state, index, icon_size=56) for index in range(4)]
        self._four_source_controls = create_row(
            create_column(source_buttons[0], None, source_buttons[2]),
            (self.xy_slider, 1),
            create_column(source_buttons[1], None, source_buttons[3]),
            margin=12,
            spacing=2,
        )
        self._face_caption_label = create_label(GENERATED_CAPTION, "quiet", centered=True)
        header = create_column(
            create_label("Morph", "title", centered=True),
            self._face_caption_label,
            margin=8,
            spacing=1,
        )
        self.embedding_view = EmbeddingView()
        map_column = create_column(
            create_button_group(state.map_kind, MAP_LABELS),
            (self.map_view, 1),
            (self.embedding_view, 1),
            self._caption_label,
            self._four_source_controls,
            margin=12,
        )
        stage = create_column(
            header,
            (create_row((self.view, 3), (map_column, 2), spacing=0), 1),
            self._two_source_controls,
            spacing=0,
            style="stage",
        )
        self.panel = MorphPanel(state)
        self.create_layout(stage, self.panel)

        self._playback_start_time = 0.0
        self._playback_timer = QTimer(self, interval=FRAME_INTERVAL_MS)
        self._playback_timer.timeout.connect(self._advance_playback)
        state.is_playing.changed.connect(self._update_playback)
        state.embedding_changed.connect(self._show_embedding)
        state.dataset_store.changed.connect(self._follow_dataset)
        self.embedding_view.point_selected.connect(state.show_embedded_face)

        state.sources_changed.connect(self._update_controls)
        for observable in (
            state.position,
            state.direction_offsets,
            state.head_options.surface,
            state.head_options.tints_generated,
            state.show_colors,
            state.loop_phase,
        ):
            observable.changed.connect(self._draw_blend)
        head_store.head_bound.connect(self._draw_blend)
        state.expression_weight.changed.connect(self._draw_blend)
        state.separates_expression.changed.connect(self._update_controls)
        state.map_kind.changed.connect(self._update_controls)
        self._update_controls()

    def get_mesh_export(self) -> MeshExport | None:
        return MeshExport.from_generated_face("morph", self.face) if self.face else None

    def get_captions(self) -> list[str]:
        return [self._face_caption_label.text()]

    def create_animation(self) -> Animation:
        """Return the keyframe loop, or with fewer than two keyframes a blend from A to B to A."""
        state = self.state
        initial_x, y = state.position.value

        def show_loop_frame(fraction: float) -> None:
            state.loop_phase.set_value(fraction if fraction < 1 else None)

        def show_blend_frame(fraction: float) -> None:
            x = MIN_VIDEO_WEIGHT + (1 - 2 * MIN_VIDEO_WEIGHT) * math.sin(math.pi * fraction) ** 2
            state.position.set_value((x if fraction < 1 else initial_x, y))

        if len(state.keyframes) > 1:
            return Animation(KEYFRAME_SECONDS * len(state.keyframes), show_loop_frame)
        return Animation(2 * KEYFRAME_SECONDS, show_blend_frame)

    def preload_content(self) -> None:
        if (model := self.model_store.model) and self.state.sources:
            skin_weights = self.state.compute_skin_weights()
            self.head_store.request_blended_head(model.template, skin_weights, model.mean)

    def showEvent(self, event: object) -> None:
        self.state.update_embedding()
        self._draw_blend()

    def hideEvent(self, event: object) -> None:
        self.state.is_playing.set_value(False)

    def _follow_dataset(self) -> None:
        if self.isVisible():
            self.state.update_embedding()

    def _update_playback(self) -> None:
        self._playback_start_time = time.monotonic()
        if self.state.is_playing.value:
            self._playback_timer.start()
        else:
            self._playback_timer.stop()
        self.state.loop_phase.set_value(None)
        self.view.set_playing(self.state.is_playing.value)

    def _advance_playback(self) -> None:
        elapsed_seconds = time.monotonic() - self._playback_start_time
        self.state.loop_phase.set_value(elapsed_seconds / self.create_animation().duration_seconds)

    def _show_embedding(self) -> None:
        self.embedding_view.show_points(
            self.state.embedding.positions if self.state.embedding else np.zeros((0, 2))
        )
        self._update_controls()

    def _on_slider_changed(self, slider_value: int) -> None:
        x, y = self.state.position.value
        if slider_value != round(x * SLIDER_STEP_COUNT):
            self.state.position.set_value((slider_value / SLIDER_STEP_COUNT, y))

    def _format_map_caption(self) -> str:
        if self.state.map_kind.value != "faces":
            return f"{self.state.map_kind.value.capitalize()} map"
        embedding = self.state.embedding
        if embedding is None:
            return "Working…"
        if not embedding.names:
            return "Open a dataset to map its faces."
        return f"{embedding.source}. Click a dot to see that face."

    def _update_controls(self) -> None:
        self._two_source_controls.setVisible(self.state.mode.value == "two")
        self._four_source_controls.setVisible(self.state.mode.value == "four")
        for widget in self._expression_widgets:
            widget.setVisible(self.state.separates_expression.value)
        shows_embedding = self.state.map_kind.value == "faces"
        self.map_view.setVisible(not shows_embedding)
        self.embedding_view.setVisible(shows_embedding)
        self._caption_label.setText(self._format_map_caption())
        if model := self.model_store.model:
            self._bounds = BoundingCube.from_points(model.template.vertices)
        self._draw_blend()

    def _pose_scan_head(self, model: "LatentModel", vertices: Points) -> PosedHead | None:
        """Return the head of the scan that has weight 1, for `vertices` in the model's frame."""
        item = self.state.get_unblended_scan()
        if not (item and item.registration and (head := self.head_store.request_scan_head(item))):
            return None
        alignment = model.compute_alignment(item.registration.vertices)
        return PosedHead(head, alignment.invert()(vertices), transform=alignment)

    def _draw_blend(self) -> None:
        if not self.isVisible():
            return
        self.slider.setValue(round(self.state.position.value[0] * SLIDER_STEP_COUNT))
        blend = self.state.compute_blend()
        self.blend = blend
        self.face = None
        model = self.model_store.model
        if blend is None or model is None or self._bounds is None:
            return
        template = model.template
        options = self.state.head_options
        skin_weights = self.state.compute_skin_weights()
        head = None
        if options.shows_head:
            # The whole head is requested at the slider's ends too, so that a drag finds it bound.
            whole_head = self.head_store.request_blended_head(
                template, skin_weights, blend.vertices
            )
            head = self._pose_scan_head(model, blend.vertices) or whole_head
        self.face = ExportableFace(template, blend.vertices, blend.colors, blend.code, head)
        flatness = sum(
            weight
            for skin, weight in skin_weights.items()
            if not isinstance(skin, int) and skin.face_image is not None
        )
        draw_face(
            self.view.viewports[0], self.face, options, self.state.show_colors.value, flatness
        )
        self._face_caption_label.setText(format_face_caption(self.face))
        self.view.request_redraw()
        if self.state.map_kind.value == "normal":
            normals = compute_vertex_normals(blend.vertices, template.triangles)
            self.map_view.show_colors(template, colormaps.compute_signed_colors(normals))
        elif self.state.map_kind.value == "position":
            self.map_view.show_colors(
                template, colormaps.compute_position_colors(blend.vertices, self._bounds)
            )
