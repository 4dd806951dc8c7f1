"""The Train workspace: starts training runs and monitors any run directory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QListWidget, QProgressBar

from app.jobs.scheduler import JobScheduler
from app.state.dataset_store import DatasetStore
from app.state.model_store import ModelStore
from app.state.run_store import RunStore, TrainingRun
from app.views.color_bar import ColorBar
from app.views.controls import create_button, create_column, create_label, create_row
from app.views.mesh_view import MeshView
from app.views.plot_view import PlotView
from app.workspaces.train.panel import RAWSCAN, TrainPanel
from app.workspaces.workspace import Workspace
from core.evaluation.learning_curves import draw_learning_curves
from core.mesh.normals import compute_vertex_normals
from core.models.paths import is_model_directory
from core.reporting import colormaps
from core.training.run_log import format_duration

if TYPE_CHECKING:
    from core.inference.run_preview import RunPreview

WELCOME_TEXT = (
    "Choose a dataset and what to learn, then start. Training runs in the background, so the rest "
    "of the window stays yours. To watch a run that another "
    "machine is writing, drop its folder here."
)
STATE_LABELS = {
    "queued": "Waiting for its turn",
    "starting": "Starting",
    "pausing": "Pausing",
    "paused": "Paused",
    "silent": "No news for a long while",
    "finished": "Finished",
    "failed": "Stopped by a problem",
}
SLOW_RUN_THRESHOLD_SECONDS = 24 * 3600
PROGRESS_STEP_COUNT = 1000


def _format_status(run: TrainingRun) -> str:
    run_log = run.snapshot.run_log
    error_mm = run_log.best_error_mm
    best_error_text = "" if error_mm is None else f" Best so far: {error_mm:.3f} mm."
    if run.state == "starting" and run.job and run.job.progress:
        return f"{run.job.progress.message}…"
    if run.state == "running":
        stage = run_log.message.capitalize() or "Training"
        remaining_time = format_duration(run_log.remaining_seconds or 0)
        return (
            f"{stage} on {run_log.device}: {run_log.fraction:.0%} done, "
            f"{remaining_time} left.{best_error_text}"
        )
    return f"{STATE_LABELS.get(run.state, run.state)}.{best_error_text.replace(' so far', '')}"


def _format_warning(run: TrainingRun) -> str:
    run_log = run.snapshot.run_log
    if run.state == "failed":
        return run.error_message or run_log.message
    if (
        run.state == "running"
        and run_log.device == "the CPU"
        and (run_log.remaining_seconds or 0) > SLOW_RUN_THRESHOLD_SECONDS
    ):
        remaining_time = format_duration(run_log.remaining_seconds or 0)
        return (
            f"On the CPU this would take {remaining_time}. Use a GPU, "
            "set a time limit, or take the compact preset."
        )
    return ""


class TrainWorkspace(Workspace):
    status_hint = (
        "Drop a dataset or a folder of raw scans here to train on it, "
        "or a run's folder to follow it."
    )
    shows_scans = False

    def __init__(
        self,
        jobs: JobScheduler,
        run_store: RunStore,
        dataset_store: DatasetStore,
        model_store: ModelStore,
    ) -> None:
        super().__init__()
        self.dataset_store = dataset_store
        self.state = run_store
        self.plot = PlotView(jobs)
        self.view = MeshView(1)
        self._color_bar = ColorBar()
        self._title_label = create_label(style="title", centered=True)
        self.status_label = create_label(style="quiet", centered=True)
        self.warning_label = create_label(style="warning")
        self._caption_label = create_label(style="quiet", centered=True)
        self.privacy_notice = create_label(style="warning")
        self._progress_bar = QProgressBar(textVisible=False, maximum=PROGRESS_STEP_COUNT)
        self.run_list = QListWidget()
        self.run_list.setFixedHeight(96)
        self.run_list.setAccessibleName("Runs")
        self.run_list.currentRowChanged.connect(self._on_row_selected)
        self._plot_key: object = None
        self._displayed_preview: RunPreview | None = None
        actions = {
            "Pause": self.state.pause_run,
            "Resume": self.state.resume_run,
            "Cancel": self.state.remove_run,
            "Use this model": lambda run: model_store.open_model(run.directory),
        }
        self._buttons = {
            text: create_button(text, partial(self._apply_to_selected_run, action))
            for text, action in actions.items()
        }
        preview_column = create_column(
            (self.view, 1), self._caption_label, self._color_bar, spacing=2
        )
        self._run_page = create_column(
            create_column(self._title_label, self.status_label, spacing=1),
            self._progress_bar,
            self.warning_label,
            self.privacy_notice,
            (create_row((self.plot, 3), (preview_column, 2)), 1),
            create_row(None, *self._buttons.values(), None),
            self.run_list,
        )
        self._welcome_page = create_column(
            None,
            create_label("Teach it your own faces", "title", centered=True),
            create_label(WELCOME_TEXT, centered=True),
            None,
            margin=90,
        )
        self.panel = TrainPanel(jobs, run_store, dataset_store)
        self.create_layout(
            create_column((self._run_page, 1), (self._welcome_page, 1), margin=8, style="stage"),
            self.panel,
        )
        self.state.changed.connect(self._update_controls)
        self.state.selected.changed.connect(self._update_controls)
        self._update_controls()

    def open_paths(self, paths: list[Path]) -> bool:
        run_directories = [path for path in paths if (path / "run.json").exists()]
        for directory in run_directories:
            self.state.watch_run(directory)
        if run_directories or self.dataset_store.open_if_dataset(paths):
            return True
        if len(paths) != 1 or not paths[0].is_dir() or is_model_directory(paths[0]):
            return False
        self.panel.task.set_value(RAWSCAN)
        self.panel.scan_directory.set_value(paths[0])
        return True

    def _apply_to_selected_run(self, action: Callable[[TrainingRun], None]) -> None:
        if self.state.selected.value:
            action(self.state.selected.value)

    def _on_row_selected(self, index: int) -> None:
        if 0 <= index < len(self.state.runs):
            self.state.selected.set_value(self.state.runs[index])

    def _update_controls(self) -> None:
        runs = self.state.runs
        selected_run = self.state.selected.value
        self._run_page.setVisible(selected_run is not None)
        self._welcome_page.setVisible(selected_run is None)
        self.run_list.blockSignals(True)
        if self.run_list.count() != len(runs):
            self.run_list.clear()
            self.run_list.addItems([""] * len(runs))
        for index, run in enumerate(runs):
            self.run_list.item(index).setText(f"{run.directory.name}    {_format_status(run)}")
        self.run_list.setCurrentRow(
            runs.index(selected_run) if selected_run and selected_run in runs else -1
        )
        self.run_list.blockSignals(False)
        self.run_list.setVisible(len(runs) > 1)
        if selected_run:
            self._show_run_status(selected_run)
            self._draw_learning_curves(selected_run)
            self._draw_preview(selected_run.preview)

    def _show_run_status(self, run: TrainingRun) -> None:
        self._title_label.setText(run.directory.name)
        self.status_label.setText(_format_status(run))
        self.warning_label.setText(_format_warning(run))
        self.warning_label.setVisible(bool(self.warning_label.text()))
        self.privacy_notice.setText(run.snapshot.privacy_notice)
        self.privacy_notice.setVisible(bool(run.snapshot.privacy_notice))
        self._progress_bar.setValue(round(PROGRESS_STEP_COUNT * run.snapshot.run_log.fraction))
        self._buttons["Pause"].setEnabled(bool(run.job) and run.state != "pausing")
        self._buttons["Resume"].setEnabled(run.state in ("paused", "failed", "silent"))
        self._buttons["Cancel"].setText("Cancel" if run.job else "Take off the list")
        self._buttons["Cancel"].setToolTip("Its folder stays, with the best model so far")
        self._buttons["Use this model"].setEnabled(bool(run.snapshot.model_mtime_ns))

    def _draw_learning_curves(self, run: TrainingRun) -> None:
        run_log = run.snapshot.run_log
        plot_key = (run, len(run_log.validation_records), len(run_log.loss_records))
        if plot_key != self._plot_key:
            self._plot_key = plot_key
            self.plot.show_plot(partial(draw_learning_curves, run_log))

    def _draw_preview(self, preview: "RunPreview | None") -> None:
        if preview is self._displayed_preview:
            return
        self._displayed_preview = preview
        viewport = self.view.viewports[0]
        viewport.clear()
        self._caption_label.clear()
        self._color_bar.set_range(None)
        if preview:
            errors_mm = preview.errors_mm[preview.scanned]
            max_error_mm = colormaps.select_color_scale_mm(float(np.quantile(errors_mm, 0.95)))
            colors = colormaps.compute_error_colors(
                preview.errors_mm, preview.scanned, max_error_mm
            )
            normals = compute_vertex_normals(preview.vertices, preview.template.triangles)
            viewport.show_face(preview.template, preview.vertices, normals, colors, flatness=0.7)
            self._caption_label.setText(f"{preview.caption}: {errors_mm.mean():.2f} mm")
            self._color_bar.set_range(max_error_mm)
        self.view.request_redraw()
