"""The live mirror: the camera or a video file, its tracked face, and the picture countdown."""

import math
import time
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from app.jobs.tracking import TrackingStream
from core.io.video_capture import read_camera_frames, read_video_frames
from core.mesh.mesh import Array

if TYPE_CHECKING:
    from core.registration.photograph.tracker import TrackedFace

POLL_INTERVAL_MS = 10
COUNTDOWN_SECONDS = 3.0
FACE_TIMEOUT_SECONDS = 0.5
"""A lost face keeps its last pose for this long, so that one missed frame does not show."""


class LiveMirror(QObject):
    changed = Signal()
    picture_taken = Signal(object)
    """An (H, W, 3) uint8 camera image. It exists in memory only."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.preview_image: Array | None = None
        self.face: TrackedFace | None = None
        self.error_message = ""
        self._stream: TrackingStream | None = None
        self._face_time = 0.0
        self._picture_time: float | None = None
        """When the picture is due; infinite until the camera has sent its first frame."""
        self._timer = QTimer(self, interval=POLL_INTERVAL_MS)
        self._timer.timeout.connect(self._poll_stream)

    @property
    def is_running(self) -> bool:
        return self._stream is not None

    @property
    def uses_camera(self) -> bool:
        return bool(self._stream and self._stream.is_flipped)

    @property
    def countdown_seconds(self) -> int | None:
        if self._picture_time is None or math.isinf(self._picture_time):
            return None
        return max(1, math.ceil(self._picture_time - time.monotonic()))

    def start_camera(self) -> None:
        if not self.uses_camera:
            self._start_stream(read_camera_frames(), is_flipped=True)

    def play_video(self, path: Path) -> None:
        self._start_stream(read_video_frames(path), is_flipped=False)

    def start_countdown(self) -> None:
        """Emit `picture_taken` after COUNTDOWN_SECONDS of camera frames."""
        self.start_camera()
        self._picture_time = math.inf

    def stop_stream(self, error_message: str = "") -> None:
        """Release the camera or file, and discard its last frame."""
        if self._stream:
            self._stream.close()
        self._timer.stop()
        self._stream = None
        self._picture_time = None
        self.preview_image = None
        self.face = None
        self.error_message = error_message
        self.changed.emit()

    def _start_stream(self, frames: Generator[Array], is_flipped: bool) -> None:
        self.stop_stream()
        self._stream = TrackingStream(frames, is_flipped)
        self._timer.start()
        self.changed.emit()

    def _poll_stream(self) -> None:
        assert self._stream
        if self._stream.error_message:
            self.stop_stream(self._stream.error_message)
            return
        if (result := self._stream.take_result()) is None:
            return
        now = time.monotonic()
        self.preview_image = result.image
        if result.face:
            self._face_time = now
        if result.face or now > self._face_time + FACE_TIMEOUT_SECONDS:
            self.face = result.face
        if self._picture_time is not None:
            self._picture_time = min(self._picture_time, now + COUNTDOWN_SECONDS)
            if now >= self._picture_time:
                self._picture_time = None
                self.picture_taken.emit(result.image)
        self.changed.emit()
