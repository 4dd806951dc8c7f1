"""The main window: the scan list on the left, the current workspace, and the status bar."""

from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QTabBar

from app.exports import ExportCommands
from app.file_commands import FileCommands
from app.jobs.photographs import FaceChoice
from app.jobs.scheduler import JobScheduler
from app.menus import Menus
from app.state.preferences import add_recent_paths
from app.state.project import ProjectStore
from app.state.scan_item import ScanItem
from app.state.session import Session
from app.theme import Theme, apply_theme, get_system_theme
from app.views.controls import create_column, create_row
from app.views.error_banner import ErrorBanner, show_exception_dialog
from app.views.face_dialog import FaceDialog
from app.views.library_panel import LibraryPanel
from app.views.mesh_view import MeshView
from app.views.status_bar import JobStatusBar
from app.workspaces.registry import DATASET_WORKSPACE, DEFAULT_WORKSPACE, WORKSPACES
from app.workspaces.workspace import Workspace
from core.datasets.dataset import is_dataset
from core.editing.project import is_project
from core.models.paths import is_model_directory


class MainWindow(QMainWindow):
    def __init__(self, theme: Theme | None = None) -> None:
        """If `theme` is None, the window tracks the system's color scheme."""
        super().__init__()
        self.jobs = JobScheduler()
        self.session = session = Session(self.jobs)
        self.project = ProjectStore(
            self.jobs,
            session.error_reporter,
            session.scan_store,
            session.model_store,
            session.scan_editor,
            session.keyframes,
            self._get_view_state,
        )
        self.project.setParent(self)
        session.run_store.setParent(self)
        self.workspaces: dict[str, Workspace] = {}
        """The workspaces created so far, by name."""
        self.workspace_name = DEFAULT_WORKSPACE
        self._last_windowed_name = DEFAULT_WORKSPACE
        """The workspace to return to from a full-screen one."""
        self._overrides: dict[str, Workspace] = {}
        """By name, the views that are shown instead of a workspace; see `override_changed`."""
        self._pending_cameras: dict[str, Any] = {}
        """By name, the project's cameras of workspaces that have not been shown yet."""
        self.banner = ErrorBanner()
        self.tabs = QTabBar()
        self._stack = QStackedWidget()
        apply_theme(theme or get_system_theme())
        if theme is None:
            QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_system_theme)

        self._file_commands = FileCommands(
            self, session.error_reporter, self.project, session.scan_store, session.model_store
        )
        self._menus = self._create_menus()
        self.commands = self._menus.actions
        self.tabs.setDrawBase(False)
        for spec in WORKSPACES.values():
            self.tabs.setTabToolTip(self.tabs.addTab(spec.title), spec.tooltip)
        self.library_panel = LibraryPanel(
            session.scan_store,
            session.model_store,
            self.commands["Open scans…"],
            self.commands["Close scan"],
        )
        workspace_area = create_column(
            create_row(self.tabs, None), self.banner, (self._stack, 1), spacing=0
        )
        self.setCentralWidget(create_row(self.library_panel, (workspace_area, 1), spacing=0))
        self._status_bar = JobStatusBar(self.jobs)
        self.setStatusBar(self._status_bar)
        self.setAcceptDrops(True)

        self.tabs.currentChanged.connect(self._activate_tab)
        session.error_reporter.error_reported.connect(self.banner.show_message)
        self.jobs.exception_raised.connect(self.show_exception_dialog)
        session.photograph_loader.face_choice_requested.connect(self._open_face_dialog)
        self.project.changed.connect(self._update_title)
        self.project.opened.connect(self._restore_view_state)
        self._update_title()

    @property
    def workspace(self) -> Workspace:
        return self.workspaces[self.workspace_name]

    @property
    def visible_workspace(self) -> Workspace:
        """The current workspace, or the view that overrides it."""
        return self._overrides.get(self.workspace_name, self.workspace)

    def ensure_workspace(self, name: str) -> None:
        """Create the workspace `name` unless it exists, without showing it."""
        if name in self.workspaces:
            return
        workspace = WORKSPACES[name].create_workspace(self.session)
        self.workspaces[name] = workspace
        self._stack.addWidget(workspace)
        workspace.exit_requested.connect(partial(self.activate_workspace, name))
        workspace.override_changed.connect(self._set_override)

    def show_workspace(self, name: str) -> None:
        self.ensure_workspace(name)
        is_full_screen = WORKSPACES[name].is_full_screen
        was_full_screen = WORKSPACES[self.workspace_name].is_full_screen
        self.workspace_name = name
        if not is_full_screen:
            self._last_windowed_name = name
        if was_full_screen and not is_full_screen:
            self.setWindowState(self.windowState() & ~Qt.WindowState.WindowFullScreen)
        for widget in (self.menuBar(), self.library_panel, self.tabs, self._status_bar):
            widget.setVisible(not is_full_screen)
        self._status_bar.set_hint(self.workspace.status_hint)
        self._stack.setCurrentWidget(self.visible_workspace)
        self.tabs.setCurrentIndex(list(WORKSPACES).index(name))
        if name in self._pending_cameras and (view := self.workspace.mesh_view):
            view.set_camera(self._pending_cameras.pop(name))
        if is_full_screen:
            self.workspace.setFocus()

    def activate_workspace(self, name: str) -> None:
        """Show the workspace `name`. A full-screen workspace is toggled."""
        if not WORKSPACES[name].is_full_screen:
            self.show_workspace(name)
        elif name == self.workspace_name:
            self.show_workspace(self._last_windowed_name)
        else:
            self.show_workspace(name)
            self.setWindowState(self.windowState() | Qt.WindowState.WindowFullScreen)

    def show_exception_dialog(self, details: str) -> None:
        show_exception_dialog(self, details)

    def reset_view(self) -> None:
        if view := self.visible_workspace.mesh_view:
            view.reset_camera()

    def open_paths(self, paths: list[Path]) -> None:
        """Open a project, or offer `paths` to the current workspace and then to the stores."""
        if len(paths) == 1 and is_project(paths[0]):
            self._file_commands.open_project(paths[0])
            return
        if len(paths) > 1 and (dataset_directory := next(filter(is_dataset, paths), None)):
            self.open_paths([dataset_directory])
            paths = [path for path in paths if path != dataset_directory]
        if self.workspace.open_paths(paths):
            paths = []
        elif self.session.dataset_store.open_if_dataset(paths):
            self.show_workspace(DATASET_WORKSPACE)
            paths = []
        for model_directory in filter(is_model_directory, paths):
            self.session.model_store.open_model(model_directory)
        scan_paths = [path for path in paths if not is_model_directory(path)]
        self.session.scan_store.open_scans(scan_paths)
        if scan_paths and not self.workspace.shows_scans:
            self.show_workspace(DEFAULT_WORKSPACE)

    def open_user_paths(self, paths: list[Path]) -> None:
        """Open `paths` that the user selected or dropped, and add them to the recent paths.

        Paths opened in a presentation are not added, since they may name a visitor.
        """
        if paths:
            self.banner.clear_messages()
            if not WORKSPACES[self.workspace_name].is_full_screen:
                add_recent_paths(paths)
            self.open_paths(paths)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.open_user_paths(
            [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        )

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.jobs.is_closing:
            return
        if not self._confirm_close():
            event.ignore()
            return
        self.hide()
        self.jobs.close()
        self.project.delete_autosave()
        # Qt crashes if a job thread's garbage collection destroys an active timer.
        for timer in self.findChildren(QTimer):
            timer.stop()
        for view in self.findChildren(MeshView):
            view.release_resources()

    def _confirm_close(self) -> bool:
        if self.project.has_unsaved_edits and not self._file_commands.confirm_discard_edits(
            self.close
        ):
            return False
        return (
            not self.session.run_store.is_training or self._file_commands.confirm_pause_training()
        )

    def _open_face_dialog(self, item: ScanItem, choice: FaceChoice) -> None:
        dialog = FaceDialog(self, item.name, choice.thumbnails)
        dialog.face_chosen.connect(partial(self.session.photograph_loader.load_photograph, item))
        dialog.rejected.connect(partial(self.session.scan_store.remove_scan, item))
        dialog.open()

    def _create_menus(self) -> Menus:
        session = self.session
        exports = ExportCommands(
            self,
            self.jobs,
            session.error_reporter,
            session.scan_store,
            session.model_store,
            lambda: self.visible_workspace,
        )
        return Menus(
            self,
            self._file_commands,
            exports,
            session.scan_editor,
            open_paths=self.open_user_paths,
            activate_workspace=self.activate_workspace,
            reset_view=self.reset_view,
        )

    def _set_override(self, name: str, view: Workspace | None) -> None:
        previous_view = self._overrides.pop(name, None)
        if view:
            self._overrides[name] = view
            if self._stack.indexOf(view) < 0:
                self._stack.addWidget(view)
        if view or self._stack.currentWidget() is previous_view:
            self.show_workspace(name)

    def _activate_tab(self, index: int) -> None:
        if (name := list(WORKSPACES)[index]) != self.workspace_name:
            self.activate_workspace(name)

    def _get_view_state(self) -> dict[str, Any]:
        cameras = {
            name: workspace.mesh_view.get_camera()
            for name, workspace in self.workspaces.items()
            if workspace.mesh_view
        }
        return {"workspace": self._last_windowed_name, "cameras": cameras | self._pending_cameras}

    def _restore_view_state(self, view_state: dict[str, Any]) -> None:
        self._pending_cameras = dict(view_state.get("cameras", {}))
        name = view_state.get("workspace")
        self.show_workspace(name if name in WORKSPACES else DEFAULT_WORKSPACE)

    def _update_title(self) -> None:
        directory = self.project.directory
        self.setWindowTitle(
            f"{directory.resolve().name}[*] - Face Studio" if directory else "Face Studio[*]"
        )
        self.setWindowModified(self.project.has_unsaved_edits)

    def _apply_system_theme(self) -> None:
        apply_theme(get_system_theme())
