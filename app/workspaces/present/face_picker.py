"""A scrolling grid with one button per face."""

from functools import partial

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QIcon, QResizeEvent
from PySide6.QtWidgets import QGridLayout, QPushButton, QScrollArea, QSizePolicy, QWidget

from app.views.controls import create_button, create_pixmap
from app.workspaces.present.face_store import FaceEntry

MIN_COLUMN_COUNT = 3
MAX_COLUMN_COUNT = 5
MIN_BUTTON_HEIGHT = 72
SPACING = 6
ICON_PADDING = QSize(10, 10)


class FacePicker(QScrollArea):
    entry_clicked = Signal(object)

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.buttons: list[QPushButton] = []
        self._entries: list[FaceEntry] = []
        content = QWidget()
        content.setObjectName("present")
        self._grid = QGridLayout(content)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(SPACING)
        self.setWidget(content)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setMinimumHeight(MIN_BUTTON_HEIGHT)

    def show_entries(self, entries: list[FaceEntry], selected_entry: FaceEntry | None) -> None:
        self._entries = entries
        while len(self.buttons) > len(entries):
            button = self.buttons.pop()
            self._grid.removeWidget(button)
            button.hide()
            button.deleteLater()
        for index in range(len(self.buttons), len(entries)):
            button = create_button("", partial(self._emit_entry, index), "seat")
            button.setCheckable(True)
            button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            self.buttons.append(button)
        for button, entry in zip(self.buttons, entries, strict=True):
            source = entry.source
            button.setAccessibleName(
                f"Invented person {source + 1}" if isinstance(source, int) else source.name
            )
            button.setIcon(
                QIcon(create_pixmap(entry.portrait.image)) if entry.portrait else QIcon()
            )
            button.setChecked(entry is selected_entry)
        self._arrange_buttons()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._arrange_buttons()

    def _emit_entry(self, index: int) -> None:
        self.entry_clicked.emit(self._entries[index])

    def _arrange_buttons(self) -> None:
        """Use the column count that gives the largest buttons, and scroll if they are too small."""

        def compute_button_size(column_count: int) -> QSize:
            row_count = max(1, -(-len(self.buttons) // column_count))
            width = (self.viewport().width() + SPACING) // column_count - SPACING
            height = (self.height() + SPACING) // row_count - SPACING
            return QSize(width, min(width, height))

        column_counts = range(MIN_COLUMN_COUNT, MAX_COLUMN_COUNT + 1)
        column_count = max(column_counts, key=lambda count: compute_button_size(count).height())
        size = compute_button_size(column_count).expandedTo(QSize(0, MIN_BUTTON_HEIGHT))
        for column in range(MAX_COLUMN_COUNT):
            self._grid.setColumnStretch(column, int(column < column_count))
        for index, button in enumerate(self.buttons):
            self._grid.removeWidget(button)
            self._grid.addWidget(button, *divmod(index, column_count))
            button.setFixedHeight(size.height())
            button.setIconSize(size - ICON_PADDING)
        self._grid.setAlignment(Qt.AlignmentFlag.AlignTop)
        QTimer.singleShot(0, self, self._scroll_to_selection)

    def _scroll_to_selection(self) -> None:
        for button in filter(QPushButton.isChecked, self.buttons):
            self.ensureWidgetVisible(button, 0, 0)
