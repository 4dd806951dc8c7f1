"""The models in use, one per task."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QObject, Signal

from app.jobs import scans
from app.jobs.scheduler import JobScheduler
from app.state.error_reporter import ErrorReporter
from core.editing.project import SavedModel
from core.models.paths import get_model_name

if TYPE_CHECKING:
    from core.models.model import LatentModel, Model

TRANSLATION_TASKS = ("enhance", "expression")


@dataclass(frozen=True, eq=False)
class Translator:
    name: str
    model: "Model"


class ModelStore(QObject):
    model_changing = Signal(bool)
    """Precedes `model_changed`. The argument is True if existing latent codes are invalid."""
    model_changed = Signal()
    model_activated = Signal(bool)
    """Follows `model_changed`, whose slots have then dropped their codes. Same argument."""
    translators_changed = Signal()

    def __init__(self, jobs: JobScheduler, error_reporter: ErrorReporter) -> None:
        super().__init__()
        self._jobs = jobs
        self._error_reporter = error_reporter
        self.model: LatentModel | None = None
        """The model of the `represent` task."""
        self.model_name = ""
        self.translators: dict[str, Translator] = {}
        """By task. The starters are loaded on first use."""
        self.custom_models: dict[str, SavedModel] = {}
        """By task, the models in use that are not starters."""
        self.is_starter_deferred = False
        """True while only the worker process has loaded the starter, and analyzes scans with it."""
        self._is_model_requested = False

    def open_model(self, directory: Path, name: str = "") -> None:
        """Load the run or bundle in `directory`, and use it for its own task."""

        def on_success(result: "tuple[Model, dict[str, bytes]]") -> None:
            model, files = result
            display_name = name or get_model_name(directory)
            self.custom_models[model.task] = SavedModel(display_name, directory, files)
            self._set_model(model, display_name)
            self._fall_back_to_starter()

        def on_error(message: str) -> None:
            self._error_reporter.report_error(message)
            self._fall_back_to_starter()

        self._is_model_requested = True
        self._jobs.submit_generator(
            "faces", scans.open_model(directory, "represent"), on_success, on_error
        )

    def open_starter(self, task: str = "represent") -> None:
        """Load the pretrained model of `task`. It never replaces a translator."""

        def on_success(result: "tuple[Model, dict[str, bytes]]") -> None:
            model, _ = result
            if model.task not in self.translators:
                self._set_model(model, "starter")

        self._is_model_requested |= task == "represent"
        self._jobs.submit_generator("faces", scans.open_model(None, task), on_success)

    def defer_starter(self) -> None:
        """Postpone the starter until `open_deferred_starter`: torch would delay the first scan."""
        self.is_starter_deferred = True

    def open_deferred_starter(self) -> None:
        if self.is_starter_deferred and not self._is_model_requested:
            self.open_starter()

    def open_missing_translators(self) -> None:
        for task in TRANSLATION_TASKS:
            if task not in self.translators:
                self.open_starter(task)

    def replace_models(self, saved_models: list[SavedModel]) -> None:
        """Use `saved_models` for their tasks, and the starters for the other tasks."""
        had_translators = bool(self.translators)
        self.custom_models = {}
        self.translators = {}
        self.open_starter()
        for saved_model in saved_models:
            self.open_model(saved_model.directory, saved_model.name)
        if had_translators:
            self.open_missing_translators()

    def _fall_back_to_starter(self) -> None:
        if self.model is None:
            self.open_starter()

    def _set_model(self, model: "Model", name: str) -> None:
        if model.task != "represent":
            self.translators[model.task] = Translator(name, model)
            self.translators_changed.emit()
            return
        invalidates_codes = not self.is_starter_deferred or "represent" in self.custom_models
        self.model = cast("LatentModel", model)
        self.model_name = name
        self.is_starter_deferred = False
        self.model_changing.emit(invalidates_codes)
        self.model_changed.emit()
        self.model_activated.emit(invalidates_codes)
