"""A read-only view of a `Table`, sortable by any column."""

from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    QSortFilterProxyModel,
    Qt,
    Signal,
)
from PySide6.QtWidgets import QHeaderView, QTableView

from core.reporting.tables import Table, format_cell

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
ROOT_INDEX = QModelIndex()
MAX_TITLE_LENGTH = 9
"""The number of characters that fit in a column of minimum width."""


class _TableModel(QAbstractTableModel):
    table = Table("", [], [])

    def rowCount(self, parent: Index = ROOT_INDEX) -> int:
        return len(self.table.rows)

    def columnCount(self, parent: Index = ROOT_INDEX) -> int:
        return len(self.table.header)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole
    ) -> Any:
        is_column_title = role == Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.table.header[section] if is_column_title else None

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        cell = self.table.rows[index.row()][index.column()]
        if role == Role.TextAlignmentRole and not isinstance(cell, str):
            return Qt.AlignmentFlag.AlignCenter
        return {Role.DisplayRole: format_cell(cell), Role.UserRole: cell}.get(Role(role))


class TableView(QTableView):
    cell_selected = Signal(int, int)
    """The row and column, in the unsorted table, of the clicked or activated cell."""

    def __init__(self) -> None:
        super().__init__(sortingEnabled=True, showGrid=False)
        self._source_model = _TableModel()
        self._proxy_model = QSortFilterProxyModel(sortRole=Role.UserRole)
        self._proxy_model.setSourceModel(self._source_model)
        self.setModel(self._proxy_model)
        self.sortByColumn(-1, Qt.SortOrder.AscendingOrder)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(23)
        self.horizontalHeader().setResizeContentsPrecision(20)
        self.horizontalHeader().setMinimumSectionSize(78)
        self.clicked.connect(self._emit_cell_selected)
        self.activated.connect(self._emit_cell_selected)

    def show_table(self, table: Table) -> None:
        self._source_model.beginResetModel()
        self._source_model.table = table
        self._source_model.endResetModel()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        for column, title in enumerate(table.header):
            if column == 0 or len(title) > MAX_TITLE_LENGTH:
                self.horizontalHeader().setSectionResizeMode(
                    column, QHeaderView.ResizeMode.ResizeToContents
                )

    def _emit_cell_selected(self, index: QModelIndex) -> None:
        source_index = self._proxy_model.mapToSource(index)
        self.cell_selected.emit(source_index.row(), source_index.column())
