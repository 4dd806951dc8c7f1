"""State of the Analyze workspace: the faces, the model to test, and its result.

A change of the source or of `config` drops the results that depend on it and computes them again,
so a result never appears beside options that did not produce it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal

from app.jobs.scheduler import Job, JobScheduler
from app.state.dataset_store import DatasetStore
from app.state.error_reporter import ErrorReporter
from app.state.observable import Observable
from app.state.preferences import get_cache_directory
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from app.workspaces.analyze import jobs as analyze_jobs
from app.workspaces.analyze.columns import (
    SIZE_COLUMN,
    create_filter_labels,
    list_testable_columns,
    select_default_column,
)
from core.datasets.dataset import Dataset, is_dataset
from core.morphometrics.statistics.config import AnalysisConfig
from core.progress import ProgressGenerator
from core.registration.version import REGISTRATION_VERSION

if TYPE_CHECKING:
    from core.datasets.columns import Column
    from core.morphometrics.statistics.analysis import GroupAnalysis
    from core.morphometrics.statistics.sample import ShapeSample


def get_dataset_directory(scan_directory: Path) -> Path:
    """Return the directory of the dataset that the workspace makes from `scan_directory`."""
    return Path(f"{scan_directory.resolve()} dataset")


class AnalyzeState(QObject):
    changed = Signal()
    """Emitted when the source, `config` or a result changes, and when a job starts or ends."""

    def __init__(
        self,
        jobs: JobScheduler,
        error_reporter: ErrorReporter,
        dataset_store: DatasetStore,
        scan_store: ScanStore,
    ) -> None:
        super().__init__()
        self.jobs = jobs
        self.error_reporter = error_reporter
        self.dataset_store = dataset_store
        self.scan_store = scan_store
        self.scan_directory: Path | None = None
        """The raw scans that have been chosen, until their dataset is complete."""
        self.source: Dataset | Path | None = None
        """A dataset, or the path of a TPS file."""
        self.table_path: Path | None = None
        """None selects the table that the dataset was made with."""
        self.config = AnalysisConfig()
        self.sample: ShapeSample | None = None
        self.analysis: GroupAnalysis | None = None
        self.columns: dict[str, Column] = {}
        """The columns of `source`, including the scans that `config` leaves out of `sample`."""
        self.error_message = ""
        """Why `sample` or `analysis` could not be computed."""
        self.selected_row: Observable[int | None] = Observable(None)
        self._job: Job | None = None
        self._source_path: Path | None = None
        self._observed_dataset: Dataset | None = None
        self._is_active = False
        dataset_store.changed.connect(self._follow_dataset)
        jobs.changed.connect(self._poll_job)

    @property
    def job(self) -> Job | None:
        """The running job that the result waits for."""
        return self._job or (None if isinstance(self.source, Path) else self.dataset_store.job)

    @property
    def can_open_source(self) -> bool:
        """False while scans are being registered, because the dataset store runs one job."""
        return self.dataset_store.job is None

    @property
    def source_path(self) -> Path | None:
        return self.source.directory if isinstance(self.source, Dataset) else self.source

    @property
    def selected_scan(self) -> ScanItem | None:
        """The open scan of `selected_row`."""
        path = self._get_selected_path()
        return next((item for item in self.scan_store.items if path and item.path == path), None)

    def set_active(self, is_active: bool) -> None:
        """While inactive, changes of the open dataset start no computation."""
        self._is_active = is_active
        self._follow_dataset()

    def open_source(self, path: Path, table_path: Path | None = None) -> None:
        """Open a dataset, a directory of raw scans or a TPS file."""
        self._set_source(None)
        self._observed_dataset = self.dataset_store.dataset
        self.scan_directory = None
        self.table_path = table_path
        if not path.is_dir():
            self._set_source(path)
        elif is_dataset(path):
            self._select_source_path(path)
            self._observed_dataset = None
            self.dataset_store.open_dataset(path)
        else:
            self.scan_directory = path
            if table_path:
                self.prepare_scans()
            else:
                find_table = partial(analyze_jobs.find_table, path, get_dataset_directory(path))
                self._job = self.jobs.submit_function(
                    "analysis", find_table, self._on_table_found, key=self
                )
        self.changed.emit()

    def open_example(self) -> None:
        directory = get_cache_directory() / f"example-{REGISTRATION_VERSION}" / "synthetic people"
        self._submit_job(analyze_jobs.create_example_dataset(directory), self.open_source)

    def set_table(self, table_path: Path) -> None:
        self.table_path = table_path
        self.reload_source()

    def reload_source(self) -> None:
        """Read the table and the faces again, and register the scans that are still pending."""
        if self.scan_directory:
            self.prepare_scans()
        else:
            self._set_source(self.source)

    def prepare_scans(self) -> None:
        """Register `scan_directory`. Without `table_path`, the file names give the subjects."""
        assert self.scan_directory
        dataset_directory = get_dataset_directory(self.scan_directory)
        self.dataset_store.prepare_dataset(self.scan_directory, dataset_directory, self.table_path)

    def update_config(self, **overrides: Any) -> None:
        config = replace(self.config, **overrides)
        if config.by != self.config.by:
            covariates = tuple(name for name in config.covariates if name != config.by)
            config = replace(config, covariates=covariates, baseline="", categorical=())
        if config.filters != self.config.filters:
            config = replace(config, baseline="")
        if config == self.config:
            return
        if config.sample_config != self.config.sample_config:
            self._clear_sample()
        self.config = config
        self.compute_results()

    def compute_results(self) -> None:
        """Compute `columns` and `sample` if they are missing, and then `analysis`."""
        self.jobs.discard_jobs(self)
        self._job = None
        self.analysis = None
        self.error_message = ""
        if self.source and not self.columns:
            self._submit_job(
                analyze_jobs.load_columns(self.source, self.table_path), self._on_columns_loaded
            )
        elif self.source and not self.sample:
            generator = analyze_jobs.load_sample(self.source, self.config, self.table_path)
            self._submit_job(generator, self._on_sample_loaded)
        elif self.sample and self.config.by:
            self._submit_job(
                analyze_jobs.analyze_sample(self.sample, self.config), self._set_analysis
            )
        else:
            self.changed.emit()

    def cancel_job(self) -> None:
        if self._job:
            self.jobs.discard_jobs(self)
        else:
            self.dataset_store.cancel_job()

    def open_scan(self, row_index: int) -> None:
        """Select row `row_index` of `sample`, and open its scan if it has a file."""
        self.selected_row.set_value(row_index)
        if item := self.selected_scan:
            self.scan_store.select_scan(item)
        elif path := self._get_selected_path():
            self.scan_store.open_scans([path])

    def _get_selected_path(self) -> Path | None:
        row_index = self.selected_row.value
        return self.sample.paths[row_index] if self.sample and row_index is not None else None

    def _follow_dataset(self) -> None:
        """Analyze the open dataset whenever its faces change, but not while it is prepared."""
        if not self._is_active:
            return
        dataset = None if self.dataset_store.job else self.dataset_store.dataset
        previous = self._observed_dataset
        self._observed_dataset = dataset
        if _get_dataset_key(dataset) == _get_dataset_key(previous):
            self.changed.emit()
            return
        if dataset:
            directory = self.scan_directory
            expected_path = get_dataset_directory(directory) if directory else self._source_path
            if dataset.directory != expected_path or _is_own_table(dataset, self.table_path):
                self.table_path = None
            self.scan_directory = None
        self._set_source(dataset)

    def _set_source(self, source: Dataset | Path | None) -> None:
        self.source = source
        self.columns = {}
        if path := self.source_path:
            self._select_source_path(path)
        self._clear_sample()
        self.compute_results()

    def _select_source_path(self, path: Path) -> None:
        """Reset the options, unless `path` is the previous source with new content."""
        if path != self._source_path:
            self.config = AnalysisConfig()
        self._source_path = path

    def _clear_sample(self) -> None:
        self.sample = None
        self.analysis = None
        self.selected_row.set_value(None)

    def _on_table_found(self, table_path: Path | None) -> None:
        self._job = None
        if table_path:
            self.set_table(table_path)
        self.changed.emit()

    def _on_columns_loaded(self, columns: dict[str, "Column"]) -> None:
        """Keep the options of `config` that still apply, since the table may have changed."""
        self.columns = columns
        config = self.config
        names = [*list_testable_columns(columns), SIZE_COLUMN]
        if config.by not in names:
            config = replace(config, by=select_default_column(columns), categorical=())
        self.config = replace(
            config,
            covariates=tuple(
                name for name in config.covariates if name in names and name != config.by
            ),
            filters=config.filters if config.filters in create_filter_labels(columns) else (),
            baseline=config.baseline if _has_value(columns, config.by, config.baseline) else "",
        )
        self.compute_results()

    def _on_sample_loaded(self, sample: "ShapeSample") -> None:
        self.sample = sample
        self.compute_results()

    def _set_analysis(self, analysis: "GroupAnalysis") -> None:
        self.analysis = analysis

    def _report_error(self, message: str) -> None:
        if self.source:
            self.error_message = message
        else:
            self.error_reporter.report_error(message)

    def _submit_job(
        self, generator: ProgressGenerator[Any], on_success: Callable[[Any], object]
    ) -> None:
        self._job = self.jobs.submit_generator(
            "analysis", generator, on_success, self._report_error, key=self
        )
        self.changed.emit()

    def _poll_job(self) -> None:
        if self._job and self._job not in self.jobs.active_jobs:
            self._job = None
            self.changed.emit()


def _get_dataset_key(dataset: Dataset | None) -> object:
    return dataset and (dataset.directory, dataset.entries, dataset.attributes)


def _is_own_table(dataset: Dataset, table_path: Path | None) -> bool:
    """As an additional table, a dataset's own would undo the subjects corrected in Data."""
    config = dataset.preprocessing
    return bool(config and table_path and config.table == str(table_path.resolve()))


def _has_value(columns: dict[str, "Column"], name: str, value: str) -> bool:
    return name in columns and value in columns[name].categories
