import csv
import json

import numpy as np
import pypdfium2
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog

from app.exports import convert_to_rgb_array, render_workspace_image
from app.launch import wait_for_jobs
from core.datasets.dataset import open_dataset
from core.io.meshes import write_mesh
from core.reporting.color_scales import SIGNIFICANCE_SCALE
from tests.support.gui_driver import (
    click_button,
    click_position,
    compute_changed_fraction,
    compute_skin_fraction,
    drop_files,
    grab_pixels,
    grab_viewport_pixels,
    mock_save_dialog,
    move_mouse,
    open_tab,
    project_to_view,
)
from tests.support.scan_factories import add_swelling, create_sphere, simulate_scan

LEFT_CHEEK_MM = (40, -20, 13)
SUBJECT_COUNT = 7
"""The smallest p-value of a paired test is then 1/64."""


def select_option(box, text):
    box.showPopup()
    box.view().setCurrentIndex(box.model().index(box.findText(text), 0))
    QTest.keyClick(box.view(), Qt.Key.Key_Return)
    assert box.currentText() == text


def toggle_covariate(panel, name):
    (item,) = panel.covariate_list.findItems(name, Qt.MatchFlag.MatchExactly)
    panel.covariate_list.setCurrentItem(item)
    QTest.keyClick(panel.covariate_list, Qt.Key.Key_Space)


def click_score_point(plot, scores):
    x_fraction, y_fraction, _ = np.linalg.solve(plot.pixel_to_data_matrix, [*scores[:2], 1])
    click_position(plot, x_fraction, 1 - y_fraction)


def compute_saturated_fraction(image):
    """Return the fraction of pixels that are as red or orange as no skin is."""
    return (image[..., 0] - image[..., 2] > 90).mean()


def write_visits(directory, cheek_index):
    """Write two scans per subject, the second with a swelling of 3 mm, and their table."""
    rng = np.random.default_rng(0)
    rows = ["path,subject,visit,site"]
    for index in range(SUBJECT_COUNT):
        scan = simulate_scan(300 + index)
        swollen = add_swelling(scan.mesh, scan.ground_truth[cheek_index], 3)
        swollen.vertices[:] += rng.normal(0, 0.1, swollen.vertices.shape)
        for visit, mesh in (("before", scan.mesh), ("after", swollen)):
            name = f"{len(rows):02d}.ply"
            write_mesh(directory / name, mesh)
            rows.append(f"{name},p{index},{visit},{('$leeds', '<b>york')[index % 2]}")
    (directory / "visits.csv").write_text("\n".join(rows))
    (directory / "notes.txt").write_text("This is not a table.")


def test_raw_scans_and_table_give_significance_map_and_pdf(window, tmp_path, monkeypatch, template):
    distances_mm = np.linalg.norm(template.vertices - LEFT_CHEEK_MM, axis=1)
    cheek_index = distances_mm.argmin()
    write_visits(tmp_path / "scans", cheek_index)
    workspace = open_tab(window, "Analyze")
    results = workspace.results
    drop_files(window, tmp_path / "scans")
    wait_for_jobs(window)

    analysis = workspace.state.analysis
    assert len(open_dataset(tmp_path / "scans dataset").entries) == 2 * SUBJECT_COUNT
    assert results.header.title_label.text() == "The faces differ with visit"
    assert results.header.design_label.text().startswith("Paired test within 7 subjects")
    assert analysis.effect_label == "after minus before"
    assert analysis.effect_mm[cheek_index] == pytest.approx(3, abs=0.5)
    assert analysis.significant_mask[distances_mm < 8].mean() > 0.8
    assert np.median(distances_mm[analysis.significant_mask]) < 25
    view = results.faces.view
    face, *maps = grab_viewport_pixels(view)
    assert compute_saturated_fraction(face) < 0.001
    for image in maps:
        on_right, on_left = map(compute_saturated_fraction, np.array_split(image, 2, axis=1))
        assert on_left > 0.005 > on_right
    x_fraction, y_fraction = project_to_view(view, analysis.sample.mean_shape[cheek_index])
    move_mouse(view.plotter, (2 + x_fraction) / 3, y_fraction)
    assert results.readout_label.text().startswith(
        f"Here: {analysis.effect_mm[cheek_index]:+.2f} mm, corrected p = 0.0"
    )
    QTest.keyClick(results.exaggeration_slider, Qt.Key.Key_End)
    assert compute_changed_fraction(face, grab_viewport_pixels(view)[0]) > 0.003

    report_path = mock_save_dialog(monkeypatch, tmp_path / "report.pdf")
    click_button(workspace, "Export report…")
    wait_for_jobs(window)
    with pypdfium2.PdfDocument(report_path) as document:
        text = " ".join(" ".join(page.get_textpage().get_text_range().split()) for page in document)
        page_images = [page.render(scale=0.5).to_pil().convert("RGB") for page in document]
    assert f"p = {analysis.p_value:.3g}" in text
    assert "after minus before" in text
    assert "not a medical device" in text
    assert max(compute_saturated_fraction(np.array(image, int)) for image in page_images) > 0.002

    click_button(workspace, "Variation (PCA)")
    select_option(results.score_plot.color_box, "site")
    wait_for_jobs(window)
    click_score_point(results.score_plot.plot, analysis.sample.pca.scores[5])
    wait_for_jobs(window)
    assert window.session.scan_store.selected.path == (tmp_path / "scans/06.ply").resolve()
    assert workspace.get_captions() == ["06.ply. The scan, also open in Inspect"]
    assert compute_skin_fraction(grab_pixels(view)) > 0.1

    open_tab(window, "Data").state.update_entry(analysis.sample.entries[0].key, subject="p9")
    open_tab(window, "Analyze")
    wait_for_jobs(window)
    assert results.header.design_label.text().startswith("Paired test within 6 subjects")
    assert "Left out: 2 scans" in workspace.panel.notes_label.text()
    assert not window.banner.messages


def test_options_update_result_and_exports_match_it(window, dataset, tmp_path, monkeypatch):
    workspace = open_tab(window, "Analyze")
    state = workspace.state
    panel = workspace.panel
    header = workspace.results.header
    subjects = sorted({entry.subject for entry in dataset.entries})
    rows = [f"{name},g{index % 6},g{index % 6}" for index, name in enumerate(subjects)]
    (tmp_path / "groups.csv").write_text("\n".join(["subject,group,ward", *rows]))
    drop_files(window, dataset.directory, tmp_path / "groups.csv")
    wait_for_jobs(window)
    assert panel.summary_label.text() == "24 scans of 24 synthetic subjects"
    assert state.analysis.config.by == "group"
    assert workspace.results.effect_box.count() == 5
    click_button(workspace, "Mean faces")
    assert workspace.get_captions() == [f"g{index}. Mean of 4 subjects" for index in range(4)]
    select_option(workspace.results.group_box, "Groups 5 to 6")
    assert workspace.get_captions() == ["g4. Mean of 4 subjects", "g5. Mean of 4 subjects"]

    select_option(panel.filter_box, "Without group = g0")
    wait_for_jobs(window)
    assert list(state.analysis.group_means) == ["g1", "g2", "g3", "g4", "g5"]

    toggle_covariate(panel, "ward")
    assert state.analysis is None
    wait_for_jobs(window)
    assert "cannot be separated" in header.warning_label.text()
    assert not panel.report_button.isEnabled()
    toggle_covariate(panel, "ward")
    click_button(workspace, "Stop")
    wait_for_jobs(window)
    assert header.title_label.text() == "group has not been tested."
    mock_save_dialog(monkeypatch, tmp_path / "exchange")
    click_button(workspace, "Export data…")
    wait_for_jobs(window)

    select_option(panel.column_box, "label")
    select_option(panel.size_box, "Shape, without size")
    select_option(panel.component_box, "Its symmetric part")
    wait_for_jobs(window)
    assert panel.summary_label.text() == "40 scans of 20 synthetic subjects"
    assert state.analysis.is_paired
    assert state.sample.config.remove_size
    assert state.sample.config.component == "symmetric"
    assert "--remove-size" in panel.command_field.text()
    click_button(workspace, "Effect")
    picture = convert_to_rgb_array(render_workspace_image(workspace, 900, 600)).astype(int)
    color_bar_pixels = picture[-38:, 600:]
    assert (np.abs(color_bar_pixels - SIGNIFICANCE_SCALE.colors[-5]).max(axis=2) < 8).any()

    drop_files(window, tmp_path / "exchange/coordinates.tps", tmp_path / "exchange/scans.csv")
    wait_for_jobs(window)
    assert state.analysis.config.by == "group"
    assert state.analysis.subject_count == 20
    assert workspace.results.score_plot.isVisible()
    assert not workspace.results.faces.isVisible()
    output_directory = mock_save_dialog(monkeypatch, tmp_path / "analysis")
    click_button(workspace, "Export data…")
    wait_for_jobs(window)
    statistics = json.loads((output_directory / "statistics.json").read_text())
    assert statistics["r_squared"] == pytest.approx(state.analysis.r_squared)
    assert not window.banner.messages


def test_directory_without_table_offers_blank_table_and_reports_bad_one(
    window, tmp_path, monkeypatch
):
    for name in ("ann_neutral.ply", "bob_neutral.ply"):
        write_mesh(tmp_path / "scans" / name, create_sphere())
    workspace = open_tab(window, "Analyze")
    page = workspace.start_page
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "scans"))
    click_button(page, "Choose a folder…")
    wait_for_jobs(window)
    assert page.title_label.text() == "Which table describes scans?"

    table_path = mock_save_dialog(monkeypatch, tmp_path / "table.csv")
    click_button(page, "Write one to fill in…")
    wait_for_jobs(window)
    assert list(csv.reader(table_path.read_text("utf-8-sig").splitlines())) == [
        ["path", "subject", "group"],
        ["ann_neutral.ply", "ann", ""],
        ["bob_neutral.ply", "bob", ""],
    ]

    table_path.write_text("path,subject\ncy.ply,cy")
    click_button(page, "Write one to fill in…")
    wait_for_jobs(window)
    assert "already exists" in window.banner.messages[-1]
    drop_files(window, table_path)
    wait_for_jobs(window)
    assert "There is no scan 'cy.ply'" in window.banner.messages[-1]
    assert page.title_label.text() == "scans is not registered yet"
    assert not (tmp_path / "scans dataset").exists()

    table_path.write_text("subject,group\nann,case\nbob,control")
    click_button(page, "Continue")
    wait_for_jobs(window)
    assert page.title_label.text() == "These faces cannot be analysed"
    assert "2 failed" in page.text_label.text()
    assert "group" in workspace.state.columns
