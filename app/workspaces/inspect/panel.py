"""The side panel of the Inspect workspace: error statistics and display options."""

from functools import partial

from PySide6.QtWidgets import QDoubleSpinBox, QVBoxLayout, QWidget

from app.state.scan_editor import ScanEditor
from app.state.scan_store import ScanStore
from app.views.controls import (
    create_button,
    create_button_group,
    create_check_box,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_side_panel,
)
from app.views.landmark_dialog import LandmarkDialog
from app.views.unit_chooser import UnitChooser
from app.workspaces.inspect.state import InspectState

ERROR_LABELS = {
    "total": "Reconstruction to scan",
    "registration": "Registration to scan",
    "model": "Reconstruction to registration",
}
MAP_LABELS = {"position": "Position", "normal": "Normal", "error": "Error", "texture": "Texture"}


class InspectPanel(QWidget):
    def __init__(self, scan_store: ScanStore, scan_editor: ScanEditor, state: InspectState) -> None:
        super().__init__()
        self.scan_store = scan_store
        self.scan_editor = scan_editor
        self.state = state
        self.warning_label = create_label(style="warning")
        self._coverage_label = create_label(style="quiet")
        self.metric_labels = {
            name: create_label(style="figure") for name in ("Mean", "Median", "95%")
        }
        self.scale_box = QDoubleSpinBox(suffix=" mm", minimum=0.05, maximum=50, singleStep=0.25)
        self.scale_box.setKeyboardTracking(False)
        self.scale_box.valueChanged.connect(self._set_fixed_scale)
        self.unit_box = UnitChooser(scan_store, scan_editor)
        self._landmark_button = create_button("Place landmarks…", self._open_landmark_dialog)
        metric_columns = [
            create_column(value_label, create_label(name, "quiet"), spacing=0)
            for name, value_label in self.metric_labels.items()
        ]
        fixed_scale_box = create_check_box(
            "Fix scale at", state.is_scale_fixed, "Keep one colour scale for every scan"
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(
            create_side_panel(
                self.warning_label,
                create_label("Error in millimetres", "heading"),
                create_combo_box(state.error_kind, ERROR_LABELS),
                create_row(*((column, 1) for column in metric_columns)),
                self._coverage_label,
                create_row(fixed_scale_box, (self.scale_box, 1)),
                create_label("Middle view", "heading"),
                create_button_group(
                    state.surface,
                    {"registration": "Registration", "reconstruction": "Reconstruction"},
                ),
                create_label("UV maps", "heading"),
                create_button_group(state.map_kind, MAP_LABELS, column_count=2),
                create_label("Show", "heading"),
                create_check_box("Colours on the scan", state.show_scan_colors),
                create_check_box("Colours on the result", state.show_result_colors),
                create_check_box("Landmarks", state.show_landmarks),
                create_label("Unit of the file", "heading"),
                self.unit_box,
                create_label("If the face was missed", "heading"),
                self._landmark_button,
            )
        )
        scan_store.selection_changed.connect(self._update_widgets)
        scan_store.scan_updated.connect(self._update_widgets)
        state.error_kind.changed.connect(self._update_widgets)
        state.scale_mm.changed.connect(self._update_widgets)
        self._update_widgets()

    def _set_fixed_scale(self, scale_mm: float) -> None:
        # `_update_widgets` also triggers this slot, but with the current value.
        if scale_mm != self.state.scale_mm.value:
            self.state.is_scale_fixed.set_value(True)
            self.state.scale_mm.set_value(scale_mm)

    def _open_landmark_dialog(self) -> None:
        if (item := self.scan_store.selected) and item.scan:
            upright_transform = item.registration.to_scan.invert() if item.registration else None
            dialog = LandmarkDialog(self, item.name, item.scan, upright_transform)
            dialog.landmarks_placed.connect(partial(self.scan_editor.set_landmarks, item))
            dialog.open()

    def _update_widgets(self) -> None:
        item = self.scan_store.selected
        warning = item.error_message if item else ""
        coverage_text = ""
        metric_texts = ["-"] * len(self.metric_labels)
        if item and item.analysis:
            reconstruction = item.analysis.reconstruction
            registration = reconstruction.registration
            summary = reconstruction.summary(self.state.error_kind.value)
            prefix = "" if registration.unit.is_known else "~"
            metric_texts = [
                f"{prefix}{error_mm:.2f}"
                for error_mm in (summary.mean_mm, summary.median_mm, summary.p95_mm)
            ]
            vertex_areas = registration.template.areas
            scanned_fraction = registration.scanned @ vertex_areas / vertex_areas.sum()
            coverage_text = (
                f"By area, over the {scanned_fraction:.0%} of the face that was scanned."
            )
            if item.is_photograph:
                coverage_text = "From the face that was fitted to the photograph, not the person."
            if not registration.unit.is_known:
                coverage_text += " The scale is unknown, so an adult's size is assumed."
            if registration.reason:
                warning = f"Check this result: {registration.reason}."
        self.warning_label.setText(warning)
        self.warning_label.setVisible(bool(warning))
        self._landmark_button.setEnabled(bool(item and item.scan and not item.is_photograph))
        self._coverage_label.setText(coverage_text)
        for label, text in zip(self.metric_labels.values(), metric_texts, strict=True):
            label.setText(text)
        self.scale_box.setValue(self.state.scale_mm.value)
