import multiprocessing
import time
from contextlib import closing

import numpy as np
from PySide6.QtWidgets import QFileDialog, QMessageBox

from app.jobs.training import TrainingRequest, train_in_subprocess
from app.launch import wait_for_jobs
from core.parallel.subprocess_task import run_in_subprocess
from core.progress import finish
from core.tasks.train import train_model
from core.training.run_log import read_run_log
from tests.support.gui_driver import (
    click_button,
    drop_files,
    grab_pixels,
    open_tab,
)
from tests.support.training_data import TINY_CONFIG

TIMEOUT_MS = 120_000


def list_training_processes():
    return [
        process
        for process in multiprocessing.active_children()
        if process.name == "background process"
    ]


def configure_training(window, dataset, tmp_path, monkeypatch, overrides):
    workspace = open_tab(window, "Train")
    drop_files(window, dataset.directory)
    (tmp_path / "tiny.toml").write_text(
        "".join(f"{key} = {value}\n" for key, value in (TINY_CONFIG | overrides).items())
    )
    monkeypatch.setattr(
        QFileDialog, "getOpenFileName", lambda *_: (str(tmp_path / "tiny.toml"), "")
    )
    click_button(workspace, "Advanced…")
    click_button(workspace, "Settings file…")
    return workspace


def start_run(workspace, run_directory):
    workspace.panel.directory_field.setText(str(run_directory))
    click_button(workspace, "Start training")
    return workspace.state.runs[-1]


def test_runs_queue_pause_resume_after_kill_and_confirm_on_close(
    window, dataset, tmp_path, monkeypatch, qtbot
):
    workspace = configure_training(window, dataset, tmp_path, monkeypatch, {"steps": 10**6})
    first_run, second_run = (start_run(workspace, tmp_path / name) for name in ("first", "second"))
    assert second_run.state == "queued"
    click_button(workspace, "Cancel")
    qtbot.waitUntil(
        lambda: first_run.state == "running" and first_run.preview is not None, timeout=TIMEOUT_MS
    )
    assert (
        "on the CPU" in workspace.status_label.text()
        or "cuda" in workspace.status_label.text().lower()
    )
    assert "left" in workspace.status_label.text()
    click_button(workspace, "Pause")
    qtbot.waitUntil(lambda: first_run.state == "paused", timeout=TIMEOUT_MS)
    assert read_run_log(first_run.directory).state == "paused"
    assert not list_training_processes()
    assert not second_run.directory.exists()

    def resume_first_run():
        click_button(workspace, "Resume")
        qtbot.waitUntil(
            lambda: read_run_log(first_run.directory).state == first_run.state == "running",
            timeout=TIMEOUT_MS,
        )

    resume_first_run()
    list_training_processes()[0].kill()
    qtbot.waitUntil(lambda: first_run.state == "failed", timeout=TIMEOUT_MS)
    assert "resume" in workspace.warning_label.text()
    (first_run.directory / "log.json").unlink()
    resume_first_run()
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Cancel)
    assert not window.close()
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Close)
    assert window.close()
    assert read_run_log(first_run.directory).state == "paused"
    assert not list_training_processes()


def test_run_killed_after_grace_period_is_logged_as_paused(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("core.parallel.subprocess_task.GRACE_SECONDS", 0)
    request = TrainingRequest(dataset.directory, TINY_CONFIG | {"steps": 10**6}, None, None, None)
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    with closing(train_in_subprocess(tmp_path / "run", request)) as steps:
        while read_run_log(tmp_path / "run").state != "running":
            assert time.monotonic() < deadline
            next(steps)
    assert read_run_log(tmp_path / "run").state == "paused"


def test_external_run_is_displayed_and_its_model_can_be_loaded(window, dataset, tmp_path):
    finish(
        run_in_subprocess(
            train_model,
            dataset.directory,
            tmp_path / "external",
            TINY_CONFIG | {"task": "expression"},
        )
    )
    workspace = open_tab(window, "Train")
    drop_files(window, tmp_path / "external")
    wait_for_jobs(window)
    assert workspace.status_label.text().startswith("Finished")
    assert (np.abs(grab_pixels(workspace.plot) - (0xE6, 0x9F, 0)).max(axis=2) < 12).sum() > 100
    red, green, _ = grab_pixels(workspace.view).T
    assert (green > red + 30).mean() > 0.02
    click_button(workspace, "Use this model")
    translate = open_tab(window, "Translate")
    wait_for_jobs(window)
    assert list(translate.sliders.sliders) == ["neutral", "happiness"]
