"""What the window needs of a workspace."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtWidgets import QHBoxLayout, QWidget

from app.state.library import Library


@dataclass(frozen=True)
class Export:
    name: str
    """A suggestion for the file's stem."""
    write: Callable[[Path], None]


class Workspace(QWidget):
    hint = "Drag to turn, scroll to zoom, Shift-drag to move, double-click to reset."
    shows_scans = True

    def arrange(self, stage: QWidget, panel: QWidget) -> None:
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(stage, 1)
        layout.addWidget(panel)

    def open(self, paths: list[Path]) -> bool:
        """Whether this workspace takes what was dropped. If not, the library opens it as scans."""
        return False

    @staticmethod
    def open_dataset(library: Library, paths: list[Path]) -> bool:
        """Open what was dropped, if that is a dataset."""
        if is_dataset := len(paths) == 1 and (paths[0] / "dataset.json").exists():
            library.data.open(paths[0])
        return is_dataset

    def export(self) -> Export | None:
        """The mesh that is on screen, if there is one."""
        return None
