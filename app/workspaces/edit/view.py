"""The Edit workspace: one canvas, the tool selector and the panel of the active tool."""

from PySide6.QtWidgets import QPushButton, QStackedWidget

from app.state.observable import Observable
from app.views.controls import (
    create_button,
    create_button_group,
    create_check_box,
    create_column,
    create_grid,
    create_side_panel,
)
from app.views.mesh_view import PointerRay
from app.workspaces.edit.clean import CleanTool
from app.workspaces.edit.compare import CompareTool
from app.workspaces.edit.landmarks import LandmarkTool
from app.workspaces.edit.measure import MeasureTool
from app.workspaces.edit.photograph_notice import PhotographNotice
from app.workspaces.edit.reshape import ReshapeTool
from app.workspaces.edit.sculpt import SculptTool
from app.workspaces.edit.tool import EditCanvas, Tool, ToolContext
from app.workspaces.workspace import MeshExport, Workspace

TOOLS: dict[str, type[Tool]] = {
    "Clean": CleanTool,
    "Landmarks": LandmarkTool,
    "Sculpt": SculptTool,
    "Reshape": ReshapeTool,
    "Measure": MeasureTool,
    "Compare": CompareTool,
}


class EditWorkspace(Workspace):
    def __init__(self, context: ToolContext) -> None:
        super().__init__()
        self.context = context
        self.tool_name = Observable("Clean")
        self.canvas = EditCanvas(context.jobs)
        self.view = self.canvas.view
        self.tools: dict[str, Tool] = {}
        """By name. A tool is created when it is first activated."""
        self._tool_panels = QStackedWidget()
        self._photograph_notice = PhotographNotice(context, self.canvas)
        self._tool_panels.addWidget(self._photograph_notice)
        self._undo_button = create_button("Undo", context.scan_editor.undo_edit)
        self._redo_button = create_button("Redo", context.scan_editor.redo_edit)
        self.view.clicked.connect(self._forward_click)
        self.view.pointer_moved.connect(self._forward_hover)
        tool_selector = create_button_group(self.tool_name, {name: name for name in TOOLS})
        for button in tool_selector.findChildren(QPushButton):
            button.setToolTip(TOOLS[button.text()].usage_hint)
        panel = create_side_panel(
            create_grid(self._undo_button, self._redo_button),
            create_check_box("Colours of the scan", self.canvas.show_colors),
            self._tool_panels,
        )
        content = create_column(
            create_column(tool_selector, margin=8), (self.canvas, 1), spacing=0, style="stage"
        )
        self.create_layout(content, panel)
        context.scan_store.selection_changed.connect(self._activate_tool)
        for signal in (
            context.scan_store.scan_updated,
            context.scan_editor.redraw_requested,
            context.scan_store.list_changed,
        ):
            signal.connect(self._refresh_view)
        self.canvas.show_colors.changed.connect(self._refresh_view)
        self.tool_name.changed.connect(self._activate_tool)
        self._activate_tool()

    @property
    def tool(self) -> Tool:
        """The active tool."""
        item = self.context.scan_store.selected
        if item and item.is_photograph and self.tool_name.value != "Reshape":
            return self._photograph_notice
        return self.tools[self.tool_name.value]

    def get_mesh_export(self) -> MeshExport | None:
        return self.tool.get_mesh_export() if self.context.scan_store.selected else None

    def get_captions(self) -> list[str]:
        return [self.canvas.caption_label.text()]

    def showEvent(self, event: object) -> None:
        self._refresh_view()

    def _forward_click(self, pointer: PointerRay) -> None:
        if self.tool.isEnabled():
            self.tool.handle_click(pointer)

    def _forward_hover(self, pointer: PointerRay) -> None:
        self.tool.handle_hover(pointer)

    def _activate_tool(self) -> None:
        if (name := self.tool_name.value) not in self.tools:
            self.tools[name] = TOOLS[name](self.context, self.canvas)
            self._tool_panels.addWidget(self.tools[name])
        self._tool_panels.setCurrentWidget(self.tool)
        self.view.tool = self.tool
        self._refresh_view()

    def _refresh_view(self) -> None:
        if not self.isVisible():
            return
        item = self.context.scan_store.selected
        history = item.history if item else None
        for button, step_name in (
            (self._undo_button, history and history.undo_name),
            (self._redo_button, history and history.redo_name),
        ):
            button.setEnabled(bool(step_name))
            button.setToolTip(f"{button.text()}: {step_name}" if step_name else "")
        self.tool.refresh_view()
