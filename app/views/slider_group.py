"""One slider per key of an observable dictionary, such as a model's label weights."""

from PySide6.QtWidgets import QSlider, QVBoxLayout, QWidget

from app.state.observable import Observable
from app.views.controls import LABEL_WIDTH, create_column, create_label, create_row, create_slider

STEPS_PER_UNIT = 100


class SliderGroup(QWidget):
    def __init__(
        self, values: Observable[dict[str, float]], minimum: float, maximum: float
    ) -> None:
        """A key that is missing from `values` is shown as 0."""
        super().__init__()
        self.values = values
        self._min_step = round(minimum * STEPS_PER_UNIT)
        self._max_step = round(maximum * STEPS_PER_UNIT)
        self.sliders: dict[str, QSlider] = {}
        self._layout = QVBoxLayout(self)
        self._container = QWidget()
        self._layout.setContentsMargins(0, 0, 0, 0)
        values.changed.connect(self._update_sliders)

    def set_labels(self, labels: dict[str, str]) -> None:
        """Create a slider per item of `labels`, which maps a key to its caption."""
        if list(self.sliders) == list(labels):
            return
        self.sliders = {}
        rows = []
        for key, caption in labels.items():
            slider = create_slider(caption, self._min_step, self._max_step)
            slider.valueChanged.connect(lambda step, key=key: self._set_value(key, step))
            self.sliders[key] = slider
            label = create_label(caption)
            label.setFixedWidth(LABEL_WIDTH + 14)
            rows.append(create_row(label, (slider, 1)))
        self._container.hide()
        self._container.deleteLater()
        self._container = create_column(*rows, spacing=2)
        self._layout.addWidget(self._container)
        self._update_sliders()

    def _set_value(self, key: str, step: int) -> None:
        self.values.set_value(self.values.value | {key: step / STEPS_PER_UNIT})

    def _update_sliders(self) -> None:
        for key, slider in self.sliders.items():
            slider.blockSignals(True)
            slider.setValue(round(self.values.value.get(key, 0) * STEPS_PER_UNIT))
            slider.blockSignals(False)
