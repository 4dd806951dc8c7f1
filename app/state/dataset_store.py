"""The open dataset of the Data workspace, or the scan directory that is being imported."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QCoreApplication, QFileSystemWatcher, QObject, Signal

from app.jobs import datasets
from app.jobs.scheduler import Job, JobScheduler
from app.state.error_reporter import ErrorReporter
from app.state.observable import Observable
from core.datasets.dataset import Dataset, Entry, is_dataset, open_dataset, update_manifest
from core.errors import get_user_message
from core.mesh.mesh import Points
from core.progress import ProgressGenerator

if TYPE_CHECKING:
    from core.datasets.scan_discovery import DiscoveredScans

REVIEW_ORDER = ("failed", "review", "ok", "waiting", "missing")


def get_review_sort_key(entry: Entry) -> tuple[bool, int, float]:
    """Return a key that is least for the entry that most needs a review."""
    return entry.excluded, REVIEW_ORDER.index(entry.status), -entry.review_score


class DatasetStore(QObject):
    changed = Signal()

    def __init__(self, jobs: JobScheduler, error_reporter: ErrorReporter) -> None:
        super().__init__()
        self.jobs = jobs
        self.error_reporter = error_reporter
        self.source_directory: Path | None = None
        self.entries: list[Entry] = []
        self.dataset: Dataset | None = None
        """None between `import_directory` and `create_dataset`."""
        self.discovery: DiscoveredScans | None = None
        """The result of `import_directory`. None once `dataset` is set."""
        self.job: Job | None = None
        self.selected_key = Observable("")
        """The `Entry.key` of the selected entry."""
        self.is_registered = Observable(False)
        self.registration_method = Observable("basis")
        self.split = Observable("85/15")
        self.template_path: Observable[Path | None] = Observable(None)
        self._discovery_options: dict[str, str | Path | None] = {}
        self._manifest_mtime_ns = 0
        # Any thread's garbage collection may destroy this store, and Qt crashes unless a watcher
        # is destroyed on its own thread.
        self._directory_watcher = QFileSystemWatcher(QCoreApplication.instance())
        self.destroyed.connect(self._directory_watcher.deleteLater)
        self._directory_watcher.directoryChanged.connect(self._reload_if_modified)
        jobs.changed.connect(self._poll_job)

    @property
    def selected_entry(self) -> Entry | None:
        return next((entry for entry in self.entries if entry.key == self.selected_key.value), None)

    def import_directory(
        self, directory: Path, pattern: str | None = None, table: Path | None = None
    ) -> None:
        """List the scans in `directory`, with metadata from the file name `pattern` or `table`."""

        def on_success(discovery: "DiscoveredScans") -> None:
            self.source_directory = directory
            self.discovery = discovery
            self.entries = discovery.entries
            self.dataset = None
            self._discovery_options = {"pattern": pattern, "table": table}
            self._select_worst_entry()

        self._submit_job(datasets.discover_scans(directory, pattern, table), on_success)

    def open_dataset(self, directory: Path) -> None:
        """Open the dataset in `directory`, and select the entry that most needs a review."""
        self._try_load_dataset(lambda: open_dataset(directory), self._start_review)

    def open_if_dataset(self, paths: list[Path]) -> bool:
        """If `paths` is a single dataset directory, open it and return True."""
        if len(paths) != 1 or not is_dataset(paths[0]):
            return False
        self.open_dataset(paths[0])
        return True

    def create_dataset(self, output_directory: Path) -> None:
        """Create a dataset of `entries` in `output_directory`, then process its scans."""

        def on_success(dataset: Dataset) -> None:
            self._set_dataset(dataset)
            self._submit_job(datasets.process_pending_scans(dataset.directory), self._start_review)

        assert self.source_directory
        assert self.discovery
        generator = datasets.create_dataset(
            output_directory,
            self.source_directory,
            replace(self.discovery, entries=self.entries),
            registered=self.is_registered.value,
            method=self.registration_method.value,
            template=self.template_path.value,
            split=self.split.value,
            **self._discovery_options,
        )
        self._submit_job(generator, on_success)

    def prepare_dataset(self, source: Path, output_directory: Path, table: Path | None) -> None:
        """Create or update the dataset of the scans in `source`, and open it when complete."""
        self.dataset = None
        self.discovery = None
        self.source_directory = None
        self.entries = []
        generator = datasets.prepare_dataset(source, output_directory, table)
        self._submit_job(generator, self._start_review)

    def refresh_dataset(self) -> None:
        """Process the pending, new and modified scans of the source directory."""
        assert self.dataset
        self._submit_job(datasets.refresh_dataset(self.dataset.directory), self._start_review)

    def cancel_job(self) -> None:
        if self.job:
            self.jobs.cancel_job(self.job)

    def update_entry(self, key: str, **overrides: Any) -> None:
        """Set the fields in `overrides` on entry `key`, and save the manifest if there is one."""

        def apply_overrides(entries: list[Entry]) -> list[Entry]:
            return [replace(entry, **overrides) if entry.key == key else entry for entry in entries]

        def update_entries(dataset: Dataset) -> Dataset:
            return replace(dataset, entries=apply_overrides(dataset.entries))

        if self.dataset is None:
            self.entries = apply_overrides(self.entries)
            # A manually entered subject resolves the ambiguity of the file names.
            if self.discovery and "subject" in overrides:
                self.discovery = replace(self.discovery, ambiguity=None)
            self.changed.emit()
        else:
            directory = self.dataset.directory
            self._try_load_dataset(
                lambda: update_manifest(directory, update_entries), self._set_dataset
            )

    def reregister_scan(self, key: str, landmarks: Points) -> None:
        """Register the scan of entry `key` again, constrained by `landmarks`."""
        assert self.dataset
        self.update_entry(key, landmarks=Entry.serialize_landmarks(landmarks), excluded=False)
        generator = datasets.process_pending_scans(self.dataset.directory, entry_key=key)
        self._submit_job(generator, self._set_dataset)

    def _start_review(self, dataset: Dataset) -> None:
        self._set_dataset(dataset)
        self._select_worst_entry()

    def _select_worst_entry(self) -> None:
        if self.entries:
            self.selected_key.set_value(min(self.entries, key=get_review_sort_key).key)

    def _set_dataset(self, dataset: Dataset) -> None:
        watched_paths = self._directory_watcher.directories()
        if watched_paths != [str(dataset.directory)]:
            for path in watched_paths:
                self._directory_watcher.removePath(path)
            self._directory_watcher.addPath(str(dataset.directory))
        self.dataset = dataset
        self.entries = dataset.entries
        self.discovery = None
        self.source_directory = (
            Path(dataset.preprocessing.source) if dataset.preprocessing else None
        )

    def _try_load_dataset(
        self, load_dataset: Callable[[], Dataset], on_success: Callable[[Dataset], None]
    ) -> None:
        """Pass the result of `load_dataset` to `on_success`. Report user errors; raise others."""
        try:
            on_success(load_dataset())
        except Exception as error:
            if (message := get_user_message(error)) is None:
                raise
            self.error_reporter.report_error(message)
        self.changed.emit()

    def _submit_job(
        self, generator: ProgressGenerator[Any], on_success: Callable[[Any], None]
    ) -> None:
        self.job = self.jobs.submit_generator("datasets", generator, on_success)
        self.changed.emit()

    def _poll_job(self) -> None:
        """Reload the manifest during `job` too, since network drives send no notifications."""
        if self.job is None:
            return
        if self.job not in self.jobs.active_jobs:
            self.job = None
            self._manifest_mtime_ns = 0  # Two saves may have the same modification time.
            self.changed.emit()
        self._reload_if_modified()

    def _reload_if_modified(self) -> None:
        """Reload the manifest if a job or another process has saved it."""
        if self.dataset and (manifest_path := self.dataset.directory / "dataset.json").exists():
            previous_mtime_ns = self._manifest_mtime_ns
            self._manifest_mtime_ns = manifest_path.stat().st_mtime_ns
            if previous_mtime_ns != self._manifest_mtime_ns:
                load_dataset = partial(open_dataset, manifest_path.parent)
                self._try_load_dataset(load_dataset, self._set_dataset)
