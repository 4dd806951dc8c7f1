"""A row of viewports, each with a title and a caption."""

from PySide6.QtWidgets import QSizePolicy, QVBoxLayout, QWidget

from app.views.controls import create_column, create_label, create_row
from app.views.mesh_view import MeshView
from app.workspaces.analyze.scenes import Scene
from core.mesh.normals import compute_vertex_normals
from core.template.template import Template

MAX_VIEWPORT_COUNT = 4
MIN_WIDTH = 220


class FaceRow(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.scenes: list[Scene] = []
        self.view = MeshView(MAX_VIEWPORT_COUNT, frame_scale=0.95)
        self.view.setMinimumWidth(MIN_WIDTH)
        indices = range(MAX_VIEWPORT_COUNT)
        self._title_labels = [create_label(style="title", centered=True) for _ in indices]
        self._caption_labels = [create_label(style="quiet", centered=True) for _ in indices]
        self._headers = [
            create_column(title, caption, None, spacing=1)
            for title, caption in zip(self._title_labels, self._caption_labels, strict=True)
        ]
        for header in self._headers:
            # A long name must not shift the headers away from their viewports.
            header.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(create_row(*((header, 1) for header in self._headers), spacing=0))
        layout.addWidget(self.view, 1)

    def show_scenes(self, template: Template, scenes: list[Scene]) -> None:
        """Show 1 to MAX_VIEWPORT_COUNT `scenes`. One that is already shown is not drawn again."""
        previous_scenes = dict(enumerate(self.scenes))
        self.scenes = scenes
        self.view.set_viewport_count(len(scenes))
        for index, header in enumerate(self._headers):
            header.setVisible(index < len(scenes))
        for index, scene in enumerate(scenes):
            if scene is previous_scenes.get(index):
                continue
            self._title_labels[index].setText(scene.title)
            self._caption_labels[index].setText(scene.caption)
            viewport = self.view.viewports[index]
            viewport.clear()
            if scene.raw_scan:
                viewport.show_scan(*scene.raw_scan, colored=True)
            else:
                normals = compute_vertex_normals(scene.vertices, template.triangles)
                viewport.show_face(template, scene.vertices, normals, scene.colors, scene.flatness)
        self.view.request_redraw()
