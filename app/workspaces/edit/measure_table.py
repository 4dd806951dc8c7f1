"""The Measure tool's table: rows in groups, with a multiple selection and editable names."""

from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QKeyEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from app.workspaces.edit.measure_rows import MeasureRow, RowKey
from core.morphometrics.reports.scan_scales import is_extreme_z_score

NAME_COLUMN, VALUE_COLUMN, Z_COLUMN = range(3)
NUMBER_ALIGNMENT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
CELL_PADDING_PIXELS = 12
WARNING_COLOR = QColor("#d9822b")
RENAMABLE_KINDS = ("manual", "standard")
INITIAL_COLUMNS = ("en_en_mm", "al_al_mm", "ch_ch_mm", "sn_gn_mm")


class MeasureTable(QTreeWidget):
    selection_edited = Signal()
    """The user changed `selected_keys`."""
    row_renamed = Signal(object, str)

    def __init__(self) -> None:
        super().__init__()
        self.setUniformRowHeights(True)
        self.setIndentation(6)
        self.setRootIsDecorated(False)
        self.setItemsExpandable(False)
        self.rows: dict[RowKey, MeasureRow] = {}
        self.selected_keys = [RowKey("standard", column) for column in INITIAL_COLUMNS]
        """May name absent rows, so that the selection outlasts a change of scan."""
        self.items_by_key: dict[RowKey, QTreeWidgetItem] = {}
        self.setAccessibleName("Measurements")
        self.setHeaderLabels(["Measurement", "Value", "z"])
        self.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        header = self.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(NAME_COLUMN, QHeaderView.ResizeMode.Stretch)
        self.ensurePolished()
        for column, widest_text in ((VALUE_COLUMN, "~000.0 mm"), (Z_COLUMN, "+00.0")):
            text_width = self.fontMetrics().horizontalAdvance(widest_text)
            header.resizeSection(column, text_width + CELL_PADDING_PIXELS)
            self.headerItem().setTextAlignment(column, NUMBER_ALIGNMENT)
        self.itemSelectionChanged.connect(self._store_selection)
        self.itemDoubleClicked.connect(self.edit_selected_name)
        self.itemChanged.connect(self._emit_row_renamed)

    @property
    def selected_rows(self) -> list[MeasureRow]:
        return [self.rows[key] for key in self.selected_keys if key in self.rows]

    def show_rows(self, rows: Sequence[MeasureRow]) -> None:
        """Keep the scroll position and an open editor, unless rows were added or removed."""
        previous_rows = self.rows
        self.rows = {row.key: row for row in rows}
        with QSignalBlocker(self):
            if _list_structure(previous_rows) != _list_structure(self.rows):
                self._create_items()
            for key, row in self.rows.items():
                _update_item(self.items_by_key[key], row)
        self.setColumnHidden(Z_COLUMN, all(row.z_score is None for row in rows))

    def select_row(self, key: RowKey) -> None:
        self.setCurrentItem(self.items_by_key[key])

    def edit_selected_name(self) -> None:
        rows = self.selected_rows
        if len(rows) == 1 and rows[0].key.kind in RENAMABLE_KINDS:
            self.editItem(self.items_by_key[rows[0].key], NAME_COLUMN)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_F2:
            self.edit_selected_name()
        else:
            super().keyPressEvent(event)

    def _create_items(self) -> None:
        self.clear()
        self.items_by_key = {}
        group_items: dict[str, QTreeWidgetItem] = {}
        font = self.font()
        font.setBold(True)
        for key, row in self.rows.items():
            if row.group not in group_items:
                group_item = QTreeWidgetItem(self, [row.group])
                group_item.setFlags(Qt.ItemFlag.ItemIsEnabled)
                group_item.setFont(NAME_COLUMN, font)
                group_item.setExpanded(True)
                group_items[row.group] = group_item
            item = QTreeWidgetItem(group_items[row.group])
            if key.kind in RENAMABLE_KINDS:
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            for column in (VALUE_COLUMN, Z_COLUMN):
                item.setTextAlignment(column, NUMBER_ALIGNMENT)
            item.setSelected(key in self.selected_keys)
            self.items_by_key[key] = item

    def _store_selection(self) -> None:
        self.selected_keys = [key for key, item in self.items_by_key.items() if item.isSelected()]
        self.selection_edited.emit()

    def _emit_row_renamed(self, edited_item: QTreeWidgetItem) -> None:
        key = next(key for key, item in self.items_by_key.items() if item is edited_item)
        self.row_renamed.emit(key, " ".join(edited_item.text(NAME_COLUMN).split()))


def _list_structure(rows: dict[RowKey, MeasureRow]) -> list[tuple[RowKey, str]]:
    return [(key, row.group) for key, row in rows.items()]


def _update_item(item: QTreeWidgetItem, row: MeasureRow) -> None:
    z_score = row.z_score
    item.setText(NAME_COLUMN, row.name)
    item.setText(VALUE_COLUMN, row.value_text)
    item.setText(Z_COLUMN, "" if z_score is None else f"{z_score:+z.1f}")
    is_extreme = z_score is not None and is_extreme_z_score(z_score)
    for column, is_marked in ((VALUE_COLUMN, row.needs_review), (Z_COLUMN, is_extreme)):
        item.setForeground(column, QBrush(WARNING_COLOR) if is_marked else QBrush())
