"""The Present workspace: full screen, with large controls and a demo that plays when idle."""

import time
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QHideEvent, QKeyEvent, QShowEvent
from PySide6.QtWidgets import QApplication

from app.jobs.exports import ExportableFace
from app.workspaces.present.panel import PresentPanel
from app.workspaces.present.stage import Stage
from app.workspaces.present.state import PresentState
from app.workspaces.workspace import Animation, MeshExport, Workspace
from core.io.video_capture import VIDEO_SUFFIXES

IDLE_TIMEOUT_MS = 25_000
FRAME_INTERVAL_MS = 33
DEMO_SECONDS = 16.0
MIN_PANEL_WIDTH = 480
INPUT_EVENT_TYPES = (
    QEvent.Type.MouseButtonPress,
    QEvent.Type.KeyPress,
    QEvent.Type.Wheel,
    QEvent.Type.TouchBegin,
    QEvent.Type.Drop,
)


class PresentWorkspace(Workspace):
    def __init__(self, state: PresentState) -> None:
        super().__init__()
        self.state = state
        state.setParent(self)
        self.stage = Stage(state)
        self.view = self.stage.view
        self.panel = PresentPanel(state, self._reset_presentation, self.exit_requested.emit)
        self.sliders = self.panel.sliders
        self.create_layout(self.stage, self.panel)

        self.idle_timer = QTimer(self, singleShot=True, interval=IDLE_TIMEOUT_MS)
        self.idle_timer.timeout.connect(self._start_demo)
        self._demo_start_time = 0.0
        self.demo_timer = QTimer(self, interval=FRAME_INTERVAL_MS)
        self.demo_timer.timeout.connect(self._advance_demo)
        self._is_setting_demo_phase = False
        state.scene_changed.connect(self._draw_scene)
        state.controls_changed.connect(self._draw_scene)
        state.mirror.changed.connect(self._handle_mirror_frame)

    @property
    def face(self) -> ExportableFace | None:
        return self.stage.face

    def open_paths(self, paths: list[Path]) -> bool:
        is_video = len(paths) == 1 and paths[0].suffix.lower() in VIDEO_SUFFIXES
        if is_video:
            self.state.play_video(paths[0])
        return is_video

    def get_mesh_export(self) -> MeshExport | None:
        return MeshExport.from_generated_face("face", self.face) if self.face else None

    def get_captions(self) -> list[str]:
        return [self.stage.caption_label.text()]

    def create_animation(self) -> Animation:
        def show_frame(fraction: float) -> None:
            self._stop_demo()
            self.idle_timer.start()
            if fraction < 1:
                self._show_demo_phase(fraction)
            else:
                self.state.reset_controls()

        return Animation(DEMO_SECONDS / 2, show_frame)

    def resizeEvent(self, event: object) -> None:
        self.panel.setFixedWidth(max(MIN_PANEL_WIDTH, self.width() // 3))

    def showEvent(self, event: QShowEvent) -> None:
        self._get_application().installEventFilter(self)
        # Restoring a minimized window continues the presentation.
        if not event.spontaneous():
            self.state.begin_presentation()
        self.idle_timer.start()

    def hideEvent(self, event: QHideEvent) -> None:
        self._get_application().removeEventFilter(self)
        self.state.mirror.stop_stream()
        if not event.spontaneous():
            self.state.end_presentation()
        self.idle_timer.stop()
        self._stop_demo()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in INPUT_EVENT_TYPES:
            self.state.has_user_input = True
            self._stop_demo()
            self.idle_timer.start()
        return False

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.exit_requested.emit()
        else:
            super().keyPressEvent(event)

    @staticmethod
    def _get_application() -> QObject:
        application = QApplication.instance()
        assert application
        return application

    def _draw_scene(self) -> None:
        if not self._is_setting_demo_phase:
            self.stage.draw_scene()

    def _handle_mirror_frame(self) -> None:
        mirror = self.state.mirror
        if mirror.face:
            self.idle_timer.start()
        self._update_playing()

    def _update_playing(self) -> None:
        self.view.set_playing(self.demo_timer.isActive() or self.state.mirror.is_running)

    def _start_demo(self) -> None:
        self.view.reset_camera()
        self._demo_start_time = time.monotonic()
        self.demo_timer.start()
        self._update_playing()

    def _stop_demo(self) -> None:
        if self.demo_timer.isActive():
            self.demo_timer.stop()
            self.state.strength.set_value(1.0)
            self.state.yaw_degrees.set_value(0.0)
            self._update_playing()

    def _advance_demo(self) -> None:
        self._show_demo_phase((time.monotonic() - self._demo_start_time) / DEMO_SECONDS)

    def _show_demo_phase(self, phase: float) -> None:
        """Draw once for all the controls that `phase` changes."""
        self._is_setting_demo_phase = True
        try:
            self.state.set_demo_phase(phase)
        finally:
            self._is_setting_demo_phase = False
        self._draw_scene()

    def _reset_presentation(self) -> None:
        self.state.remove_temporary_faces()
        self.state.reset_controls()
        self.view.reset_camera()
