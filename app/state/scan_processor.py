"""Keep each open scan's render buffers and analysis up to date with its document and the model."""

from functools import partial

from PySide6.QtCore import QObject

from app.jobs import scans
from app.jobs.scheduler import JobScheduler
from app.state.error_reporter import ErrorReporter
from app.state.model_store import ModelStore
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from core.editing.document import Document, UndoHistory


class ScanProcessor(QObject):
    def __init__(
        self,
        jobs: JobScheduler,
        error_reporter: ErrorReporter,
        scan_store: ScanStore,
        model_store: ModelStore,
    ) -> None:
        super().__init__()
        self._jobs = jobs
        self._error_reporter = error_reporter
        self._scan_store = scan_store
        self._model_store = model_store
        scan_store.scan_added.connect(self._load_scan)
        scan_store.scan_removed.connect(self._discard_analysis_job)
        model_store.model_changing.connect(self._clear_invalid_analyses)
        model_store.model_activated.connect(self._update_all_scans)

    def rebuild_render_buffers(self, item: ScanItem) -> None:
        """Build the render buffers of the document's mesh in the background, then analyze it."""

        def on_success(scan: scans.RenderableScan) -> None:
            item.scan = scan
            self.analyze_scan(item)

        self._reset_analysis(item)
        build_buffers = partial(scans.build_renderable_scan, item.document.mesh)
        self._jobs.submit_function("files", build_buffers, on_success, key=(item, "render buffers"))

    def analyze_scan(self, item: ScanItem) -> None:
        """Register and reconstruct `item` in the background, if it and a model are loaded."""
        if item not in self._scan_store.items:
            return
        self._reset_analysis(item)
        model = self._model_store.model
        has_current_buffers = item.scan and item.scan.mesh is item.document.mesh
        if has_current_buffers and (model or self._model_store.is_starter_deferred):
            self._jobs.submit_generator(
                "faces",
                scans.analyze_scan(item.photo_registration or item.document, item.name, model),
                on_success=partial(self._store_analysis, item),
                on_error=partial(self._store_analysis, item, None),
                key=(item, "analysis"),
            )
        # Emitted last, so that the worker process runs while the views draw the scan.
        self._scan_store.scan_updated.emit(item)

    def _load_scan(self, item: ScanItem) -> None:
        def on_success(scan: scans.RenderableScan) -> None:
            item.scan = scan
            item.history = UndoHistory(Document(scan.mesh))
            self.analyze_scan(item)

        def on_error(message: str) -> None:
            self._error_reporter.report_error(message)
            if item.path:
                self._scan_store.remove_scan(item)

        if item.history:
            self.rebuild_render_buffers(item)
        elif not item.is_photograph:
            self._jobs.submit_generator(
                "files", scans.read_scan(item.path, item.name), on_success, on_error
            )

    def _store_analysis(
        self, item: ScanItem, analysis: scans.ScanAnalysis | None, error_message: str = ""
    ) -> None:
        item.set_analysis(analysis, error_message)
        self._scan_store.scan_updated.emit(item)
        self._model_store.open_deferred_starter()

    def _discard_analysis_job(self, item: ScanItem) -> None:
        self._jobs.discard_jobs((item, "analysis"))

    def _reset_analysis(self, item: ScanItem) -> None:
        self._discard_analysis_job(item)
        item.analysis = None
        item.error_message = ""

    def _clear_invalid_analyses(self, invalidates_codes: bool) -> None:
        if invalidates_codes:
            for item in self._scan_store.items:
                item.analysis = None

    def _update_all_scans(self, invalidates_codes: bool) -> None:
        for item in self._scan_store.items:
            if invalidates_codes:
                self.analyze_scan(item)
            else:
                self._scan_store.scan_updated.emit(item)
