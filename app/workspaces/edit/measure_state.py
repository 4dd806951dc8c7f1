"""The standard measurements of the selected scan, and the definitions and reference they use."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.jobs import anthropometry
from app.jobs.anthropometry import MeasureRequest, MeasureResult, MeasureSettings, RegisteredScan
from app.state.preferences import get_preferences
from app.state.scan_item import ScanItem
from app.workspaces.edit.tool import ToolContext
from core.mesh.mesh import is_marked

PREFERENCE_KEYS = ("measure/definitions", "measure/reference")
GENERATED_MESSAGE = "The surface is a model's output, so it has no standard measurements."


class MeasureState(QObject):
    changed = Signal()

    def __init__(self, context: ToolContext) -> None:
        super().__init__()
        self._context = context
        self.settings: MeasureSettings | None = None
        self.result: MeasureResult | None = None
        """Of the current registration. It lags behind other edits until their job ends."""
        self.error_message = ""
        self._request: MeasureRequest | None = None
        context.scan_store.selection_changed.connect(self._clear_result)
        path_names = [get_preferences().value(key) for key in PREFERENCE_KEYS]
        self.load_settings(*(Path(str(name)) if name else None for name in path_names))

    def load_settings(self, definitions_path: Path | None, reference_path: Path | None) -> None:
        """Load both in the background, and keep them for later launches if that succeeds."""

        def on_success(settings: MeasureSettings) -> None:
            self.settings = settings
            for key, path in zip(PREFERENCE_KEYS, (definitions_path, reference_path), strict=True):
                get_preferences().setValue(key, str(path.absolute()) if path else "")
            self.changed.emit()

        def on_error(message: str) -> None:
            self._context.error_reporter.report_error(message)
            if not self.settings and (definitions_path or reference_path):
                self.load_settings(definitions_path if reference_path else None, None)

        generator = anthropometry.load_settings(definitions_path, reference_path)
        self._context.jobs.submit_generator(
            "measurements", generator, on_success, on_error, key=(self, "settings")
        )

    def create_request(self, item: ScanItem) -> MeasureRequest | None:
        """Return None until `item` is registered, and for a surface that is not a scan."""
        registration = item.registration
        if not (self.settings and registration) or item.is_photograph or _is_generated(item):
            return None
        if self._request and self._request.scan.registration is registration:
            scan = self._request.scan
        else:
            scan = RegisteredScan(item.name, item.document.mesh, registration)
        return MeasureRequest(scan, item.document, self.settings)

    def describe_missing_result(self, item: ScanItem) -> str:
        if item.history and _is_generated(item):
            return GENERATED_MESSAGE
        return item.error_message or self.error_message

    def update_result(self, item: ScanItem) -> None:
        """Measure `item` in the background, unless the last request had the same inputs."""
        request = self.create_request(item)
        previous = self._request
        if request and previous and _list_inputs(request) == _list_inputs(previous):
            return
        self._request = request
        self.error_message = ""
        if not (request and previous and request.scan is previous.scan):
            self.result = None
        self._context.jobs.discard_jobs((self, "measure"))
        if request:
            self._context.jobs.submit_generator(
                "measurements",
                anthropometry.measure_for_display(request),
                self._store_result,
                lambda message: self._store_result(None, message),
                key=(self, "measure"),
            )

    def _clear_result(self) -> None:
        """Release the previous scan, unless the newly selected one is already being measured."""
        item = self._context.scan_store.selected
        if self._request and not (item and item.registration is self._request.scan.registration):
            self._context.jobs.discard_jobs((self, "measure"))
            self._request = None
            self.result = None

    def _store_result(self, result: MeasureResult | None, error_message: str = "") -> None:
        self.result = result
        self.error_message = error_message
        self.changed.emit()


def _is_generated(item: ScanItem) -> bool:
    return is_marked(item.document.mesh, "generated")


def _list_inputs(request: MeasureRequest) -> list[object]:
    document = request.document
    overrides = {name: point.tobytes() for name, point in document.landmark_overrides.items()}
    return [
        request.scan,
        request.settings,
        overrides,
        document.measurement_names,
        document.age,
        document.sex,
    ]
