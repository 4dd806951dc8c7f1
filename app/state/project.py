"""Save and open projects, and autosave unsaved edits for crash recovery."""

import shutil
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from PySide6.QtCore import QObject, QTimer, Signal

from app.jobs.scheduler import JobScheduler
from app.state.error_reporter import ErrorReporter
from app.state.model_store import ModelStore
from app.state.observable import Observable
from app.state.preferences import add_recent_paths, get_app_data_directory
from app.state.scan_editor import ScanEditor
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from core.editing.document import Document, UndoHistory
from core.editing.keyframe import Keyframe
from core.editing.project import Project, SavedScan, is_project, open_project, save_project

AUTOSAVE_DELAY_MS = 1500


def _acquire_autosave_lock(directory: Path) -> BaseFileLock:
    """Lock the autosave `directory`, or raise Timeout if another window holds the lock.

    The operating system releases the lock if the process is killed.
    """
    directory.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    lock = FileLock(directory.with_suffix(".lock"), timeout=0, thread_local=False)
    lock.acquire()
    return lock


class ProjectStore(QObject):
    changed = Signal()
    opened = Signal(dict)
    """The argument is `Project.view`, the saved view state of the window."""

    def __init__(
        self,
        jobs: JobScheduler,
        error_reporter: ErrorReporter,
        scan_store: ScanStore,
        model_store: ModelStore,
        scan_editor: ScanEditor,
        keyframes: Observable[tuple[Keyframe, ...]],
        get_view_state: Callable[[], dict[str, Any]],
    ) -> None:
        super().__init__()
        self.jobs = jobs
        self.error_reporter = error_reporter
        self.scan_store = scan_store
        self.model_store = model_store
        self._keyframes = keyframes
        self._get_view_state = get_view_state
        self.directory: Path | None = None
        self._saved_documents: dict[ScanItem, Document] = {}
        self._saved_keyframes: tuple[Keyframe, ...] = ()
        self._autosave_directory = get_app_data_directory() / "recovery" / uuid.uuid4().hex
        self._autosave_lock: BaseFileLock | None = None
        self._autosave_timer = QTimer(self, singleShot=True, interval=AUTOSAVE_DELAY_MS)
        self._autosave_timer.timeout.connect(self._write_autosave)
        scan_editor.document_changed.connect(self._handle_change)
        scan_store.list_changed.connect(self._handle_change)
        keyframes.changed.connect(self._handle_change)

    def is_scan_unsaved(self, item: ScanItem) -> bool:
        if not item.history or item.is_photograph:
            return False
        return item.document is not self._saved_documents.get(item, item.history.original)

    @property
    def has_unsaved_edits(self) -> bool:
        """Keyframes count as edits only while a project is open."""
        if self.directory and self._list_keyframes() != self._saved_keyframes:
            return True
        return any(map(self.is_scan_unsaved, self.scan_store.items))

    def save_project(self, directory: Path, on_saved: Callable[[], object] = lambda: None) -> None:
        """Write the project to `directory` in the background, then call `on_saved`."""
        loading_items = [item for item in self._list_scans() if item.path and not item.history]
        if loading_items:
            self.error_reporter.report_error(
                f"Cannot save the project: {loading_items[0].name} is still being read. "
                "Save again when all scans are loaded."
            )
            return
        documents = {item: item.document for item in self._list_scans() if item.history}
        project = self._create_snapshot(embed_unedited=True)
        if project.keyframes != self._keyframes.value:
            self.error_reporter.report_error(
                "Photographs and the keyframes made from them are not saved in a project. "
                "Export a face or a video to keep it."
            )
        elif len(self._list_scans()) < len(self.scan_store.items):
            self.error_reporter.report_error(
                "Photographs are not saved in a project. Export a face to keep it."
            )

        def on_success(_: None) -> None:
            self._mark_as_saved(directory, documents, project.keyframes)
            on_saved()

        self.jobs.submit_function("saving", partial(save_project, project, directory), on_success)

    def open_project(self, directory: Path) -> None:
        def on_success(project: Project) -> None:
            # Only autosaves refer to external files. An untrusted project must not open any.
            embedded_scans = [scan for scan in project.scans if not scan.path]
            items = self._restore_project(replace(project, scans=embedded_scans), retained_items=[])
            documents = {item: item.document for item in items if item.history}
            self._mark_as_saved(directory, documents, project.keyframes)

        self.jobs.submit_function("saving", partial(open_project, directory), on_success)

    def recover_autosave(self) -> None:
        """Restore the first autosave that no running window has locked. Open scans stay open."""
        autosave_directories = sorted(self._autosave_directory.parent.glob("[0-9a-f]*"))
        for directory in filter(is_project, autosave_directories):
            try:
                lock = _acquire_autosave_lock(directory)
            except Timeout:
                continue
            on_success = partial(self._restore_autosave, directory, lock)
            self.jobs.submit_function("saving", partial(open_project, directory), on_success)
            return

    def delete_autosave(self) -> None:
        """Delete the autosave directory, which contains biometric data, and release its lock."""
        self._autosave_timer.stop()
        shutil.rmtree(self._autosave_directory, ignore_errors=True)
        if self._autosave_lock:
            self._autosave_lock.release()
            self._autosave_directory.with_suffix(".lock").unlink(missing_ok=True)
            self._autosave_lock = None

    def _list_scans(self) -> list[ScanItem]:
        """Return the items that may be written to disk, which excludes photographs."""
        return [item for item in self.scan_store.items if not item.is_photograph]

    def _list_keyframes(self) -> tuple[Keyframe, ...]:
        return tuple(keyframe for keyframe in self._keyframes.value if not keyframe.uses_photograph)

    def _mark_as_saved(
        self, directory: Path, documents: dict[ScanItem, Document], keyframes: tuple[Keyframe, ...]
    ) -> None:
        self._saved_keyframes = keyframes
        self.directory = directory
        self._saved_documents = documents
        add_recent_paths([directory])
        self._handle_change()

    def _create_snapshot(self, *, embed_unedited: bool) -> Project:
        """Return the loaded scans, custom models, view state and keyframes as a project.

        If `embed_unedited` is False, an unedited scan is stored as the path of its source file.
        """
        items = [item for item in self._list_scans() if item.history]
        scans = []
        for item in items:
            assert item.history
            versions = tuple(dict.fromkeys([item.history.original, item.document]))
            if not embed_unedited and item.path and len(versions) == 1:
                scans.append(SavedScan(item.name, (), str(item.path.absolute()), item.is_simulated))
            else:
                scans.append(SavedScan(item.name, versions, "", item.is_simulated))
        selected_item = self.scan_store.selected
        selected_index = items.index(selected_item) if selected_item in items else 0
        view_state = self._get_view_state() | {"selected": selected_index}
        models = list(self.model_store.custom_models.values())
        return Project(scans, models, view_state, self._list_keyframes())

    def _restore_project(self, project: Project, retained_items: list[ScanItem]) -> list[ScanItem]:
        """Replace the models and all scans except `retained_items`. Return the added scans."""
        items = []
        for scan in project.scans:
            history = UndoHistory(scan.versions[0]) if scan.versions else None
            if history and len(scan.versions) > 1:
                history.push("saved edits", scan.versions[-1])
            path = Path(scan.path) if scan.path else None
            items.append(ScanItem(scan.name, path, scan.simulated, history))
        self.model_store.replace_models(project.models)
        self.scan_store.replace_scans(items, retained_items)
        self._keyframes.set_value(project.keyframes)
        if items:
            selected_index = int(project.view.get("selected", 0)) % len(items)
            self.scan_store.select_scan(items[selected_index])
        self.opened.emit(project.view)
        return items

    def _restore_autosave(self, directory: Path, lock: BaseFileLock, project: Project) -> None:
        """Restore `project`, and use its `directory` for this window's autosaves."""
        self.delete_autosave()
        self._autosave_directory = directory
        self._autosave_lock = lock
        retained_items = [item for item in self.scan_store.items if not item.is_simulated]
        self._restore_project(project, retained_items)
        self.error_reporter.report_error(
            "Face Studio did not close properly. Your unsaved edits were restored."
        )

    def _handle_change(self) -> None:
        self.changed.emit()
        if not self._autosave_timer.isActive():
            self._autosave_timer.start()

    def _write_autosave(self) -> None:
        """Save the unsaved edits in the background, or remove the autosave if there are none."""

        def on_error(message: str) -> None:
            self.error_reporter.report_error(f"Edits cannot be autosaved. {message}")

        directory = self._autosave_directory
        if not self.has_unsaved_edits:
            if self._autosave_lock:
                remove_directory = partial(shutil.rmtree, directory, ignore_errors=True)
                self.jobs.submit_function("saving", remove_directory)
            return
        self._autosave_lock = self._autosave_lock or _acquire_autosave_lock(directory)
        project = self._create_snapshot(embed_unedited=False)
        self.jobs.submit_function(
            "saving", partial(save_project, project, directory), on_error=on_error
        )
