"""Three user workflows from import to export, driven by mouse and keyboard events."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from imageio_ffmpeg import read_frames
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from scipy.spatial.transform import Rotation

from app.launch import wait_for_jobs
from app.views.video_dialog import VideoDialog
from core.datasets.dataset import open_dataset
from core.io.meshes import write_mesh
from core.mesh.align import Transform
from core.mesh.normals import compute_area_vectors
from core.synthetic.population import get_built_in_population
from core.synthetic.scan_simulator import HIGH_QUALITY, ScanConditions, scan_head
from tests.support.gui_driver import (
    LEFT_BUTTON,
    accept_video_dialog,
    click_button,
    click_position,
    compute_changed_fraction,
    drag_mouse,
    drop_files,
    grab_pixels,
    mock_save_dialog,
    open_tab,
    press_keys,
    project_to_view,
)
from tests.support.scan_factories import add_swelling, create_sphere, simulate_scan


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_research_workflow_prepares_trains_evaluates_and_exports_report(
    window, tmp_path, monkeypatch
):
    for index in range(9):
        write_mesh(tmp_path / f"scans/p{index}_neutral.ply", simulate_scan(200 + index).mesh)
    write_mesh(tmp_path / "scans/ball.ply", create_sphere())
    data = open_tab(window, "Data")
    drop_files(window, tmp_path / "scans")
    wait_for_jobs(window)
    mock_save_dialog(monkeypatch, tmp_path / "study")
    click_button(data, "Make the dataset…")
    wait_for_jobs(window)
    QTest.mouseClick(
        data.thumbnail_grid.viewport(),
        LEFT_BUTTON,
        pos=data.thumbnail_grid.visualRect(data.thumbnail_grid.model().index(0, 0)).center(),
    )
    assert data.state.selected_entry.file == "ball.ply"
    QTest.keyClick(data.thumbnail_grid, Qt.Key.Key_Right)
    excluded_subject = data.state.selected_entry.subject
    click_button(data, "Leave out of training")
    assert open_dataset(tmp_path / "study").format_unusable_counts() in (
        "1 failed, 1 excluded",
        "1 excluded, 1 failed",
    )

    train = open_tab(window, "Train")
    train.panel.minutes_box.selectAll()
    QTest.keyClicks(train.panel.minutes_box, "0.02\t")
    train.panel.initialization.set_value("starter")
    click_button(train, "Start training")
    wait_for_jobs(window)
    (run,) = train.state.runs
    assert run.directory == tmp_path / "runs/study-represent-1"
    assert run.state == "finished"

    evaluate = open_tab(window, "Evaluate")
    click_button(evaluate, "Evaluate")
    wait_for_jobs(window)
    mock_save_dialog(monkeypatch, tmp_path / "report")
    click_button(evaluate, "Export report…")
    wait_for_jobs(window)
    metrics = json.loads((tmp_path / "report/metrics.json").read_text())
    (pca_name,) = (name for name in metrics if name.startswith("PCA"))
    assert metrics[run.directory.name]["mean_mm"] < 0.3 * metrics[pca_name]["mean_mm"]
    assert metrics[run.directory.name]["test_subjects"] == "held out"
    assert excluded_subject not in {
        row["Subject"] for row in read_csv_rows(tmp_path / "report/faces.csv")
    }
    assert not window.banner.messages


def test_clinical_workflow_measures_3_mm_swelling(window, tmp_path, monkeypatch, template):
    population = get_built_in_population()
    rng = np.random.default_rng(21)
    head = population.create_head(
        population.sample_person(rng, 0.8), population.get_action_strengths({})
    )
    ground_truth = template.subdivision @ head
    landmarks = ground_truth[template.landmarks]
    cheek = ground_truth[
        np.linalg.norm(ground_truth - landmarks[[14, 35, 46]].mean(axis=0), axis=1).argmin()
    ]
    baseline_scan, repeat_scan = (
        scan_head(head, replace(HIGH_QUALITY, hole_fraction=0), ScanConditions(hair_mm=6), rng)
        for _ in range(2)
    )
    swollen_scan = add_swelling(repeat_scan, cheek, 3)
    displacements = (swollen_scan.vertices - repeat_scan.vertices)[repeat_scan.triangles].mean(
        axis=1
    )
    volume_ml = (
        abs(
            np.sum(
                compute_area_vectors(repeat_scan.vertices, repeat_scan.triangles) * displacements
            )
        )
        / 1000
    )
    follow_up_transform = Transform(
        Rotation.from_rotvec([0.4, 2, -0.7]).as_matrix(), np.array([0.1, 0.3, -0.2]), 0.001
    )
    write_mesh(tmp_path / "before.ply", baseline_scan)
    write_mesh(
        tmp_path / "after.obj",
        replace(swollen_scan, vertices=follow_up_transform(swollen_scan.vertices)),
    )
    press_keys(window, "Ctrl+2")
    edit = window.workspace
    drop_files(window, tmp_path / "before.ply", tmp_path / "after.obj")
    wait_for_jobs(window)
    item = window.session.scan_store.selected

    def project_scan_point(point):
        return project_to_view(edit.view, item.display_transform(point))

    def click_scan_point(point):
        x_fraction, y_fraction = project_scan_point(point)
        click_position(edit.view.plotter, x_fraction, y_fraction)
        wait_for_jobs(window)

    click_button(edit, "Landmarks")
    for point in (landmarks[30] + [6, 0, 0], landmarks[36], landmarks[45]):
        click_scan_point(point)
    drag_start = project_scan_point(item.document.landmarks["Nose tip"])
    drag_mouse(edit.view.plotter, drag_start, project_scan_point(landmarks[30]))
    click_button(edit, "Register again")
    wait_for_jobs(window)
    assert list(item.document.landmarks) == ["Nose tip", "Right outer eye", "Left outer eye"]
    registered_landmarks = item.registration.to_scan(item.registration.landmarks)
    assert np.linalg.norm(registered_landmarks - landmarks, axis=1)[[30, 36, 45]].max() < 2

    click_button(edit, "Measure")
    for point in (landmarks[27], landmarks[30]):
        click_scan_point(point)
    mock_save_dialog(monkeypatch, tmp_path / "lengths.csv")
    click_button(edit, "Export CSV…")
    click_button(edit, "Compare")
    wait_for_jobs(window)
    (nose_row,) = read_csv_rows(tmp_path / "lengths.csv")
    assert nose_row["unit"] == "mm"
    assert nose_row["surface"] == "scan"
    assert float(nose_row["value"]) == pytest.approx(
        np.linalg.norm(landmarks[27] - landmarks[30]), abs=0.6
    )

    click_scan_point(cheek)
    red, _, blue = grab_pixels(edit.view).T
    assert 0.003 < (red > blue + 60).mean() < 0.05
    mock_save_dialog(monkeypatch, tmp_path / "change.csv")
    click_button(edit, "Export CSV…")
    wait_for_jobs(window)
    rows_by_quantity = {row["quantity"]: row for row in read_csv_rows(tmp_path / "change.csv")}
    assert rows_by_quantity["point 1"]["compared with"] == "after.obj"
    assert float(rows_by_quantity["point 1"]["value"]) == pytest.approx(3, abs=0.1)
    assert float(rows_by_quantity["change in volume"]["value"]) == pytest.approx(volume_ml, rel=0.1)


def test_presentation_controls_update_view_and_demo_exports_as_video(
    window, scan_files, tmp_path, monkeypatch, qtbot
):
    # On a loaded machine the demo would otherwise start while the test waits for a job.
    monkeypatch.setattr("app.workspaces.present.view.IDLE_TIMEOUT_MS", 3_600_000)
    press_keys(window, "F11")
    wait_for_jobs(window)
    present = window.workspace
    assert window.isFullScreen()
    assert not window.library_panel.isVisible()
    initial_image = grab_pixels(present.view)

    def assert_view_changes(action, min_fraction=0.01):
        before = grab_pixels(present.view)
        action()
        wait_for_jobs(window)
        assert compute_changed_fraction(before, grab_pixels(present.view)) > min_fraction

    assert_view_changes(lambda: QTest.keyClick(present.sliders["blend"], Qt.Key.Key_End))
    assert_view_changes(lambda: QTest.mouseClick(present.panel.face_picker.buttons[3], LEFT_BUTTON))
    click_button(present, "Feelings")
    assert_view_changes(lambda: click_button(present, "Surprised"))
    assert_view_changes(lambda: QTest.keyClick(present.sliders["expression"], Qt.Key.Key_Home))
    assert_view_changes(lambda: click_button(present, "Clean up"))
    assert_view_changes(lambda: QTest.keyClick(present.sliders["clean"], Qt.Key.Key_End))
    assert_view_changes(lambda: click_button(present, "Invent a new face"))
    click_button(present, "Blend")
    assert_view_changes(lambda: drop_files(window, next(iter(scan_files))))
    encoded_face = window.session.scan_store.selected.analysis.reconstruction.encoded_face
    assert np.allclose(present.face.code, encoded_face.code)
    assert_view_changes(lambda: drag_mouse(present.view.plotter, (0.5, 0.5), (0.7, 0.5)))
    click_button(present, "Start again")
    assert compute_changed_fraction(initial_image, grab_pixels(present.view)) == 0

    present.idle_timer.start(1)
    qtbot.waitUntil(present.demo_timer.isActive, timeout=120_000)
    # start(1) also set the interval of every later start().
    present.idle_timer.setInterval(3_600_000)
    qtbot.waitUntil(lambda: present.state.blend_weight.value > 0.05, timeout=120_000)
    QTest.keyClick(present, Qt.Key.Key_A)
    assert not present.demo_timer.isActive()

    mock_save_dialog(monkeypatch, tmp_path / "demo.mp4")
    press_keys(window, "Ctrl+R")
    dialog = window.findChild(VideoDialog)
    dialog.size_box.setCurrentText("1080 x 1080")
    dialog.duration_box.setValue(1)
    dialog.frame_rate_box.setValue(10)
    accept_video_dialog(window)
    wait_for_jobs(window)
    metadata, *frames = read_frames(tmp_path / "demo.mp4")
    assert metadata["size"] == (1080, 1080)
    assert metadata["fps"] == len(frames) == 10
    first_frame, middle_frame = (
        np.frombuffer(frames[index], np.uint8).reshape(1080, 1080, 3).astype(int)
        for index in (0, 6)
    )
    assert compute_changed_fraction(first_frame, middle_frame) > 0.005
    QTest.keyClick(present, Qt.Key.Key_Escape)
    assert not window.isFullScreen()
    assert window.workspace_name == "inspect"
    assert window.banner.messages == []
