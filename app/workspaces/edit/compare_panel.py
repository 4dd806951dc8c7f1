"""The Compare tool's controls for the scans, the view and the regions."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QInputDialog, QLineEdit, QPushButton, QVBoxLayout, QWidget

from app.state.error_reporter import ErrorReporter
from app.state.observable import Observable
from app.state.scan_item import ScanItem
from app.views.controls import (
    LABEL_WIDTH,
    create_button,
    create_button_group,
    create_column,
    create_grid,
    create_label,
    create_labeled_slider,
    create_row,
)
from app.workspaces.edit.compare_painter import RegionPainter
from app.workspaces.edit.compare_state import CompareState
from core.errors import StudioError
from core.morphometrics.difference.masks import NAMED_REGIONS
from core.morphometrics.difference.result import PAINTED_STABLE_REGION, STABLE_REGIONS
from core.reporting.colormaps import ROUND_SCALES_MM

TIME_FIELD_WIDTH = 104


class _OptionBox(QComboBox):
    """A combo box whose options change. Only the user's choice calls `on_selected`."""

    def __init__(self, name: str, on_selected: Callable[[Any], object]) -> None:
        super().__init__()
        self._texts: dict[Any, str] = {}
        self.setAccessibleName(name)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.activated.connect(lambda index: on_selected(list(self._texts)[index]))

    def set_options(self, texts: dict[Any, str], selected: object) -> None:
        if list(texts.items()) != list(self._texts.items()):
            self._texts = texts
            self.clear()
            self.addItems(list(texts.values()))
        self.setCurrentIndex(list(texts).index(selected) if selected in texts else -1)


def _create_labeled_row(text: str, widget: QWidget) -> QWidget:
    label = create_label(text)
    label.setFixedWidth(LABEL_WIDTH)
    return create_row(label, (widget, 1))


class ComparePanel(QWidget):
    def __init__(
        self, state: CompareState, painter: RegionPainter, error_reporter: ErrorReporter
    ) -> None:
        super().__init__()
        self._state = state
        self._painter = painter
        self._error_reporter = error_reporter
        self._mode = Observable("later")
        self.view_name = Observable("heatmap")
        """`heatmap`, `overlay` or `visits`."""
        self.overlay_opacity = Observable(0.5)
        self.later_scan_box = _OptionBox(
            "The later scan", lambda name: state.update_settings("set scan", later_scan_name=name)
        )
        self.stable_region_box = _OptionBox("The stable region", painter.select_stable_region)
        self.scale_box = _OptionBox(
            "Colour scale", lambda mm: state.update_settings("set scale", color_scale_mm=mm)
        )
        self.region_box = _OptionBox(
            "The measured region",
            lambda name: state.update_settings("set region", measured_region=name),
        )
        self.time_fields: dict[ScanItem, QLineEdit] = {}
        self._time_names: dict[ScanItem, str] = {}
        self._time_rows = create_column(spacing=3)
        self._paint_buttons = {
            "stable": self._create_paint_button("Paint the stable region", "stable"),
            "measured": self._create_paint_button("Paint", "measured"),
        }
        self._brush_controls = {
            target: self._create_brush_controls() for target in self._paint_buttons
        }
        self._delete_button = create_button("Delete", painter.delete_region)
        self._scale_row = _create_labeled_row("Colour scale", self.scale_box)
        self._opacity_row = create_labeled_slider("Opacity", self.overlay_opacity, 0, 1)
        self._scan_controls = create_column(
            _create_labeled_row("Later scan", self.later_scan_box),
            create_label("Align them on what has not changed", "quiet"),
            self.stable_region_box,
            self._paint_buttons["stable"],
            self._brush_controls["stable"],
            create_label("Show", "heading"),
            create_button_group(
                self.view_name, {"heatmap": "Heatmap", "overlay": "Overlay", "visits": "Visits"}
            ),
            self._time_rows,
            self._opacity_row,
        )
        self._region_controls = create_column(
            create_label("Measure within", "heading"),
            self.region_box,
            create_grid(
                create_button("New…", self._add_region, tooltip="Paint a region of your own"),
                self._paint_buttons["measured"],
                self._delete_button,
                column_count=3,
                spacing=3,
            ),
            self._brush_controls["measured"],
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(
            create_column(
                create_label("Compare with", "heading"),
                create_button_group(
                    self._mode, {"later": "Another scan", "mirror": "Mirror image"}
                ),
                self._scan_controls,
                self._scale_row,
                self._region_controls,
            )
        )
        self._mode.changed.connect(self._store_mode)

    def update_controls(self) -> None:
        state = self._state
        settings = state.settings
        names = state.get_scan_names()
        is_mirror_mode = state.is_mirror_mode
        self._mode.set_value("mirror" if is_mirror_mode else "later")
        self._scan_controls.setVisible(not is_mirror_mode)
        self._region_controls.setVisible(not is_mirror_mode)
        candidates = state.list_candidate_scans()
        self.later_scan_box.set_options(
            {names[item]: names[item] for item in candidates},
            names[state.later_item] if state.later_item else None,
        )
        stable_names = (*STABLE_REGIONS, PAINTED_STABLE_REGION)
        self.stable_region_box.set_options(
            {name: name.capitalize() for name in stable_names}, settings.stable_region
        )
        scales_mm = sorted({*ROUND_SCALES_MM, settings.color_scale_mm or 1})
        self.scale_box.set_options(
            {None: "Automatic"} | {scale_mm: f"±{scale_mm:g} mm" for scale_mm in scales_mm},
            settings.color_scale_mm,
        )
        region_texts = {name: name.capitalize() for name in NAMED_REGIONS}
        region_texts |= {name: f"{name} (painted)" for name in settings.painted.measured}
        self.region_box.set_options(region_texts, settings.measured_region)
        is_region_painted = settings.measured_region in settings.painted.measured
        self._paint_buttons["stable"].setVisible(settings.stable_region == PAINTED_STABLE_REGION)
        self._paint_buttons["measured"].setEnabled(is_region_painted)
        self._delete_button.setEnabled(is_region_painted)
        for target, button in self._paint_buttons.items():
            button.setChecked(self._painter.is_active and self._painter.target.value == target)
            self._brush_controls[target].setVisible(button.isChecked())
        is_overlay = self.view_name.value == "overlay" and not is_mirror_mode
        self._opacity_row.setVisible(is_overlay)
        self._scale_row.setVisible(not is_overlay)
        self._time_rows.setVisible(self.view_name.value == "visits")
        self._update_time_fields({item: names[item] for item in (state.item, *candidates)})

    def _store_mode(self) -> None:
        if (self._mode.value == "mirror") != self._state.is_mirror_mode:
            self._state.update_settings("set comparison", mode=self._mode.value)

    def _create_paint_button(self, text: str, target: str) -> QPushButton:
        button = QPushButton(text)
        button.setObjectName("choice")
        button.setCheckable(True)
        button.clicked.connect(
            lambda is_checked: self._painter.target.set_value(target if is_checked else "")
        )
        return button

    def _create_brush_controls(self) -> QWidget:
        return create_column(
            create_button_group(self._painter.brush_mode, {"add": "Add", "erase": "Erase"}),
            create_labeled_slider("Brush size", self._painter.radius_mm, 2, 30),
        )

    def _add_region(self) -> None:
        default_name = f"Region {len(self._state.settings.painted.measured) + 1}"
        name, is_accepted = QInputDialog.getText(self, "New region", "Name:", text=default_name)
        try:
            if is_accepted:
                self._painter.add_region(name.strip())
        except StudioError as error:
            self._error_reporter.report_error(str(error))

    def _update_time_fields(self, names: dict[ScanItem, str]) -> None:
        """Rebuild the fields only if the scans have changed, so that typing is not interrupted."""
        if list(names.items()) != list(self._time_names.items()):
            self._time_names = names
            direct_children = Qt.FindChildOption.FindDirectChildrenOnly
            for field in self.time_fields.values():
                field.blockSignals(True)
            for row in self._time_rows.findChildren(QWidget, options=direct_children):
                row.hide()
                row.deleteLater()
            self.time_fields = {item: self._add_time_field(item, names[item]) for item in names}
        for item, field in self.time_fields.items():
            field.setEnabled(item.history is not None)
            if item.history and not field.isModified():
                field.setText(item.document.visit_time)

    def _add_time_field(self, item: ScanItem, name: str) -> QLineEdit:
        field = QLineEdit(placeholderText="Date or time")
        field.setAccessibleName(f"Time of {name}")
        field.setToolTip("Like 2026-03-14 or 6 weeks. A scan without one is left out.")
        field.setFixedWidth(TIME_FIELD_WIDTH)
        field.editingFinished.connect(partial(self._store_time, item, field))
        label = create_label(name)
        label.setMinimumWidth(1)
        layout = self._time_rows.layout()
        assert layout
        layout.addWidget(create_row((label, 1), field))
        return field

    def _store_time(self, item: ScanItem, field: QLineEdit) -> None:
        field.setModified(False)
        self._state.set_visit_time(item, field.text())
