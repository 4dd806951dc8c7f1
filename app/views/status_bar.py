"""The status bar, which shows the progress of the running jobs."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QStatusBar

from app.jobs.scheduler import JobScheduler

UPDATE_INTERVAL_MS = 150


class JobStatusBar(QStatusBar):
    def __init__(self, jobs: JobScheduler) -> None:
        super().__init__()
        self.jobs = jobs
        self._progress_bar = QProgressBar(textVisible=False, maximum=100)
        self._hint = ""
        self._progress_bar.setFixedWidth(180)
        self.addPermanentWidget(self._progress_bar)
        self.setSizeGripEnabled(False)
        # Updates are throttled, because each one repaints the window.
        self._throttle_timer = QTimer(self, singleShot=True, interval=UPDATE_INTERVAL_MS)
        self._throttle_timer.timeout.connect(self._update_display)
        jobs.changed.connect(self._schedule_update)

    def set_hint(self, hint: str) -> None:
        """Set the text that is shown while no job reports progress."""
        self._hint = hint
        self._update_display()

    def _schedule_update(self) -> None:
        if not self.jobs.active_jobs:
            self._update_display()
        elif not self._throttle_timer.isActive():
            self._throttle_timer.start()

    def _update_display(self) -> None:
        progress_records = [job.progress for job in self.jobs.active_jobs if job.progress]
        self._progress_bar.setVisible(bool(progress_records))
        if progress_records:
            other_job_count = len(progress_records) - 1
            suffix = f" ({other_job_count} more under way)" if other_job_count else ""
            self.showMessage(f"{progress_records[-1].message}…{suffix}")
            self._progress_bar.setValue(round(100 * progress_records[-1].fraction))
        else:
            self.showMessage(self._hint)
