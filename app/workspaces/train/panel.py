"""The controls that configure and start a training run."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QDoubleSpinBox, QFileDialog, QLineEdit, QSpinBox, QVBoxLayout, QWidget

from app.jobs import training
from app.jobs.scheduler import JobScheduler
from app.jobs.training import TrainingRequest
from app.state.dataset_store import DatasetStore
from app.state.observable import Observable
from app.state.run_store import RunStore
from app.views.controls import (
    create_advanced_section,
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_side_panel,
    escape_mnemonics,
)
from app.views.dataset_chooser import DatasetChooser
from app.workspaces.task_labels import TASK_LABELS
from core.training.methods import get_methods, get_raw_scan_method

METHODS = [name for name, method in get_methods().items() if not method.learns_from_raw_scans]
RAWSCAN = get_raw_scan_method().name
"""The name of the raw-scan method, which the panel lists among the tasks."""
INITIALIZATION_LABELS = {
    "auto": "The starter, if subjects are few",
    "scratch": "Nothing",
    "starter": "The starter model",
    "other": "Another model…",
}
PRESET_LABELS = {"compact": "Compact, for a CPU", "paper": "The paper's, for a GPU"}


class TrainPanel(QWidget):
    def __init__(
        self, jobs: JobScheduler, run_store: RunStore, dataset_store: DatasetStore
    ) -> None:
        super().__init__()
        self.run_store = run_store
        self.dataset_store = dataset_store
        self.task = Observable("represent")
        self.initialization = Observable("auto")
        self.preset = Observable("compact")
        self.method = Observable("3dfacegan")
        self._parent_directory: Path | None = None
        self._config_path: Path | None = None
        self.scan_directory: Observable[Path | None] = Observable(None)
        """A directory of raw scans that `rawscan` trains on instead of the dataset."""
        self._dataset_chooser = DatasetChooser(jobs, dataset_store)
        self._scan_directory_label = create_label(style="quiet")
        self._scan_controls = create_column(
            self._scan_directory_label,
            create_row(
                (create_button("Folder of scans…", self._prompt_for_scan_directory), 1),
                create_button("The dataset", partial(self.scan_directory.set_value, None)),
            ),
        )
        method_box = create_combo_box(self.method, {name: name for name in METHODS})
        self._method_row = create_row(create_label("Method"), (method_box, 1))
        self.minutes_box = QDoubleSpinBox(suffix=" minutes", maximum=1e6)
        self.latent_size_box = QSpinBox(maximum=4096)
        self.minutes_box.setSpecialValueText("The whole schedule")
        self.latent_size_box.setSpecialValueText("Usual")
        self.directory_field = QLineEdit()
        self._device_label = create_label(style="quiet")
        self._config_button = create_button("Settings file…", self._prompt_for_config)
        self._start_button = create_button("Start training", self._start_training, "primary")
        for widget, name in (
            (self.minutes_box, "Time"),
            (self.latent_size_box, "Code size"),
            (self.directory_field, "Folder"),
        ):
            widget.setAccessibleName(name)
        panel = create_side_panel(
            self._dataset_chooser,
            create_label("Learn to", "heading"),
            create_combo_box(self.task, TASK_LABELS | {RAWSCAN: "Model raw scans"}),
            self._scan_controls,
            create_label("Start from", "heading"),
            create_combo_box(self.initialization, INITIALIZATION_LABELS),
            create_label("Time", "heading"),
            self.minutes_box,
            create_label("Folder for the run", "heading"),
            self.directory_field,
            self._start_button,
            self._device_label,
            create_button("Follow another run…", self._prompt_for_run),
            create_advanced_section(
                create_combo_box(self.preset, PRESET_LABELS),
                self._method_row,
                create_row(create_label("Code size"), (self.latent_size_box, 1)),
                self._config_button,
            ),
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(panel)
        dataset_store.changed.connect(self._update_controls)
        self.task.changed.connect(self._update_controls)
        self.scan_directory.changed.connect(self._update_controls)
        self.task.changed.connect(self._on_task_changed)
        self.initialization.changed.connect(self._on_initialization_changed)
        self._update_controls()
        jobs.submit_function(
            "faces",
            training.detect_training_device,
            lambda device: self._device_label.setText(f"This computer trains on {device}."),
        )

    def _get_input_directory(self) -> Path | None:
        if self.task.value == RAWSCAN and self.scan_directory.value:
            return self.scan_directory.value.resolve()
        dataset = self.dataset_store.dataset
        return dataset.directory.resolve() if dataset else None

    def _update_controls(self) -> None:
        input_directory = self._get_input_directory()
        is_rawscan = self.task.value == RAWSCAN
        scan_directory = self.scan_directory.value
        self._start_button.setEnabled(input_directory is not None)
        self._scan_controls.setVisible(is_rawscan)
        self._method_row.setVisible(not is_rawscan)
        self._dataset_chooser.setEnabled(not (is_rawscan and scan_directory))
        self._scan_directory_label.setText(
            f"From the scans in {scan_directory.name}."
            if scan_directory
            else "It needs no landmarks and no dataset."
        )
        if input_directory and not self.directory_field.isModified():
            self.directory_field.setText(str(self._suggest_run_directory(input_directory)))

    def _suggest_run_directory(self, input_directory: Path) -> Path:
        """Return the first unused `runs/<input>-<task>-<number>` next to `input_directory`."""
        used_directories = {run.directory for run in self.run_store.runs}
        prefix = f"{input_directory.name}-{self.task.value}"
        candidates = (input_directory.parent / "runs" / f"{prefix}-{number}" for number in count(1))
        return next(
            path for path in candidates if path not in used_directories and not path.exists()
        )

    def _on_task_changed(self) -> None:
        if self.task.value == RAWSCAN and self.initialization.value == "auto":
            self.initialization.set_value("starter")

    def _prompt_for_scan_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Choose a folder of raw scans"):
            self.scan_directory.set_value(Path(directory))

    def _on_initialization_changed(self) -> None:
        if self.initialization.value == "other":
            title = "Choose a run or model to start from"
            directory = QFileDialog.getExistingDirectory(self, title)
            self._parent_directory = Path(directory)
            if not directory:
                self.initialization.set_value("auto")

    def _prompt_for_config(self) -> None:
        title = "Choose settings, or cancel for none"
        path, _ = QFileDialog.getOpenFileName(self, title, "", "TOML (*.toml)")
        self._config_path = Path(path) if path else None
        self._config_button.setText(
            escape_mnemonics(self._config_path.name if self._config_path else "Settings file…")
        )

    def _prompt_for_run(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Choose a run's folder"):
            self.run_store.watch_run(Path(directory))

    def _build_overrides(self) -> dict[str, Any]:
        """Return the training config overrides. A spin box at 0 keeps the default."""
        overrides: dict[str, Any] = {"task": self.task.value, "method": self.method.value}
        if self.task.value == RAWSCAN:
            overrides = {"method": RAWSCAN}
        if minutes := self.minutes_box.value():
            overrides["minutes"] = minutes
        if latent_size := self.latent_size_box.value():
            overrides["latent"] = latent_size
        return overrides

    def _get_parent(self) -> Path | str | None:
        """Return the value of `--from`."""
        initialization = self.initialization.value
        if initialization == "other":
            return self._parent_directory
        # `rawscan` loads its pretrained model itself whenever the architecture matches.
        is_rawscan_starter = initialization == "starter" and self.task.value == RAWSCAN
        return None if initialization == "auto" or is_rawscan_starter else initialization

    def _start_training(self) -> None:
        input_directory = self._get_input_directory()
        assert input_directory
        preset = None if self.preset.value == "compact" else self.preset.value
        request = TrainingRequest(
            input_directory,
            self._build_overrides(),
            preset,
            self._get_parent(),
            self._config_path,
        )
        entered_path = Path(self.directory_field.text().strip()).expanduser()
        self.run_store.start_run(input_directory.parent / entered_path, request)
        self.directory_field.setModified(False)
        self._update_controls()
