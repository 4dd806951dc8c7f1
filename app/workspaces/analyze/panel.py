"""The controls of the Analyze workspace."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QVBoxLayout,
    QWidget,
)

from app.state.file_export import submit_file_export
from app.views.controls import (
    LABEL_WIDTH,
    create_advanced_section,
    create_button,
    create_column,
    create_label,
    create_row,
    create_side_panel,
)
from app.workspaces.analyze import jobs as analyze_jobs
from app.workspaces.analyze.columns import (
    SIZE_COLUMN,
    Filters,
    create_filter_labels,
    is_grouping,
    list_testable_columns,
)
from app.workspaces.analyze.option_box import OptionBox
from app.workspaces.analyze.start_page import prompt_for_directory, prompt_for_table
from app.workspaces.analyze.state import AnalyzeState
from core.tasks.command_text import format_analyze_command

if TYPE_CHECKING:
    from core.morphometrics.statistics.sample import ShapeSample

SIZE_LABELS = {False: "Shape and size", True: "Shape, without size"}
COMPONENT_LABELS = {
    "total": "The whole face",
    "symmetric": "Its symmetric part",
    "asymmetric": "Its asymmetry",
}
DESIGN_LABELS = {
    "auto": "From the table",
    "between": "Between subjects",
    "within": "Within subjects",
}
PERMUTATION_LABELS = {count: f"{count:,}" for count in (999, 4999, 9999)}
REPORT_FILTERS = {"PDF (*.pdf)": ".pdf", "Web page (*.html)": ".html"}
COVARIATE_LIST_HEIGHT = 104


def _create_labeled_row(name: str, widget: QWidget) -> QWidget:
    label = create_label(name)
    label.setFixedWidth(LABEL_WIDTH)
    return create_row(label, (widget, 1))


class AnalyzePanel(QWidget):
    def __init__(self, state: AnalyzeState) -> None:
        super().__init__()
        self.state = state
        update = state.update_config
        self._name_label = create_label()
        self.summary_label = create_label(style="quiet")
        self.notes_label = create_label(style="quiet")
        self.filter_box = OptionBox[Filters]("Scans", lambda value: update(filters=value))
        self.size_box = OptionBox[bool]("Size", lambda value: update(remove_size=value))
        self.component_box = OptionBox[str]("Symmetry", lambda value: update(component=value))
        self.column_box = OptionBox[str]("Column to test", lambda value: update(by=value))
        self.baseline_box = OptionBox[str]("Baseline", lambda value: update(baseline=value))
        self._design_box = OptionBox[str]("Design", lambda value: update(design=value))
        self._permutation_box = OptionBox[int](
            "Permutations", lambda value: update(permutation_count=value)
        )
        self._categorical_box = QCheckBox("Its numbers are groups")
        self._categorical_box.clicked.connect(
            lambda checked: update(categorical=(state.config.by,) if checked else (), baseline="")
        )
        self.covariate_list = QListWidget()
        self.covariate_list.setAccessibleName("Covariates")
        self.covariate_list.setFixedHeight(COVARIATE_LIST_HEIGHT)
        self.covariate_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.covariate_list.itemChanged.connect(self._apply_covariates)
        self._dense_box = QCheckBox("Export every vertex")
        self._dense_box.setToolTip("Otherwise the TPS and CSV files have the landmarks")
        self.command_field = QLineEdit(readOnly=True)
        self.command_field.setAccessibleName("The command that repeats this result")
        self._directory_button = create_button(
            "Folder…", partial(prompt_for_directory, self, state)
        )
        self._table_button = create_button("Table…", partial(prompt_for_table, self, state))
        self.report_button = create_button("Export report…", self._export_report, "primary")
        self.report_button.setToolTip("PDF, or one HTML page")
        self._data_button = create_button("Export data…", self._export_data)
        self._data_button.setToolTip(
            "TPS and CSV for geomorph, MorphoJ and SlicerMorph, with the statistics and meshes"
        )
        self._baseline_row = _create_labeled_row("Compared to", self.baseline_box)
        self._covariate_controls = create_column(create_label("Adjusted for"), self.covariate_list)
        self._test_controls = create_column(
            create_label("Test", "heading"),
            self.column_box,
            self._categorical_box,
            self._baseline_row,
            self._covariate_controls,
        )
        self._analysis_controls = create_column(
            self.filter_box,
            self.size_box,
            self.component_box,
            self._test_controls,
            create_label("Results", "heading"),
            self.report_button,
            self._data_button,
            self.notes_label,
            create_advanced_section(
                _create_labeled_row("Design", self._design_box),
                _create_labeled_row("Permutations", self._permutation_box),
                self._dense_box,
                _create_labeled_row("To repeat it", self.command_field),
            ),
        )
        panel = create_side_panel(
            create_label("Faces", "heading"),
            self._name_label,
            self.summary_label,
            create_row((self._directory_button, 1), (self._table_button, 1)),
            self._analysis_controls,
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(panel)
        state.changed.connect(self._update_controls)
        self._update_controls()

    def _update_controls(self) -> None:
        state = self.state
        config = state.config
        sample = state.sample
        path = state.source_path or state.scan_directory
        self._name_label.setText(path.resolve().name if path else "None are open")
        self.summary_label.setText(_format_summary(sample) if sample else " ")
        self._directory_button.setEnabled(state.can_open_source)
        self._table_button.setEnabled(state.can_open_source and path is not None)
        self._analysis_controls.setVisible(bool(state.columns))
        filter_labels = create_filter_labels(state.columns)
        self.filter_box.set_options(filter_labels, config.filters)
        self.filter_box.setVisible(len(filter_labels) > 1)
        self.size_box.set_options(SIZE_LABELS, config.remove_size)
        self.component_box.set_options(COMPONENT_LABELS, config.component)
        self.component_box.setVisible(not isinstance(state.source, Path))
        self._design_box.set_options(DESIGN_LABELS, config.design)
        self._permutation_box.set_options(PERMUTATION_LABELS, config.permutation_count)
        self.report_button.setEnabled(state.analysis is not None)
        self._data_button.setEnabled(sample is not None and state.job is None)
        result = state.analysis or sample
        self.notes_label.setText(" ".join(result.notes) if result else "")
        self.notes_label.setVisible(bool(self.notes_label.text()))
        command = ""
        if state.source_path and config.by:
            command = format_analyze_command(state.source_path, config, state.table_path)
        self.command_field.setText(command)
        self.command_field.home(False)
        self._update_test_controls()

    def _update_test_controls(self) -> None:
        config = self.state.config
        names = [*list_testable_columns(self.state.columns), SIZE_COLUMN]
        self.column_box.set_options({name: name for name in names}, config.by)
        column = self.state.columns.get(config.by)
        self._categorical_box.setVisible(bool(column and column.is_numeric and is_grouping(column)))
        self._categorical_box.setChecked(config.by in config.categorical)
        if (analysis := self.state.analysis) or not self.state.job:
            group_names = list(analysis.group_means) if analysis else []
            baseline = next(iter(group_names), "")
            self.baseline_box.set_options({name: name for name in sorted(group_names)}, baseline)
            self._baseline_row.setVisible(bool(group_names))
        self._baseline_row.setEnabled(analysis is not None)
        covariate_names = [name for name in names if name != config.by]
        self._covariate_controls.setVisible(bool(config.by and covariate_names))
        self._show_covariates(covariate_names)

    def _show_covariates(self, names: list[str]) -> None:
        widget = self.covariate_list
        widget.blockSignals(True)
        if names != [item.text() for item in self._get_covariate_items()]:
            widget.clear()
            widget.addItems(names)
        for item in self._get_covariate_items():
            is_checked = item.text() in self.state.config.covariates
            item.setCheckState(Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked)
        widget.blockSignals(False)

    def _get_covariate_items(self) -> list[QListWidgetItem]:
        return [self.covariate_list.item(index) for index in range(self.covariate_list.count())]

    def _apply_covariates(self) -> None:
        items = self._get_covariate_items()
        names = [item.text() for item in items if item.checkState() == Qt.CheckState.Checked]
        self.state.update_config(covariates=tuple(names))

    def _export_report(self) -> None:
        analysis = self.state.analysis
        assert analysis
        name, name_filter = QFileDialog.getSaveFileName(
            self, "Export report", "report.pdf", ";;".join(REPORT_FILTERS)
        )
        if name:
            path = Path(
                name if Path(name).suffix else name + REPORT_FILTERS.get(name_filter, ".pdf")
            )
            write_file = partial(analyze_jobs.export_report, analysis)
            submit_file_export(self.state.jobs, self.state.scan_store, path, write_file)

    def _export_data(self) -> None:
        sample = self.state.sample
        analysis = self.state.analysis
        assert sample
        name, _ = QFileDialog.getSaveFileName(self, "Name a folder for the files", "analysis")
        if name:
            is_dense = self._dense_box.isChecked()
            generator = analyze_jobs.export_data(sample, analysis, Path(name), is_dense)
            self.state.jobs.submit_generator("saving", generator)


def _format_summary(sample: "ShapeSample") -> str:
    kind = "synthetic subjects" if sample.is_simulated else "subjects"
    return f"{len(sample.names):,} scans of {len(set(sample.subjects)):,} {kind}"
