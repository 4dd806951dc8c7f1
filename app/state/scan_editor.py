"""Apply, undo and redo edits of the open scans."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from app.jobs import scans
from app.jobs.scheduler import JobScheduler
from app.state.error_reporter import ErrorReporter
from app.state.scan_item import ScanItem
from app.state.scan_processor import ScanProcessor
from app.state.scan_store import ScanStore
from core.editing.document import Document, UndoHistory
from core.mesh.mesh import Points


class ScanEditor(QObject):
    redraw_requested = Signal()
    """A document changed in a way that views can draw immediately."""
    document_changed = Signal()

    def __init__(
        self,
        jobs: JobScheduler,
        error_reporter: ErrorReporter,
        scan_store: ScanStore,
        processor: ScanProcessor,
    ) -> None:
        super().__init__()
        self._jobs = jobs
        self._error_reporter = error_reporter
        self._scan_store = scan_store
        self._processor = processor

    def set_unit(self, item: ScanItem, unit: str | None) -> None:
        self.record_edit(item, "set unit", replace(item.document, unit=unit))

    def set_landmarks(self, item: ScanItem, landmarks: Points) -> None:
        self.record_edit(
            item, "register again", replace(item.document, landmark_constraints=landmarks)
        )

    def submit_edit(self, item: ScanItem, name: str, edit: Callable[[Document], Document]) -> None:
        """Run `edit` in the background. Until it ends, other edits of `item` are ignored."""

        def on_success(document: Document) -> None:
            item.has_pending_edit = False
            self.record_edit(item, name, document)

        def on_error(message: str) -> None:
            item.has_pending_edit = False
            self._error_reporter.report_error(message)

        if item.is_up_to_date:
            item.has_pending_edit = True
            self._jobs.submit_generator(
                "files", scans.apply_edit(item.document, name, edit), on_success, on_error
            )

    def record_edit(self, item: ScanItem, name: str, document: Document) -> None:
        """Push `document` onto the history of `item`, as the undo step `name`."""
        self._update_history(item, lambda history: history.push(name, document))

    def undo_edit(self) -> None:
        self._update_history(self._scan_store.selected, UndoHistory.undo)

    def redo_edit(self) -> None:
        self._update_history(self._scan_store.selected, UndoHistory.redo)

    def _update_history(
        self, item: ScanItem | None, update: Callable[[UndoHistory], object]
    ) -> None:
        if not item or not item.history or item.has_pending_edit:
            return
        previous = item.document
        update(item.history)
        current = item.document
        if current.mesh is not previous.mesh:
            self._processor.rebuild_render_buffers(item)
        elif (
            current.unit != previous.unit
            or current.landmark_constraints is not previous.landmark_constraints
        ):
            self._processor.analyze_scan(item)
        # After a rotation, views would draw the old mesh in the new coordinate frame.
        if current.frame_id == previous.frame_id:
            self.redraw_requested.emit()
        self.document_changed.emit()
