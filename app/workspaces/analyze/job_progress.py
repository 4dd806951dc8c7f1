"""The progress of the workspace's job, with a button that cancels it."""

from PySide6.QtWidgets import QHBoxLayout, QProgressBar, QWidget

from app.views.controls import create_button, create_column, create_label
from app.workspaces.analyze.state import AnalyzeState


class JobProgress(QWidget):
    """Hidden while no job runs."""

    def __init__(self, state: AnalyzeState) -> None:
        super().__init__()
        self.state = state
        self._message_label = create_label(style="quiet")
        self._progress_bar = QProgressBar(textVisible=False, maximum=100)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(14)
        layout.addWidget(create_column(self._message_label, self._progress_bar, spacing=4), 1)
        layout.addWidget(create_button("Stop", state.cancel_job))
        self.hide()
        state.changed.connect(self._update_progress)
        state.jobs.changed.connect(self._update_progress)

    def _update_progress(self) -> None:
        job = self.state.job
        self.setVisible(job is not None)
        progress = job.progress if job else None
        self._message_label.setText(f"{progress.message if progress else 'Waiting'}…")
        self._progress_bar.setValue(round(100 * progress.fraction) if progress else 0)
