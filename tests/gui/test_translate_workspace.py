import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from app.launch import wait_for_jobs
from app.preloading import IdlePreloader
from core.io.meshes import read_mesh, write_mesh
from core.models.bundle import load_for
from core.synthetic.scan_simulator import LOW_QUALITY
from core.tasks.translate import Translator, enhance
from tests.support.gui_driver import (
    click_button,
    compute_changed_fraction,
    compute_skin_fraction,
    drop_files,
    grab_pixels,
    grab_viewport_pixels,
    mock_save_dialog,
    open_tab,
)
from tests.support.scan_factories import simulate_scan


def test_translation_changes_only_result_viewport_and_wipe_splits_view(
    window, tmp_path, monkeypatch
):
    translate = open_tab(window, "Translate")
    wait_for_jobs(window)
    before = grab_viewport_pixels(translate.view)
    neutral_vertices = translate.face.vertices
    QTest.keyClick(translate.sliders.sliders["surprise"], Qt.Key.Key_End)
    after = grab_viewport_pixels(translate.view)
    surprised_vertices = translate.face.vertices
    assert compute_changed_fraction(before[0], after[0]) == 0
    assert compute_changed_fraction(before[1], after[1]) > 0.03
    click_button(translate, "Clean up scan")
    # The sample is a clean scan, which must come through nearly unchanged.
    assert np.linalg.norm(translate.face.vertices - surprised_vertices, axis=1).mean() < 0.1
    expected = Translator(
        enhancement_model=load_for("enhance"),
        expression_model=load_for("expression"),
        strengths=translate.state.strengths.value,
    ).translate_face(window.session.scan_store.selected.analysis.reconstruction.registration)
    assert np.allclose(translate.face.vertices, expected, rtol=0, atol=2e-4)
    mock_save_dialog(monkeypatch, tmp_path / "x.ply")
    window.commands["Export mesh…"].trigger()
    wait_for_jobs(window)
    assert read_mesh(tmp_path / "x.ply").values["generated"].all()
    click_button(translate, "Template")
    click_button(translate, "Wipe")
    edited_halves = np.array_split(grab_pixels(translate.view), 2, axis=1)
    click_button(translate, "Clean up scan")
    click_button(translate, "As it was scanned")
    assert np.array_equal(translate.face.vertices, neutral_vertices)
    reset_halves = np.array_split(grab_pixels(translate.view), 2, axis=1)
    assert compute_changed_fraction(edited_halves[0], reset_halves[0]) < 0.001
    assert compute_changed_fraction(edited_halves[1], reset_halves[1]) > 0.02
    # At the end of the slider, the view shows the entire head.
    QTest.keyClick(translate.wipe_slider, Qt.Key.Key_End)
    split_skin_fraction = compute_skin_fraction(np.hstack(reset_halves))
    assert compute_skin_fraction(grab_pixels(translate.view)) > 1.1 * split_skin_fraction


def test_idle_preloading_leaves_no_job_for_first_visits(window, qtbot, monkeypatch):
    monkeypatch.setattr("app.preloading.IDLE_DELAY_MS", 1)
    preloader = IdlePreloader(window)
    qtbot.waitUntil(lambda: not (preloader.is_pending or window.jobs.active_jobs), timeout=300_000)
    assert window.workspace_name == "inspect"
    # Every view now counts as large, and so loses its OpenGL context while it is hidden.
    monkeypatch.setattr("app.views.mesh_view.MAX_HIDDEN_CELL_COUNT", 0)
    inspect_view = window.workspace.view
    image = grab_pixels(inspect_view)
    for name in ("morph", "translate"):
        window.show_workspace(name)
        assert not window.jobs.active_jobs
        assert window.workspace.face.head
    assert not inspect_view.plotter.isValid()
    window.show_workspace("inspect")
    assert compute_changed_fraction(image, grab_pixels(inspect_view)) == 0


def test_clean_up_applies_enhancement_to_noisy_scan(window, tmp_path):
    write_mesh(tmp_path / "noisy.ply", simulate_scan(3, quality=LOW_QUALITY).mesh)
    drop_files(window, tmp_path / "noisy.ply")
    translate = open_tab(window, "Translate")
    wait_for_jobs(window)
    noisy_vertices = translate.face.vertices
    click_button(translate, "Clean up scan")
    wait_for_jobs(window)
    assert np.linalg.norm(translate.face.vertices - noisy_vertices, axis=1).mean() > 0.1
    registration = window.session.scan_store.selected.analysis.reconstruction.registration
    expected = enhance(registration, load_for("enhance"))
    assert np.allclose(translate.face.vertices, expected, rtol=0, atol=2e-4)
