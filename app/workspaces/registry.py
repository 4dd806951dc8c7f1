"""The list of workspaces. Tabs, the View menu, shortcuts and `--workspace` derive from it.

The command line imports this module, so it must not import Qt: each factory imports its own
workspace, and passes it the stores that it needs.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from app.state.session import Session
    from app.workspaces.workspace import Workspace

DEFAULT_WORKSPACE = "inspect"
DATASET_WORKSPACE = "data"
PRESENTATION_WORKSPACE = "present"


class WorkspaceSpec(NamedTuple):
    title: str
    tooltip: str
    create_workspace: Callable[["Session"], "Workspace"]
    """Called once per window, when the workspace is first shown or preloaded."""
    shortcut: str = ""
    """By default Ctrl+1 to Ctrl+9, in the order of `WORKSPACES`."""
    is_full_screen: bool = False
    """If True, the window hides its menus, tabs, scan list and status bar."""
    is_preloaded: bool = False
    """If True, an interactive window creates the workspace when idle, before it is shown."""


def _create_inspect_workspace(session: "Session") -> "Workspace":
    from app.workspaces.inspect.view import InspectWorkspace

    return InspectWorkspace(session.scan_store, session.scan_editor, session.head_store)


def _create_edit_workspace(session: "Session") -> "Workspace":
    from app.workspaces.edit.tool import ToolContext
    from app.workspaces.edit.view import EditWorkspace

    context = ToolContext(
        jobs=session.jobs,
        error_reporter=session.error_reporter,
        scan_store=session.scan_store,
        model_store=session.model_store,
        scan_editor=session.scan_editor,
        head_store=session.head_store,
    )
    return EditWorkspace(context)


def _create_morph_workspace(session: "Session") -> "Workspace":
    from app.workspaces.morph.state import MorphState
    from app.workspaces.morph.view import MorphWorkspace

    state = MorphState(
        session.jobs,
        session.error_reporter,
        session.scan_store,
        session.model_store,
        session.dataset_store,
        session.keyframes,
    )
    return MorphWorkspace(state, session.model_store, session.head_store)


def _create_translate_workspace(session: "Session") -> "Workspace":
    from app.workspaces.translate.state import TranslateState
    from app.workspaces.translate.view import TranslateWorkspace

    state = TranslateState(
        session.jobs, session.error_reporter, session.scan_store, session.model_store
    )
    return TranslateWorkspace(state, session.scan_store, session.head_store)


def _create_data_workspace(session: "Session") -> "Workspace":
    from app.workspaces.data.view import DataWorkspace

    return DataWorkspace(session.jobs, session.dataset_store, session.scan_store)


def _create_train_workspace(session: "Session") -> "Workspace":
    from app.workspaces.train.view import TrainWorkspace

    return TrainWorkspace(
        session.jobs, session.run_store, session.dataset_store, session.model_store
    )


def _create_evaluate_workspace(session: "Session") -> "Workspace":
    from app.workspaces.evaluate.state import EvaluateState
    from app.workspaces.evaluate.view import EvaluateWorkspace

    state = EvaluateState(
        session.jobs, session.error_reporter, session.scan_store, session.run_store
    )
    return EvaluateWorkspace(state, session.jobs, session.dataset_store)


def _create_analyze_workspace(session: "Session") -> "Workspace":
    from app.workspaces.analyze.state import AnalyzeState
    from app.workspaces.analyze.view import AnalyzeWorkspace

    state = AnalyzeState(
        session.jobs, session.error_reporter, session.dataset_store, session.scan_store
    )
    return AnalyzeWorkspace(state)


def _create_present_workspace(session: "Session") -> "Workspace":
    from app.workspaces.present.state import PresentState
    from app.workspaces.present.view import PresentWorkspace

    state = PresentState(session.jobs, session.scan_store, session.model_store, session.head_store)
    return PresentWorkspace(state)


# Project files and preferences store these keys.
WORKSPACES = {
    "inspect": WorkspaceSpec(
        "Inspect", "The scan, what the model makes of it, and the error", _create_inspect_workspace
    ),
    "edit": WorkspaceSpec(
        "Edit", "Clean, sculpt, measure and compare scans", _create_edit_workspace
    ),
    "morph": WorkspaceSpec(
        "Morph", "Blend faces and invent new ones", _create_morph_workspace, is_preloaded=True
    ),
    "translate": WorkspaceSpec(
        "Translate",
        "Change the expression, or clean up a cheap scan",
        _create_translate_workspace,
        is_preloaded=True,
    ),
    "data": WorkspaceSpec("Data", "Turn a folder of scans into a dataset", _create_data_workspace),
    "train": WorkspaceSpec("Train", "Teach a model your own faces", _create_train_workspace),
    "evaluate": WorkspaceSpec(
        "Evaluate", "Compare methods, with plots and tables", _create_evaluate_workspace
    ),
    "analyze": WorkspaceSpec(
        "Analyze", "Find where groups of faces differ, and test it", _create_analyze_workspace
    ),
    "present": WorkspaceSpec(
        "Present",
        "Full screen, for an audience (F11)",
        _create_present_workspace,
        shortcut="F11",
        is_full_screen=True,
    ),
}
