import threading

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QSlider

from app.launch import wait_for_jobs
from app.workspaces.morph.source_button import MorphSourceButton
from core.io.meshes import read_mesh, write_mesh
from core.progress import finish
from core.registration import register
from core.tasks.train import train_model
from tests.support.gui_driver import (
    click_button,
    compute_changed_fraction,
    compute_skin_fraction,
    drag_mouse,
    drop_files,
    grab_pixels,
    grab_viewport_pixels,
    mock_save_dialog,
    move_mouse,
    open_tab,
)
from tests.support.scan_factories import create_sphere


def test_startup_renders_sample_scan_maps_and_metrics(window):
    inspect = window.workspace
    scan_image, result_image, heatmap_image = grab_viewport_pixels(inspect.view)
    assert min(compute_skin_fraction(scan_image), compute_skin_fraction(result_image)) > 0.2
    assert compute_skin_fraction(heatmap_image) < 0.01
    assert compute_changed_fraction(heatmap_image, heatmap_image[:1, :1]) > 0.2
    assert all(
        compute_changed_fraction(grab_pixels(view), grab_pixels(view)[:1, :1]) > 0.25
        for view in inspect.map_views
    )
    summary = window.session.scan_store.selected.analysis.reconstruction.summary()
    displayed_mm = [float(label.text()) for label in inspect.panel.metric_labels.values()]
    assert displayed_mm == pytest.approx(
        [summary.mean_mm, summary.median_mm, summary.p95_mm], abs=0.005
    )


def test_dropped_scan_is_rendered_before_registration_finishes(
    window, scan_files, qtbot, monkeypatch
):
    resume_event = threading.Event()
    detect_face = register.detect_face
    monkeypatch.setattr(
        register, "detect_face", lambda *args: resume_event.wait(60) and detect_face(*args)
    )
    drop_files(window, list(scan_files)[1])
    item = window.session.scan_store.selected
    qtbot.waitUntil(lambda: item.scan is not None, timeout=30_000)
    scan_image, result_image, _ = grab_viewport_pixels(window.workspace.view)
    resume_event.set()
    assert compute_skin_fraction(scan_image) > 0.05
    assert compute_skin_fraction(result_image) == 0
    wait_for_jobs(window)
    assert min(map(compute_skin_fraction, grab_viewport_pixels(window.workspace.view)[:2])) > 0.2
    assert window.workspace.panel.unit_box.currentText() == "Recognise it (m)"


def test_invalid_files_report_errors_and_render_no_result(window, tmp_path):
    (tmp_path / "<b>letter.ply").write_text("Dear doctor")
    write_mesh(tmp_path / "ball.stl", create_sphere())
    drop_files(window, tmp_path / "<b>letter.ply", tmp_path / "ball.stl")
    wait_for_jobs(window)
    assert window.banner.isVisible()
    assert window.banner.messages == [
        "Cannot read <b>letter.ply: it does not begin as a PLY file does."
    ]
    assert window.workspace.panel.warning_label.text().startswith(
        "No usable face was found in ball.stl"
    )
    sphere_image, result_image, heatmap_image = grab_viewport_pixels(window.workspace.view)
    assert compute_skin_fraction(sphere_image) > 0.1
    assert np.ptp(result_image, axis=(0, 1)).max() == np.ptp(heatmap_image, axis=(0, 1)).max() == 0


def test_directory_with_too_many_scans_is_not_opened(window, tmp_path):
    for index in range(101):
        (tmp_path / f"{index}.obj").touch()
    before = list(window.session.scan_store.items)
    window.open_paths([tmp_path])
    assert window.session.scan_store.items == before
    assert "101 scans" in window.banner.messages[0]


def test_dataset_and_scan_can_be_dropped_together(window, dataset, scan_files):
    scan_path = next(iter(scan_files))
    drop_files(window, scan_path, dataset.directory)
    wait_for_jobs(window)
    assert window.session.scan_store.selected.path == scan_path
    assert window.session.dataset_store.dataset.id == dataset.id
    assert not window.banner.messages


def test_hover_marks_vertex_in_every_view(window):
    def has_marker(image):
        red, green, blue = image.T
        return ((red > 200) & (green < 90) & (blue > 90) & (blue < 150)).any()

    inspect = window.workspace
    assert not any(map(has_marker, grab_viewport_pixels(inspect.view)))
    move_mouse(inspect.view.plotter, 0.47, 0.52)
    vertex_index = inspect.state.hovered_vertex.value
    error_mm = window.session.scan_store.selected.analysis.reconstruction.errors_mm["total"][
        vertex_index
    ]
    assert inspect.readout_label.text() == f"Nose: {error_mm:.2f} mm"
    assert all(
        map(has_marker, [*grab_viewport_pixels(inspect.view), *map(grab_pixels, inspect.map_views)])
    )
    move_mouse(inspect.map_views[0], 0.5, 0.2)
    assert inspect.readout_label.text().startswith("Forehead")


def test_viewports_share_one_camera(window):
    before = grab_viewport_pixels(window.workspace.view)
    drag_mouse(window.workspace.view.plotter, (0.15, 0.5), (0.25, 0.5))
    rotated = grab_viewport_pixels(window.workspace.view)
    assert min(map(compute_changed_fraction, before, rotated)) > 0.1
    window.commands["Reset view"].trigger()
    restored = grab_viewport_pixels(window.workspace.view)
    assert max(map(compute_changed_fraction, before, restored)) == 0


def test_map_kind_buttons_switch_uv_view(window):
    images = []
    for kind in ("Position", "Normal", "Error"):
        click_button(window.workspace.panel, kind)
        images.append(grab_pixels(window.workspace.map_views[1]))
    assert min(map(compute_changed_fraction, images, np.roll(images, 1, axis=0))) > 0.2


def test_fixed_scale_recolors_heatmap_and_persists_across_scans(window, scan_files):
    inspect = window.workspace
    before = grab_viewport_pixels(inspect.view)
    inspect.panel.scale_box.selectAll()
    QTest.keyClicks(inspect.panel.scale_box, "5")
    QTest.keyClick(inspect.panel.scale_box, Qt.Key.Key_Return)
    _, result_change, heatmap_change = map(
        compute_changed_fraction, before, grab_viewport_pixels(inspect.view)
    )
    assert result_change == 0
    assert heatmap_change > 0.1
    drop_files(window, next(iter(scan_files)))
    wait_for_jobs(window)
    assert inspect.color_bar.max_mm == 5
    click_button(inspect.panel, "Fix scale at")
    assert inspect.color_bar.max_mm < 2


def test_morph_slider_updates_mesh_and_map_between_scans(window, scan_files):
    drop_files(window, list(scan_files)[1])
    wait_for_jobs(window)
    morph = open_tab(window, "Morph")
    click_button(morph, "Normal")
    images = []
    for start, end, item in (
        (0.5, 0, window.session.scan_store.items[0]),
        (0.01, 1, window.session.scan_store.items[1]),
    ):
        drag_mouse(morph.slider, (start, 0.5), (end, 0.5))
        registration = item.analysis.reconstruction.registration
        alignment = window.session.model_store.model.compute_alignment(registration.vertices)
        assert np.allclose(morph.blend.vertices, alignment(registration.vertices), atol=1e-3)
        images.append((grab_pixels(morph.view), grab_pixels(morph.map_view)))
    assert min(map(compute_changed_fraction, *images)) > 0.05


def test_resampling_xy_slider_and_latent_direction_change_morph(window):
    morph = open_tab(window, "Morph")
    click_button(morph, "Normal")
    shapes = [morph.blend.vertices]
    click_button(morph, "New faces")
    shapes.append(morph.blend.vertices)
    click_button(morph, "Four")
    grab_pixels(morph)
    drag_mouse(morph.xy_slider, (0.5, 0.5), (1, 1))
    assert np.allclose(morph.blend.code, morph.state.sources[3].face.code, atol=1e-5)
    shapes.append(morph.blend.vertices)
    click_button(morph, "Advanced…")
    (direction_slider,) = [
        slider for slider in morph.findChildren(QSlider) if slider.accessibleName() == "Direction 1"
    ]
    QTest.keyClick(direction_slider, Qt.Key.Key_End)
    shapes.append(morph.blend.vertices)
    assert np.abs(np.diff(shapes, axis=0)).mean(axis=(1, 2)).min() > 0.1


def test_std_scale_slider_moves_random_face_away_from_mean(window):
    morph = open_tab(window, "Morph")
    QTest.keyClick(morph.slider, Qt.Key.Key_End)
    (std_scale_slider,) = [
        slider for slider in morph.findChildren(QSlider) if slider.accessibleName() == "How unusual"
    ]
    QTest.keyClick(std_scale_slider, Qt.Key.Key_Home)
    mean_code = window.session.model_store.model.code_distributions_by_label["neutral"].mean
    assert np.allclose(morph.blend.code, mean_code, atol=1e-3)
    QTest.keyClick(std_scale_slider, Qt.Key.Key_End)
    assert np.linalg.norm(morph.blend.code - mean_code) > 10


def test_open_mouth_renders_dark_interior(window):
    morph = open_tab(window, "Morph")
    click_button(morph, "Template")
    click_button(morph, "Normal")
    (menu,) = [
        button.menu()
        for button in morph.findChildren(MorphSourceButton)
        if button.isVisible() and button.index == 1
    ]
    QTest.keyClick(morph.slider, Qt.Key.Key_End)
    dark_pixel_counts = {}
    for label in ("neutral", "surprise"):
        menu.aboutToShow.emit()
        next(action for action in menu.actions() if action.text().endswith(label)).trigger()
        red, _, blue = grab_pixels(morph.view).T
        dark_pixel_counts[label] = ((red < 45) & (red > blue + 5)).sum()
    assert dark_pixel_counts["surprise"] > 300 + 2 * dark_pixel_counts["neutral"]


def test_mesh_export_writes_displayed_surface(window, tmp_path, monkeypatch):
    mock_save_dialog(monkeypatch, tmp_path / "x.ply")
    click_button(window.workspace.panel, "Registration")
    window.commands["Export mesh…"].trigger()
    wait_for_jobs(window)
    registration = window.session.scan_store.selected.analysis.reconstruction.registration
    assert np.allclose(
        read_mesh(tmp_path / "x.ply").vertices,
        registration.to_scan(registration.vertices),
        atol=1e-4,
    )


def test_model_change_updates_morph_and_inspect_workspaces(window, dataset, tmp_path, monkeypatch):
    finish(train_model(dataset.directory, tmp_path, {"method": "pca", "latent": 3}))
    morph = open_tab(window, "Morph")
    click_button(morph, "Normal")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    window.commands["Use another model…"].trigger()
    wait_for_jobs(window)
    assert len(morph.blend.code) == 3
    assert float(open_tab(window, "Inspect").panel.metric_labels["Mean"].text()) > 0.6
