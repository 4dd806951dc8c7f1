"""The open scans and the selection."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.state.error_reporter import ErrorReporter
from app.state.scan_item import ScanItem
from core.errors import StudioError
from core.io.input_files import find_inputs, remove_textures
from core.io.photographs import has_photograph_suffix
from core.mesh.mesh import Array

MAX_SCANS_PER_OPEN = 100
"""Every open scan stays in memory."""


class ScanStore(QObject):
    """Adds the sample scan whenever an operation would leave `items` empty."""

    scan_added = Signal(object)
    scan_removed = Signal(object)
    scan_updated = Signal(object)
    """The item's render buffers, analysis or error message changed."""
    list_changed = Signal()
    """Emitted once after `scan_added` or `scan_removed` has been emitted for every item."""
    selection_changed = Signal()

    def __init__(self, error_reporter: ErrorReporter) -> None:
        super().__init__()
        self._error_reporter = error_reporter
        self.items: list[ScanItem] = []
        self.selected: ScanItem | None = None

    def open_scans(self, paths: list[Path]) -> None:
        """Add the scans, photographs and directories in `paths`, and select the first item."""
        new_items: list[ScanItem] = []
        for path in remove_textures(paths) or paths[:1]:
            try:
                new_items += [
                    ScanItem(file.name, file, is_photograph=has_photograph_suffix(file))
                    for file in find_inputs([path])
                ]
            except StudioError as error:
                self._error_reporter.report_error(str(error))
        if len(new_items) > MAX_SCANS_PER_OPEN:
            self._error_reporter.report_error(
                f"Cannot open {len(new_items):,} scans at once: the limit is {MAX_SCANS_PER_OPEN}. "
                "Drop their directory on the Data workspace to create a dataset."
            )
            new_items = []
        self._add_scans(new_items)

    def add_photograph(self, image: Array, name: str) -> ScanItem:
        """Add and select the (H, W, 3) uint8 RGB `image`. `remove_scan` discards it."""
        item = ScanItem(name, is_photograph=True, pending_image=image)
        self._add_scans([item])
        return item

    def replace_scans(self, new_items: list[ScanItem], retained_items: list[ScanItem]) -> None:
        """Remove all scans except `retained_items`, then add `new_items`."""
        removed_items = [item for item in self.items if item not in retained_items]
        self.items = list(retained_items)
        for item in removed_items:
            self.scan_removed.emit(item)
        self.select_scan(None)
        self._add_scans(new_items)

    def select_scan(self, item: ScanItem | None) -> None:
        if item is not self.selected:
            self.selected = item
            self.selection_changed.emit()

    def remove_scan(self, item: ScanItem) -> None:
        if item not in self.items:
            return
        index = self.items.index(item)
        self.items.remove(item)
        self.scan_removed.emit(item)
        self.list_changed.emit()
        if not self.items:
            self._add_scans([])
        elif item is self.selected:
            self.select_scan(self.items[min(index, len(self.items) - 1)])

    def _add_scans(self, new_items: list[ScanItem]) -> None:
        if not new_items and not self.items:
            new_items = [ScanItem("Sample face", is_simulated=True)]
        self.items += new_items
        for item in new_items:
            self.scan_added.emit(item)
        if new_items:
            self.list_changed.emit()
            self.select_scan(new_items[0])
