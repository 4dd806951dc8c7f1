"""The tool that replaces those which need a real scan, while a photograph is selected."""

from app.views.controls import create_label
from app.workspaces.edit.tool import EditCanvas, Tool, ToolContext


class PhotographNotice(Tool):
    usage_hint = "A face from a photograph is a likeness, so it cannot be measured or compared."

    def __init__(self, context: ToolContext, canvas: EditCanvas) -> None:
        super().__init__(context, canvas)
        self.add_widgets(create_label("This tool needs a scan. Reshape works on photographs."))
