"""Track a face in a live stream of frames, on background threads."""

import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from core.errors import format_error
from core.mesh.mesh import Array

if TYPE_CHECKING:
    from core.registration.photograph.tracker import TrackedFace

STOP_TIMEOUT_SECONDS = 3.0
"""A camera's driver can block in a read, so the threads are daemons and a join may time out."""


@dataclass(frozen=True, eq=False)
class TrackedFrame:
    image: Array
    """(H, W, 3) uint8, as it was captured."""
    face: "TrackedFace | None"


class TrackingStream:
    """One thread reads frames and another tracks the newest. Older frames are dropped."""

    def __init__(self, frames: Generator[Array], is_flipped: bool) -> None:
        """With `is_flipped`, the face is tracked as a mirror shows it."""
        self.is_flipped = is_flipped
        self.error_message = ""
        """Set when a thread fails, which stops the stream."""
        self._frames = frames
        self._pending_images: deque[Array] = deque(maxlen=1)
        self._results: deque[TrackedFrame] = deque(maxlen=1)
        self._image_available = threading.Event()
        self._stop_event = threading.Event()
        self._threads = [
            threading.Thread(target=self._run_loop, args=[loop], name="tracking", daemon=True)
            for loop in (self._read_frames, self._track_frames)
        ]
        for thread in self._threads:
            thread.start()

    def take_result(self) -> TrackedFrame | None:
        """Return the newest result, or None if it has been taken already."""
        return self._results.pop() if self._results else None

    def close(self) -> None:
        self._request_stop()
        for thread in self._threads:
            thread.join(STOP_TIMEOUT_SECONDS)

    def _request_stop(self) -> None:
        self._stop_event.set()
        self._image_available.set()

    def _run_loop(self, loop: Callable[[], None]) -> None:
        try:
            loop()
        except Exception as error:
            self.error_message = format_error(error)
        self._request_stop()

    def _read_frames(self) -> None:
        with closing(self._frames):
            for image in self._frames:
                if self._stop_event.is_set():
                    return
                self._pending_images.append(image)
                self._image_available.set()

    def _track_frames(self) -> None:
        import cv2

        from core.registration.photograph.tracker import FaceTracker

        tracker = FaceTracker()
        while not self._stop_event.is_set():
            self._image_available.wait()
            self._image_available.clear()
            if self._pending_images:
                image = self._pending_images.pop()
                face = tracker.track(cv2.flip(image, 1) if self.is_flipped else image)
                self._results.append(TrackedFrame(image, face))
