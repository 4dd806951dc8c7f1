"""Turn each added photograph into a face that is processed like a scan."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from app.jobs.photographs import FaceChoice, FittedPhotograph, fit_photograph
from app.jobs.scheduler import JobScheduler
from app.state.error_reporter import ErrorReporter
from app.state.scan_item import ScanItem
from app.state.scan_processor import ScanProcessor
from app.state.scan_store import ScanStore
from core.editing.document import Document, UndoHistory


class PhotographLoader(QObject):
    face_choice_requested = Signal(object, object)
    """The item and a FaceChoice. The receiver calls `load_photograph`, or removes the item."""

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
        scan_store.scan_added.connect(self.load_photograph)
        scan_store.scan_removed.connect(self._discard_photograph)

    def load_photograph(self, item: ScanItem, face_index: int | None = None) -> None:
        """Fit a face in the background. If there is none, report why and remove `item`."""
        source = item.path or item.pending_image
        if item.is_photograph and source is not None and item in self._scan_store.items:
            self._jobs.submit_generator(
                "faces",
                fit_photograph(source, item.name, face_index),
                on_success=partial(self._store_result, item),
                on_error=partial(self._reject_photograph, item),
                key=(item, "photograph"),
            )

    def _store_result(self, item: ScanItem, result: FittedPhotograph | FaceChoice) -> None:
        if isinstance(result, FaceChoice):
            self.face_choice_requested.emit(item, result)
            return
        item.pending_image = None
        item.photo_registration = result.registration
        item.scan = result.scan
        item.history = UndoHistory(Document(result.scan.mesh))
        self._processor.analyze_scan(item)

    def _reject_photograph(self, item: ScanItem, message: str) -> None:
        self._error_reporter.report_error(message)
        self._scan_store.remove_scan(item)

    def _discard_photograph(self, item: ScanItem) -> None:
        self._jobs.discard_jobs((item, "photograph"))
        item.pending_image = None
