"""The button that selects one blend source of the Morph workspace."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QMenu, QToolButton

from app.views.controls import create_pixmap, escape_mnemonics
from app.workspaces.morph.state import MorphState


class MorphSourceButton(QToolButton):
    """Shows `state.sources[index]`, with a menu of open scans and random faces to replace it."""

    def __init__(self, state: MorphState, index: int, icon_size: int = 80) -> None:
        super().__init__()
        self.state = state
        self.index = index
        self.setObjectName("corner")
        self.setToolTip("Choose another face")
        self.setIconSize(QSize(icon_size, icon_size))
        self.setFixedWidth(icon_size + 36)
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        self.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.setMenu(QMenu(self))
        self.menu().aboutToShow.connect(self._populate_menu)
        state.sources_changed.connect(self._show_source)
        self._show_source()

    def _show_source(self) -> None:
        self.setEnabled(bool(self.state.sources))
        if self.state.sources:
            source = self.state.sources[self.index]
            self.setIcon(QIcon(create_pixmap(source.thumbnail)))
            self.setText(escape_mnemonics(source.name))

    def _populate_menu(self) -> None:
        menu = self.menu()
        menu.clear()
        for source in self.state.get_scan_sources():
            icon = QIcon(create_pixmap(source.thumbnail))
            action = menu.addAction(icon, escape_mnemonics(source.name))
            action.triggered.connect(
                lambda _=False, source=source: self.state.set_source(self.index, source)
            )
        menu.addSeparator()
        model = self.state.model_store.model
        labels: list[str | None] = list(model.code_distributions_by_label) if model else []
        for label in labels or [None]:
            text = f"Random face: {label}" if label else "Random face"
            action = menu.addAction(escape_mnemonics(text))
            action.triggered.connect(lambda _=False, label=label: self._set_random_source(label))

    def _set_random_source(self, label: str | None) -> None:
        self.state.set_source(self.index, self.state.create_random_source(label))
