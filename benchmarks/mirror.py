"""The live mirror's time per frame besides drawing, on a 1280 x 720 video of Present's own head."""

import argparse
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import cv2

from app.exports import convert_to_rgb_array, render_workspace_image
from app.launch import open_window, wait_for_jobs
from core.io.video import write_video
from core.io.video_capture import read_video_frames
from core.registration.photograph.tracker import FaceTracker

WIDTH = 1280
HEIGHT = 720
FRAME_COUNT = 40


def write_expression_video(present: Any, path: Path) -> None:
    state = present.state
    state.label.set_value("surprise")
    frames = []
    for index in range(FRAME_COUNT):
        state.strength.set_value(index / FRAME_COUNT)
        state.yaw_degrees.set_value(index)
        frames.append(convert_to_rgb_array(render_workspace_image(present, WIDTH, HEIGHT)))
    write_video(path, frames, WIDTH, HEIGHT)
    state.reset_controls()


def measure_frames(present: Any, path: Path, read_clock: Callable[[], float]) -> None:
    """Run the steps of the mirror's threads one after another, and print their medians."""
    mirror = present.state.mirror
    with patch.object(mirror, "start_camera"):
        present.state.scene.set_value("mirror")
    tracker = FaceTracker()
    rows = []
    for frame in islice(read_video_frames(path), FRAME_COUNT):
        start_time = read_clock()
        mirror.face = tracker.track(cv2.flip(frame, 1))
        tracked_time = read_clock()
        assert mirror.face
        mirror.preview_image = frame
        mirror.changed.emit()
        end_time = read_clock()
        rows.append((tracked_time - start_time, end_time - tracked_time, end_time - start_time))
    names = ("Tracking thread", "GUI thread: preview, rig and normals", "Total")
    for name, durations in zip(names, zip(*rows, strict=True), strict=True):
        print(f"{name}: {1000 * median(durations):.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    arguments = parser.parse_args()
    window = open_window([], size=(WIDTH, HEIGHT), workspace="present")
    present: Any = window.workspace
    present.idle_timer.stop()
    wait_for_jobs(window)
    with TemporaryDirectory() as directory:
        path = Path(directory, "face.mp4")
        write_expression_video(present, path)
        measure_frames(
            present, path, time.process_time if arguments.cpu_time else time.perf_counter
        )
    window.close()


if __name__ == "__main__":
    main()
