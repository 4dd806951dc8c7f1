"""The training runs that the window starts or monitors."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from app.jobs import training
from app.jobs.scheduler import Job, JobScheduler
from app.jobs.training import RunSnapshot, TrainingRequest
from app.state.error_reporter import ErrorReporter
from app.state.observable import Observable
from core.models.paths import read_task_and_method
from core.training.run_log import RunLog

if TYPE_CHECKING:
    from core.inference.run_preview import RunPreview

POLL_INTERVAL_MS = 1000
STALE_TIMEOUT_SECONDS = 900
"""An unfinished run without a job is `silent` once its log is older than this."""


@dataclass(eq=False)
class TrainingRun:
    directory: Path
    request: TrainingRequest | None = None
    """None for a run that was started outside this window."""
    job: Job | None = None
    is_paused_by_user: bool = False
    error_message: str = ""
    snapshot: RunSnapshot = field(default_factory=lambda: RunSnapshot(RunLog()))
    preview: "RunPreview | None" = None
    previewed_model_mtime_ns: int = 0

    @property
    def state(self) -> str:
        """`RunLog.state`, corrected by the job status. Adds `queued`, `pausing` and `silent`."""
        logged_state = self.snapshot.run_log.state
        if self.job:
            if self.job.cancel_event.is_set():
                return "pausing"
            if not self.job.progress:
                return "queued"
            return "running" if logged_state == "running" else "starting"
        if self.error_message:
            return "failed"
        if logged_state in ("starting", "running"):
            if self.is_paused_by_user:
                return "paused"
            if self.snapshot.log_age_seconds > STALE_TIMEOUT_SECONDS:
                return "silent"
        return logged_state


@dataclass(frozen=True)
class TrainedModel:
    directory: Path
    task: str
    method: str


class RunStore(QObject):
    """Trains one run at a time in a child process, and polls the directories of all runs."""

    changed = Signal()
    model_trained = Signal(object)
    """The `TrainedModel` that was just appended to `trained_models`."""

    def __init__(self, jobs: JobScheduler, error_reporter: ErrorReporter) -> None:
        super().__init__()
        self.jobs = jobs
        self.error_reporter = error_reporter
        self.runs: list[TrainingRun] = []
        self.trained_models: list[TrainedModel] = []
        """The models of the runs that finished in this window."""
        self.selected: Observable[TrainingRun | None] = Observable(None)
        self._is_poll_pending = False
        self._is_preview_pending = False
        self._poll_timer = QTimer(self, interval=POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._poll_runs)
        self.selected.changed.connect(self._request_preview)
        jobs.changed.connect(self._clear_finished_jobs)

    @property
    def is_training(self) -> bool:
        return any(run.job for run in self.runs)

    def start_run(self, directory: Path, request: TrainingRequest) -> None:
        if directory.exists() or any(run.directory == directory for run in self.runs):
            self.error_reporter.report_error(
                f"Run directory {directory} already exists; choose another name for the run."
            )
        else:
            self.resume_run(self._add_run(TrainingRun(directory, request)))

    def watch_run(self, directory: Path) -> None:
        if not (directory / "run.json").exists():
            self.error_reporter.report_error(
                f"{directory} is not a run directory: it has no run.json."
            )
            return
        existing_run = next((run for run in self.runs if run.directory == directory), None)
        self.selected.set_value(existing_run or self._add_run(TrainingRun(directory)))

    def resume_run(self, run: TrainingRun) -> None:
        def on_success(_: object) -> None:
            self._record_trained_model(run.directory)

        def on_error(message: str) -> None:
            run.error_message = message

        run.error_message = ""
        run.is_paused_by_user = False
        generator = training.train_in_subprocess(run.directory, run.request)
        run.job = self.jobs.submit_generator("training", generator, on_success, on_error)
        self.changed.emit()

    def pause_run(self, run: TrainingRun) -> None:
        if run.job:
            run.is_paused_by_user = True
            self.jobs.cancel_job(run.job)
            self.changed.emit()

    def remove_run(self, run: TrainingRun) -> None:
        """Stop `run` and remove it from `runs`. Its directory and best model are not deleted."""
        self.pause_run(run)
        self.runs.remove(run)
        self.selected.set_value(self.runs[-1] if self.runs else None)
        self.changed.emit()

    def _record_trained_model(self, directory: Path) -> None:
        def on_success(task_and_method: tuple[str, str]) -> None:
            task, method = task_and_method
            model = TrainedModel(directory, task, method)
            self.trained_models.append(model)
            self.model_trained.emit(model)

        self.jobs.submit_function("views", partial(read_task_and_method, directory), on_success)

    def _add_run(self, run: TrainingRun) -> TrainingRun:
        self.runs.append(run)
        self.changed.emit()
        self.selected.set_value(run)
        self._poll_timer.start()
        self._poll_runs()
        return run

    def _clear_finished_jobs(self) -> None:
        for run in self.runs:
            if run.job and run.job not in self.jobs.active_jobs:
                run.job = None
                self.changed.emit()  # the run's state depends on its job
                poll = partial(training.poll_runs, [run.directory])
                self.jobs.submit_function("views", poll, self._store_snapshots)

    def _poll_runs(self) -> None:
        def on_success(snapshots: dict[Path, RunSnapshot]) -> None:
            self._is_poll_pending = False
            self._store_snapshots(snapshots)

        def on_error(_message: str) -> None:
            # A network file system can fail transiently; the next poll retries.
            self._is_poll_pending = False

        if self.runs and not self._is_poll_pending:
            self._is_poll_pending = True
            poll = partial(training.poll_runs, [run.directory for run in self.runs])
            self.jobs.submit_function("views", poll, on_success, on_error)

    def _store_snapshots(self, snapshots: dict[Path, RunSnapshot]) -> None:
        for run in self.runs:
            run.snapshot = snapshots.get(run.directory, run.snapshot)
        self._request_preview()
        self.changed.emit()

    def _request_preview(self) -> None:
        """Load the preview of the selected run in the background, if its model has changed."""
        run = self.selected.value
        if (
            run is None
            or self._is_preview_pending
            or run.previewed_model_mtime_ns == run.snapshot.model_mtime_ns
        ):
            return

        def finish_preview() -> None:
            self._is_preview_pending = False
            self.changed.emit()
            self._request_preview()

        def on_success(preview: "RunPreview") -> None:
            run.preview = preview
            finish_preview()

        self._is_preview_pending = True
        run.previewed_model_mtime_ns = run.snapshot.model_mtime_ns
        compute_preview = partial(training.load_run_preview, run.directory)
        self.jobs.submit_function(
            "faces", compute_preview, on_success, on_error=lambda _: finish_preview()
        )
