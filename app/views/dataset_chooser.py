"""The open dataset's name and summary, with buttons to open or synthesize another."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QVBoxLayout, QWidget

from app.jobs import training
from app.jobs.scheduler import JobScheduler
from app.state.dataset_store import DatasetStore
from app.views.controls import create_button, create_label, create_row

PRACTICE_SUBJECT_COUNT = 120


class DatasetChooser(QWidget):
    def __init__(
        self, jobs: JobScheduler, dataset_store: DatasetStore, placeholder: str = "None is open"
    ) -> None:
        super().__init__()
        self.jobs = jobs
        self.dataset_store = dataset_store
        self._placeholder = placeholder
        self._name_label = create_label()
        self._summary_label = create_label(style="quiet")
        create_dataset_button = create_button("Make one…", self._create_practice_dataset)
        create_dataset_button.setToolTip(
            f"{PRACTICE_SUBJECT_COUNT} synthetic people with six expressions, to practise on"
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        buttons = create_row(
            (create_button("Open…", self._choose_dataset), 1), (create_dataset_button, 1)
        )
        for widget in (
            create_label("Dataset", "heading"),
            self._name_label,
            self._summary_label,
            buttons,
        ):
            layout.addWidget(widget)
        dataset_store.changed.connect(self._update_labels)
        self._update_labels()

    def _update_labels(self) -> None:
        dataset = self.dataset_store.dataset
        self._name_label.setText(dataset.directory.resolve().name if dataset else self._placeholder)
        self._summary_label.setText(
            dataset.format_summary() if dataset else "Data makes one from your scans."
        )

    def _choose_dataset(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Choose a dataset"):
            self.dataset_store.open_dataset(Path(name))

    def _create_practice_dataset(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Name the dataset's folder", "practice")[0]:
            generator = training.create_practice_dataset(Path(name), PRACTICE_SUBJECT_COUNT)
            self.jobs.submit_generator("datasets", generator, self.dataset_store.open_dataset)
