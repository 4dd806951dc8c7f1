"""The controls of the Evaluate workspace."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDoubleSpinBox,
    QFileDialog,
    QListWidget,
    QListWidgetItem,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from app.jobs.scheduler import JobScheduler
from app.state.dataset_store import DatasetStore
from app.views.controls import (
    create_advanced_section,
    create_button,
    create_button_group,
    create_check_box,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_side_panel,
)
from app.views.dataset_chooser import DatasetChooser
from app.workspaces.evaluate import jobs as evaluate_jobs
from app.workspaces.evaluate.figure_controls import FigureControls
from app.workspaces.evaluate.state import REGISTER_TASK, EvaluateState
from app.workspaces.task_labels import TASK_LABELS
from core.evaluation.comparison import MEASURE_LABELS
from core.evaluation.report import write_report


class EvaluatePanel(QWidget):
    def __init__(
        self, state: EvaluateState, jobs: JobScheduler, dataset_store: DatasetStore
    ) -> None:
        super().__init__()
        self.state = state
        self.jobs = jobs
        self.dataset_store = dataset_store
        self.method_list = QListWidget()
        self.metric_box = QComboBox()
        self.method_list.setFixedHeight(84)
        self.method_list.setAccessibleName("Methods")
        self.method_list.itemChanged.connect(self._on_method_toggled)
        self.metric_box.activated.connect(
            lambda _: state.metric.set_value(self.metric_box.currentData())
        )
        self.cut_off_box = QDoubleSpinBox(decimals=4, minimum=1e-4, maximum=1000)
        self.cut_off_box.setKeyboardTracking(False)
        self.cut_off_box.setStepType(QDoubleSpinBox.StepType.AdaptiveDecimalStepType)
        self.cut_off_box.valueChanged.connect(state.cut_off.set_value)
        self._start_button = create_button("Evaluate", self._start_evaluation, "primary")
        self._stop_button = create_button("Stop", state.cancel_evaluation)
        self._export_button = create_button("Export report…", self._export_report)
        self._export_button.setToolTip(
            "Plots as SVG, PDF and PNG, tables as CSV and LaTeX, and one HTML page"
        )
        self._dataset_chooser = DatasetChooser(jobs, dataset_store, "The built-in test set")
        self._scan_directory_label = create_label()
        simulated_button = create_button(
            "Simulated", partial(state.registration_state.set_directories, None, None)
        )
        self._scan_controls = create_column(
            create_label("Scans with landmarks", "heading"),
            self._scan_directory_label,
            create_label(
                "The built-in methods are compared with any rawscan model that you add.", "quiet"
            ),
            create_row(
                (create_button("Choose…", self._prompt_for_scan_directories), 1),
                (simulated_button, 1),
            ),
        )
        self._add_meshes_button = create_button("Add meshes…", self._prompt_for_meshes)
        self.fold_count_box = QSpinBox(minimum=2, maximum=1000, value=5, suffix=" folds")
        self.fold_count_box.setAccessibleName("Folds")
        self.minutes_box = QDoubleSpinBox(suffix=" minutes a fold", maximum=1e6)
        self.minutes_box.setSpecialValueText("The whole schedule")
        self.minutes_box.setAccessibleName("Training time of each fold")
        self._cross_validate_button = create_button("Cross-validate", self._start_cross_validation)
        self._cross_validate_button.setToolTip(
            "Train one model per fold, so that every subject is tested. After a stop, it resumes"
        )
        self._cross_validation_controls = create_row(
            (self._cross_validate_button, 1), self.fold_count_box
        )
        self.figure_controls = FigureControls(state)
        self._metric_controls = create_column(
            create_label("Show", "heading"),
            self.metric_box,
            create_button_group(
                state.aggregation, {"vertices": "Over vertices", "faces": "Over faces"}
            ),
            create_row(create_label("Cut-off"), (self.cut_off_box, 1)),
        )
        self._advanced_section = create_advanced_section(
            create_check_box(
                "Draw new faces too",
                state.includes_generation,
                "Specificity and diversity of 10,000 samples",
            ),
            create_check_box(
                "Surface distances too",
                state.includes_surface_distances,
                "With ICP, and the paper's 3DRMSE",
            ),
            create_label("Training in a cross-validation", "quiet"),
            self.minutes_box,
        )
        panel = create_side_panel(
            self._dataset_chooser,
            self._scan_controls,
            create_label("Compare", "heading"),
            create_combo_box(state.task, TASK_LABELS | {REGISTER_TASK: "Register raw scans"}),
            self.method_list,
            create_row(
                (create_button("Add model…", self._prompt_for_model), 1),
                (self._add_meshes_button, 1),
            ),
            self._start_button,
            self._stop_button,
            self._cross_validation_controls,
            self._metric_controls,
            self._export_button,
            self.figure_controls,
            self._advanced_section,
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(panel)
        state.changed.connect(self._update_controls)
        dataset_store.changed.connect(self._update_controls)
        state.summary_changed.connect(self._update_metric_controls)
        self._update_controls()
        self._update_metric_controls()

    def _update_controls(self) -> None:
        self.method_list.clear()
        for method in self.state.methods:
            item = QListWidgetItem(method.name)
            item.setCheckState(
                Qt.CheckState.Checked if method.is_selected else Qt.CheckState.Unchecked
            )
            self.method_list.addItem(item)
        registration_state = self.state.registration_state
        is_registration_task = self.state.task.value == REGISTER_TASK
        is_running = bool(self.state.job or registration_state.job)
        self._start_button.setVisible(not is_running)
        self._stop_button.setVisible(is_running)
        for widget in (
            self._dataset_chooser,
            self._add_meshes_button,
            self._metric_controls,
            self.figure_controls,
            self._advanced_section,
        ):
            widget.setVisible(not is_registration_task)
        self._cross_validation_controls.setVisible(
            self.dataset_store.dataset is not None and not is_registration_task
        )
        self._cross_validation_controls.setEnabled(not is_running)
        self._scan_controls.setVisible(is_registration_task)
        self.method_list.setVisible(bool(self.state.methods))
        scan_directory = registration_state.scan_directory
        self._scan_directory_label.setText(
            scan_directory.name if scan_directory else "Simulated scans"
        )
        self._export_button.setEnabled(
            bool(registration_state.result if is_registration_task else self.state.summary)
        )

    def _on_method_toggled(self, item: QListWidgetItem) -> None:
        method = self.state.methods[self.method_list.row(item)]
        method.is_selected = item.checkState() == Qt.CheckState.Checked

    def _update_metric_controls(self) -> None:
        summary = self.state.summary
        self._metric_controls.setEnabled(summary is not None)
        if summary:
            self.metric_box.clear()
            for name in summary.comparison.measures:
                self.metric_box.addItem(MEASURE_LABELS[name], name)
            self.metric_box.setCurrentIndex(summary.comparison.measures.index(summary.measure))
            self.cut_off_box.blockSignals(True)
            self.cut_off_box.setValue(summary.cutoff)
            self.cut_off_box.blockSignals(False)

    def _start_evaluation(self) -> None:
        self.state.start_evaluation(self.dataset_store.dataset)

    def _start_cross_validation(self) -> None:
        assert self.dataset_store.dataset
        self.state.start_cross_validation(
            self.dataset_store.dataset, self.fold_count_box.value(), self.minutes_box.value()
        )

    def _prompt_for_model(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Choose a run or model folder"):
            self.state.add_model(Path(directory))

    def _prompt_for_scan_directories(self) -> None:
        scan_directory = QFileDialog.getExistingDirectory(self, "Choose a folder of scans")
        if not scan_directory:
            return
        title = "Choose the folder of their true landmarks"
        if landmark_directory := QFileDialog.getExistingDirectory(self, title, scan_directory):
            self.state.registration_state.set_directories(
                Path(scan_directory), Path(landmark_directory)
            )

    def _prompt_for_meshes(self) -> None:
        title = "Choose a folder of another tool's results"
        if directory := QFileDialog.getExistingDirectory(self, title):
            self.state.add_meshes(Path(directory))

    def _export_report(self) -> None:
        summary = self.state.summary
        path, _ = QFileDialog.getSaveFileName(self, "Name a folder for the report", "evaluation")
        if not path:
            return
        output_directory = Path(path)
        landmark_errors = self.state.registration_state.result
        if self.state.task.value == REGISTER_TASK and landmark_errors:
            generator = evaluate_jobs.write_comparison(landmark_errors, output_directory)
        elif summary:
            command = self.state.format_command(summary)
            generator = write_report(summary, output_directory, command)
        else:
            return
        self.jobs.submit_generator("views", generator)
