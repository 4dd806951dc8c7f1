"""The Data workspace: builds a dataset from a scan directory and reviews its registrations."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QSplitter

from app.jobs import scans
from app.jobs.scheduler import JobScheduler
from app.state.dataset_store import DatasetStore
from app.state.scan_store import ScanStore
from app.views.controls import (
    create_button,
    create_check_box,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_side_panel,
    escape_mnemonics,
)
from app.views.dataset_table import create_entry_table, create_thumbnail_grid, get_status_label
from app.views.landmark_dialog import LandmarkDialog
from app.views.name_filters import TABLE_FILTER
from app.workspaces.data.preview import EntryPreviewPane
from app.workspaces.workspace import Workspace
from core.datasets.dataset import is_dataset
from core.models.paths import is_model_directory

WELCOME_TEXT = (
    "Import a folder of scans to make a dataset. Names such as anna_happiness_lo.ply give the "
    "subject, label and quality, and you can correct them in the table."
)
AMBIGUITY_HINT = "Press Enter in the pattern field, choose a table, or correct the subjects below."
MAX_WARNING_COUNT = 3
GRID_WIDTH_PIXELS = 324
"""Two columns of thumbnails."""
SPLIT_LABELS = {
    f"{100 - percentage}/{percentage}": f"Test on {percentage}% of the subjects"
    for percentage in (0, 15, 20, 25, 30, 40, 50)
}


class DataWorkspace(Workspace):
    status_hint = "Drop a folder of scans or a dataset here. Double-click a cell to correct it."
    shows_scans = False

    def __init__(
        self, jobs: JobScheduler, dataset_store: DatasetStore, scan_store: ScanStore
    ) -> None:
        super().__init__()
        self.jobs = jobs
        self.scan_store = scan_store
        self.state = dataset_store
        state = self.state
        self.table = create_entry_table(state)
        self.thumbnail_grid = create_thumbnail_grid(state)
        self._title_label = create_label(style="title", centered=True)
        self.summary_label = create_label(style="quiet", centered=True)
        self._entry_splitter = QSplitter(Qt.Orientation.Vertical)
        self.preview_pane = EntryPreviewPane(jobs, state)
        self._review_splitter = QSplitter(Qt.Orientation.Horizontal)
        self._review_splitter.addWidget(self.thumbnail_grid)
        self._review_splitter.addWidget(self.preview_pane)
        self._review_splitter.setStretchFactor(1, 1)
        self._review_splitter.setSizes([GRID_WIDTH_PIXELS, 1])
        for view in (self._review_splitter, self.table):
            self._entry_splitter.addWidget(view)
        self._entry_splitter.setSizes([600, 400])
        self._welcome_page = create_column(
            None, create_label(WELCOME_TEXT, centered=True), None, margin=90
        )
        self.warning_label = create_label(style="warning")
        header = create_column(self._title_label, self.summary_label, self.warning_label, spacing=1)
        stage = create_column(
            header, (self._entry_splitter, 1), (self._welcome_page, 1), margin=8, style="stage"
        )

        self.pattern_field = QLineEdit(placeholderText="or a pattern: {subject}/{label}")
        self.pattern_field.returnPressed.connect(self._apply_name_pattern)
        self._create_dataset_button = create_button(
            "Make the dataset…", self._prompt_for_output_directory, "primary"
        )
        self._suggested_pattern = ""
        self._template_button = create_button("", self._prompt_for_template)
        self._import_controls = create_column(
            create_label("Names", "heading"),
            create_button("Take them from a table…", self._prompt_for_table),
            self.pattern_field,
            create_label("Registration", "heading"),
            create_check_box(
                "Already registered", state.is_registered, "The meshes share their triangles"
            ),
            create_combo_box(
                state.registration_method,
                {
                    "basis": "Fast fit (recommended)",
                    "nicp": "The paper's non-rigid ICP",
                    "rawscan": "One pass of a network, refined",
                },
            ),
            self._template_button,
            create_combo_box(state.split, SPLIT_LABELS),
            self._create_dataset_button,
        )
        self._open_buttons = create_row(
            (create_button("Import folder…", self._prompt_for_scan_directory), 1),
            (create_button("Open…", self._prompt_for_dataset), 1),
        )
        self._refresh_button = create_button("Prepare new and changed scans", state.refresh_dataset)
        self._stop_button = create_button("Stop", state.cancel_job)
        self._file_name_label = create_label()
        self.reason_label = create_label(style="quiet")
        self._exclude_box = QCheckBox("Leave out of training")
        self._exclude_box.clicked.connect(
            lambda checked: state.update_entry(state.selected_key.value, excluded=checked)
        )
        self._landmarks_button = create_button("Fix landmarks…", self._fix_landmarks)
        self._open_scan_button = create_button("Add to the open scans", self._open_scan)
        self._selection_controls = create_column(
            create_label("Selected scan", "heading"),
            self._file_name_label,
            self.reason_label,
            self._exclude_box,
            self._landmarks_button,
            self._open_scan_button,
        )
        panel = create_side_panel(
            create_label("Dataset", "heading"),
            self._open_buttons,
            self._import_controls,
            self._refresh_button,
            self._stop_button,
            self._selection_controls,
        )
        self.create_layout(stage, panel)
        state.changed.connect(self._update_controls)
        state.selected_key.changed.connect(self._update_controls)
        state.template_path.changed.connect(self._update_controls)
        self._update_controls()

    def open_paths(self, paths: list[Path]) -> bool:
        if (
            len(paths) != 1
            or not paths[0].is_dir()
            or is_model_directory(paths[0])
            or self.state.job
        ):
            return False
        if is_dataset(paths[0]):
            self.state.open_dataset(paths[0])
        else:
            self.state.import_directory(paths[0])
        return True

    def get_captions(self) -> list[str]:
        return ["Raw scan", "Registration. Grey: filled in, not scanned"]

    def _update_controls(self) -> None:
        state = self.state
        dataset = state.dataset
        entry = state.selected_entry
        is_idle = state.job is None
        if dataset:
            order_note = " Worst first." if state.source_directory else ""
            self._title_label.setText(dataset.directory.resolve().name)
            self.summary_label.setText(dataset.format_summary() + order_note)
        elif state.source_directory:
            subject_count = len({entry.subject for entry in state.entries})
            self._title_label.setText(state.source_directory.resolve().name)
            self.summary_label.setText(f"{len(state.entries)} scans of {subject_count} subjects.")
        self._show_warnings()
        template_path = state.template_path.value
        template_name = escape_mnemonics(template_path.name) if template_path else "built-in"
        self._template_button.setText(f"Template: {template_name}…")
        self._welcome_page.setVisible(not state.entries)
        self._entry_splitter.setVisible(bool(state.entries))
        self._review_splitter.setVisible(bool(dataset and state.source_directory))
        self._import_controls.setVisible(is_idle and bool(state.entries) and not dataset)
        self._refresh_button.setVisible(is_idle and bool(dataset and state.source_directory))
        self._stop_button.setVisible(not is_idle)
        self._open_buttons.setEnabled(is_idle)
        self._selection_controls.setVisible(entry is not None)
        self._selection_controls.setEnabled(is_idle)
        if entry:
            self._file_name_label.setText(entry.file or entry.key)
            status = get_status_label(entry)
            self.reason_label.setText(f"{status}: {entry.reason}" if entry.reason else status)
            self._exclude_box.setChecked(entry.excluded)
            self._landmarks_button.setVisible(
                bool(dataset and dataset.preprocessing and not dataset.preprocessing.registered)
            )
            self._open_scan_button.setVisible(bool(state.source_directory))

    def _show_warnings(self) -> None:
        discovery = self.state.discovery
        source = discovery or self.state.dataset
        warnings = source.warnings if source else []
        lines = warnings[:MAX_WARNING_COUNT]
        if hidden_count := len(warnings) - len(lines):
            lines.append(f"{hidden_count} more are left out.")
        ambiguity = discovery.ambiguity if discovery else None
        if ambiguity:
            lines.append(f"{ambiguity.message} {AMBIGUITY_HINT}")
        suggestion = (ambiguity and ambiguity.pattern) or ""
        if suggestion and suggestion != self._suggested_pattern:
            self.pattern_field.setText(suggestion)
        self._suggested_pattern = suggestion
        self._create_dataset_button.setEnabled(ambiguity is None)
        self.warning_label.setText("\n".join(lines))
        self.warning_label.setVisible(bool(lines))

    def _prompt_for_scan_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Choose a folder of scans"):
            self.state.import_directory(Path(directory))

    def _prompt_for_dataset(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Choose a dataset"):
            self.state.open_dataset(Path(directory))

    def _prompt_for_table(self) -> None:
        title = "Choose a table of path, subject, label and quality"
        path, _ = QFileDialog.getOpenFileName(self, title, "", TABLE_FILTER)
        if path and self.state.source_directory:
            self.state.import_directory(self.state.source_directory, table=Path(path))

    def _apply_name_pattern(self) -> None:
        if self.state.source_directory:
            pattern = self.pattern_field.text().strip() or None
            self.state.import_directory(self.state.source_directory, pattern)

    def _prompt_for_template(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "Choose a mesh, or cancel for the built-in one")
        self.state.template_path.set_value(Path(path) if path else None)

    def _prompt_for_output_directory(self) -> None:
        default_path = f"{self.state.source_directory} dataset"
        directory, _ = QFileDialog.getSaveFileName(self, "Name the dataset's folder", default_path)
        if directory:
            self.state.create_dataset(Path(directory))

    def _open_scan(self) -> None:
        if self.state.source_directory and (entry := self.state.selected_entry):
            self.scan_store.open_scans([self.state.source_directory / entry.file])

    def _fix_landmarks(self) -> None:
        if not self.state.source_directory or not (entry := self.state.selected_entry):
            return

        def show_dialog(scan: scans.RenderableScan) -> None:
            dialog = LandmarkDialog(self, entry.file, scan, None)
            dialog.landmarks_placed.connect(partial(self.state.reregister_scan, entry.key))
            dialog.open()

        generator = scans.read_scan(self.state.source_directory / entry.file, entry.file)
        self.jobs.submit_generator("files", generator, show_dialog)
