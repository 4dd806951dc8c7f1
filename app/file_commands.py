"""The commands of the File menu, with their file dialogs and confirmation prompts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from app.state.error_reporter import ErrorReporter
from app.state.model_store import ModelStore
from app.state.project import ProjectStore
from app.state.scan_store import ScanStore
from core.io.meshes import READERS
from core.io.photographs import PHOTOGRAPH_SUFFIXES

Button = QMessageBox.StandardButton


class FileCommands:
    def __init__(
        self,
        parent: QWidget,
        error_reporter: ErrorReporter,
        project: ProjectStore,
        scan_store: ScanStore,
        model_store: ModelStore,
    ) -> None:
        self._parent = parent
        self._error_reporter = error_reporter
        self._project = project
        self._scan_store = scan_store
        self._model_store = model_store

    def choose_scan_paths(self) -> list[Path]:
        """Return the scans and photographs selected in a dialog; empty if it is cancelled."""
        patterns = " ".join(f"*{suffix}" for suffix in (*READERS, *PHOTOGRAPH_SUFFIXES))
        name_filter = f"Scans and photographs ({patterns});;All files (*)"
        names, _ = QFileDialog.getOpenFileNames(self._parent, "Open scans", "", name_filter)
        return [Path(name) for name in names]

    def choose_project(self) -> None:
        if name := QFileDialog.getExistingDirectory(self._parent, "Choose a project's folder"):
            self.open_project(Path(name))

    def choose_model(self) -> None:
        if name := QFileDialog.getExistingDirectory(self._parent, "Choose a run or model folder"):
            self._model_store.open_model(Path(name))

    def open_project(self, directory: Path) -> None:
        open_directory = partial(self._project.open_project, directory)
        if not self._project.has_unsaved_edits or self.confirm_discard_edits(
            on_saved=open_directory
        ):
            open_directory()

    def save_project(self, on_saved: Callable[[], object] = lambda: None) -> None:
        if self._project.directory:
            self._project.save_project(self._project.directory, on_saved)
        else:
            self.save_project_as(on_saved)

    def save_project_as(self, on_saved: Callable[[], object] = lambda: None) -> None:
        name, _ = QFileDialog.getSaveFileName(self._parent, "Name the project's folder", "project")
        if not name:
            return
        directory = Path(name)
        if directory != self._project.directory and (directory / "project.json").exists():
            self._error_reporter.report_error(f"{directory} is another project; choose a new name.")
        else:
            self._project.save_project(directory, on_saved)

    def close_scan(self) -> None:
        if item := self._scan_store.selected:
            remove_scan = partial(self._scan_store.remove_scan, item)
            if not self._project.is_scan_unsaved(item) or self.confirm_discard_edits(remove_scan):
                remove_scan()

    def confirm_discard_edits(self, on_saved: Callable[[], object]) -> bool:
        """Return True if the user chooses Discard. After Save, `on_saved` runs asynchronously."""
        buttons = Button.Save | Button.Discard | Button.Cancel
        answer = QMessageBox.question(
            self._parent, "Face Studio", "Save your edits in a project first?", buttons, Button.Save
        )
        if answer == Button.Save:
            self.save_project(on_saved)
        return answer == Button.Discard

    def confirm_pause_training(self) -> bool:
        text = "Training is under way. Pause it and close? You can resume from its folder later."
        buttons = Button.Close | Button.Cancel
        answer = QMessageBox.question(self._parent, "Face Studio", text, buttons, Button.Cancel)
        return answer == Button.Close
