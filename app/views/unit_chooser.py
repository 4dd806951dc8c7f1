"""A combo box that shows and overrides the selected scan's length unit."""

from PySide6.QtWidgets import QComboBox

from app.state.scan_editor import ScanEditor
from app.state.scan_store import ScanStore

UNIT_LABELS = {"mm": "Millimetres", "cm": "Centimetres", "m": "Metres", "um": "Micrometres"}


class UnitChooser(QComboBox):
    def __init__(self, scan_store: ScanStore, scan_editor: ScanEditor) -> None:
        super().__init__()
        self.scan_store = scan_store
        self.scan_editor = scan_editor
        self.setAccessibleName("Unit of the file")
        self.addItems(["", *UNIT_LABELS.values()])
        self.activated.connect(self._set_unit)
        scan_store.selection_changed.connect(self._update_display)
        scan_store.scan_updated.connect(self._update_display)
        self._update_display()

    def _set_unit(self, index: int) -> None:
        if (item := self.scan_store.selected) and item.history:
            self.scan_editor.set_unit(item, [None, *UNIT_LABELS][index])

    def _update_display(self) -> None:
        item = self.scan_store.selected
        self.setEnabled(not (item and item.is_photograph))
        unit_override = item.document.unit if item and item.history else None
        suffix = f" ({item.unit.name})" if item and item.unit and not unit_override else ""
        self.setItemText(0, f"Recognise it{suffix}")
        self.setCurrentIndex([None, *UNIT_LABELS].index(unit_override))
