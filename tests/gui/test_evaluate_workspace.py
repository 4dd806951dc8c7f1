import json

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest

from app.launch import wait_for_jobs
from tests.support.gui_driver import (
    LEFT_BUTTON,
    click_button,
    compute_changed_fraction,
    compute_skin_fraction,
    drop_files,
    grab_pixels,
    grab_viewport_pixels,
    mock_save_dialog,
    open_tab,
)


def test_default_evaluation_supports_sorting_export_and_case_comparison(
    window, tmp_path, monkeypatch
):
    evaluate = open_tab(window, "Evaluate")
    wait_for_jobs(window)
    table_model = evaluate.table.model()
    assert [table_model.index(row, 0).data() for row in range(4)] == [
        "starter",
        "starter (linear start)",
        "PCA 128",
        "Mean face",
    ]
    initial_plot = grab_pixels(evaluate.plot)
    evaluate.panel.cut_off_box.setValue(0.5)
    wait_for_jobs(window)
    assert compute_changed_fraction(initial_plot, grab_pixels(evaluate.plot)) > 0.005
    assert "--cut-off 0.5" in evaluate.command_field.text()
    header = evaluate.table.horizontalHeader()
    QTest.mouseClick(header.viewport(), LEFT_BUTTON, pos=QPoint(header.sectionPosition(5) + 12, 8))
    assert table_model.index(0, 0).data() == "Mean face"
    evaluate.panel.figure_controls.legend_list.item(2).setText("Linear")
    assert "--legend=PCA 128=Linear" in evaluate.command_field.text()
    mock_save_dialog(monkeypatch, tmp_path / "report")
    click_button(evaluate, "Export report…")
    click_button(evaluate, "Over faces")
    wait_for_jobs(window)
    assert json.loads((tmp_path / "report/metrics.json").read_text())["starter"]["cut_off"] == 0.5

    errors = evaluate.state.summary.errors[0].by_face
    x, y, _ = np.linalg.inv(evaluate.plot.pixel_to_data_matrix) @ [errors.min(), 1 / len(errors), 1]
    QTest.mouseClick(
        evaluate.plot,
        LEFT_BUTTON,
        pos=QPoint(round(x * evaluate.plot.width()), round((1 - y) * evaluate.plot.height())),
    )
    wait_for_jobs(window)
    assert window.tabs.tabText(window.tabs.currentIndex()) == "Inspect"
    assert [title.text() for title in window.visible_workspace.title_labels[1:]] == [
        "starter",
        "Linear",
    ]
    assert evaluate.state.case.errors_mm[0].mean() == pytest.approx(errors.min(), rel=1e-3)
    target_image, model_image, baseline_image = grab_viewport_pixels(window.visible_workspace.view)
    assert compute_skin_fraction(target_image) > 0.1 > compute_skin_fraction(model_image)
    assert compute_changed_fraction(model_image[:, :200], baseline_image[:, :200]) > 0.02
    click_button(window.visible_workspace, "Back to the scans")
    assert window.workspace.isVisible()


def test_cross_validation_tests_every_subject(window, coarse_dataset):
    open_tab(window, "Data")
    drop_files(window, coarse_dataset.directory)
    evaluate = open_tab(window, "Evaluate")
    evaluate.panel.minutes_box.setValue(0.01)
    evaluate.panel.fold_count_box.setValue(2)
    click_button(evaluate, "Cross-validate")
    wait_for_jobs(window)
    click_button(evaluate, "Differences")
    assert evaluate.table.model().index(0, 1).data() == "3dfacegan (start)"
    assert set(evaluate.state.summary.comparison.subjects) == set(
        evaluate.dataset_store.dataset.split
    )
    assert "2-fold" in evaluate.caption_label.text()
    assert "too few subjects" in evaluate.warning_label.text()
    assert "coarse-represent-2-folds-1" in evaluate.command_field.text()
