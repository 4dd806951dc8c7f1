"""The stores of one window, connected to each other."""

from app.jobs import scans
from app.jobs.scheduler import JobScheduler
from app.state.dataset_store import DatasetStore
from app.state.error_reporter import ErrorReporter
from app.state.head_store import HeadStore
from app.state.model_store import ModelStore
from app.state.observable import Observable
from app.state.photograph_loader import PhotographLoader
from app.state.run_store import RunStore
from app.state.scan_editor import ScanEditor
from app.state.scan_processor import ScanProcessor
from app.state.scan_store import ScanStore
from core.editing.keyframe import Keyframe


class Session:
    """Only the window and the workspace registry use this. Other classes take single stores."""

    def __init__(self, jobs: JobScheduler) -> None:
        self.jobs = jobs
        self.error_reporter = ErrorReporter()
        self.scan_store = ScanStore(self.error_reporter)
        self.model_store = ModelStore(jobs, self.error_reporter)
        self.head_store = HeadStore(jobs)
        self.dataset_store = DatasetStore(jobs, self.error_reporter)
        self.run_store = RunStore(jobs, self.error_reporter)
        self.keyframes: Observable[tuple[Keyframe, ...]] = Observable(())
        processor = ScanProcessor(jobs, self.error_reporter, self.scan_store, self.model_store)
        self.scan_editor = ScanEditor(jobs, self.error_reporter, self.scan_store, processor)
        self.photograph_loader = PhotographLoader(
            jobs, self.error_reporter, self.scan_store, processor
        )
        self.scan_store.scan_removed.connect(self.head_store.discard_blend)
        jobs.job_failed.connect(self.error_reporter.report_error)
        jobs.submit_function("views", scans.preload_libraries)
