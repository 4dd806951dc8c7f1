"""Read RGB frames from the camera or a video file, at their own rate."""

import time
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path

from core.errors import BadFileError, StudioError
from core.mesh.mesh import Array

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".webm", ".mkv", ".avi")
CAMERA_INDEX = 0
DEFAULT_FRAMES_PER_SECOND = 25


def read_camera_frames() -> Generator[Array]:
    """Yield (H, W, 3) uint8 frames of the default camera, which is released on `close`."""
    import cv2

    with ExitStack() as stack:
        capture = cv2.VideoCapture(CAMERA_INDEX)
        stack.callback(capture.release)
        if not capture.isOpened():
            raise StudioError(
                "No camera was found. Connect one and allow Face Studio to use it, or play a video."
            )
        while (frame := capture.read()[1]) is not None:
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
    raise StudioError("The camera sends no image. It may be unplugged, or used by another program.")


def read_video_frames(path: Path) -> Generator[Array]:
    """Yield the (H, W, 3) uint8 frames of `path` in real time, in an endless loop."""
    import cv2

    while True:
        with ExitStack() as stack:
            capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
            stack.callback(capture.release)
            frame_rate = capture.get(cv2.CAP_PROP_FPS)
            if not 1 <= frame_rate <= 240:
                frame_rate = DEFAULT_FRAMES_PER_SECOND
            start_time = time.monotonic()
            frame_count = 0
            while (frame := capture.read()[1]) is not None:
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
                frame_count += 1
                time.sleep(max(0, start_time + frame_count / frame_rate - time.monotonic()))
        if not frame_count:
            raise BadFileError(
                f"Cannot read {path.name}: it has no video frame that can be decoded."
            )
