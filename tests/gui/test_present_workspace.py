import gc
import weakref

import cv2
import numpy as np
import pytest
from PySide6.QtTest import QTest
from scipy.spatial.transform import Rotation

from app.launch import wait_for_jobs
from app.workspaces.present import stage
from core.io.video import write_video
from tests.support.gui_driver import (
    LEFT_BUTTON,
    click_button,
    compute_changed_fraction,
    drop_files,
    grab_pixels,
)

TIMEOUT_MS = 120_000


@pytest.fixture
def present(window, monkeypatch):
    monkeypatch.setattr("app.workspaces.present.view.IDLE_TIMEOUT_MS", 3_600_000)
    window.show_workspace("present")
    wait_for_jobs(window)
    return window.workspace


def mock_camera(monkeypatch, video_path):
    """Make the camera play `video_path`, or be absent if no such file exists."""
    create_capture = cv2.VideoCapture

    class LoopingCapture:
        def __init__(self):
            self._capture = create_capture(str(video_path), cv2.CAP_FFMPEG)
            self.isOpened = self._capture.isOpened
            self.release = self._capture.release

        def read(self):
            QTest.qSleep(30)
            self._capture.set(cv2.CAP_PROP_POS_FRAMES, 0)
            return self._capture.read()

    monkeypatch.setattr(
        cv2,
        "VideoCapture",
        lambda source, *options: (
            LoopingCapture() if source == 0 else create_capture(source, *options)
        ),
    )


def test_rendered_video_drives_a_head_and_a_camera_picture_lasts_until_reset(
    window, present, tmp_path, monkeypatch, qtbot
):
    state = present.state
    mirror = state.mirror
    video_path = tmp_path / "surprised.mp4"
    mock_camera(monkeypatch, video_path)
    click_button(present, "Mirror")
    qtbot.waitUntil(
        lambda: "No camera was found" in present.panel.preview_label.text(), timeout=TIMEOUT_MS
    )
    (tmp_path / "broken.mp4").write_text("not a video")
    drop_files(window, tmp_path / "broken.mp4")
    qtbot.waitUntil(lambda: "broken.mp4" in present.panel.preview_label.text(), timeout=TIMEOUT_MS)

    click_button(present, "Feelings")
    click_button(present, "Surprised")
    expected_displacement = state.compute_displacement()
    # The default camera sees a head at a yaw of -15 degrees.
    frame = grab_pixels(present.view).astype(np.uint8)
    write_video(video_path, [frame] * 5, frame.shape[1], frame.shape[0])
    click_button(present, "As it is")
    QTest.mouseClick(present.panel.face_picker.buttons[2], LEFT_BUTTON)
    neutral_vertices = present.face.vertices
    neutral_image = grab_pixels(present.view)

    def measure_tracked_yaw():
        qtbot.waitUntil(lambda: mirror.face is not None, timeout=TIMEOUT_MS)
        for _ in range(12):
            qtbot.waitSignal(mirror.changed, timeout=TIMEOUT_MS).wait()
        return Rotation.from_matrix(mirror.face.rotation).as_euler("yxz", degrees=True)[0]

    drop_files(window, video_path)
    assert measure_tracked_yaw() == pytest.approx(-15, abs=6)
    displacement = present.face.vertices - neutral_vertices
    assert np.corrcoef(displacement[:, 1], expected_displacement[:, 1])[0, 1] > 0.8
    assert np.abs(displacement).max() > 0.5 * np.abs(expected_displacement).max()
    assert compute_changed_fraction(neutral_image, grab_pixels(present.view)) > 0.01
    click_button(present, "Camera")
    assert measure_tracked_yaw() == pytest.approx(15, abs=6)

    monkeypatch.setattr("app.workspaces.present.mirror.COUNTDOWN_SECONDS", 0.1)
    with qtbot.waitSignal(mirror.picture_taken, timeout=TIMEOUT_MS):
        click_button(present, "Take a picture")
    click_button(present, "Blend")
    assert not mirror.is_running
    wait_for_jobs(window)
    assert present.get_captions() == [stage.PHOTOGRAPH_CAPTION]
    face_image = weakref.ref(window.session.scan_store.selected.registration.face_image)
    window.show_workspace("inspect")
    window.show_workspace("present")
    click_button(present, "Start again")
    wait_for_jobs(window)
    gc.collect()
    assert face_image() is None
    assert present.get_captions() == [stage.INVENTED_CAPTION]
    assert window.banner.messages == []


def test_every_open_scan_is_offered_and_captioned_as_a_scan(window, present, scan_files):
    window.open_paths([next(iter(scan_files))] * 4)
    wait_for_jobs(window)
    click_button(present, "Start again")
    buttons = present.panel.face_picker.buttons
    assert [button.accessibleName() for button in buttons[:4]] == ["anna.ply"] * 4
    assert present.get_captions() == [stage.UNCHANGED_CAPTION]
    click_button(present, "Feelings")
    click_button(present, "Happy")
    assert present.get_captions() == [stage.SCAN_CAPTION]
    assert present.face.head.head.is_scan
    pixels = grab_pixels(present.view)
    is_head = (pixels[..., 0] > pixels[..., 2] + 8).any(axis=1)
    assert not is_head[:3].any()
    assert is_head.mean() > 0.75
