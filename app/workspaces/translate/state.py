"""State of the Translate workspace: enhancement and expression settings for the selected scan."""

from PySide6.QtCore import QObject, Signal

from app.jobs.scheduler import JobScheduler
from app.state.error_reporter import ErrorReporter
from app.state.head_options import HeadOptions
from app.state.model_store import ModelStore
from app.state.observable import Observable
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from app.workspaces.translate import jobs as translate_jobs
from app.workspaces.translate.jobs import ExpressionSwap, TranslationSource
from core.mesh.mesh import Points


class TranslateState(QObject):
    translation_changed = Signal()

    def __init__(
        self,
        jobs: JobScheduler,
        error_reporter: ErrorReporter,
        scan_store: ScanStore,
        model_store: ModelStore,
    ) -> None:
        super().__init__()
        self.jobs = jobs
        self.error_reporter = error_reporter
        self.scan_store = scan_store
        self.model_store = model_store
        self.translation: TranslationSource | None = None
        self.strengths: Observable[dict[str, float]] = Observable({})
        self.is_enhanced = Observable(False)
        self.head_options = HeadOptions()
        self.show_colors = Observable(True)
        self.layout = Observable("beside")
        """`beside` (two viewports) or `wipe` (one split viewport)."""
        self.wipe_position = Observable(0.5)
        """The boundary between scan and result, from 0 (left edge) to 1 (right edge)."""
        self.expression_source: Observable[ScanItem | str] = Observable("own")
        """The base expression: `own`, `none`, or the open scan to transfer it from."""
        self.expression_source.changed.connect(self._request_translation)
        self._inputs: tuple[object, ...] = ()
        for signal in (
            scan_store.selection_changed,
            scan_store.scan_updated,
            scan_store.list_changed,
            model_store.translators_changed,
        ):
            signal.connect(self._request_translation)
        model_store.open_missing_translators()
        self._request_translation()

    @property
    def labels(self) -> list[str]:
        translator = self.model_store.translators.get("expression")
        return translator.model.labels if translator else []

    def compute_vertices(self) -> Points | None:
        if self.translation is None:
            return None
        strengths = {
            label: strength
            for label, strength in self.strengths.value.items()
            if label in self.labels
        }
        return self.translation.compute_vertices(
            strengths, enhanced=self.is_enhanced.value, raw_output=self.head_options.is_raw_output
        )

    def _request_translation(self, _item: ScanItem | None = None) -> None:
        """Recompute `translation` in the background if any of its inputs has changed."""
        item = self.scan_store.selected
        enhancer = self.model_store.translators.get("enhance")
        expression_translator = self.model_store.translators.get("expression")
        source = self.expression_source.value
        if isinstance(source, ScanItem) and source not in self.scan_store.items:
            self.expression_source.set_value("own")
            return
        source_analysis = source.analysis if isinstance(source, ScanItem) else None
        inputs = (
            source,
            source_analysis,
            item,
            item and item.scan,
            item and item.analysis,
            item and item.error_message,
            enhancer,
            expression_translator,
        )
        if inputs == self._inputs:
            return
        self.jobs.discard_jobs(self)
        self._inputs = inputs
        self.translation = None
        self.translation_changed.emit()
        if not (item and item.scan and item.analysis and enhancer and expression_translator):
            return
        if isinstance(source, ScanItem) and not source_analysis:
            return

        def on_success(result: TranslationSource) -> None:
            self.translation = result
            self.translation_changed.emit()

        def on_error(message: str) -> None:
            self.error_reporter.report_error(message)
            self.expression_source.set_value("own")

        registration = item.analysis.reconstruction.registration
        swap = None
        if source != "own":
            source_registration = (
                source_analysis.reconstruction.registration if source_analysis else None
            )
            swap = ExpressionSwap(self.model_store.model, source_registration)
        generator = translate_jobs.prepare_translation(
            item.document, registration, enhancer.model, expression_translator.model, swap
        )
        self.jobs.submit_generator("faces", generator, on_success, on_error, key=self)
