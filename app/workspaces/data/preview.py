"""The selected entry's source scan beside its registration."""

from PySide6.QtWidgets import QVBoxLayout, QWidget

from app.jobs.scheduler import JobScheduler
from app.state.dataset_store import DatasetStore
from app.views.controls import create_column, create_label, create_row
from app.views.mesh_view import MeshView, compute_framing_transform
from app.workspaces.data.jobs import EntryPreview, load_preview
from core.mesh.colors import mark_unscanned_colors
from core.mesh.normals import compute_vertex_normals


class EntryPreviewPane(QWidget):
    def __init__(self, jobs: JobScheduler, dataset_store: DatasetStore) -> None:
        super().__init__()
        self._jobs = jobs
        self._dataset_store = dataset_store
        self.view: MeshView | None = None
        """Created for the first preview."""
        self.preview: EntryPreview | None = None
        self._inputs: tuple[object, ...] = ()
        self.scan_caption = create_label(style="quiet", centered=True)
        self.shape_caption = create_label(style="quiet", centered=True)
        columns = (
            create_column(create_label(title, "title", centered=True), caption, None, spacing=1)
            for title, caption in (
                ("Raw scan", self.scan_caption),
                ("Registration", self.shape_caption),
            )
        )
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addWidget(create_row(*((column, 1) for column in columns)))
        dataset_store.changed.connect(self._request_preview)
        dataset_store.selected_key.changed.connect(self._request_preview)

    def showEvent(self, event: object) -> None:
        self._request_preview()

    def _request_preview(self) -> None:
        dataset = self._dataset_store.dataset
        entry = self._dataset_store.selected_entry
        if not (self.isVisible() and dataset and entry):
            return
        inputs = (dataset.directory, entry.key, entry.status, entry.fingerprint)
        if inputs == self._inputs:
            return
        self._inputs = inputs
        self._show_message("Loading…")
        self._jobs.submit_generator(
            "files", load_preview(dataset, entry), self._show_preview, self._show_message, key=self
        )

    def _show_message(self, message: str) -> None:
        self.preview = None
        self.scan_caption.setText(message)
        self.shape_caption.clear()
        if self.view:
            for viewport in self.view.viewports:
                viewport.clear()
            self.view.request_redraw()

    def _show_preview(self, preview: EntryPreview) -> None:
        self.preview = preview
        if self.view is None:
            self.view = MeshView(2, frame_scale=1.05)
            self._layout.addWidget(self.view, 1)
        scan_viewport, shape_viewport = self.view.viewports
        if scan := preview.scan:
            transform = preview.scan_transform or compute_framing_transform(scan.vertices)
            scan_viewport.show_scan(scan, transform, colored=True)
            self.scan_caption.setText("As scanned")
        else:
            self.scan_caption.setText(preview.read_error)
        if preview.vertices is None or preview.scanned is None:
            self.shape_caption.setText("Not registered")
        else:
            normals = compute_vertex_normals(preview.vertices, preview.template.triangles)
            colors = mark_unscanned_colors(None, preview.scanned)
            shape_viewport.show_face(preview.template, preview.vertices, normals, colors, 0)
            self.shape_caption.setText("Grey: filled in, not scanned")
        self.view.request_redraw()
