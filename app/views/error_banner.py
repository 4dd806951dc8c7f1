"""The banner for error messages, and the dialog for unexpected exceptions."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFrame, QHBoxLayout, QMessageBox, QWidget

from app.views.controls import create_button, create_label

MAX_VISIBLE_MESSAGES = 3


class ErrorBanner(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("warning")
        self.messages: list[str] = []
        self._label = create_label()
        layout = QHBoxLayout(self)
        layout.addWidget(self._label, 1)
        layout.addWidget(create_button("Dismiss", self.clear_messages))
        self.hide()

    def show_message(self, message: str) -> None:
        self.messages.append(message)
        lines = self.messages[-MAX_VISIBLE_MESSAGES:]
        hidden_count = len(self.messages) - len(lines)
        if hidden_count:
            lines.append(f"…and {hidden_count} more.")
        self._label.setText("\n".join(lines))
        self.show()

    def clear_messages(self) -> None:
        self.messages.clear()
        self.hide()


def show_exception_dialog(parent: QWidget, details: str) -> None:
    """Show the traceback `details` in a dialog, unless `parent` already has one open."""
    if parent.findChild(QMessageBox, "fault"):
        return
    message = (
        "Something went wrong inside Face Studio. "
        "Your files are untouched; save your work and go on."
    )
    dialog = QMessageBox(
        QMessageBox.Icon.Warning, "Face Studio", message, QMessageBox.StandardButton.Close, parent
    )
    dialog.setObjectName("fault")
    dialog.setDetailedText(details)
    copy_button = dialog.addButton("Copy details", QMessageBox.ButtonRole.ActionRole)
    copy_button.clicked.connect(lambda: QApplication.clipboard().setText(details))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.open()
