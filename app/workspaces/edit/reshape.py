"""The Reshape tool: drag vertex handles, and solve for the most probable face that fits them."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.jobs.exports import ExportableFace
from app.jobs.heads import PosedHead
from app.jobs.scans import ScanAnalysis
from app.state.head_options import HeadOptions
from app.views.controls import create_button, create_label
from app.views.mesh_view import PointerRay
from app.workspaces.edit.tool import EditCanvas, Tool, ToolContext
from app.workspaces.face_display import (
    UNCHANGED_CAPTION,
    create_head_controls,
    draw_face,
    format_face_caption,
)
from app.workspaces.workspace import MeshExport
from core.inference.handle_deformation import HandleSolver
from core.mesh.align import IDENTITY, Transform
from core.mesh.mesh import Array
from core.mesh.pick import find_nearest_vertex, pick_point

PICK_RADIUS_MM = 4.0
MIN_DRAG_MM = 0.5
"""A shorter drag counts as a click, which adds or removes a handle."""


class _Drag(NamedTuple):
    vertex_index: int
    start_point: Array
    """The (3,) point in mm at which the pointer ray hit the face."""


class ReshapeTool(Tool):
    usage_hint = "Drag a point of the face to pull it. Click one to pin it, and again to free it."

    def __init__(self, context: ToolContext, canvas: EditCanvas) -> None:
        super().__init__(context, canvas)
        self.solver: HandleSolver | None = None
        self.face: ExportableFace | None = None
        self._analysis: ScanAnalysis | None = None
        """The analysis for which `solver` was requested."""
        self._alignment = IDENTITY
        """From the registration's frame to the model's, in which `solver` and `face` are."""
        self._drag: _Drag | None = None
        self._drag_offset_mm = np.zeros(3)
        self.head_options = HeadOptions()
        for signal in (
            self.head_options.surface.changed,
            self.head_options.tints_generated.changed,
            context.head_store.head_bound,
        ):
            signal.connect(self.refresh_view)
        self.add_widgets(
            create_label("Handles", "heading"),
            create_label(
                "The model finds the likeliest face that follows your handles. "
                "Turn the face to pull the nose forward. The scan itself does not change.",
                "quiet",
            ),
            create_button(
                "Remove all handles", partial(self._record_handles, "remove handles", {})
            ),
            create_label("Show", "heading"),
            create_head_controls(self.head_options),
        )

    def draw_scene(self) -> None:
        model = self.context.model_store.model
        # The first scan is analyzed in the worker process before this process loads the model.
        analysis = self.item.analysis if model else None
        if analysis is not self._analysis:
            self.context.jobs.discard_jobs(self)
            self._analysis = analysis
            self.solver = None
            self.face = None
            if analysis and model:
                self._alignment = model.compute_alignment(
                    analysis.reconstruction.registration.vertices
                )
                create_solver = partial(HandleSolver, model, analysis.reconstruction.encoded_face)
                self.context.jobs.submit_function(
                    "faces", create_solver, self._set_solver, key=self
                )
        if self.solver:
            self._draw_deformed_face(self._get_handles())
        else:
            super().draw_scene()
            self.canvas.readout_label.setText(self.item.error_message or "Working…")

    def get_mesh_export(self) -> MeshExport | None:
        if not self.face:
            return None
        return MeshExport.from_generated_face(f"{Path(self.item.name).stem}_reshaped", self.face)

    def begin_drag(self, pointer: PointerRay) -> bool:
        if self.face is None:
            return False
        vertices = self.face.vertices
        to_model = self._get_view_transform().invert()
        point = pick_point(
            vertices,
            self.face.template.triangles,
            to_model(pointer.origin),
            to_model.rotation @ pointer.direction,
        )
        if point is None:
            return False
        nearby_indices = [
            index
            for index in self._get_handles()
            if np.linalg.norm(vertices[index] - point) < PICK_RADIUS_MM
        ]
        vertex_index = nearby_indices[0] if nearby_indices else find_nearest_vertex(vertices, point)
        self._drag = _Drag(vertex_index, point)
        self._drag_offset_mm = np.zeros(3)
        return True

    def update_drag(self, pointer: PointerRay) -> None:
        if self._drag:
            start_point = self._drag.start_point
            to_view = self._get_view_transform()
            end_point = pointer.intersect_view_plane(
                to_view(start_point), self.canvas.view.view_direction
            )
            self._drag_offset_mm = to_view.invert()(end_point) - start_point
            self._draw_deformed_face(self._get_handles())

    def end_drag(self) -> None:
        if not self._drag:
            return
        handles = self._get_handles()
        vertex_index = self._drag.vertex_index
        self._drag = None
        is_click = np.linalg.norm(self._drag_offset_mm) < MIN_DRAG_MM
        if is_click and vertex_index in self.item.document.handles:
            del handles[vertex_index]
        self._record_handles("move a handle", handles)

    def _get_view_transform(self) -> Transform:
        """Return the transform from the model's frame to the view that all Edit tools share."""
        assert self._analysis
        to_scan = self._analysis.reconstruction.registration.to_scan
        return self._alignment.invert().compose_with(to_scan).compose_with(self.display_transform)

    def _get_handles(self) -> dict[int, Array]:
        """Return the (3,) offsets in mm by vertex index, including the drag in progress.

        A new handle starts at the displacement that the existing handles give its vertex.
        """
        if not self.solver:
            return {}
        handles = {
            index: offset
            for index, offset in self.item.document.handles.items()
            if index < len(self.solver.vertices)
        }
        if self._drag:
            index, start_point = self._drag
            displacement = start_point - self.solver.vertices[index] if handles else np.zeros(3)
            handles[index] = handles.get(index, displacement) + self._drag_offset_mm
        return handles

    def _record_handles(self, undo_name: str, handles: dict[int, Array]) -> None:
        self.record_edit(undo_name, replace(self.item.document, handles=handles))

    def _set_solver(self, solver: HandleSolver) -> None:
        self.solver = solver
        self.refresh_view()

    def _draw_deformed_face(self, handles: dict[int, Array]) -> None:
        """Solve for `handles`, store the result in `face`, and draw it."""
        assert self.solver
        assert self._analysis
        options = self.head_options
        reconstruction = self._analysis.reconstruction
        registration = reconstruction.registration
        vertices, code = self.solver.solve(handles)
        if options.is_raw_output:
            vertices = vertices - reconstruction.encoded_face.residual
        posed_head = None
        if options.shows_head and (head := self.context.head_store.request_scan_head(self.item)):
            rig_vertices = self._alignment.invert()(vertices)
            posed_head = PosedHead(head, rig_vertices, transform=self._alignment)
        self.face = ExportableFace(
            registration.template, vertices, registration.colors, code, posed_head
        )
        displayed_face = self.face.apply_transform(self._get_view_transform())
        is_unchanged = not any(offset.any() for offset in handles.values())
        if options.shows_head and is_unchanged and registration.source == "scan":
            self._draw_unchanged_scan()
        else:
            colored = self.canvas.show_colors.value
            draw_face(self.viewport, displayed_face, options, colored, flatness=1)
            self.canvas.caption_label.setText(format_face_caption(displayed_face))
        positions = displayed_face.vertices
        self.viewport.show_landmarks(positions[list(handles)] if handles else None)
        self.viewport.show_marker(positions[self._drag.vertex_index] if self._drag else None)
        self.canvas.view.request_redraw()

    def _draw_unchanged_scan(self) -> None:
        assert self.item.scan
        self.viewport.show_unchanged_scan(
            self.item.scan.render_buffers, self.display_transform, self.canvas.show_colors.value
        )
        self.canvas.caption_label.setText(UNCHANGED_CAPTION)
