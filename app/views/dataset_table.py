"""A dataset's entries as an editable table, and as a thumbnail grid sorted by review priority."""

import html
from functools import lru_cache
from heapq import nlargest
from pathlib import Path
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QFont, QFontMetrics, QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QAbstractItemView, QListView, QTableView

from app.state.dataset_store import DatasetStore, get_review_sort_key
from core.datasets.dataset import Entry, get_shape_path

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
COLUMNS = ("file", "subject", "label", "quality", "split", "result", "error")
COLUMN_TITLES = {"error": "Error, mm"}
ERROR_TOOLTIP = "The mean distance from the registration to the scan"
TEXT_PADDING_PIXELS = 24
MEASURED_TEXT_COUNT = 50
"""A column is as wide as the widest of this many of its longest texts."""
EDITABLE_COLUMNS = ("subject", "label", "quality")
STATUS_LABELS = {
    "failed": "Failed",
    "review": "Check",
    "ok": "Good",
    "waiting": "Waiting",
    "missing": "Missing",
}
BADGE_COLORS = {"Failed": "#c93c3c", "Check": "#a86a00"}
DEFAULT_BADGE_COLOR = "#5b6472"
THUMBNAIL_SIZE = 128


def get_status_label(entry: Entry) -> str:
    return "Left out" if entry.excluded else STATUS_LABELS[entry.status]


@lru_cache(maxsize=512)
def _create_thumbnail_icon(image_path: Path | None, status_label: str, _fingerprint: str) -> QIcon:
    """`_fingerprint` is only a cache key: it changes when the entry's image does."""
    pixmap = QPixmap(THUMBNAIL_SIZE, THUMBNAIL_SIZE)
    pixmap.fill(QColor(128, 136, 150, 0 if image_path else 36))
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if image_path:
            painter.drawPixmap(pixmap.rect(), QPixmap(image_path))
        if status_label != "Good":
            badge_rect = pixmap.rect().adjusted(30, THUMBNAIL_SIZE - 24, -30, -4)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(BADGE_COLORS.get(status_label, DEFAULT_BADGE_COLOR)))
            painter.drawRoundedRect(badge_rect, 10, 10)
            painter.setPen(Qt.GlobalColor.white)
            painter.setFont(QFont(painter.font().family(), 8, QFont.Weight.DemiBold))
            painter.drawText(badge_rect, Qt.AlignmentFlag.AlignCenter, status_label)
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon


class EntriesModel(QAbstractTableModel):
    """Loads thumbnails lazily, for the visible rows only."""

    entries_reloaded = Signal()

    def __init__(self, state: DatasetStore, show_thumbnails: bool) -> None:
        super().__init__()
        self.state = state
        self.show_thumbnails = show_thumbnails
        self.entries: list[Entry] = []
        self._sort_column = "result" if show_thumbnails else None
        self._is_descending = False
        self.cell_size: QSize | None = None
        """The size of every item; by default the view derives it from the first item."""

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._sort_column = COLUMNS[column] if column >= 0 else None
        self._is_descending = order == Qt.SortOrder.DescendingOrder
        self.reload_entries()

    def get_cell_text(self, entry: Entry, column: str) -> str:
        match column:
            case "file":
                return entry.name
            case "split":
                return self.state.dataset.split.get(entry.subject, "") if self.state.dataset else ""
            case "result":
                return get_status_label(entry)
            case "error":
                return "" if entry.surface_mm is None else f"{entry.surface_mm:.3f}"
        return str(getattr(entry, column))

    def measure_column_width(self, column: str, font_metrics: QFontMetrics) -> int:
        """Return the pixels that show every text of `column` in full."""
        texts = {self.get_cell_text(entry, column) for entry in self.entries}
        widths = map(font_metrics.horizontalAdvance, nlargest(MEASURED_TEXT_COUNT, texts, key=len))
        return max(widths, default=0) + TEXT_PADDING_PIXELS

    def _get_sort_key(self, entry: Entry) -> Any:
        if self._sort_column == "result":
            return get_review_sort_key(entry)
        if self._sort_column == "error":
            return entry.status == "failed", entry.surface_mm or 0.0, entry.review_score
        assert self._sort_column
        return self.get_cell_text(entry, self._sort_column).casefold()

    def reload_entries(self) -> None:
        entries = self.state.entries
        if self._sort_column:
            entries = sorted(entries, key=self._get_sort_key, reverse=self._is_descending)
        if len(entries) == len(self.entries):  # keeps the scroll position and an open editor
            self.entries = list(entries)
            self.dataChanged.emit(self.index(0, 0), self.index(len(entries) - 1, len(COLUMNS) - 1))
        else:
            self.beginResetModel()
            self.entries = list(entries)
            self.endResetModel()
        self.entries_reloaded.emit()

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.entries)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        column = COLUMNS[section]
        if role == Role.DisplayRole:
            return COLUMN_TITLES.get(column, column.capitalize())
        if column == "error" and role == Role.InitialSortOrderRole:
            return Qt.SortOrder.DescendingOrder.value
        return ERROR_TOOLTIP if column == "error" and role == Role.ToolTipRole else None

    def flags(self, index: Index) -> Qt.ItemFlag:
        flags = super().flags(index)
        is_editable = COLUMNS[index.column()] in EDITABLE_COLUMNS and self.state.job is None
        return flags | Qt.ItemFlag.ItemIsEditable if is_editable else flags

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        entry = self.entries[index.row()]
        dataset = self.state.dataset
        if role in (Role.DisplayRole, Role.EditRole):
            if self.show_thumbnails:
                return f"{entry.subject}\n{entry.label}, {entry.quality}"
            return self.get_cell_text(entry, COLUMNS[index.column()])
        if role == Role.SizeHintRole:
            return self.cell_size
        if role == Role.ToolTipRole:
            return f"<p>{html.escape(entry.reason or entry.file or entry.key)}</p>"
        if role == Role.DecorationRole and self.show_thumbnails:
            image_path = None
            if dataset and entry.file and entry.status in ("ok", "review"):
                image_path = get_shape_path(dataset.directory, entry.key, ".png")
            return _create_thumbnail_icon(image_path, get_status_label(entry), entry.fingerprint)
        return None

    def setData(self, index: Index, value: Any, role: int = Role.EditRole) -> bool:
        column = COLUMNS[index.column()]
        text = str(value).strip()
        text = text if column == "subject" else text.lower()
        if not text or (column == "quality" and text not in ("hi", "lo")):
            expected = "hi or lo" if column == "quality" else "non-empty text"
            self.state.error_reporter.report_error(
                f"Invalid {column} {text!r}: expected {expected}."
            )
            return False
        self.state.update_entry(self.entries[index.row()].key, **{column: text})
        return True


def _bind_view(
    view: QAbstractItemView, state: DatasetStore, *, show_thumbnails: bool
) -> EntriesModel:
    """Give `view` a model of `state`, and synchronize its selection with `state.selected_key`."""
    model = EntriesModel(state, show_thumbnails=show_thumbnails)
    model.setParent(view)
    view.setModel(model)
    view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    view.setTextElideMode(Qt.TextElideMode.ElideNone)

    def store_selection(index: QModelIndex) -> None:
        if index.isValid():
            state.selected_key.set_value(model.entries[index.row()].key)

    def update_selection() -> None:
        keys = [entry.key for entry in model.entries]
        selected_key = state.selected_key.value
        current_index = view.currentIndex()
        if selected_key in keys and keys.index(selected_key) != current_index.row():
            index = model.index(keys.index(selected_key), max(current_index.column(), 0))
            flag = QItemSelectionModel.SelectionFlag
            view.selectionModel().setCurrentIndex(index, flag.ClearAndSelect | flag.Rows)

    view.selectionModel().currentChanged.connect(store_selection)
    state.changed.connect(model.reload_entries)
    model.entries_reloaded.connect(update_selection)
    state.selected_key.changed.connect(update_selection)
    return model


def create_entry_table(state: DatasetStore) -> QTableView:
    table = QTableView(showGrid=False, wordWrap=False)
    model = _bind_view(table, state, show_thumbnails=False)
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.verticalHeader().hide()
    header = table.horizontalHeader()
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    header.setStretchLastSection(True)
    header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)

    def fit_columns() -> None:
        table.ensurePolished()  # The style sheet sets the font.
        for index, column in enumerate(COLUMNS):
            text_width = model.measure_column_width(column, table.fontMetrics())
            table.setColumnWidth(index, max(text_width, header.sectionSizeHint(index)))

    model.entries_reloaded.connect(fit_columns)
    table.setSortingEnabled(True)
    model.reload_entries()
    return table


def create_thumbnail_grid(state: DatasetStore) -> QListView:
    grid = QListView(viewMode=QListView.ViewMode.IconMode, uniformItemSizes=True)
    model = _bind_view(grid, state, show_thumbnails=True)
    grid.setObjectName("sheet")
    grid.setMovement(QListView.Movement.Static)
    grid.setResizeMode(QListView.ResizeMode.Adjust)
    grid.setIconSize(QSize(THUMBNAIL_SIZE, THUMBNAIL_SIZE))

    def fit_cells() -> None:
        grid.ensurePolished()
        font_metrics = grid.fontMetrics()
        width = max(THUMBNAIL_SIZE + 20, model.measure_column_width("subject", font_metrics))
        model.cell_size = QSize(width, THUMBNAIL_SIZE + 2 * font_metrics.lineSpacing() + 18)
        grid.setGridSize(model.cell_size)

    model.entries_reloaded.connect(fit_cells)
    model.reload_entries()
    return grid
