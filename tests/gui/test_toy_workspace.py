"""A complete workspace in one file: a class and a registry entry."""

import pytest

from app.cli.main import parse_arguments
from app.views.controls import create_label, create_side_panel
from app.workspaces.registry import WORKSPACES, WorkspaceSpec
from app.workspaces.workspace import Workspace
from tests.support.gui_driver import drop_files, grab_pixels, open_tab, press_keys

RED = (255, 0, 0)


class ScanCountWorkspace(Workspace):
    def __init__(self, scan_store):
        super().__init__()
        self.scan_store = scan_store
        self.count_label = create_label()
        self.count_label.setStyleSheet(f"background: rgb{RED}")
        self.create_layout(self.count_label, create_side_panel())
        scan_store.list_changed.connect(self.update_count)
        self.update_count()

    def update_count(self):
        self.count_label.setText(f"Open scans: {len(self.scan_store.items)}")


@pytest.fixture(autouse=True)
def toy_workspace(monkeypatch):
    """Being `autouse`, this fixture runs before the `window` fixture."""
    spec = WorkspaceSpec(
        title="Count",
        tooltip="Count the open scans",
        create_workspace=lambda session: ScanCountWorkspace(session.scan_store),
    )
    monkeypatch.setitem(WORKSPACES, "count", spec)


def test_registered_workspace_gets_tab_menu_entry_and_shortcut(window, scan_files):
    assert "count" not in window.workspaces
    workspace = open_tab(window, "Count")
    assert isinstance(workspace, ScanCountWorkspace)
    assert (grab_pixels(window) == RED).all(axis=2).mean() > 0.3
    assert workspace.count_label.text() == "Open scans: 1"
    drop_files(window, next(iter(scan_files)))
    assert workspace.count_label.text() == "Open scans: 2"

    open_tab(window, "Inspect")
    assert not workspace.isVisible()
    window.commands["Count"].trigger()
    assert workspace.isVisible()

    open_tab(window, "Inspect")
    press_keys(window, window.commands["Count"].shortcut().toString())
    assert workspace.isVisible()


def test_screenshot_command_accepts_registered_workspace():
    arguments = parse_arguments(["screenshot", "--workspace", "count", "--out", "a.png"])
    assert arguments.workspace == "count"
