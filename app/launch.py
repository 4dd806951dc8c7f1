"""Start Qt and open the main window, for interactive use or for a screenshot."""

import os
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from app.jobs.workers import (
    REGISTRATION_WORKER,
    STARTER_WORKER,
    freeze_gc_after,
    load_registration,
    load_starter,
)
from app.workspaces.registry import DEFAULT_WORKSPACE, PRESENTATION_WORKSPACE, WORKSPACES
from core.errors import StudioError, get_user_message
from core.parallel.allocator import use_single_arena
from core.storage.outputs import write_output

if TYPE_CHECKING:
    from PySide6.QtCore import QtMsgType
    from PySide6.QtWidgets import QApplication

    from app.window import MainWindow


def get_application() -> "QApplication":
    """Return the QApplication, creating it on the first call. Requires OpenGL 3.2."""
    if sys.platform == "win32":
        import torch  # noqa: F401  (after Qt it can fail to load, with WinError 1114)
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise StudioError(
            "There is no display for the window: DISPLAY and WAYLAND_DISPLAY are unset or empty. "
            "Use a desktop session, or prefix the command with xvfb-run."
        )
    os.environ["QT_API"] = "pyside6"
    from PySide6.QtCore import qInstallMessageHandler
    from PySide6.QtGui import QOpenGLContext, QSurfaceFormat
    from PySide6.QtWidgets import QApplication

    if isinstance(application := QApplication.instance(), QApplication):
        return application
    surface_format = QSurfaceFormat()
    surface_format.setRenderableType(QSurfaceFormat.RenderableType.OpenGL)
    surface_format.setVersion(3, 2)
    surface_format.setProfile(QSurfaceFormat.OpenGLContextProfile.CoreProfile)
    QSurfaceFormat.setDefaultFormat(surface_format)
    qInstallMessageHandler(_exit_on_fatal_message)
    application = QApplication(["facestudio"])
    qInstallMessageHandler(None)
    context = QOpenGLContext()
    if not context.create() or context.format().version() < (3, 2):
        raise StudioError(
            "The window needs OpenGL 3.2, which this display lacks; install your graphics driver "
            "or Mesa (on Debian, libgl1-mesa-dri). The other commands work without it."
        )
    application.setApplicationName("Face Studio")
    application.setStyle("Fusion")
    return application


def _exit_on_fatal_message(message_type: "QtMsgType", _context: object, message: str) -> None:
    """Print an explanation and exit, before Qt aborts on a failed display connection."""
    if message_type.name == "QtFatalMsg":
        print(
            "The window cannot reach the display; check DISPLAY, or start with ./run, "
            "which installs the libraries that Qt needs. The other commands work without it.",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)


def open_window(
    files: Sequence[Path],
    model: Path | None = None,
    size: Sequence[int] | None = None,
    theme: str | None = None,
    workspace: str = DEFAULT_WORKSPACE,
    geometry: Any = None,
) -> "MainWindow":
    application = get_application()
    from PySide6.QtCore import QSize

    from app.theme import THEMES
    from app.window import MainWindow

    window = MainWindow(THEMES[theme] if theme else None)
    default_size = QSize(1440, 860).boundedTo(application.primaryScreen().availableSize() * 0.95)
    window.resize(QSize(*size) if size else default_size)
    if geometry:
        window.restoreGeometry(geometry)
    window.show_workspace(workspace)
    window.show()
    application.processEvents()
    model_store = window.session.model_store
    if model:
        model_store.open_model(model)
    elif workspace == DEFAULT_WORKSPACE:
        model_store.defer_starter()
    else:
        model_store.open_starter()
    window.open_paths(list(files))
    return window


def start_window(files: Sequence[Path], model: Path | None) -> "MainWindow":
    """Open the window with its saved geometry and workspace, and recover any autosave."""
    use_single_arena()
    # The worker processes load their libraries while this process loads Qt.
    REGISTRATION_WORKER.call_in_background(load_registration)
    if model is None and sys.platform != "win32":
        STARTER_WORKER.call_in_background(load_starter)
    with freeze_gc_after():
        get_application()
        # Import the default workspace now; later it would compete with the preloading thread.
        import app.window
        import app.workspaces.inspect.view  # noqa: F401
        from app.preloading import IdlePreloader
        from app.state.preferences import add_recent_paths, get_preferences

    preferences = get_preferences()
    last_workspace = DEFAULT_WORKSPACE if files else str(preferences.value("workspace"))
    window = open_window(
        files,
        model,
        workspace=last_workspace if last_workspace in WORKSPACES else DEFAULT_WORKSPACE,
        geometry=preferences.value("geometry"),
    )
    add_recent_paths(list(files))
    window.project.recover_autosave()
    IdlePreloader(window)
    return window


def run_window(files: Sequence[Path], model: Path | None, present: bool = False) -> int:
    """Run the event loop until the window closes, and return its exit code."""
    window = start_window(files, model)
    from app.state.preferences import get_preferences

    preferences = get_preferences()
    if present:
        window.activate_workspace(PRESENTATION_WORKSPACE)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Qt's event loop blocks Python's SIGINT handler
    sys.excepthook = lambda _, error, __: _report_exception(window, error)
    exit_code = get_application().exec()
    window.close()
    if not WORKSPACES[window.workspace_name].is_full_screen:
        preferences.setValue("geometry", window.saveGeometry())
        preferences.setValue("workspace", window.workspace_name)
    return exit_code


def _report_exception(window: "MainWindow", error: BaseException) -> None:
    if message := get_user_message(error):
        window.banner.show_message(message)
    else:
        traceback.print_exception(error)
        window.show_exception_dialog("".join(traceback.format_exception(error)))


def wait_for_event() -> None:
    from PySide6.QtCore import QEventLoop

    get_application().processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)


def wait_for_jobs(window: "MainWindow") -> None:
    while window.jobs.active_jobs:
        wait_for_event()
    get_application().processEvents()


def take_screenshot(
    files: Sequence[Path],
    model: Path | None,
    workspace: str,
    output_path: Path,
    size: Sequence[int],
    theme: str | None,
) -> None:
    """Save the window as a PNG, including any errors it shows; then raise the first of them."""
    window = open_window(files, model, size, theme, workspace)
    try:
        wait_for_jobs(window)
        window.show_workspace(workspace)
        wait_for_jobs(window)
        with write_output(output_path) as temporary_path:
            if not window.grab().save(str(temporary_path), "PNG"):
                raise StudioError(f"Cannot write the PNG image {output_path}.")
    finally:
        window.close()
    error_messages = window.banner.messages + [
        item.error_message for item in window.session.scan_store.items
    ]
    if error_message := next(filter(None, error_messages), None):
        raise StudioError(error_message)
