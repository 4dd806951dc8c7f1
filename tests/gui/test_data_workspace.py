import shutil
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit
from scipy.spatial import KDTree

from app.launch import wait_for_jobs
from app.views.dataset_table import COLUMNS
from app.views.landmark_dialog import LandmarkDialog
from app.workspaces.data.jobs import load_preview
from core.datasets.dataset import open_dataset, update_manifest
from core.io.meshes import write_mesh
from core.mesh.mesh import Mesh
from core.progress import finish
from core.registration import face_detection
from core.tasks import prepare
from tests.support.gui_driver import (
    LEFT_BUTTON,
    click_button,
    compute_skin_fraction,
    drop_files,
    grab_pixels,
    grab_viewport_pixels,
    mock_save_dialog,
    open_tab,
)
from tests.support.scan_factories import simulate_scan


def type_in_cell(table, row, column, text):
    position = table.visualRect(table.model().index(row, column)).center()
    QTest.mouseClick(table.viewport(), LEFT_BUTTON, pos=position)
    QTest.mouseDClick(table.viewport(), LEFT_BUTTON, pos=position)
    editor = [child for child in table.findChildren(QLineEdit) if child.isVisible()][-1]
    editor.selectAll()
    QTest.keyClicks(editor, text)
    QTest.keyClick(editor, Qt.Key.Key_Return)
    QApplication.processEvents()


def assert_error_column_sorts(table):
    header = table.horizontalHeader()
    column = COLUMNS.index("error")
    position = QPoint(header.sectionViewportPosition(column) + 20, header.height() // 2)

    def sort_and_read_errors():
        QTest.mouseClick(header.viewport(), LEFT_BUTTON, pos=position)
        model = table.model()
        return [model.index(row, column).data() for row in range(model.rowCount())]

    descending = sort_and_read_errors()
    assert descending[:2] == ["", ""]
    assert 1 > float(descending[2]) >= float(descending[3]) >= float(descending[4]) > 0
    assert sort_and_read_errors() == descending[::-1]
    assert table.model().entries[table.currentIndex().row()].file == "ball.ply"


def click_landmarks(window, points):
    """Click the (3, 3) scan `points` in the landmark dialog, then register again."""
    (dialog,) = [child for child in window.findChildren(LandmarkDialog) if child.isVisible()]
    assert compute_skin_fraction(grab_pixels(dialog.view)) > 0.05
    plotter, viewport = dialog.view.plotter, dialog.view.viewports[0]
    for point in dialog.display_transform(points):
        viewport.renderer.SetWorldPoint(*point, 1)
        viewport.renderer.WorldToView()
        x, y, _ = viewport.renderer.GetViewPoint()
        QTest.mouseClick(
            plotter,
            LEFT_BUTTON,
            pos=QPoint(round((1 + x) / 2 * plotter.width()), round((1 - y) / 2 * plotter.height())),
        )
    assert np.linalg.norm(dialog.landmarks[[30, 36, 45]] - points, axis=1).max() < 2
    click_button(dialog, "Register again")
    wait_for_jobs(window)


def test_dataset_import_supports_subject_edit_landmark_fix_and_exclusion(
    window, scan_directory, tmp_path, monkeypatch, template
):
    workspace = open_tab(window, "Data")
    drop_files(window, scan_directory)
    wait_for_jobs(window)
    assert workspace.summary_label.text() == "5 scans of 4 subjects."
    type_in_cell(workspace.table, 3, 1, "robert")

    # Face detection fails for the last scan, as it may for a badly damaged one.
    registered_files = []
    register = prepare.register
    list_scales = face_detection.list_candidate_scales

    def record_and_register(*args):
        registered_files.append(args[-1])
        return register(*args)

    monkeypatch.setattr(prepare, "register", record_and_register)
    monkeypatch.setattr(
        face_detection,
        "list_candidate_scales",
        lambda scan: [] if registered_files[-1] == "cy/scan.ply" else list_scales(scan),
    )
    mock_save_dialog(monkeypatch, tmp_path / "set")
    click_button(workspace, "Make the dataset…")
    wait_for_jobs(window)
    entries = workspace.thumbnail_grid.model().entries
    assert [entry.file for entry in entries[:2]] == ["ball.ply", "cy/scan.ply"]
    assert entries[2].review_score > entries[3].review_score > 0
    assert compute_skin_fraction(grab_pixels(workspace.thumbnail_grid)) > 0.03
    assert "Left out: 2 failed." in workspace.summary_label.text()
    assert workspace.state.selected_entry.file == "ball.ply"
    assert workspace.preview_pane.shape_caption.text() == "Not registered"
    assert_error_column_sorts(workspace.table)

    def select_thumbnail(row):
        QTest.mouseClick(
            workspace.thumbnail_grid.viewport(),
            LEFT_BUTTON,
            pos=workspace.thumbnail_grid.visualRect(
                workspace.thumbnail_grid.model().index(row, 0)
            ).center(),
        )

    select_thumbnail(2)
    wait_for_jobs(window)
    preview = workspace.preview_pane.preview
    for image in grab_viewport_pixels(workspace.preview_pane.view):
        assert compute_skin_fraction(image) > 0.1
    scan_tree = KDTree(preview.scan_transform(preview.scan.vertices))
    assert np.median(scan_tree.query(preview.vertices[preview.scanned])[0]) < 1.5
    # Release 0.1.0 stored no transform.
    old_preview = finish(
        load_preview(workspace.state.dataset, replace(entries[2], scan_transform=None))
    )
    assert np.allclose(old_preview.scan_transform(preview.scan.vertices), scan_tree.data, atol=0.5)

    select_thumbnail(1)
    assert workspace.reason_label.text().startswith(
        "Failed: No usable face was found in cy/scan.ply"
    )
    click_button(workspace, "Fix landmarks…")
    wait_for_jobs(window)
    click_landmarks(window, simulate_scan(52).ground_truth[template.landmarks[[30, 36, 45]]])
    assert registered_files[5:] == ["cy/scan.ply"]
    select_thumbnail(0)
    click_button(workspace, "Leave out of training")

    dataset = open_dataset(tmp_path / "set")
    assert dataset.format_unusable_counts() == "1 excluded"
    assert {entry.subject for entry in dataset.entries if entry.is_usable} == {
        "ann",
        "robert",
        "cy",
    }


def test_manual_landmarks_register_scan_after_detection_failure(
    window, scan_files, monkeypatch, template
):
    monkeypatch.setattr(face_detection, "list_candidate_scales", lambda _: [])
    # Register in this process, because the monkeypatch does not reach the worker process.
    monkeypatch.setattr(
        "app.jobs.scans.REGISTRATION_WORKER.call_function",
        lambda function, *args, context=None: function(*([context] if context else []), *args),
    )
    path, scan = next(iter(scan_files.items()))
    drop_files(window, path)
    wait_for_jobs(window)
    assert window.session.scan_store.selected.error_message
    click_button(window.workspace.panel, "Place landmarks…")
    click_landmarks(window, scan.ground_truth[template.landmarks[[30, 36, 45]]])
    assert compute_skin_fraction(grab_viewport_pixels(window.workspace.view)[1]) > 0.2


def test_ambiguous_file_names_require_pattern_or_subject_edit(
    window, tmp_path, monkeypatch, template
):
    def write_scan(name):
        write_mesh(tmp_path / f"scans/{name}.ply", Mesh(template.vertices, template.triangles))

    def import_scans():
        drop_files(window, tmp_path / "scans")
        wait_for_jobs(window)
        assert workspace.warning_label.isVisible()
        assert "is ambiguous" in workspace.warning_label.text()

    write_scan("ann_jones")
    write_scan("ann_smith")
    mock_save_dialog(monkeypatch, tmp_path / "set")
    workspace = open_tab(window, "Data")
    import_scans()
    click_button(workspace, "Make the dataset…")
    wait_for_jobs(window)
    assert not (tmp_path / "set").exists()
    assert workspace.pattern_field.text() == "{subject}"
    QTest.keyClick(workspace.pattern_field, Qt.Key.Key_Return)
    wait_for_jobs(window)
    assert not workspace.warning_label.isVisible()

    import_scans()
    type_in_cell(workspace.table, 0, 1, "jones")
    workspace.state.is_registered.set_value(True)
    click_button(workspace, "Make the dataset…")
    wait_for_jobs(window)
    write_scan("bob_lee")
    click_button(workspace, "Prepare new and changed scans")
    wait_for_jobs(window)
    entries = open_dataset(tmp_path / "set").entries
    assert [entry.subject for entry in entries if entry.is_usable] == [
        "jones",
        "ann_smith",
        "bob_lee",
    ]


def test_open_dataset_follows_changes_by_another_process(window, dataset, tmp_path, qtbot):
    directory = shutil.copytree(dataset.directory, tmp_path / "set")
    long_subject = "a_subject_with_a_very_long_name_indeed_0001"

    def shorten_entries(manifest):
        entries = manifest.entries[:16]
        entries[5] = replace(entries[5], status="review", subject=long_subject)
        return replace(manifest, entries=entries)

    update_manifest(directory, shorten_entries)
    drop_files(window, directory)
    table = window.workspace.table
    assert table.currentIndex().row() == 5
    assert table.columnWidth(1) > table.fontMetrics().horizontalAdvance(long_subject)
    sliders = open_tab(window, "Morph").panel.attribute_sliders
    wait_for_jobs(window)
    assert "Height" not in sliders.sliders
    attributes = {subject: {"height": index} for index, subject in enumerate(dataset.split)}
    update_manifest(directory, lambda manifest: replace(manifest, attributes=attributes))
    qtbot.waitUntil(lambda: "Height" in sliders.sliders, timeout=60_000)
