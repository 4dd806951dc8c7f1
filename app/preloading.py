"""Prepare other workspaces while the user looks at a scan, so that first visits are fast."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pkgutil import iter_modules

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QApplication

import app.workspaces
from app.window import MainWindow
from app.workspaces.registry import DEFAULT_WORKSPACE, WORKSPACES

IDLE_DELAY_MS = 250


def _import_workspaces() -> None:
    for package in iter_modules(app.workspaces.__path__, "app.workspaces."):
        if package.ispkg:
            import_module(f"{package.name}.view")


class IdlePreloader(QObject):
    """Runs one step whenever no job has been active for IDLE_DELAY_MS."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._steps = self._iterate_steps()
        self._timer = QTimer(self, singleShot=True, interval=IDLE_DELAY_MS)
        self._timer.timeout.connect(self._run_step)
        window.jobs.changed.connect(self._timer.start)
        window.session.scan_store.selection_changed.connect(self._timer.start)
        self._timer.start()

    @property
    def is_pending(self) -> bool:
        return self._timer.isActive()

    def _iterate_steps(self) -> Iterator[Callable[[], object]]:
        yield partial(self._window.jobs.submit_function, "views", _import_workspaces)
        for name, spec in WORKSPACES.items():
            if spec.is_preloaded:
                yield partial(self._window.ensure_workspace, name)

    def _run_step(self) -> None:
        window = self._window
        if window.jobs.active_jobs:
            return
        if QApplication.mouseButtons():
            self._timer.start()
        elif step := next(self._steps, None):
            step()
            self._timer.start()
        elif window.workspace_name == DEFAULT_WORKSPACE:
            # In other workspaces, these jobs would delay the user's own.
            for workspace in window.workspaces.values():
                workspace.preload_content()
