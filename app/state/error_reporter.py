"""The channel through which error messages reach the window's banner."""

from PySide6.QtCore import QObject, Signal


class ErrorReporter(QObject):
    error_reported = Signal(str)

    def report_error(self, message: str) -> None:
        self.error_reported.emit(message)
