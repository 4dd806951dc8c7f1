"""A combo box whose options change with the data."""

from collections.abc import Callable, Mapping

from PySide6.QtWidgets import QComboBox

MIN_TEXT_LENGTH = 8


class OptionBox[T](QComboBox):
    def __init__(self, name: str, on_selected: Callable[[T], object]) -> None:
        """`name` is the accessible name. Only the user's choices call `on_selected`."""
        super().__init__()
        self._texts: dict[T, str] = {}
        self.setAccessibleName(name)
        # A long column name must not widen the panel.
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(MIN_TEXT_LENGTH)
        self.activated.connect(lambda index: on_selected(list(self._texts)[index]))

    def set_options(self, texts: Mapping[T, str], selected: T) -> None:
        """Show the captions in `texts`, which are by value."""
        if list(texts.items()) != list(self._texts.items()):
            self._texts = dict(texts)
            self.clear()
            self.addItems(list(texts.values()))
        self.setCurrentIndex(list(texts).index(selected) if selected in texts else -1)
