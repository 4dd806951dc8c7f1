"""Factories for layouts, and for widgets that are bound to an `Observable`."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import (
    QBoxLayout,
    QButtonGroup,
    QCheckBox,
    QComboBox,
    QFrame,
    QGridLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QSlider,
    QWidget,
)
from shiboken6 import isValid

from app.state.observable import Observable
from core.mesh.mesh import Array

PANEL_WIDTH = 272
LABEL_WIDTH = 88
SLIDER_STEP_COUNT = 1000

LayoutItem = QWidget | tuple[QWidget, int] | None
"""A widget, a `(widget, stretch)` pair, or None for a stretching spacer."""


def create_label(text: str = "", style: str = "", centered: bool = False) -> QLabel:
    """Return a plain-text label, so that a filename is never interpreted as markup."""
    widget = QLabel(text.upper() if style == "heading" else text, wordWrap=True)
    widget.setObjectName(style)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    if centered:
        widget.setAlignment(Qt.AlignmentFlag.AlignCenter)
    return widget


def create_box(
    direction: QBoxLayout.Direction,
    child_widgets: tuple[LayoutItem, ...],
    margin: int,
    spacing: int,
    style: str,
) -> QFrame:
    frame = QFrame()
    frame.setObjectName(style)
    layout = QBoxLayout(direction, frame)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for child in child_widgets:
        if child is None:
            layout.addStretch(1)
        elif isinstance(child, tuple):
            widget, stretch = child
            layout.addWidget(widget, stretch)
        else:
            layout.addWidget(child)
    return frame


def create_row(
    *child_widgets: LayoutItem, margin: int = 0, spacing: int = 6, style: str = ""
) -> QFrame:
    return create_box(QBoxLayout.Direction.LeftToRight, child_widgets, margin, spacing, style)


def create_column(
    *child_widgets: LayoutItem, margin: int = 0, spacing: int = 6, style: str = ""
) -> QFrame:
    return create_box(QBoxLayout.Direction.TopToBottom, child_widgets, margin, spacing, style)


def create_side_panel(*child_widgets: QWidget) -> QScrollArea:
    scroll_area = QScrollArea(widgetResizable=True)
    scroll_area.setWidget(create_column(*child_widgets, None, margin=14, spacing=7, style="panel"))
    scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    scroll_area.setFixedWidth(PANEL_WIDTH)
    return scroll_area


def create_check_box(text: str, setting: Observable[bool], tooltip: str = "") -> QCheckBox:
    widget = QCheckBox(text)
    widget.setToolTip(tooltip)
    widget.setChecked(setting.value)
    widget.toggled.connect(setting.set_value)
    setting.changed.connect(lambda: widget.setChecked(setting.value))
    return widget


def create_button_group(
    setting: Observable[str], texts: dict[str, str], column_count: int = 0
) -> QWidget:
    """Return exclusive buttons for `texts` (value to caption); one row if `column_count` is 0."""
    buttons = {value: QPushButton(text) for value, text in texts.items()}
    widget = create_grid(*buttons.values(), column_count=column_count or len(buttons), spacing=3)
    group = QButtonGroup(widget)
    for index, button in enumerate(buttons.values()):
        button.setObjectName("choice")
        button.setCheckable(True)
        group.addButton(button, index)
    group.idClicked.connect(lambda index: setting.set_value(list(texts)[index]))

    def update_widget() -> None:
        if isValid(widget) and setting.value in buttons:
            buttons[setting.value].setChecked(True)

    setting.changed.connect(update_widget)
    update_widget()
    return widget


def create_combo_box(setting: Observable[str], texts: dict[str, str]) -> QComboBox:
    widget = QComboBox()
    values = list(texts)
    widget.addItems(list(texts.values()))
    widget.setCurrentIndex(values.index(setting.value))
    widget.currentIndexChanged.connect(lambda index: setting.set_value(values[index]))
    setting.changed.connect(lambda: widget.setCurrentIndex(values.index(setting.value)))
    return widget


def create_slider(name: str, minimum: int, maximum: int) -> QSlider:
    """Return a horizontal slider. `name` is its accessible name, for screen readers."""
    widget = QSlider(Qt.Orientation.Horizontal)
    widget.setAccessibleName(name)
    widget.setRange(minimum, maximum)
    widget.setSingleStep((maximum - minimum) // 50)
    widget.setPageStep((maximum - minimum) // 10)
    return widget


def create_bound_slider(
    name: str, setting: Observable[float], minimum: float, maximum: float
) -> QSlider:
    widget = create_slider(name, 0, SLIDER_STEP_COUNT)
    step = (maximum - minimum) / SLIDER_STEP_COUNT

    def update_widget() -> None:
        widget.blockSignals(True)
        widget.setValue(round((setting.value - minimum) / step))
        widget.blockSignals(False)

    widget.valueChanged.connect(lambda step_index: setting.set_value(minimum + step_index * step))
    setting.changed.connect(update_widget)
    update_widget()
    return widget


def create_labeled_slider(
    name: str, setting: Observable[float], minimum: float, maximum: float
) -> QWidget:
    label = create_label(name)
    label.setFixedWidth(LABEL_WIDTH)
    return create_row(label, (create_bound_slider(name, setting, minimum, maximum), 1))


def create_grid(*child_widgets: QWidget, column_count: int = 2, spacing: int = 6) -> QWidget:
    """Lay out `child_widgets` in row-major order, in columns of equal width."""
    widget = QWidget()
    layout = QGridLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for index, child in enumerate(child_widgets):
        row, column = divmod(index, column_count)
        layout.addWidget(child, row, column)
        layout.setColumnStretch(column, 1)
    return widget


def create_advanced_section(*child_widgets: QWidget) -> QWidget:
    """Return a collapsible section of `child_widgets`, initially collapsed."""
    container = create_column(*child_widgets, spacing=4)
    toggle_button = QPushButton("Advanced…")
    container.hide()
    toggle_button.setObjectName("plain")
    toggle_button.setCheckable(True)
    toggle_button.toggled.connect(container.setVisible)
    return create_column(toggle_button, container)


def escape_mnemonics(text: str) -> str:
    """Escape `&`, which Qt's buttons and menus interpret as a mnemonic prefix."""
    return text.replace("&", "&&")


def create_button(
    text: str, action: Callable[[], object], style: str = "", tooltip: str = ""
) -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tooltip)
    widget.setObjectName(style)
    widget.clicked.connect(lambda: action())
    return widget


def create_pixmap(rgba: Array) -> QPixmap:
    """Return a copy of the (H, W, 4) uint8 image `rgba` as a pixmap."""
    height, width, _ = rgba.shape
    return QPixmap.fromImage(
        QImage(rgba.tobytes(), width, height, QImage.Format.Format_RGBA8888).copy()
    )
