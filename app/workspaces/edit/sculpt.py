"""The Sculpt tool: smooth, inflate and grab brushes."""

from dataclasses import replace
from functools import partial

import numpy as np

from app.state.observable import Observable
from app.views.controls import (
    create_button_group,
    create_check_box,
    create_label,
    create_labeled_slider,
)
from app.views.mesh_view import PointerRay
from app.workspaces.edit.tool import EditCanvas, Tool, ToolContext
from core.editing.sculpt import Brush, Plane, Sculptor
from core.mesh.mesh import Array, Mesh
from core.mesh.pick import pick_point


class SculptTool(Tool):
    usage_hint = "Drag on the scan to sculpt it, and beside it to turn it."

    def __init__(self, context: ToolContext, canvas: EditCanvas) -> None:
        super().__init__(context, canvas)
        self.kind = Observable("inflate")
        self.is_mirrored = Observable(True)
        self.inflates_inward = Observable(False)
        self.radius_mm = Observable(16.0)
        self.strength = Observable(0.4)
        self.sculptor: Sculptor | None = None
        self._sculptor_mesh: Mesh | None = None
        """The mesh that `sculptor` holds, or for which it is being built."""
        self._drag_start: Array | None = None
        """The (3,) first point of the stroke, in scan coordinates."""
        self._mirror_box = create_check_box(
            "Both sides at once", self.is_mirrored, "Mirror each stroke across the face"
        )
        self.add_widgets(
            create_label("Brush", "heading"),
            create_button_group(
                self.kind, {"smooth": "Smooth", "inflate": "Inflate", "grab": "Grab"}
            ),
            create_labeled_slider("Size", self.radius_mm, 3, 50),
            create_labeled_slider("Strength", self.strength, 0.05, 1),
            self._mirror_box,
            create_check_box("Inflate inwards", self.inflates_inward),
            create_label("Sculpted skin is marked as such in exports and measurements.", "quiet"),
        )

    def draw_scene(self) -> None:
        super().draw_scene()
        mesh = self.item.document.mesh
        self._mirror_box.setEnabled(self.item.display_transform is not None)
        if not len(mesh.triangles):
            self.context.jobs.discard_jobs(self)
            self.sculptor = None
            self._sculptor_mesh = None
            self.canvas.readout_label.setText("A point cloud has no surface to sculpt.")
        elif mesh is not self._sculptor_mesh:
            self.sculptor = None
            self._sculptor_mesh = mesh
            self.context.jobs.submit_function(
                "files", partial(Sculptor, mesh), self._set_sculptor, key=self
            )
        elif self.sculptor:
            # The render buffers are rebuilt asynchronously, and may lack the latest strokes.
            self._redraw_vertices(np.flatnonzero(self.sculptor.moved_mask))

    def begin_drag(self, pointer: PointerRay) -> bool:
        self._drag_start = self._pick_sculpted_point(pointer)
        if self._drag_start is not None and self.sculptor:
            self.sculptor.begin_drag(self._drag_start, self._create_brush())
            self.update_drag(pointer)
        return self._drag_start is not None

    def update_drag(self, pointer: PointerRay) -> None:
        sculptor = self.sculptor
        if sculptor is None or self._drag_start is None:
            return
        if self.kind.value == "grab":
            end_point = pointer.intersect_view_plane(
                self.display_transform(self._drag_start), self.canvas.view.view_direction
            )
            offset = self.display_transform.invert()(end_point) - self._drag_start
            moved_indices = sculptor.update_drag(offset)
        elif (center := self._pick_sculpted_point(pointer)) is None:
            return
        elif self.kind.value == "inflate":
            origin, _ = self.get_scan_ray(pointer)
            moved_indices = sculptor.inflate_region(center, self._create_brush(), viewpoint=origin)
        else:
            moved_indices = sculptor.smooth_region(center, self._create_brush())
        self._redraw_vertices(moved_indices)

    def end_drag(self) -> None:
        if self.sculptor and self._sculptor_mesh is self.item.document.mesh:
            self._sculptor_mesh = self.sculptor.build_mesh()
            self.record_edit("sculpt", replace(self.item.document, mesh=self._sculptor_mesh))

    def _set_sculptor(self, sculptor: Sculptor) -> None:
        self.sculptor = sculptor

    def _pick_sculpted_point(self, pointer: PointerRay) -> Array | None:
        """Return the (3,) hit on the sculptor's mesh, or None on a miss or a stale topology."""
        sculptor = self.sculptor
        scan = self.item.scan
        if (
            sculptor is None
            or scan is None
            or self.item.has_pending_edit
            or scan.mesh.triangles is not self.item.document.mesh.triangles
        ):
            return None
        origin, direction = self.get_scan_ray(pointer)
        return pick_point(sculptor.vertices, sculptor.triangles, origin, direction)

    def _create_brush(self) -> Brush:
        """Return the brush in scan coordinates. Its mirror plane is x = 0 in view coordinates."""
        view_to_scan = self.display_transform.invert()
        mirror_plane = None
        if self.is_mirrored.value and self.item.display_transform:
            mirror_plane = Plane(view_to_scan.translation, view_to_scan.rotation[:, 0])
        radius = self.radius_mm.value * view_to_scan.scale
        strength = -self.strength.value if self.inflates_inward.value else self.strength.value
        return Brush(radius, strength, mirror_plane)

    def _redraw_vertices(self, indices: Array) -> None:
        assert self.sculptor
        if len(indices):
            self.viewport.update_scan_vertices(
                indices, self.sculptor.vertices, self.sculptor.normals
            )
            self.canvas.view.request_redraw()
