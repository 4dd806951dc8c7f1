"""The comparison of registration methods that the Evaluate workspace shows."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.jobs.scheduler import Job, JobScheduler
from app.state.error_reporter import ErrorReporter
from app.workspaces.evaluate import jobs as evaluate_jobs
from core.evaluation.landmark_errors import LandmarkErrors
from core.parallel.subprocess_task import run_in_subprocess
from core.tasks.command_text import format_compare_command


class RegistrationComparisonState(QObject):
    changed = Signal()

    def __init__(self, jobs: JobScheduler, error_reporter: ErrorReporter) -> None:
        super().__init__()
        self.jobs = jobs
        self.error_reporter = error_reporter
        self.scan_directory: Path | None = None
        self.landmark_directory: Path | None = None
        """If both directories are None, simulated scans are used."""
        self.job: Job | None = None
        self.result: LandmarkErrors | None = None
        self.command = ""

    def set_directories(self, scan_directory: Path | None, landmark_directory: Path | None) -> None:
        self.scan_directory = scan_directory
        self.landmark_directory = landmark_directory
        self.changed.emit()

    def start_comparison(self, model_directories: list[Path]) -> None:
        command = format_compare_command(
            self.scan_directory, self.landmark_directory, model_directories
        )

        def on_success(result: LandmarkErrors) -> None:
            self.job = None
            self.result = result
            self.command = command
            self.changed.emit()

        def on_error(message: str) -> None:
            self.job = None
            self.error_reporter.report_error(message)
            self.changed.emit()

        generator = run_in_subprocess(
            evaluate_jobs.compare_registrations,
            self.scan_directory,
            self.landmark_directory,
            model_directories,
        )
        self.job = self.jobs.submit_generator("evaluation", generator, on_success, on_error)
        self.changed.emit()

    def cancel_comparison(self) -> None:
        if self.job:
            self.jobs.cancel_job(self.job)
            self.job = None
            self.changed.emit()
