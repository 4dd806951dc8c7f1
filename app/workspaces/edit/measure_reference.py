"""The Measure tool's controls for the reference, the subject's age and sex, and definitions."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QFileDialog, QVBoxLayout, QWidget

from app.views.controls import create_button, create_grid, create_label
from app.views.name_filters import TABLE_FILTER
from app.workspaces.edit.measure_state import MeasureState
from app.workspaces.edit.tool import ToolContext
from core.editing.document import Document

SEX_LABELS: dict[Literal["f", "m"] | None, str] = {None: "Sex", "f": "Female", "m": "Male"}
UNKNOWN_AGE = -1
MAX_AGE_YEARS = 120


class ReferencePanel(QWidget):
    def __init__(self, context: ToolContext, state: MeasureState) -> None:
        super().__init__()
        self._context = context
        self._state = state
        self.age_box = QDoubleSpinBox(
            minimum=UNKNOWN_AGE, maximum=MAX_AGE_YEARS, decimals=1, suffix=" years"
        )
        self.age_box.setSpecialValueText("Age")
        self.age_box.setKeyboardTracking(False)
        self.age_box.setAccessibleName("Age")
        self.age_box.valueChanged.connect(self._record_demographics)
        self.sex_box = QComboBox()
        self.sex_box.addItems(list(SEX_LABELS.values()))
        self.sex_box.setAccessibleName("Sex")
        self.sex_box.currentIndexChanged.connect(self._record_demographics)
        self._demographics_row = create_grid(self.age_box, self.sex_box)
        self.note_label = create_label(style="quiet")
        self._clear_button = create_button("None", lambda: self._load_reference(None), "choice")
        self._definitions_label = create_label(style="quiet")
        self._built_in_button = create_button("Built-in only", lambda: self._load_definitions(None))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (
            create_label("Reference for z-scores", "heading"),
            create_grid(
                create_button("Dataset…", self._choose_dataset, "choice", "Of real scans"),
                create_button("Norms…", self._choose_table, "choice", "A table of means and SDs"),
                self._clear_button,
                column_count=3,
                spacing=3,
            ),
            self._demographics_row,
            self.note_label,
            create_label("Definitions", "heading"),
            create_grid(
                create_button("Add a file…", self._choose_definitions), self._built_in_button
            ),
            self._definitions_label,
        ):
            layout.addWidget(widget)

    def show_document(self, document: Document) -> None:
        settings = self._state.settings
        result = self._state.result
        has_reference = bool(settings and settings.reference)
        definitions_path = settings.definitions_path if settings else None
        self.setEnabled(settings is not None)
        self._clear_button.setEnabled(has_reference)
        self._demographics_row.setVisible(has_reference)
        self.note_label.setVisible(has_reference)
        self.note_label.setText(result.reference_note if result else "")
        self._built_in_button.setEnabled(bool(definitions_path))
        self._definitions_label.setVisible(bool(definitions_path))
        self._definitions_label.setText(definitions_path.name if definitions_path else "")
        age = UNKNOWN_AGE if document.age is None else document.age
        with QSignalBlocker(self.age_box), QSignalBlocker(self.sex_box):
            if age != self.age_box.value():  # setting it would discard what is being typed
                self.age_box.setValue(age)
            self.sex_box.setCurrentIndex(list(SEX_LABELS).index(document.sex))

    def _record_demographics(self) -> None:
        if item := self._context.scan_store.selected:
            age = self.age_box.value()
            sex = list(SEX_LABELS)[self.sex_box.currentIndex()]
            document = replace(item.document, age=age if age >= 0 else None, sex=sex)
            self._context.scan_editor.record_edit(item, "set age and sex", document)

    def _choose_dataset(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Reference dataset"):
            self._load_reference(Path(name))

    def _choose_table(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Reference table", "", TABLE_FILTER)[0]:
            self._load_reference(Path(name))

    def _choose_definitions(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Definitions", "", TABLE_FILTER)[0]:
            self._load_definitions(Path(name))

    def _load_reference(self, path: Path | None) -> None:
        assert self._state.settings
        self._state.load_settings(self._state.settings.definitions_path, path)

    def _load_definitions(self, path: Path | None) -> None:
        assert self._state.settings
        self._state.load_settings(path, self._state.settings.reference_path)
