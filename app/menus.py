"""The table of commands, from which the menus and their shortcuts are built."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from app.exports import ExportCommands
from app.file_commands import FileCommands
from app.state.preferences import get_preferences, get_recent_paths
from app.state.scan_editor import ScanEditor
from app.views.controls import escape_mnemonics
from app.workspaces.registry import WORKSPACES

StandardKey = QKeySequence.StandardKey


@dataclass(frozen=True)
class Command:
    text: str
    shortcut: str | StandardKey
    callback: Callable[[], object]


class Menus:
    """Fills the menu bar of `window`."""

    def __init__(
        self,
        window: QMainWindow,
        file_commands: FileCommands,
        exports: ExportCommands,
        scan_editor: ScanEditor,
        *,
        open_paths: Callable[[list[Path]], None],
        activate_workspace: Callable[[str], None],
        reset_view: Callable[[], None],
    ) -> None:
        self._open_paths = open_paths
        commands_by_menu = {
            "&File": [
                Command(
                    "Open scans…",
                    StandardKey.Open,
                    lambda: open_paths(file_commands.choose_scan_paths()),
                ),
                Command("Open project…", "Ctrl+Alt+O", file_commands.choose_project),
                Command("Use another model…", "Ctrl+Shift+O", file_commands.choose_model),
                Command("Save project", StandardKey.Save, file_commands.save_project),
                Command("Save project as…", "Ctrl+Shift+S", file_commands.save_project_as),
                Command("Close scan", StandardKey.Close, file_commands.close_scan),
                Command("Quit", "Ctrl+Q", window.close),
            ],
            "&Edit": [
                Command("Undo", StandardKey.Undo, scan_editor.undo_edit),
                Command("Redo", StandardKey.Redo, scan_editor.redo_edit),
            ],
            "&View": [
                *_create_workspace_commands(activate_workspace),
                Command("Reset view", "Ctrl+0", reset_view),
            ],
            "E&xport": [
                Command("Export mesh…", "Ctrl+E", exports.export_mesh),
                Command("Export picture…", "Ctrl+Shift+E", exports.export_image),
                Command("Export video…", "Ctrl+R", exports.export_video),
                Command("Export face with expressions…", "", exports.export_expressions),
                Command("Export position map…", "", exports.export_position_map),
                Command("Export latent code…", "", exports.export_latent_code),
            ],
        }
        self.actions: dict[str, QAction] = {}
        """The actions, by `Command.text`."""
        self._recent_menu = QMenu("Open recent", window)
        self._recent_menu.aboutToShow.connect(self._populate_recent_menu)
        for title, commands in commands_by_menu.items():
            menu = window.menuBar().addMenu(title)
            for command in commands:
                action = _add_action(menu, command)
                self.actions[command.text] = action
                window.addAction(action)  # keeps the shortcut active while the menu bar is hidden
                if command.text == "Open project…":
                    menu.addMenu(self._recent_menu)

    def _populate_recent_menu(self) -> None:
        self._recent_menu.clear()
        for path in get_recent_paths():
            self._recent_menu.addAction(
                escape_mnemonics(str(path)), partial(self._open_paths, [path])
            )
        self._recent_menu.addSeparator()
        self._recent_menu.addAction("Forget these", lambda: get_preferences().remove("recent"))


def _create_workspace_commands(activate_workspace: Callable[[str], None]) -> Iterator[Command]:
    default_shortcuts = (f"Ctrl+{digit}" for digit in range(1, 10))
    for name, spec in WORKSPACES.items():
        shortcut = spec.shortcut or next(default_shortcuts, "")
        yield Command(spec.title, shortcut, partial(activate_workspace, name))


def _add_action(menu: QMenu, command: Command) -> QAction:
    action = menu.addAction(command.text)
    if isinstance(command.shortcut, str):
        action.setShortcuts([QKeySequence(command.shortcut)])
    else:
        action.setShortcuts(QKeySequence.keyBindings(command.shortcut))
    action.triggered.connect(lambda: command.callback())  # drops Qt's `checked` argument
    return action
