"""The list of open scans, and the model in use."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QIcon, QPixmap
from PySide6.QtWidgets import QListWidget, QVBoxLayout, QWidget

from app.state.model_store import ModelStore
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from app.views.controls import create_button, create_column, create_label, create_pixmap

PANEL_WIDTH = 216
THUMBNAIL_SIZE = 52
TASK_LABELS = {"enhance": "Clean-up", "expression": "Expressions"}


def _get_status_text(item: ScanItem) -> str:
    if item.error_message:
        return "No face found"
    if item.analysis is None:
        return "Working…"
    return "Ready" if item.analysis.reconstruction.registration.status == "ok" else "Check this one"


class LibraryPanel(QWidget):
    def __init__(
        self,
        scan_store: ScanStore,
        model_store: ModelStore,
        open_action: QAction,
        remove_action: QAction,
    ) -> None:
        super().__init__()
        self.scan_store = scan_store
        self.model_store = model_store
        self.scan_list = QListWidget()
        self.scan_list.setIconSize(QSize(THUMBNAIL_SIZE, THUMBNAIL_SIZE))
        self.scan_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scan_list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.scan_list.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.scan_list.addAction(remove_action)
        self.scan_list.currentRowChanged.connect(self._select_scan)
        self._model_label = create_label()
        self._model_details_label = create_label(style="quiet")
        self._translators_label = create_label()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(
            create_column(
                create_label("Face Studio", "brand"),
                create_label("Scans", "heading"),
                (self.scan_list, 1),
                create_button("Open scan…", open_action.trigger, "primary"),
                create_label("or drop files on the window", "quiet", centered=True),
                create_label("Models", "heading"),
                self._model_label,
                self._model_details_label,
                self._translators_label,
                margin=12,
                style="panel",
            )
        )
        self.setFixedWidth(PANEL_WIDTH)
        scan_store.list_changed.connect(self._rebuild_list)
        scan_store.scan_updated.connect(self._update_list_item)
        scan_store.selection_changed.connect(self._update_selection)
        model_store.model_changed.connect(self._update_model_labels)
        model_store.translators_changed.connect(self._update_model_labels)

    def _rebuild_list(self) -> None:
        self.scan_list.blockSignals(True)
        self.scan_list.clear()
        self.scan_list.addItems([item.name for item in self.scan_store.items])
        for item in self.scan_store.items:
            self._update_list_item(item)
        self._update_selection()
        self.scan_list.blockSignals(False)

    def _update_list_item(self, item: ScanItem) -> None:
        list_item = self.scan_list.item(self.scan_store.items.index(item))
        list_item.setText(f"{item.name}\n{_get_status_text(item)}")
        pixmap = QPixmap(THUMBNAIL_SIZE, THUMBNAIL_SIZE)
        pixmap.fill(Qt.GlobalColor.transparent)
        if item.analysis:
            pixmap = create_pixmap(item.analysis.thumbnail)
        icon = QIcon(pixmap)
        icon.addPixmap(pixmap, QIcon.Mode.Selected)
        list_item.setIcon(icon)

    def _update_selection(self) -> None:
        if (selected := self.scan_store.selected) and selected in self.scan_store.items:
            self.scan_list.setCurrentRow(self.scan_store.items.index(selected))

    def _select_scan(self, row: int) -> None:
        if row >= 0:
            self.scan_store.select_scan(self.scan_store.items[row])

    def _update_model_labels(self) -> None:
        model_store = self.model_store
        if model := model_store.model:
            is_synthetic = all(source.is_synthetic for source in model.sources)
            data_kind = "synthetic" if is_synthetic else "scanned"
            latent_size = len(model.code_distribution.mean)
            self._model_details_label.setText(
                f"Trained on {data_kind} faces. Codes a face in {latent_size} numbers."
            )
        lines = [
            f"{TASK_LABELS[task]}: {translator.name}"
            for task, translator in model_store.translators.items()
        ]
        self._model_label.setText(f"Faces: {model_store.model_name}")
        self._translators_label.setText("\n".join(lines))
        self._translators_label.setVisible(bool(lines))
