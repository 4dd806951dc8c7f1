"""The Evaluate workspace: CED curves, tables and heatmaps of several methods on one test set."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QLineEdit

from app.jobs.scheduler import JobScheduler
from app.state.dataset_store import DatasetStore
from app.state.observable import Observable
from app.views.controls import create_button_group, create_column, create_label, create_row
from app.views.plot_view import PlotFunction, PlotView
from app.views.table_view import TableView
from app.workspaces.evaluate.case_comparison import CaseComparisonView
from app.workspaces.evaluate.panel import EvaluatePanel
from app.workspaces.evaluate.state import REGISTER_TASK, EvaluateState
from app.workspaces.workspace import Workspace
from core.evaluation import tables
from core.evaluation.figures import PLOT_FUNCTIONS, find_nearest_ced_point
from core.evaluation.landmark_errors import draw_landmark_errors
from core.models.paths import is_model_directory
from core.reporting.tables import Table

PLOT_LABELS = {"ced": "CED curves", "regions": "By region", "heatmaps": "Heatmaps"}
TABLE_LABELS = {
    "table": "Methods",
    "differences": "Differences",
    "by_label": "By label",
    "faces": "Each face",
    "generation": "New faces",
}
FIRST_METHOD_COLUMN = 3


class EvaluateWorkspace(Workspace):
    status_hint = (
        "Click a model's row, or a point of a curve over faces, to open a face in Inspect."
    )
    shows_scans = False

    def __init__(
        self, state: EvaluateState, jobs: JobScheduler, dataset_store: DatasetStore
    ) -> None:
        super().__init__()
        self.state = state
        self.dataset_store = dataset_store
        self._case_view: CaseComparisonView | None = None
        self.plot_name = Observable("ced")
        self.table_name = Observable("table")
        self.plot = PlotView(jobs)
        self.table = TableView()
        self.warning_label = create_label(style="warning")
        self.caption_label = create_label(style="quiet")
        self._table_title_label = create_label(style="quiet")
        self.command_field = QLineEdit(readOnly=True)
        self.command_field.setAccessibleName("The command that repeats this result")
        command_label = create_label("To repeat it:", "quiet")
        command_label.setWordWrap(False)
        self._plot_buttons = create_row(
            None, (create_button_group(self.plot_name, PLOT_LABELS), 2), None
        )
        self._table_buttons = create_button_group(self.table_name, TABLE_LABELS)
        stage = create_column(
            self._plot_buttons,
            self.warning_label,
            (self.plot, 5),
            self.caption_label,
            create_row((self._table_title_label, 2), (self._table_buttons, 3)),
            (self.table, 2),
            create_row(command_label, (self.command_field, 1)),
            margin=8,
            style="stage",
        )
        self.panel = EvaluatePanel(state, jobs, dataset_store)
        self.create_layout(stage, self.panel)
        self.state.case_selection.changed.connect(self._override_inspect_workspace)
        self.state.summary_changed.connect(self._update_view)
        self.state.task.changed.connect(self._update_view)
        self.state.registration_state.changed.connect(self._update_view)
        self.plot_name.changed.connect(self._update_view)
        self.table_name.changed.connect(self._update_view)
        self.plot.clicked.connect(self._on_plot_clicked)
        self.table.cell_selected.connect(self._on_cell_selected)
        self._update_view()
        if dataset_store.dataset is None:
            self.state.start_evaluation(None)

    def open_paths(self, paths: list[Path]) -> bool:
        model_directories = [path for path in paths if is_model_directory(path)]
        for directory in model_directories:
            self.state.add_model(directory)
        other_paths = [path for path in paths if path not in model_directories]
        return self.dataset_store.open_if_dataset(other_paths) or bool(model_directories)

    def _override_inspect_workspace(self) -> None:
        """Show the compared test case instead of the Inspect workspace, while there is one."""
        has_case = self.state.case_selection.value is not None
        if has_case and self._case_view is None:
            self._case_view = CaseComparisonView(self.state)
        self.override_changed.emit("inspect", self._case_view if has_case else None)

    def _update_view(self) -> None:
        summary = self.state.summary
        is_registration_task = self.state.task.value == REGISTER_TASK
        self.warning_label.setVisible(
            bool(summary and summary.warnings and not is_registration_task)
        )
        for widget in (self._plot_buttons, self._table_buttons):
            widget.setVisible(not is_registration_task)
        if is_registration_task and (errors := self.state.registration_state.result):
            plot_function = partial(draw_landmark_errors, errors)
            self._show_result(
                plot_function,
                errors.build_table(),
                self.state.registration_state.command,
                errors.caption,
            )
            return
        if is_registration_task or summary is None:
            self._show_result(
                None, Table("Choose what to compare, and press Evaluate", [], []), "", ""
            )
            return
        self.warning_label.setText("\n".join(summary.warnings))
        placeholder = Table("Tick “Draw new faces too”, and evaluate again", [], [])
        tables_by_name = tables.build_summary_tables(summary) | {
            "faces": tables.build_per_face_table(summary)
        }
        table = tables_by_name.get(self.table_name.value, placeholder)
        self._show_result(
            partial(PLOT_FUNCTIONS[self.plot_name.value], summary),
            table,
            self.state.format_command(summary),
            summary.caption,
        )

    def _show_result(
        self, plot_function: PlotFunction | None, table: Table, command: str, caption: str
    ) -> None:
        self.caption_label.setText(caption)
        self.plot.show_plot(plot_function)
        self.table.show_table(table)
        self._table_title_label.setText(f"{table.title}.")
        self.command_field.setText(command)
        self.command_field.home(False)

    def _on_plot_clicked(self, error: float, fraction: float) -> None:
        if (
            (summary := self.state.summary)
            and self.state.task.value != REGISTER_TASK
            and self.plot_name.value == "ced"
            and summary.granularity == "faces"
        ):
            method_index, pair_index = find_nearest_ced_point(summary, error, fraction)
            self.state.open_case(pair_index, method_index)

    def _on_cell_selected(self, row_index: int, column_index: int) -> None:
        """Open the cell's test case. A method's row opens the pair with its largest error."""
        summary = self.state.summary
        is_registration_task = self.state.task.value == REGISTER_TASK
        if not summary or is_registration_task or self.table_name.value == "generation":
            return
        if self.table_name.value == "faces":
            method_index = max(column_index - FIRST_METHOD_COLUMN, 0)
            self.state.open_case(row_index, method_index)
        else:
            # The table of differences has no row for the first method.
            method_index = row_index + (self.table_name.value == "differences")
            worst_pair_index = int(summary.errors[method_index].by_face.argmax())
            self.state.open_case(worst_pair_index, method_index)
