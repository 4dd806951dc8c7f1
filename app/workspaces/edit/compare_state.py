"""The state of the Compare tool: its settings, the scans that it compares and their differences."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal

from app.jobs import comparisons
from app.jobs.scheduler import JobScheduler
from app.state.scan_editor import ScanEditor
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from core.editing.comparison_settings import (
    DEFAULT_STABLE_REGION,
    WHOLE_FACE,
    ComparisonSettings,
    VertexIndices,
)
from core.errors import StudioError
from core.mesh.mesh import is_marked
from core.morphometrics.difference.comparison import Comparison, create_comparison
from core.morphometrics.difference.masks import NAMED_REGIONS
from core.morphometrics.difference.regions import create_painted_masks
from core.morphometrics.difference.result import (
    PAINTED_STABLE_REGION,
    STABLE_REGIONS,
    SurfaceDifference,
)
from core.morphometrics.difference.visit_times import parse_visit_times
from core.morphometrics.difference.visits import create_visit_series, number_repeated_names

if TYPE_CHECKING:
    from core.registration.result import Registration

MIRROR_IMAGE_NAME = "its mirror image"
WORKING_MESSAGE = "Working…"


@dataclass(frozen=True)
class _DifferenceKey:
    """The arguments of `comparisons.measure_surface_difference`."""

    before: "Registration"
    after: "Registration | None"
    stable_region: str = ""
    painted_indices: VertexIndices = ()


@dataclass(frozen=True)
class _ComparisonInputs:
    names: tuple[str, str]
    difference: SurfaceDifference
    settings: ComparisonSettings
    visit_names: list[str]
    time_texts: list[str]
    visit_differences: list[SurfaceDifference]


def _create_comparison(inputs: _ComparisonInputs) -> Comparison:
    series = None
    if inputs.visit_differences:
        template = inputs.difference.registration.template
        masks = create_painted_masks(inputs.settings.painted, template)
        series = create_visit_series(
            inputs.visit_names, inputs.time_texts, inputs.visit_differences, masks
        )
    return create_comparison(inputs.names, inputs.difference, inputs.settings, series)


class CompareState(QObject):
    """The selected scan is the earlier one, and its document holds the settings."""

    changed = Signal()
    """A background result has arrived."""

    def __init__(self, jobs: JobScheduler, scan_store: ScanStore, scan_editor: ScanEditor) -> None:
        super().__init__()
        self._jobs = jobs
        self._scan_store = scan_store
        self._scan_editor = scan_editor
        self._inherited_settings = ComparisonSettings()
        """For a scan without settings of its own, so that a fixed scale holds for every scan."""
        self._results: dict[_DifferenceKey, SurfaceDifference | str] = {}
        """A string is an error message, or WORKING_MESSAGE."""
        self._comparison_inputs: _ComparisonInputs | None = None
        self.comparison: Comparison | None = None
        """None until all of its inputs are ready."""

    @property
    def item(self) -> ScanItem:
        assert self._scan_store.selected
        return self._scan_store.selected

    @property
    def settings(self) -> ComparisonSettings:
        """The selected scan's settings, with defaults for regions that do not exist."""
        settings = self.item.document.comparison or self._inherited_settings
        if settings.stable_region not in (*STABLE_REGIONS, PAINTED_STABLE_REGION):
            settings = replace(settings, stable_region=DEFAULT_STABLE_REGION)
        if settings.measured_region not in (*NAMED_REGIONS, *settings.painted.measured):
            settings = replace(settings, measured_region=WHOLE_FACE)
        return settings

    @property
    def is_mirror_mode(self) -> bool:
        return self.settings.mode == "mirror"

    @property
    def later_item(self) -> ScanItem | None:
        """The scan that the settings name, or else the one after the selected scan."""
        candidates = self.list_candidate_scans()
        names = self.get_scan_names()
        matches = [item for item in candidates if names[item] == self.settings.later_scan_name]
        return next(iter(matches or candidates), None)

    @property
    def difference(self) -> SurfaceDifference | None:
        result = self._get_result(self._create_selected_key())
        return result if isinstance(result, SurfaceDifference) else None

    def update_settings(self, undo_name: str, **overrides: Any) -> None:
        settings = replace(self.settings, **overrides)
        if settings == self.settings:
            return
        self._inherited_settings = ComparisonSettings(
            mode=settings.mode,
            stable_region=settings.stable_region
            if settings.stable_region in STABLE_REGIONS
            else DEFAULT_STABLE_REGION,
            measured_region=settings.measured_region,
            color_scale_mm=settings.color_scale_mm,
        )
        document = replace(self.item.document, comparison=settings)
        self._scan_editor.record_edit(self.item, undo_name, document)

    def set_visit_time(self, item: ScanItem, text: str) -> None:
        if item.history and text.strip() != item.document.visit_time:
            document = replace(item.document, visit_time=text.strip())
            self._scan_editor.record_edit(item, "set time of visit", document)

    def list_candidate_scans(self) -> list[ScanItem]:
        """Return the other non-simulated scans, in cyclic order after the selected scan."""
        items = self._scan_store.items
        index = items.index(self.item)
        others = items[index + 1 :] + items[:index]
        return [item for item in others if not (item.is_simulated or item.is_photograph)]

    def get_scan_names(self) -> dict[ScanItem, str]:
        """Return a distinct name for each open scan."""
        items = self._scan_store.items
        return dict(zip(items, number_repeated_names([item.name for item in items]), strict=True))

    def format_scan_title(self, item: ScanItem) -> str:
        """Return the name of `item`, annotated if its surface is sculpted or generated."""
        flags = [
            flag
            for flag in ("sculpted", "generated")
            if item.history and is_marked(item.document.mesh, flag)
        ]
        name = self.get_scan_names()[item]
        return f"{name} ({', '.join(flags)})" if flags else name

    def format_counterpart_title(self) -> str:
        later_item = None if self.is_mirror_mode else self.later_item
        return self.format_scan_title(later_item) if later_item else MIRROR_IMAGE_NAME

    def list_visit_differences(self) -> list[SurfaceDifference]:
        """Return the differences to the later visits that are ready."""
        results = [self._get_result(self._create_key(item)) for item in self._list_visit_items()]
        return [result for result in results if isinstance(result, SurfaceDifference)]

    def get_status_message(self) -> str:
        """Return the reason why `difference` is None."""
        if self.is_mirror_mode or self.item.error_message:
            return self.item.error_message or str(self._get_result(self._create_selected_key()))
        if later_item := self.later_item:
            return later_item.error_message or str(self._get_result(self._create_key(later_item)))
        return "Open a second scan to compare with."

    def get_series_message(self) -> str:
        """Return why the visits cannot be plotted, or an empty string."""
        items = self._list_visit_items()
        if not items:
            return "Give the selected scan and at least one other a date or a time."
        try:
            parse_visit_times([item.document.visit_time for item in (self.item, *items)])
        except StudioError as error:
            return str(error)
        for item in items:
            result = item.error_message or self._get_result(self._create_key(item))
            if isinstance(result, str):
                return f"{self.get_scan_names()[item]}: {result}"
        return ""

    def request_results(self) -> None:
        """Compute in the background what is missing, and drop the results that no longer apply."""
        valid_keys = {self._create_key(item) for item in (None, *self.list_candidate_scans())}
        for key in self._results.keys() - valid_keys:
            self._jobs.discard_jobs((self, key))
            del self._results[key]
        visit_keys = [self._create_key(item) for item in self._list_visit_items()]
        for requested_key in (self._create_selected_key(), *visit_keys):
            if requested_key and requested_key not in self._results:
                self._submit_difference(requested_key)
        self._request_comparison()

    def _list_visit_items(self) -> list[ScanItem]:
        """Return the other scans that have a time, if the selected scan has one."""
        if self.is_mirror_mode or not self.item.document.visit_time:
            return []
        candidates = self.list_candidate_scans()
        return [item for item in candidates if item.history and item.document.visit_time]

    def _create_selected_key(self) -> _DifferenceKey | None:
        if self.is_mirror_mode:
            return self._create_key(None)
        return self._create_key(self.later_item) if self.later_item else None

    def _create_key(self, later_item: ScanItem | None) -> _DifferenceKey | None:
        """`later_item` is None for the mirror image. Return None until both are registered."""
        before = self.item.registration
        if not before or not later_item:
            return _DifferenceKey(before, None) if before else None
        if not later_item.registration:
            return None
        settings = self.settings
        is_painted = settings.stable_region == PAINTED_STABLE_REGION
        indices = settings.painted.stable if is_painted else ()
        return _DifferenceKey(before, later_item.registration, settings.stable_region, indices)

    def _get_result(self, key: _DifferenceKey | None) -> SurfaceDifference | str:
        return self._results.get(key, WORKING_MESSAGE) if key else WORKING_MESSAGE

    def _submit_difference(self, key: _DifferenceKey) -> None:
        def store_result(result: SurfaceDifference | str) -> None:
            self._results[key] = result
            self.changed.emit()

        self._results[key] = WORKING_MESSAGE
        task = partial(
            comparisons.measure_surface_difference,
            key.before,
            key.after,
            key.stable_region,
            key.painted_indices,
        )
        self._jobs.submit_function("faces", task, store_result, store_result, key=(self, key))

    def _request_comparison(self) -> None:
        inputs = self._collect_comparison_inputs()
        if inputs == self._comparison_inputs:
            return
        self._comparison_inputs = inputs
        self.comparison = None
        self._jobs.discard_jobs(self)

        def on_success(comparison: Comparison) -> None:
            self.comparison = comparison
            self.changed.emit()

        if inputs:
            task = partial(_create_comparison, inputs)
            self._jobs.submit_function("views", task, on_success, key=self)

    def _collect_comparison_inputs(self) -> _ComparisonInputs | None:
        difference = self.difference
        if not difference or self.is_mirror_mode:
            return None
        visit_items = [] if self.get_series_message() else [self.item, *self._list_visit_items()]
        return _ComparisonInputs(
            names=(self.format_scan_title(self.item), self.format_counterpart_title()),
            difference=difference,
            settings=self.settings,
            visit_names=[self.format_scan_title(item) for item in visit_items],
            time_texts=[item.document.visit_time for item in visit_items],
            visit_differences=self.list_visit_differences() if visit_items else [],
        )
