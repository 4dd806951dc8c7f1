"""The Compare tool: a scan against later scans or its reflection."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from app.jobs import comparisons
from app.jobs.exports import ExportableFace
from app.views.annotation_layer import Annotation
from app.views.controls import create_button, create_grid, create_label
from app.views.mesh_view import PointerRay
from app.views.plot_view import PlotFunction
from app.workspaces.edit.compare_painter import RegionPainter
from app.workspaces.edit.compare_panel import ComparePanel
from app.workspaces.edit.compare_state import CompareState
from app.workspaces.edit.tool import EditCanvas, Tool, ToolContext
from app.workspaces.workspace import MeshExport
from core.editing.comparison_settings import (
    WHOLE_FACE,
    PaintedRegions,
    read_painted_regions,
    write_painted_regions,
)
from core.errors import StudioError
from core.io.meshes import write_mesh
from core.mesh.mesh import Array
from core.mesh.normals import compute_vertex_normals
from core.mesh.pick import find_nearest_vertex, pick_point, pick_vertex
from core.morphometrics.difference import colors, export, plots
from core.morphometrics.difference.masks import (
    create_painted_mask,
    find_template_indices,
    get_named_region_masks,
)
from core.morphometrics.difference.regions import RegionChange, measure_region
from core.morphometrics.difference.result import SurfaceDifference
from core.reporting.figure_export import serialize_figure
from core.reporting.tables import Table, serialize_csv
from core.storage.atomic import write_bytes

HEATMAP_FLATNESS = 0.45
OVERLAY_OFFSET_MM = 0.35
"""Without it, surfaces that coincide within the noise would interpenetrate in patches."""
PAINTING_HINT = "Drag on the face to paint, and beside it to turn it."
OVERLAY_HINT = "Click the face to cut the profiles through that point."
PLOT_SUFFIXES = (".pdf", ".svg", ".png")
REGION_FILE_FILTER = "Painted regions (*.json)"


def _write_plot(plot_function: PlotFunction, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in PLOT_SUFFIXES:
        raise StudioError(f"Cannot write a plot to {path.name}; expected .pdf, .svg or .png.")
    write_bytes(path, serialize_figure(plot_function, suffix[1:])[0])


class CompareTool(Tool):
    usage_hint = "Point at the face to read the difference, and click to note it."

    def __init__(self, context: ToolContext, canvas: EditCanvas) -> None:
        super().__init__(context, canvas)
        self.state = CompareState(context.jobs, context.scan_store, context.scan_editor)
        self.painter = RegionPainter(self.state)
        self.panel = ComparePanel(self.state, self.painter, context.error_reporter)
        self.metrics_label = create_label()
        self.warning_label = create_label(style="warning")
        self._clear_button = create_button("Clear notes", self._clear_notes)
        self._csv_button = create_button("Export CSV…", self._export_csv)
        self._plot_button = create_button("Export plot…", self._export_plot)
        self._report_button = create_button("Report…", self._export_report)
        self._save_button = create_button("Save…", self._save_regions)
        self.add_widgets(
            self.panel,
            create_label("Result", "heading"),
            self.warning_label,
            self.metrics_label,
            create_grid(
                self._report_button,
                self._csv_button,
                self._plot_button,
                self._clear_button,
                spacing=3,
            ),
            create_label("Painted regions", "heading"),
            create_grid(self._save_button, create_button("Load…", self._load_regions), spacing=3),
        )
        self.state.changed.connect(self.refresh_view)
        for setting in (self.panel.view_name, self.panel.overlay_opacity, self.painter.target):
            setting.changed.connect(self.refresh_view)

    @property
    def difference(self) -> SurfaceDifference | None:
        """None while it is being computed, and while no scan is loaded."""
        item = self.context.scan_store.selected
        is_loaded = item and item.history and item in self.context.scan_store.items
        return self.state.difference if is_loaded else None

    @property
    def _view_name(self) -> str:
        return "heatmap" if self.state.is_mirror_mode else self.panel.view_name.value

    def draw_scene(self) -> None:
        state = self.state
        state.request_results()
        self.panel.update_controls()
        difference = self.difference
        self._show_results(difference)
        self.canvas.title_label.setText(state.format_scan_title(self.item))
        if self.painter.is_active and self.item.registration:
            self._draw_painting()
        elif not difference:
            super().draw_scene()
        elif self._view_name == "overlay":
            self._draw_overlay(difference)
        else:
            self._draw_heatmap(difference)
        if not difference:
            self.canvas.readout_label.setText(state.get_status_message())
        elif self._view_name == "visits" and (message := state.get_series_message()):
            self.canvas.readout_label.setText(message)
        elif self._view_name != "heatmap":
            self.canvas.plot.show_plot(self._get_plot_function())
            self.canvas.plot.show()

    def get_mesh_export(self) -> MeshExport | None:
        if not self.difference:
            return None
        face = ExportableFace(self.difference.registration.template, self.difference.points)
        return MeshExport(
            f"{Path(self.item.name).stem}_change",
            partial(write_mesh, mesh=export.build_difference_mesh(self.difference)),
            face,
        )

    def add_note(self, vertex_index: int) -> None:
        """Note the distance at `vertex_index` of the registration's template."""
        assert self.difference
        points = self.difference.points
        template_indices = find_template_indices(self.difference.registration.template)
        built_in_index = find_nearest_vertex(points[template_indices], points[vertex_index])
        note_indices = (*self.state.settings.note_indices, built_in_index)
        self.state.update_settings("add note", note_indices=note_indices)

    def handle_hover(self, pointer: PointerRay) -> None:
        if (vertex_index := self._pick_vertex(pointer)) is not None:
            self.canvas.readout_label.setText(self._format_distance(vertex_index))
        elif self.difference:
            self.canvas.readout_label.setText(self._get_hint())

    def handle_click(self, pointer: PointerRay) -> None:
        vertex_index = self._pick_vertex(pointer)
        if vertex_index is None or not self.difference or self.painter.is_active:
            return
        if self.difference.compared_mask[vertex_index]:
            self.add_note(vertex_index)

    def begin_drag(self, pointer: PointerRay) -> bool:
        if not self.isEnabled() or not self.painter.is_active or self._pick_point(pointer) is None:
            return False
        self.update_drag(pointer)
        return True

    def update_drag(self, pointer: PointerRay) -> None:
        if self.painter.is_active and self.item.registration:
            self.painter.extend_stroke(self._pick_point(pointer))
            self._draw_painting()
            self.canvas.view.request_redraw()

    def end_drag(self) -> None:
        self.painter.end_stroke()

    def _pick_point(self, pointer: PointerRay) -> Array | None:
        if not (registration := self.item.registration):
            return None
        triangles = registration.template.triangles
        return pick_point(registration.vertices, triangles, pointer.origin, pointer.direction)

    def _pick_vertex(self, pointer: PointerRay) -> int | None:
        if not (difference := self.difference):
            return None
        triangles = difference.registration.template.triangles
        return pick_vertex(difference.points, triangles, pointer.origin, pointer.direction)

    def _get_hint(self) -> str:
        if self.painter.is_active:
            return PAINTING_HINT
        if self._view_name == "visits":
            return self.state.get_series_message() or self.usage_hint
        return OVERLAY_HINT if self._view_name == "overlay" else self.usage_hint

    def _get_note_indices(self, difference: SurfaceDifference) -> list[int]:
        template_indices = find_template_indices(difference.registration.template)
        return [int(template_indices[index]) for index in self.state.settings.note_indices]

    def _get_region_mask(self, difference: SurfaceDifference) -> Array:
        settings = self.state.settings
        template = difference.registration.template
        if (indices := settings.painted.measured.get(settings.measured_region)) is not None:
            return create_painted_mask(indices, template)
        return get_named_region_masks(template)[settings.measured_region]

    def _get_plot_function(self) -> PlotFunction | None:
        comparison = self.state.comparison
        if comparison and self._view_name == "overlay":
            return partial(plots.draw_profiles, comparison.profiles)
        if comparison and comparison.series and self._view_name == "visits":
            return partial(plots.draw_visits, comparison.series, comparison.plotted_regions)
        return None

    def _format_distance(self, vertex_index: int) -> str:
        assert self.difference
        distance_mm = self.difference.compute_local_mean_mm(vertex_index)
        if distance_mm is None:
            return "Not in both scans"
        prefix = "" if self.difference.registration.unit.is_known else "about "
        return f"{prefix}{distance_mm:+.2f} mm"

    def _format_metrics(self, difference: SurfaceDifference, region: RegionChange | None) -> str:
        prefix = "" if difference.registration.unit.is_known else "about "
        lines = [f"Mean difference: {prefix}{difference.mean_mm:.2f} mm"]
        if region:
            lines = [
                *region.format_values(),
                f"Stable region fits to {difference.residual_mm:.2f} mm",
            ]
        lines += [
            f"Point {number}: {self._format_distance(vertex_index)}"
            for number, vertex_index in enumerate(self._get_note_indices(difference), start=1)
        ]
        return "\n".join(lines)

    def _show_results(self, difference: SurfaceDifference | None) -> None:
        settings = self.state.settings
        region = None
        if difference and not self.state.is_mirror_mode:
            mask = self._get_region_mask(difference)
            region = measure_region(difference, settings.measured_region, mask)
        reasons = [result.reason for result in (difference, region) if result and result.reason]
        self.warning_label.setText(f"Check this one: {'; '.join(reasons)}." if reasons else "")
        self.warning_label.setVisible(bool(reasons))
        self.metrics_label.setText(self._format_metrics(difference, region) if difference else "")
        has_plot = self._get_plot_function() is not None
        is_ready = self.state.comparison is not None or self.state.is_mirror_mode
        self._csv_button.setEnabled(
            has_plot or (self._view_name == "heatmap" and is_ready and difference is not None)
        )
        self._plot_button.setEnabled(has_plot)
        self._report_button.setEnabled(self.state.comparison is not None)
        self._clear_button.setEnabled(bool(settings.note_indices))
        self._save_button.setEnabled(settings.painted != PaintedRegions())

    def _show_face(self, vertex_colors: Array) -> None:
        registration = self.item.registration
        assert registration
        template = registration.template
        normals = compute_vertex_normals(registration.vertices, template.triangles)
        points = self.difference.points if self.difference else registration.vertices
        self.viewport.show_face(template, points, normals, vertex_colors, HEATMAP_FLATNESS)

    def _create_note_annotations(self, difference: SurfaceDifference) -> list[Annotation]:
        registration = difference.registration
        normals = compute_vertex_normals(registration.vertices, registration.template.triangles)
        return [
            Annotation(
                difference.points[[index]],
                f"{number}: {self._format_distance(index)}",
                normal=normals[index],
            )
            for number, index in enumerate(self._get_note_indices(difference), start=1)
        ]

    def _create_profile_annotations(self) -> list[Annotation]:
        annotations = []
        for profile in self.state.comparison.profiles if self.state.comparison else []:
            curves = {plots.BEFORE_COLOR: profile.before, plots.AFTER_COLOR: profile.after}
            annotations += [
                Annotation(
                    profile.crop_points(points), "", color, has_markers=False, line_width=1.3
                )
                for color, points in curves.items()
            ]
        return annotations

    def _show_color_bar(self, difference: SurfaceDifference) -> float:
        """Return the scale in mm, which is the same for all visits."""
        differences = [difference, *self.state.list_visit_differences()]
        scale_mm = self.state.settings.color_scale_mm or colors.fit_color_scale_mm(differences)
        self.canvas.color_bar.set_range(scale_mm, signed=True)
        self.canvas.legend.show()
        return scale_mm

    def _draw_heatmap(self, difference: SurfaceDifference) -> None:
        has_outline = not self.state.is_mirror_mode
        has_outline &= self.state.settings.measured_region != WHOLE_FACE
        outlined_masks = [self._get_region_mask(difference)] if has_outline else []
        scale_mm = self._show_color_bar(difference)
        self._show_face(colors.compute_heatmap_colors(difference, scale_mm, outlined_masks))
        self.viewport.show_annotations(self._create_note_annotations(difference))
        if self.state.is_mirror_mode:
            positive_meaning = "this side stands further out"
        else:
            positive_meaning = f"{self.state.format_counterpart_title()} lies further out"
        self.canvas.caption_label.setText(f"Red: {positive_meaning}. Grey: not compared.")

    def _draw_painting(self) -> None:
        registration = self.item.registration
        assert registration
        mask = create_painted_mask(self.painter.get_indices(), registration.template)
        is_stable = self.painter.target.value == "stable"
        if self.difference and not is_stable:
            scale_mm = self._show_color_bar(self.difference)
            base_colors = colors.compute_heatmap_colors(self.difference, scale_mm)
        else:
            base_colors = colors.fill_scanned_colors(registration.scanned, colors.NEUTRAL_COLOR)
        self._show_face(colors.tint_colors(base_colors, mask))
        name = "skin that has not changed" if is_stable else self.state.settings.measured_region
        self.canvas.caption_label.setText(f"Green: {name}.")
        self.canvas.readout_label.setText(PAINTING_HINT)

    def _draw_overlay(self, difference: SurfaceDifference) -> None:
        later = difference.later
        assert later
        self._show_face(colors.compute_underlay_colors(difference))
        triangles = later.template.triangles
        vertices = difference.later_to_earlier(later.vertices)
        normals = compute_vertex_normals(vertices, triangles)
        self.viewport.show_overlay(
            vertices + OVERLAY_OFFSET_MM * normals,
            triangles[later.scanned[triangles].all(axis=1)],
            normals,
            colors.AFTER_SURFACE_COLOR,
            self.panel.overlay_opacity.value,
        )
        self.viewport.show_annotations(
            self._create_profile_annotations() + self._create_note_annotations(difference)
        )
        self.canvas.caption_label.setText(
            f"Blue: {self.state.format_scan_title(self.item)}. "
            f"Orange: {self.state.format_counterpart_title()}. Grey: not compared."
        )
        self.canvas.readout_label.setText(OVERLAY_HINT)

    def _clear_notes(self) -> None:
        self.state.update_settings("clear notes", note_indices=())

    def _build_table(self) -> tuple[str, Table]:
        """Return a file name's suffix and the table of the current view."""
        comparison = self.state.comparison
        if comparison and self._view_name == "overlay":
            return "profiles", export.build_profile_table(comparison.profiles)
        if comparison and comparison.series and self._view_name == "visits":
            region_names = [region.name for region in comparison.regions]
            return "visits", export.build_visit_table(comparison.series, region_names)
        assert self.difference
        return "change", export.build_difference_table(
            self.difference,
            self.state.format_scan_title(self.item),
            self.state.format_counterpart_title(),
            comparison.regions if comparison else [],
            self._get_note_indices(self.difference),
        )

    def _export_csv(self) -> None:
        suffix, table = self._build_table()
        self.export_file(
            "Export the comparison",
            f"{Path(self.item.name).stem}_{suffix}.csv",
            "CSV (*.csv)",
            partial(write_bytes, content=serialize_csv(table)),
        )

    def _export_plot(self) -> None:
        plot_function = self._get_plot_function()
        assert plot_function
        self.export_file(
            "Export the plot",
            f"{Path(self.item.name).stem}_{self._view_name}.pdf",
            "PDF (*.pdf);;SVG (*.svg);;PNG (*.png)",
            partial(_write_plot, plot_function),
        )

    def _export_report(self) -> None:
        assert self.state.comparison
        self.export_file(
            "Export the report",
            f"{Path(self.item.name).stem}_comparison.pdf",
            "PDF (*.pdf);;Web page (*.html)",
            partial(comparisons.write_comparison_report, self.state.comparison),
        )

    def _save_regions(self) -> None:
        write_file = partial(write_painted_regions, regions=self.state.settings.painted)
        self.export_file("Save the regions", "regions.json", REGION_FILE_FILTER, write_file)

    def _load_regions(self) -> None:
        file_name, _ = QFileDialog.getOpenFileName(self, "Load regions", "", REGION_FILE_FILTER)
        try:
            if file_name:
                self.painter.merge_regions(read_painted_regions(Path(file_name)))
        except StudioError as error:
            self.context.error_reporter.report_error(str(error))
