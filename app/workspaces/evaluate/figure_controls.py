"""The controls for the legend and the printed width of the figures."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractItemView, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from app.views.controls import create_combo_box, create_label
from app.workspaces.evaluate.state import EvaluateState
from core.evaluation.figure_options import COLUMN_WIDTHS_MM

WIDTH_LABELS = {
    name: f"{name.capitalize()} column, {width_mm:g} mm"
    for name, width_mm in COLUMN_WIDTHS_MM.items()
}


class FigureControls(QWidget):
    def __init__(self, state: EvaluateState) -> None:
        super().__init__()
        self.state = state
        self.legend_list = QListWidget()
        self.legend_list.setFixedHeight(96)
        self.legend_list.setAccessibleName("Legend")
        self.legend_list.setToolTip("Double-click a name to change it; clear it to restore it")
        self.legend_list.setEditTriggers(QAbstractItemView.EditTrigger.AllEditTriggers)
        self.legend_list.itemChanged.connect(self._on_item_changed)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_label("Names in the legend", "heading"))
        layout.addWidget(self.legend_list)
        layout.addWidget(create_combo_box(state.figure_width, WIDTH_LABELS))
        state.summary_changed.connect(self._update_legend_list)

    def _update_legend_list(self) -> None:
        """Reuse the items, since this may run while one of them is being edited."""
        scores = self.state.summary.scores if self.state.summary else []
        self.legend_list.blockSignals(True)
        if self.legend_list.count() != len(scores):
            self.legend_list.clear()
            self.legend_list.addItems([""] * len(scores))
        for index, score in enumerate(scores):
            item = self.legend_list.item(index)
            item.setText(score.legend_text or score.name)
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
        self.legend_list.blockSignals(False)

    def _on_item_changed(self, item: QListWidgetItem) -> None:
        assert self.state.summary
        name = self.state.summary.scores[self.legend_list.row(item)].name
        self.state.legend.set_value(self.state.legend.value | {name: item.text().strip()})
