"""The overall test in words, or the reason why there is none."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QVBoxLayout, QWidget

from app.views.controls import create_button, create_label, create_row
from app.workspaces.analyze.job_progress import JobProgress
from app.workspaces.analyze.state import AnalyzeState
from core.morphometrics.statistics.config import SIGNIFICANCE_LEVEL

if TYPE_CHECKING:
    from core.morphometrics.statistics.analysis import GroupAnalysis

NO_COLUMN_TEXT = "Choose a column to test. A table gives each scan a group, a visit or an age."
MIN_HEIGHT = 84
"""The usual height of a result, so that the faces keep their size while a test runs."""


def _format_verdict(analysis: "GroupAnalysis") -> str:
    name = analysis.column.name
    if analysis.p_value <= SIGNIFICANCE_LEVEL:
        return f"The faces differ with {name}"
    if analysis.significant_mask.any():
        return f"The faces differ with {name} locally, but not significantly overall"
    return f"No significant difference with {name} was found"


class ResultHeader(QWidget):
    def __init__(self, state: AnalyzeState) -> None:
        super().__init__()
        self.state = state
        self.title_label = create_label(style="title")
        self.result_label = create_label()
        self.design_label = create_label(style="quiet")
        self.warning_label = create_label(style="warning")
        self._run_row = create_row(
            create_button("Run the test", state.compute_results, "primary"), None
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 4, 6, 0)
        layout.setSpacing(4)
        for widget in (
            self.title_label,
            self.result_label,
            self.design_label,
            self.warning_label,
            JobProgress(state),
            self._run_row,
        ):
            layout.addWidget(widget)
        self.setMinimumHeight(MIN_HEIGHT)
        state.changed.connect(self._update_labels)

    def _update_labels(self) -> None:
        state = self.state
        analysis = state.analysis
        is_stopped = not (analysis or state.job or state.error_message or not state.config.by)
        warning = state.error_message
        if analysis:
            title = _format_verdict(analysis)
            warning = f"Check this result: {analysis.reason}" if analysis.status != "ok" else ""
        elif state.job:
            title = f"Testing {state.config.by}"
        elif state.config.by:
            title = f"{state.config.by} has not been tested."
        else:
            title = NO_COLUMN_TEXT
        for label, text in (
            (self.title_label, title),
            (self.result_label, analysis.describe_result() if analysis else ""),
            (self.design_label, analysis.describe_design() if analysis else ""),
            (self.warning_label, warning),
        ):
            label.setText(text)
            label.setVisible(bool(text))
        self._run_row.setVisible(is_stopped)
