"""The light and dark themes."""

from dataclasses import asdict, dataclass
from string import Template

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication

import resources


@dataclass(frozen=True)
class Theme:
    """Colors as `#rrggbb`. The field names are the placeholders of resources/theme.qss."""

    panel_background: str
    canvas_background: str
    control_background: str
    border: str
    text: str
    secondary_text: str
    accent: str
    accent_text: str
    warning_text: str
    warning_background: str


THEMES = {
    "dark": Theme(
        panel_background="#1f232b",
        canvas_background="#14171c",
        control_background="#2c323d",
        border="#39414e",
        text="#e8ebf0",
        secondary_text="#9aa4b2",
        accent="#5fb0ff",
        accent_text="#0b1522",
        warning_text="#ffcf7a",
        warning_background="#43361c",
    ),
    "light": Theme(
        panel_background="#fbfbfd",
        canvas_background="#e3e7ed",
        control_background="#eceff4",
        border="#ccd3dd",
        text="#1b212b",
        secondary_text="#586373",
        accent="#1667c5",
        accent_text="#ffffff",
        warning_text="#6e4500",
        warning_background="#ffedc7",
    ),
}


def get_system_theme() -> Theme:
    """Return the theme of the system's color scheme; dark if that is unknown."""
    is_light = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Light
    return THEMES["light" if is_light else "dark"]


def apply_theme(theme: Theme) -> None:
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.control_background), QColor(theme.panel_background))
    roles_by_color = {
        theme.text: (role.WindowText, role.Text, role.ButtonText),
        theme.control_background: (role.Base,),
        theme.canvas_background: (role.AlternateBase,),
        theme.border: (role.Mid,),
        theme.secondary_text: (role.PlaceholderText,),
        theme.accent: (role.Highlight, role.Accent),
        theme.accent_text: (role.HighlightedText,),
    }
    for color, roles in roles_by_color.items():
        for color_role in roles:
            palette.setColor(color_role, QColor(color))
    application.setPalette(palette)
    stylesheet = Template((resources.RESOURCE_DIRECTORY / "theme.qss").read_text("utf-8"))
    application.setStyleSheet(stylesheet.substitute(asdict(theme)))
