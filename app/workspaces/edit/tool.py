"""The base class of the Edit tools, and the canvas and stores that they share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QFrame, QGridLayout, QStackedWidget, QVBoxLayout, QWidget

from app.jobs.scheduler import JobScheduler
from app.state.error_reporter import ErrorReporter
from app.state.file_export import submit_file_export
from app.state.head_store import HeadStore
from app.state.model_store import ModelStore
from app.state.observable import Observable
from app.state.scan_editor import ScanEditor
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from app.views.color_bar import ColorBar
from app.views.controls import create_column, create_label, create_row
from app.views.mesh_view import MeshView, PointerRay, compute_framing_transform
from app.views.plot_view import PlotView
from app.workspaces.workspace import GENERATED_CAPTION, MeshExport
from core.editing.document import Document
from core.io.meshes import write_mesh
from core.mesh.align import Transform
from core.mesh.mesh import Array, Mesh, get_scanned_mask, is_marked
from core.mesh.pick import pick_point

EDITED_FILE_COMMENT = (
    "Face Studio edited scan. scanned = 0 marks filled holes, and sculpted = 1 sculpting"
)


@dataclass(frozen=True)
class ToolContext:
    """The scheduler and the stores that the tools use."""

    jobs: JobScheduler
    error_reporter: ErrorReporter
    scan_store: ScanStore
    model_store: ModelStore
    scan_editor: ScanEditor
    head_store: HeadStore


def _set_stretch(widget: QWidget, horizontal: int, vertical: int) -> None:
    """Unlike a layout's stretch factors, these reserve no space while `widget` is hidden."""
    policy = widget.sizePolicy()
    policy.setHorizontalStretch(horizontal)
    policy.setVerticalStretch(vertical)
    widget.setSizePolicy(policy)


class EditCanvas(QFrame):
    """The 3D view, plot, colour bar and labels in which the active tool draws."""

    def __init__(self, jobs: JobScheduler) -> None:
        super().__init__()
        self.setObjectName("stage")
        self.show_colors = Observable(True)
        self.view = MeshView(1, frame_scale=1.12)
        self.color_bar = ColorBar()
        self.plot = PlotView(jobs)
        self.title_label = create_label(style="title", centered=True)
        self.caption_label = create_label(style="quiet", centered=True)
        self.readout_label = create_label(centered=True)
        self.legend = create_row(None, (self.color_bar, 2), None)
        layout = QVBoxLayout(self)
        layout.addWidget(create_column(self.title_label, self.caption_label, spacing=1))
        self._side_widgets = QStackedWidget()
        self._side_widgets.hide()
        center_layout = QGridLayout()
        center_layout.addWidget(self.view, 0, 0, 2, 1)
        center_layout.addWidget(self._side_widgets, 0, 1)
        center_layout.addWidget(self.plot, 1, 1)
        _set_stretch(self.view, horizontal=3, vertical=0)
        _set_stretch(self._side_widgets, horizontal=2, vertical=3)
        _set_stretch(self.plot, horizontal=2, vertical=2)
        layout.addLayout(center_layout, 1)
        layout.addWidget(self.legend)
        layout.addWidget(self.readout_label)

    def show_side_widget(self, widget: QWidget | None) -> None:
        """Show `widget` beside the 3D view and above the plot; None hides it."""
        self._side_widgets.setVisible(widget is not None)
        if widget and widget is not self._side_widgets.currentWidget():
            self._side_widgets.setCurrentIndex(self._side_widgets.addWidget(widget))


class Tool(QWidget):
    """An edit tool and its panel. By default it draws the scan and ignores pointer events."""

    usage_hint = ""
    side_widget: QWidget | None = None

    def __init__(self, context: ToolContext, canvas: EditCanvas) -> None:
        super().__init__()
        self.context = context
        self.canvas = canvas
        self.viewport = canvas.view.viewports[0]
        self.setLayout(QVBoxLayout())

    def add_widgets(self, *widgets: QWidget) -> None:
        layout = self.layout()
        assert layout
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_column(*widgets, None, spacing=7))

    @property
    def item(self) -> ScanItem:
        """The selected scan."""
        assert self.context.scan_store.selected
        return self.context.scan_store.selected

    @property
    def display_transform(self) -> Transform:
        """The transform from scan coordinates to view coordinates in mm."""
        assert self.item.scan
        return self.item.display_transform or compute_framing_transform(
            self.item.scan.render_buffers.vertices
        )

    def refresh_view(self) -> None:
        """Clear and redraw the canvas, if this tool is active."""
        canvas = self.canvas
        if canvas.view.tool is not self:
            return
        item = self.context.scan_store.selected
        self.viewport.clear()
        canvas.legend.hide()
        canvas.plot.hide()
        canvas.title_label.setText(item.name if item else "")
        canvas.readout_label.setText(self.usage_hint)
        is_scan_loaded = bool(item and item.scan and item in self.context.scan_store.items)
        self.setEnabled(is_scan_loaded)
        canvas.show_side_widget(self.side_widget if is_scan_loaded else None)
        if is_scan_loaded:
            self.draw_scene()
        canvas.view.request_redraw()

    def draw_scene(self) -> None:
        """Draw on the cleared canvas. Called only when the selected scan is loaded."""
        scan = self.item.scan
        assert scan
        self.viewport.show_scan(
            scan.render_buffers, self.display_transform, self.canvas.show_colors.value
        )
        mesh = scan.mesh
        captions = [f"{len(mesh.vertices):,} vertices, {len(mesh.triangles):,} triangles."]
        if not get_scanned_mask(mesh).all():
            captions.append("Grey: filled in, not scanned.")
        if is_marked(mesh, "sculpted"):
            captions.append("Parts of it have been sculpted.")
        if is_marked(mesh, "generated"):
            captions.append(f"{GENERATED_CAPTION}.")
        self.canvas.caption_label.setText(" ".join(captions))

    def get_mesh_export(self) -> MeshExport | None:
        if not self.item.history:
            return None
        comment = EDITED_FILE_COMMENT if self.item.history.undo_name else "Face Studio"
        return MeshExport(
            f"{Path(self.item.name).stem}_edited",
            partial(write_mesh, mesh=self.item.document.mesh, note=comment),
        )

    def begin_drag(self, pointer: PointerRay) -> bool:
        """Return True to capture the drag, or False to let it move the camera."""
        return False

    def update_drag(self, pointer: PointerRay) -> None:
        pass

    def end_drag(self) -> None:
        pass

    def handle_click(self, pointer: PointerRay) -> None:
        pass

    def handle_hover(self, pointer: PointerRay) -> None:
        pass

    def get_scan_ray(self, pointer: PointerRay) -> tuple[Array, Array]:
        """Return the `(origin, direction)` of `pointer` in scan coordinates."""
        view_to_scan = self.display_transform.invert()
        return view_to_scan(pointer.origin), view_to_scan.rotation @ pointer.direction

    def pick_scan_point(self, pointer: PointerRay) -> Array | None:
        """Return the (3,) hit in scan coordinates, or None on a miss or during a pending edit."""
        item = self.context.scan_store.selected
        if not item or not item.is_up_to_date or not (scan := item.scan):
            return None
        surface = scan.mesh if len(scan.mesh.triangles) else scan.render_buffers
        origin, direction = self.get_scan_ray(pointer)
        return pick_point(surface.vertices, surface.triangles, origin, direction)

    def submit_mesh_edit(self, undo_name: str, edit: Callable[[Mesh], Mesh]) -> None:
        """Apply `edit` to the selected scan's mesh in the background."""
        self.context.scan_editor.submit_edit(
            self.item, undo_name, lambda document: replace(document, mesh=edit(document.mesh))
        )

    def record_edit(self, undo_name: str, document: Document) -> None:
        self.context.scan_editor.record_edit(self.item, undo_name, document)

    def export_file(
        self, title: str, default_name: str, file_filter: str, write_file: Callable[[Path], object]
    ) -> None:
        """Open a save dialog, then run `write_file(path)` in the background."""
        file_name, _ = QFileDialog.getSaveFileName(self, title, default_name, file_filter)
        if file_name:
            submit_file_export(
                self.context.jobs, self.context.scan_store, Path(file_name), write_file
            )
