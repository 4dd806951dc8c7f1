"""The Inspect workspace: a scan, its registration or reconstruction, and the error heatmap."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QLabel

from app.jobs.exports import ExportableFace
from app.state.head_store import HeadStore
from app.state.scan_editor import ScanEditor
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from app.views.color_bar import ColorBar
from app.views.controls import create_column, create_label, create_row
from app.views.mesh_view import MeshView, PointerRay, compute_framing_transform
from app.views.rig_layer import HeadStyle
from app.views.uv_map_view import UvMapView
from app.workspaces.inspect.panel import ERROR_LABELS, InspectPanel
from app.workspaces.inspect.state import InspectState
from app.workspaces.workspace import GENERATED_CAPTION, MeshExport, Workspace
from core.mesh.colors import mark_unscanned_colors
from core.mesh.mesh import Array, Points, is_marked
from core.mesh.normals import compute_vertex_normals
from core.mesh.pick import pick_vertex
from core.reporting import colormaps
from core.template.position_map import BoundingCube
from core.template.template import REGIONS

if TYPE_CHECKING:
    from core.inference.reconstruction import Reconstruction

VIEWPORT_COUNT = 3
SURFACE_LABELS = {
    "reconstruction": ("Reconstruction", GENERATED_CAPTION),
    "registration": ("Registration", "The template, laid on the scan"),
}
"""The `(title, subtitle)` of the middle viewport, by `InspectState.surface`."""


def _describe_scan_source(item: ScanItem | None) -> str:
    if item and item.is_photograph:
        return "A likeness, not a measurement"
    if item and item.scan and is_marked(item.scan.mesh, "generated"):
        return GENERATED_CAPTION
    if item and item.history and item.document.mesh is not item.history.original.mesh:
        return "As you have edited it"
    if item and item.is_simulated:
        return "Simulated, of a synthetic person"
    return "As read from the file"


def _create_viewport_labels(style: str) -> list[QLabel]:
    return [create_label(style=style, centered=True) for _ in range(VIEWPORT_COUNT)]


class InspectWorkspace(Workspace):
    def __init__(
        self, scan_store: ScanStore, scan_editor: ScanEditor, head_store: HeadStore
    ) -> None:
        super().__init__()
        self.head_store = head_store
        self.scan_store = scan_store
        self.state = InspectState()
        self.view = MeshView(VIEWPORT_COUNT, frame_scale=1.06)
        self.color_bar = ColorBar()
        self.map_views = [UvMapView() for _ in range(VIEWPORT_COUNT)]
        self._title_labels = _create_viewport_labels("title")
        self._subtitle_labels = _create_viewport_labels("quiet")
        self._map_labels = _create_viewport_labels("quiet")
        self.readout_label = create_label(style="quiet", centered=True)
        self._legend_label = create_label(style="quiet", centered=True)
        self._viewport_shapes: list[Points] = []
        """Per viewport, the (V, 3) template vertices for picking. Empty without an analysis."""
        headers = [
            create_column(title, subtitle, spacing=1)
            for title, subtitle in zip(self._title_labels, self._subtitle_labels, strict=True)
        ]
        map_columns = [
            create_column((map_view, 1), label, spacing=0)
            for map_view, label in zip(self.map_views, self._map_labels, strict=True)
        ]
        content = create_column(
            create_row(*((header, 1) for header in headers), margin=8),
            (self.view, 13),
            create_row(
                (self.readout_label, 1), (self._legend_label, 1), (self.color_bar, 1), margin=4
            ),
            (create_row(*((column, 1) for column in map_columns), margin=6), 7),
            spacing=0,
            style="stage",
        )
        self.panel = InspectPanel(scan_store, scan_editor, self.state)
        self.create_layout(content, self.panel)

        state = self.state
        scan_store.selection_changed.connect(self._refresh_view)
        scan_store.scan_updated.connect(self._refresh_if_selected)
        head_store.head_bound.connect(self._refresh_if_photograph)
        for observable in (
            state.surface,
            state.error_kind,
            state.map_kind,
            state.is_scale_fixed,
            state.scale_mm,
            state.show_scan_colors,
            state.show_result_colors,
            state.show_landmarks,
        ):
            observable.changed.connect(self._refresh_view)
        state.hovered_vertex.changed.connect(self._draw_hover_marker)
        self.view.pointer_moved.connect(self._pick_hovered_vertex)
        self.view.pointer_left.connect(partial(state.hovered_vertex.set_value, None))
        for map_view in self.map_views:
            map_view.hovered.connect(state.hovered_vertex.set_value)
        self._refresh_view()

    def get_mesh_export(self) -> MeshExport | None:
        reconstruction = self._get_reconstruction()
        if reconstruction is None or self.scan_store.selected is None:
            return None
        from core.tasks.export import write_reconstruction, write_registration

        file_stem = f"{Path(self.scan_store.selected.name).stem}_{self.state.surface.value}"
        registration = reconstruction.registration
        if self.state.surface.value == "registration":
            return MeshExport(
                file_stem,
                partial(write_registration, registration=registration),
                ExportableFace(registration.template, registration.vertices, registration.colors),
            )
        face = ExportableFace(
            registration.template,
            reconstruction.vertices,
            registration.colors,
            reconstruction.encoded_face.code,
        )
        return MeshExport(
            file_stem, partial(write_reconstruction, reconstruction=reconstruction), face
        )

    def get_captions(self) -> list[str]:
        return [
            f"{title.text()}: {subtitle.text().lower()}"
            for title, subtitle in zip(self._title_labels, self._subtitle_labels, strict=True)
        ]

    def showEvent(self, event: object) -> None:
        self._refresh_view()

    def _get_reconstruction(self) -> "Reconstruction | None":
        item = self.scan_store.selected
        return item.analysis.reconstruction if item and item.analysis else None

    def _refresh_if_photograph(self) -> None:
        if (item := self.scan_store.selected) and item.is_photograph:
            self._refresh_view()

    def _refresh_if_selected(self, item: ScanItem) -> None:
        if item is self.scan_store.selected:
            self._refresh_view()

    def _refresh_view(self) -> None:
        if not self.isVisible():
            return
        item = self.scan_store.selected
        reconstruction = self._get_reconstruction()
        self._clear_views()
        self._update_headers(item)
        if item:
            self._draw_source(item)
        if reconstruction:
            self._draw_reconstruction(reconstruction)
        self.state.hovered_vertex.set_value(None)
        self._draw_hover_marker()

    def _draw_source(self, item: ScanItem) -> None:
        viewport = self.view.viewports[0]
        registration = item.registration
        is_colored = self.state.show_scan_colors.value
        head = self.head_store.request_scan_head(item) if item.is_photograph else None
        if head and registration:
            viewport.show_head(head, registration.vertices, HeadStyle(colored=is_colored))
        elif item.scan:
            buffers = item.scan.render_buffers
            if registration:
                transform = registration.to_scan.invert()
            else:
                transform = compute_framing_transform(buffers.vertices)
            viewport.show_scan(buffers, transform, is_colored)

    def _clear_views(self) -> None:
        self._viewport_shapes = []
        for viewport, map_view in zip(self.view.viewports, self.map_views, strict=True):
            viewport.clear()
            map_view.clear()
        for label in (*self._map_labels, self._legend_label):
            label.clear()
        self.color_bar.set_range(None)

    def _update_headers(self, item: ScanItem | None) -> None:
        if item and item.analysis:
            status = ""
        elif item and item.error_message:
            status = "None for this scan"
        else:
            status = "Working…"
        surface_title, surface_subtitle = SURFACE_LABELS[self.state.surface.value]
        headers = [
            (
                "From the photograph" if item and item.is_photograph else "Scan",
                _describe_scan_source(item),
            ),
            (surface_title, status or surface_subtitle),
            ("Error", status or ERROR_LABELS[self.state.error_kind.value]),
        ]
        for index, (title, subtitle) in enumerate(headers):
            self._title_labels[index].setText(title)
            self._subtitle_labels[index].setText(subtitle)

    def _draw_reconstruction(self, reconstruction: "Reconstruction") -> None:
        state = self.state
        error_kind = state.error_kind.value
        if not state.is_scale_fixed.value:
            scale_mm = colormaps.select_color_scale_mm(reconstruction.summary(error_kind).p95_mm)
            if scale_mm != state.scale_mm.value:
                # The `changed` signal calls `_refresh_view` again, which draws with the new scale.
                state.scale_mm.set_value(scale_mm)
                return
        registration = reconstruction.registration
        template = registration.template
        error_colors = {
            kind: colormaps.compute_error_colors(
                errors_mm, registration.scanned, state.scale_mm.value
            )
            for kind, errors_mm in reconstruction.errors_mm.items()
        }
        shapes = {"registration": registration.vertices, "reconstruction": reconstruction.vertices}
        normals = {
            name: compute_vertex_normals(shape, template.triangles)
            for name, shape in shapes.items()
        }
        surface = state.surface.value
        error_surface = "registration" if error_kind == "registration" else "reconstruction"
        scan_colors = registration.colors if state.show_result_colors.value else None
        surface_colors = mark_unscanned_colors(scan_colors, registration.scanned)
        flatness = 0 if scan_colors is None else 1
        scan_viewport, surface_viewport, error_viewport = self.view.viewports
        surface_viewport.show_face(
            template, shapes[surface], normals[surface], surface_colors, flatness
        )
        error_viewport.show_face(
            template, shapes[error_surface], normals[error_surface], error_colors[error_kind], 1
        )
        self._viewport_shapes = [shapes["registration"], shapes[surface], shapes[error_surface]]
        if state.show_landmarks.value:
            scan_viewport.show_landmarks(registration.landmarks)
            surface_viewport.show_landmarks(shapes[surface][template.landmarks])

        shows_texture = state.map_kind.value == "texture"
        map_kind = "normal" if shows_texture else state.map_kind.value

        def compute_map_colors(surface_name: str) -> Array:
            if map_kind == "position":
                bounding_cube = BoundingCube.from_points(template.vertices)
                return colormaps.compute_position_colors(shapes[surface_name], bounding_cube)
            if map_kind == "normal":
                return colormaps.compute_signed_colors(normals[surface_name])
            return error_colors["registration" if surface_name == "registration" else "total"]

        map_title = map_kind.capitalize()
        uv_maps = [
            (compute_map_colors("registration"), f"{map_title} map of the scan"),
            (compute_map_colors(surface), f"{map_title} map of the {surface}"),
            (error_colors[error_kind], "Error map"),
        ]
        for index, (colors, caption) in enumerate(uv_maps):
            self.map_views[index].show_colors(template, colors)
            self._map_labels[index].setText(caption)
        if shows_texture and registration.face_image is not None:
            self.map_views[0].show_image(template, registration.face_image)
            self._map_labels[0].setText("Texture, with gaps and hairline filled in")
        elif shows_texture:
            self.map_views[0].clear()
            self._map_labels[0].setText("This scan has no colours")
        self.color_bar.set_range(state.scale_mm.value)
        self._legend_label.setText("Grey: not scanned, so not measured")

    def _pick_hovered_vertex(self, pointer: PointerRay) -> None:
        if self._viewport_shapes and (reconstruction := self._get_reconstruction()):
            shape = self._viewport_shapes[pointer.viewport_index]
            triangles = reconstruction.registration.template.triangles
            vertex_index = pick_vertex(shape, triangles, pointer.origin, pointer.direction)
            self.state.hovered_vertex.set_value(vertex_index)

    def _draw_hover_marker(self) -> None:
        vertex_index = self.state.hovered_vertex.value
        for map_view in self.map_views:
            map_view.show_marker(vertex_index)
        for viewport, shape in zip(self.view.viewports, self._viewport_shapes, strict=False):
            viewport.show_marker(None if vertex_index is None else shape[vertex_index])
        self.readout_label.setText(self._format_readout(vertex_index))
        self.view.request_redraw()

    def _format_readout(self, vertex_index: int | None) -> str:
        reconstruction = self._get_reconstruction()
        if reconstruction is None:
            return ""
        if vertex_index is None:
            return "Point at a face to read its error"
        registration = reconstruction.registration
        region = REGIONS[registration.template.regions[vertex_index]].capitalize()
        if not registration.scanned[vertex_index]:
            return f"{region}: not scanned"
        prefix = "" if registration.unit.is_known else "about "
        error_mm = reconstruction.errors_mm[self.state.error_kind.value][vertex_index]
        return f"{region}: {prefix}{error_mm:.2f} mm"
