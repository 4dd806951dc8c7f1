"""A value that widgets set and views observe."""

from PySide6.QtCore import QObject, Signal


class Observable[T](QObject):
    changed = Signal()
    """Emitted after `value` has changed. Slots run synchronously, in order of connection.

    An exception in a slot goes to `sys.excepthook`, not to the caller of `set_value`.
    """

    def __init__(self, value: T) -> None:
        super().__init__()
        self.value = value

    def set_value(self, value: T) -> None:
        if value != self.value:
            self.value = value
            self.changed.emit()
