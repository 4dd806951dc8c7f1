"""The Clean tool: select, delete, crop, fill, smooth and reorient a scan."""

from dataclasses import replace
from functools import partial

import numpy as np

from app.jobs import scans
from app.state.observable import Observable
from app.views.controls import (
    create_button,
    create_button_group,
    create_grid,
    create_label,
    create_labeled_slider,
)
from app.views.mesh_view import PointerRay
from app.views.unit_chooser import UnitChooser
from app.workspaces.edit.tool import EditCanvas, Tool, ToolContext
from core.editing import clean
from core.editing.holes import fill_holes
from core.editing.selection import select_in_lasso, select_in_sphere
from core.mesh.align import create_scaling
from core.mesh.mesh import Array, Triangles

CROP_MARGIN_MM = 8.0
MAX_HOLE_WIDTH_MM = 30.0
LASSO_DEPTH_FRACTION = 0.6
"""The depth at which the lasso is drawn, as a fraction of the camera's distance to the origin."""


class CleanTool(Tool):
    usage_hint = "Choose Brush or Lasso and drag to select. Ctrl+Z undoes any step."

    def __init__(self, context: ToolContext, canvas: EditCanvas) -> None:
        super().__init__(context, canvas)
        self.selection_mode = Observable("turn")
        """`brush`, `lasso`, or `turn`, in which a drag rotates the camera."""
        self.radius_mm = Observable(12.0)
        self.selection_mask: Array | None = None
        """(V,) bool, or None if no vertex is selected."""
        self._selection_topology: Triangles | None = None
        """The triangles of the mesh that `selection_mask` indexes."""
        self._lasso_rays: list[PointerRay] = []
        self._selection_buttons = create_grid(
            create_button("Delete", self._delete_selected, tooltip="Delete what is selected"),
            create_button("Keep only", self._delete_unselected, tooltip="Delete all the rest"),
            create_button("Invert", self._invert_selection),
            create_button("Select none", partial(self._set_selection, None)),
        )
        self._registration_buttons = create_grid(
            create_button(
                "Crop to face",
                self._crop_to_face,
                tooltip=f"Keep what lies within {CROP_MARGIN_MM:g} mm of the face",
            ),
            create_button(
                "Turn upright",
                self._rotate_upright,
                tooltip="Move it so that y is up and z is forward",
            ),
        )
        self.add_widgets(
            create_label("Select", "heading"),
            create_button_group(
                self.selection_mode, {"turn": "Off", "brush": "Brush", "lasso": "Lasso"}
            ),
            create_labeled_slider("Size", self.radius_mm, 2, 40),
            self._selection_buttons,
            create_label("Mend", "heading"),
            self._registration_buttons,
            create_grid(
                create_button(
                    "Drop islands",
                    partial(self.submit_mesh_edit, "drop islands", clean.remove_small_components),
                    tooltip="Remove small loose pieces",
                ),
                create_button(
                    "Fill holes",
                    self._fill_holes,
                    tooltip=f"Those up to {MAX_HOLE_WIDTH_MM:g} mm wide. Patches are shown in grey",
                ),
                create_button(
                    "Smooth",
                    self._smooth_mesh,
                    tooltip="Taubin smoothing of the selection, or of all",
                ),
                create_button(
                    "Decimate",
                    partial(self.submit_mesh_edit, "decimate", scans.decimate_in_worker),
                    tooltip="Halve the triangles",
                ),
                create_button(
                    "Flip",
                    partial(self.submit_mesh_edit, "flip", clean.flip_winding),
                    tooltip="Turn every triangle over",
                ),
            ),
            create_label("Unit of the file", "heading"),
            UnitChooser(context.scan_store, context.scan_editor),
        )

    def draw_scene(self) -> None:
        super().draw_scene()
        assert self.item.scan
        mesh = self.item.scan.mesh
        is_selection_stale = (
            mesh.triangles is not self._selection_topology
            or self.selection_mask is None
            or len(self.selection_mask) != len(mesh.vertices)
        )
        self._set_selection(None if is_selection_stale else self.selection_mask)
        self._registration_buttons.setEnabled(self.item.analysis is not None)

    def begin_drag(self, pointer: PointerRay) -> bool:
        mode = self.selection_mode.value
        starts_selection = mode == "lasso" or (
            mode == "brush" and self.pick_scan_point(pointer) is not None
        )
        if not starts_selection or not self.item.is_up_to_date:
            return False
        self._lasso_rays = []
        self.update_drag(pointer)
        return True

    def update_drag(self, pointer: PointerRay) -> None:
        if self.selection_mode.value == "lasso":
            self._lasso_rays.append(pointer)
            depth = LASSO_DEPTH_FRACTION * np.linalg.norm(pointer.origin)
            polyline = [
                ray.origin + depth * ray.direction / np.linalg.norm(ray.direction)
                for ray in (*self._lasso_rays, self._lasso_rays[0])
            ]
            self.viewport.show_lines([np.array(polyline)])
            self.canvas.view.request_redraw()
        elif (center := self.pick_scan_point(pointer)) is not None:
            vertices = self.item.document.mesh.vertices
            radius = self.radius_mm.value / self.display_transform.scale
            self._extend_selection(select_in_sphere(vertices, center, radius))

    def end_drag(self) -> None:
        if not self._lasso_rays:
            return
        vertices = self.display_transform(self.item.document.mesh.vertices)
        projected_vertices = self.viewport.project_points(vertices)
        polygon = np.array([ray.position for ray in self._lasso_rays])
        self.viewport.show_lines([])
        self._extend_selection(select_in_lasso(projected_vertices, polygon))

    def _extend_selection(self, mask: Array) -> None:
        self._set_selection(mask if self.selection_mask is None else mask | self.selection_mask)

    def _set_selection(self, mask: Array | None) -> None:
        assert self.item.scan
        self.selection_mask = mask if mask is not None and mask.any() else None
        self._selection_topology = self.item.scan.mesh.triangles
        self._selection_buttons.setEnabled(self.selection_mask is not None)
        self.viewport.highlight_vertices(self.selection_mask)
        self.canvas.view.request_redraw()

    def _invert_selection(self) -> None:
        assert self.selection_mask is not None
        self._set_selection(~self.selection_mask)

    def _delete_selected(self) -> None:
        assert self.selection_mask is not None
        edit = partial(clean.select_vertices, keep_mask=~self.selection_mask)
        self.submit_mesh_edit("delete", edit)

    def _delete_unselected(self) -> None:
        assert self.selection_mask is not None
        edit = partial(clean.select_vertices, keep_mask=self.selection_mask.copy())
        self.submit_mesh_edit("keep", edit)

    def _smooth_mesh(self) -> None:
        self.submit_mesh_edit("smooth", partial(clean.smooth_mesh, vertex_mask=self.selection_mask))

    def _fill_holes(self) -> None:
        max_diameter = MAX_HOLE_WIDTH_MM / self.display_transform.scale
        self.submit_mesh_edit("fill holes", partial(fill_holes, max_diameter=max_diameter))

    def _crop_to_face(self) -> None:
        if registration := self.item.registration:
            shape = registration.to_scan(registration.vertices)
            margin = CROP_MARGIN_MM * registration.to_scan.scale
            self.submit_mesh_edit("crop", partial(clean.crop_to_shape, shape=shape, margin=margin))

    def _rotate_upright(self) -> None:
        """Move the scan rigidly to the template's frame, keeping its unit."""
        if registration := self.item.registration:
            to_scan = registration.to_scan
            transform = to_scan.invert().compose_with(create_scaling(to_scan.scale))
            rigid_transform = replace(transform, scale=1.0)
            self.context.scan_editor.submit_edit(
                self.item,
                "turn upright",
                lambda document: document.apply_transform(rigid_transform),
            )
