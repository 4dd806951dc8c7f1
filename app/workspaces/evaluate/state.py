"""State of the Evaluate workspace: the selection methods, the metric options and the result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from app.jobs.scheduler import Job, JobScheduler
from app.state.error_reporter import ErrorReporter
from app.state.observable import Observable
from app.state.preferences import get_cache_directory
from app.state.run_store import RunStore, TrainedModel
from app.state.scan_store import ScanStore
from app.workspaces.evaluate import jobs as evaluate_jobs
from app.workspaces.evaluate.registration_state import RegistrationComparisonState
from core.datasets.dataset import Dataset
from core.evaluation.comparison import ComparisonSummary, MetricOptions
from core.evaluation.config import (
    DEFAULT_SAMPLE_COUNT,
    CrossValidationConfig,
    EvaluationConfig,
    needs_surface_errors,
)
from core.evaluation.figure_options import FigureOptions
from core.models.paths import (
    PRETRAINED_MODEL_DIRECTORY,
    PRETRAINED_RAWSCAN_DIRECTORY,
    get_model_name,
    read_task_and_method,
)
from core.parallel.subprocess_task import run_in_subprocess
from core.registration.version import REGISTRATION_VERSION
from core.tasks.command_text import format_cross_validate_command, format_evaluate_command
from core.training.methods import get_methods

if TYPE_CHECKING:
    from core.evaluation.evaluator import EvaluationResult, PairPredictions

REGISTER_TASK = "register"
"""The pseudo-task that compares registration methods, listed with the model tasks."""


@dataclass(eq=False)
class MethodEntry:
    name: str
    directory: Path
    task: str | None
    """None for an external tool's meshes, which are listed for every model task."""
    is_selected: bool = True


def _get_built_in_dataset_directory(task: str) -> Path:
    name = "built-in-pairs" if task == "enhance" else "built-in"
    return get_cache_directory() / f"{name}-{REGISTRATION_VERSION}"


class EvaluateState(QObject):
    changed = Signal()
    """Emitted when the task or the method list changes, and when a job starts or ends."""
    summary_changed = Signal()
    case_changed = Signal()

    def __init__(
        self,
        jobs: JobScheduler,
        error_reporter: ErrorReporter,
        scan_store: ScanStore,
        run_store: RunStore,
    ) -> None:
        super().__init__()
        self.jobs = jobs
        self.error_reporter = error_reporter
        self.task = Observable("represent")
        self.includes_generation = Observable(False)
        self.includes_surface_distances = Observable(False)
        self.metric = Observable("")
        """An empty string selects the result's default metric."""
        self.aggregation = Observable("vertices")
        self.cut_off = Observable(0.0)
        """0 derives the cut-off from the result."""
        self.job: Job | None = None
        self.legend: Observable[dict[str, str]] = Observable({})
        """The user's text for each method name. An empty text keeps the name."""
        self.figure_width = Observable(str(FigureOptions.width))
        self.format_command: Callable[[ComparisonSummary], str] = lambda _: ""
        """Returns the command line that reproduces a summary of `result`."""
        self.result: EvaluationResult | None = None
        self.summary: ComparisonSummary | None = None
        self.case_selection: Observable[tuple[int, int, int] | None] = Observable(None)
        """The pair index and the two method indices that `CaseComparisonView` shows."""
        self.case: PairPredictions | None = None
        self._methods = [
            MethodEntry("starter", PRETRAINED_MODEL_DIRECTORY / task, task)
            for task in ("represent", "enhance", "expression")
        ]
        self._methods.append(
            MethodEntry("rawscan", PRETRAINED_RAWSCAN_DIRECTORY, "represent", is_selected=False)
        )
        self.registration_state = RegistrationComparisonState(jobs, error_reporter)
        self.registration_state.changed.connect(self.changed)
        self.task.changed.connect(self.changed)
        self.metric.changed.connect(partial(self.cut_off.set_value, 0.0))
        for observable in (
            self.metric,
            self.aggregation,
            self.cut_off,
            self.legend,
            self.figure_width,
        ):
            observable.changed.connect(self._update_summary)
        self.case_selection.changed.connect(self._request_case)
        scan_store.selection_changed.connect(partial(self.case_selection.set_value, None))
        run_store.model_trained.connect(self._add_trained_model)
        for model in run_store.trained_models:
            self._add_trained_model(model)

    @property
    def methods(self) -> list[MethodEntry]:
        tasks = (REGISTER_TASK,) if self.task.value == REGISTER_TASK else (None, self.task.value)
        return [method for method in self._methods if method.task in tasks]

    def add_model(self, directory: Path) -> None:
        def on_success(task_and_method: tuple[str, str]) -> None:
            task, method = task_and_method
            self._add_trained_model(TrainedModel(directory, task, method))

        self.jobs.submit_function("views", partial(read_task_and_method, directory), on_success)

    def add_meshes(self, directory: Path) -> None:
        self._methods.append(MethodEntry(directory.name.replace("=", " "), directory, None))
        self.changed.emit()

    def start_evaluation(self, dataset: Dataset | None) -> None:
        """Evaluate the selected methods on `dataset`, or on the built-in test set if it is None."""
        task = self.task.value
        selected_methods = [method for method in self.methods if method.is_selected]
        if task == REGISTER_TASK:
            self.registration_state.start_comparison(
                [method.directory for method in selected_methods]
            )
            return
        dataset_directory = dataset.directory if dataset else _get_built_in_dataset_directory(task)
        includes_generation = self.includes_generation.value and task == "represent"
        config = EvaluationConfig(
            dataset_directory,
            model_directories=tuple(method.directory for method in selected_methods if method.task),
            external_results=tuple(
                (method.name, method.directory) for method in selected_methods if not method.task
            ),
            task=task,
            sample_count=DEFAULT_SAMPLE_COUNT if includes_generation else 0,
            include_surface_errors=self.includes_surface_distances.value,
        )

        def on_success(result: "EvaluationResult") -> None:
            self._show_result(result, partial(format_evaluate_command, config))

        generator = evaluate_jobs.run_evaluation(config, use_built_in_dataset=not dataset)
        self.job = self.jobs.submit_generator("evaluation", generator, on_success, self._show_error)
        self.changed.emit()

    def start_cross_validation(self, dataset: Dataset, fold_count: int, minutes: float) -> None:
        """Cross-validate the task's default run, or resume that. `minutes` of 0 sets no limit."""
        time_limit = {"minutes": minutes} if minutes else {}
        config = CrossValidationConfig(
            dataset.directory,
            fold_count,
            overrides={"task": self.task.value, **time_limit},
            include_surface_errors=self.includes_surface_distances.value,
        )

        def on_success(directory_and_result: "tuple[Path, EvaluationResult]") -> None:
            directory, result = directory_and_result
            self._show_result(
                result, partial(format_cross_validate_command, config, output_directory=directory)
            )

        generator = run_in_subprocess(evaluate_jobs.cross_validate, config)
        self.job = self.jobs.submit_generator("evaluation", generator, on_success, self._show_error)
        self.changed.emit()

    def cancel_evaluation(self) -> None:
        self.registration_state.cancel_comparison()
        if self.job:
            self.jobs.cancel_job(self.job)
            self.job = None
            self.changed.emit()

    def open_case(self, pair_index: int, method_index: int) -> None:
        """Compare method `method_index` with the next that is no starting point, on that pair."""
        assert self.summary
        indices = [
            index for index, score in enumerate(self.summary.scores) if not score.trained_name
        ]
        next_method_index = next((index for index in indices if index > method_index), 0)
        # Reset first, so that selecting the same case again emits `changed`.
        self.case_selection.set_value(None)
        self.case_selection.set_value((pair_index, method_index, next_method_index))

    def _show_result(
        self, result: "EvaluationResult", format_command: Callable[[ComparisonSummary], str]
    ) -> None:
        self.job = None
        self.case_selection.set_value(None)
        self.result = None  # so that resetting the options does not summarize the old result
        self.metric.set_value("")
        self.cut_off.set_value(0.0)
        self.format_command = format_command
        self.result = result
        self._update_summary()
        self.changed.emit()

    def _show_error(self, message: str) -> None:
        self.job = None
        self.error_reporter.report_error(message)
        self.changed.emit()

    def _add_trained_model(self, model: TrainedModel) -> None:
        directory = model.directory
        method_spec = get_methods().get(model.method)
        can_register = method_spec is not None and method_spec.learns_from_raw_scans
        if all(method.directory != directory for method in self._methods):
            self._methods.append(MethodEntry(get_model_name(directory), directory, model.task))
            if can_register:
                self._methods.append(
                    MethodEntry(get_model_name(directory), directory, REGISTER_TASK)
                )
        if not (can_register and self.task.value == REGISTER_TASK):
            self.task.set_value(model.task)
        self.changed.emit()

    def _update_summary(self) -> None:
        if self.result:
            options = MetricOptions(
                self.metric.value or None, self.aggregation.value, self.cut_off.value or None
            )
            comparison = self.result.comparison
            legend = {
                score.name: text
                for score in comparison.scores
                if (text := self.legend.value.get(score.name))
            }
            figure_options = FigureOptions(legend, self.figure_width.value)
            self.summary = ComparisonSummary(comparison, options, figure_options)
            self.summary_changed.emit()

    def _request_case(self) -> None:
        selection = self.case_selection.value
        result = self.result
        self.jobs.discard_jobs(self)
        self.case = None
        self.case_changed.emit()
        if not selection or not result or not self.summary:
            return

        def on_success(case: "PairPredictions") -> None:
            self.case = case
            self.case_changed.emit()

        pair_index, *method_indices = selection
        use_surface_distance = (
            needs_surface_errors(self.summary.measure) or "mm" not in result.comparison.measures
        )
        predict_case = partial(
            result.predict_pair, pair_index, method_indices, use_surface_distance
        )
        self.jobs.submit_function("faces", predict_case, on_success, key=self)
