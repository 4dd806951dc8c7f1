"""The Measure tool: automatic landmarks and standard measurements, and the user's own."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QSizePolicy

from app.jobs import anthropometry
from app.jobs.anthropometry import MeasureResult
from app.state.observable import Observable
from app.views.annotation_layer import Annotation
from app.views.controls import (
    create_button,
    create_button_group,
    create_check_box,
    create_column,
    create_combo_box,
    create_grid,
    create_label,
)
from app.views.mesh_view import CENTER_MM, PointerRay
from app.workspaces.edit import measure_landmarks
from app.workspaces.edit.measure_heatmaps import (
    Heatmap,
    create_asymmetry_heatmap,
    create_z_score_heatmap,
)
from app.workspaces.edit.measure_reference import ReferencePanel
from app.workspaces.edit.measure_rows import RowKey, create_automatic_rows, create_manual_rows
from app.workspaces.edit.measure_state import MeasureState
from app.workspaces.edit.measure_table import RENAMABLE_KINDS, MeasureTable
from app.workspaces.edit.tool import EditCanvas, Tool, ToolContext
from core.editing.document import Document
from core.editing.measure import POINT_COUNTS, create_measurement, crosses_edited_vertices
from core.editing.measurement_reports import build_measurement_table, draw_section
from core.mesh.align import Transform
from core.mesh.colors import mark_unscanned_colors
from core.mesh.mesh import Array, Mesh
from core.mesh.normals import compute_vertex_normals
from core.mesh.pick import pick_point
from core.morphometrics.anthropometry.landmark_definitions import LANDMARK_NAMES, describe_landmark
from core.reporting.standard_views import STANDARD_VIEWS
from core.reporting.tables import serialize_csv
from core.storage.atomic import write_bytes

KIND_LABELS = {"distance": "Distance", "path": "Path", "angle": "Angle", "profile": "Profile"}
SURFACE_LABELS = {"scan": "On the scanned surface", "registration": "On the registered face"}
HEATMAP_LABELS = {"none": "Scan", "asymmetry": "Asymmetry", "z": "Z-scores"}
MISSING_HEATMAP_CAPTIONS = {
    "asymmetry": "Asymmetry needs a known unit, and both sides of the face.",
    "z": "The z-score map needs a dataset as the reference, and a known unit.",
}
VIEW_BUTTON_TEXTS = {
    "frontal": "Frontal",
    "submental": "Submental",
    "right_oblique": "R oblique",
    "left_oblique": "L oblique",
    "right_lateral": "R lateral",
    "left_lateral": "L lateral",
}
"""In the order of the keys 1 to 6."""
MANUAL_COLOR = "#ff8fb4"
PROFILE_COLOR = "#ffffff"
MIN_DRAG_PIXELS = 3


class _AppliedView(NamedTuple):
    name: str
    direction: Array
    """(3,) the camera's direction right after the view was applied."""


@dataclass
class _LandmarkDrag:
    name: str
    start: PointerRay
    scan_point: Array | None = None
    """None until the pointer has moved by MIN_DRAG_PIXELS."""


class MeasureTool(Tool):
    usage_hint = (
        "Drag a landmark to correct it. To measure, click two points, or three for an angle."
    )

    def __init__(self, context: ToolContext, canvas: EditCanvas) -> None:
        super().__init__(context, canvas)
        self.state = MeasureState(context)
        self.kind = Observable("distance")
        self.surface = Observable("scan")
        self.heatmap_name = Observable("none")
        self.shows_landmark_names = Observable(False)
        self.shows_profile = Observable(False)
        self._pending_points: list[Array] = []
        """The points of the incomplete measurement, in scan coordinates."""
        self._drag: _LandmarkDrag | None = None
        self._submitted_key: RowKey | None = None
        """The row to select once its measurement has been computed."""
        self._has_asymmetry_selection = False
        self._standard_view: _AppliedView | None = None
        self._aligned_plane: Transform | None = None
        self.table = MeasureTable()
        self.reference_panel = ReferencePanel(context, self.state)
        self._create_side_widget()
        self._create_panel()
        for signal in (
            self.kind.changed,
            self.surface.changed,
            context.scan_store.selection_changed,
        ):
            signal.connect(self._clear_pending_points)
        for signal in (
            self.state.changed,
            self.heatmap_name.changed,
            self.shows_landmark_names.changed,
            self.shows_profile.changed,
        ):
            signal.connect(self.refresh_view)
        self.table.selection_edited.connect(self._show_selection)
        self.table.row_renamed.connect(self._rename_row, Qt.ConnectionType.QueuedConnection)

    def _create_side_widget(self) -> None:
        self.description_label = create_label()
        self.description_label.setMinimumHeight(54)
        self.description_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._rename_button = create_button("Rename", self.table.edit_selected_name, tooltip="F2")
        self._remove_button = create_button(
            "Remove", self._remove_rows, tooltip="Your selected measurements, or landmarks"
        )
        self._reset_button = create_button(
            "Reset", self._reset_landmarks, tooltip="The selected rows' landmarks, to automatic"
        )
        buttons = (self._rename_button, self._remove_button, self._reset_button)
        self.side_widget = create_column(
            (self.table, 1), self.description_label, create_grid(*buttons, column_count=3)
        )

    def _create_panel(self) -> None:
        view_buttons = []
        for number, (name, text) in enumerate(VIEW_BUTTON_TEXTS.items(), 1):
            show_view = partial(self.show_standard_view, name)
            QShortcut(QKeySequence(str(number)), self).activated.connect(show_view)
            view_buttons.append(create_button(f"{number}  {text}", show_view))
        self._view_buttons = create_grid(*view_buttons, spacing=3)
        self._export_buttons = create_grid(
            create_button("Report…", self._export_report, "choice", "As PDF or HTML"),
            create_button(
                "Table…",
                partial(self._export_table, "measurements"),
                "choice",
                "Every open scan's standard measurements, as CSV",
            ),
            create_button(
                "Points…",
                partial(self._export_table, "landmarks"),
                "choice",
                "Every open scan's landmarks, as CSV",
            ),
            column_count=3,
            spacing=3,
        )
        self._manual_export_button = create_button(
            "Export CSV…", self._export_manual_table, tooltip="Your own, of every open scan"
        )
        self.add_widgets(
            self._view_buttons,
            create_button_group(self.heatmap_name, HEATMAP_LABELS),
            create_grid(
                create_check_box("Names", self.shows_landmark_names, "Of all landmarks"),
                create_check_box("Midline", self.shows_profile, "The midsagittal profile"),
            ),
            create_label("Export", "heading"),
            self._export_buttons,
            create_label("Your own measurements", "heading"),
            create_button_group(self.kind, KIND_LABELS),
            create_combo_box(self.surface, SURFACE_LABELS),
            self._manual_export_button,
            self.reference_panel,
        )
        # The buttons shrink when the side panel shows its scroll bar.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    @property
    def registration_to_view(self) -> Transform:
        """Requires a result."""
        assert self.state.result
        registration = self.state.result.request.scan.registration
        return registration.to_scan.compose_with(self.display_transform)

    def show_standard_view(self, name: str) -> None:
        """Look along a direction of the midsagittal frame, with an orthographic camera."""
        if result := self.state.result:
            to_view = result.face.to_midsagittal.invert().compose_with(self.registration_to_view)
            view = STANDARD_VIEWS[name]
            self.canvas.view.show_orthographic_view(
                to_view(CENTER_MM), to_view.rotation @ view.direction, to_view.rotation @ view.up
            )
            self._standard_view = _AppliedView(name, self.canvas.view.view_direction)

    def _realign_standard_view(self) -> None:
        """Follow the plane of another scan or registration, unless the user has turned the view."""
        result = self.state.result
        applied = self._standard_view
        if not result:
            return
        plane = result.face.to_midsagittal
        previous_plane = self._aligned_plane
        self._aligned_plane = plane
        if previous_plane and np.allclose(plane.rotation, previous_plane.rotation):
            return
        if applied and np.allclose(applied.direction, self.canvas.view.view_direction):
            self.show_standard_view(applied.name)

    def draw_scene(self) -> None:
        super().draw_scene()
        self.state.update_result(self.item)
        result = self.state.result
        self._realign_standard_view()
        self._update_rows()
        self._draw_surface()
        self._draw_section()
        self.reference_panel.show_document(self.item.document)
        self._view_buttons.setEnabled(result is not None)
        self._export_buttons.setEnabled(result is not None)
        self._manual_export_button.setEnabled(bool(self.item.document.measurements))
        captions = [self.canvas.caption_label.text()]
        if result and not result.face.has_known_unit:
            captions.append("Lengths need the file's unit: set it under Clean.")
        if result and result.face.reason:
            captions.append(f"Check this one: {result.face.reason.rstrip('.')}.")
        self.canvas.caption_label.setText(" ".join(captions))
        if self._submitted_key in self.table.rows:
            key = self._submitted_key
            self._submitted_key = None
            self.table.select_row(key)

    def _update_rows(self) -> None:
        """Update the table, the description and the annotations, but not the surface."""
        result = self.state.result
        rows = list(create_manual_rows(self.item.document.measurements, self.item.unit))
        if result:
            rows += create_automatic_rows(result)
        self.table.show_rows(rows)
        selected_rows = self.table.selected_rows
        kinds = [row.key.kind for row in selected_rows]
        selected_names = {name for row in selected_rows for name in row.landmark_names}
        self._rename_button.setEnabled(len(kinds) == 1 and kinds[0] in RENAMABLE_KINDS)
        self._remove_button.setEnabled("manual" in kinds or "landmark" in kinds)
        self._reset_button.setEnabled(
            not selected_names.isdisjoint(self.item.document.landmark_overrides)
        )
        if len(selected_rows) == 1:
            description = selected_rows[0].description
        elif result:
            description = "Select a row to see its definition. The landmarks are model-labelled."
        else:
            description = self.state.describe_missing_result(self.item) or "Measuring…"
        self.description_label.setText(description)
        self.viewport.show_annotations(self._create_annotations())

    def _create_annotations(self) -> list[Annotation]:
        to_view = self.display_transform
        selected_rows = self.table.selected_rows
        annotations = []
        if (result := self.state.result) and self.shows_profile.value:
            profile = self.registration_to_view(result.face.profile)
            annotations.append(Annotation(profile, "", PROFILE_COLOR, False, line_width=1.2))
        for key, row in self.table.rows.items():
            if row in selected_rows:
                annotations.append(Annotation(to_view(row.polyline), row.label))
            elif key.kind == "manual":
                annotations.append(Annotation(to_view(row.polyline), row.label, MANUAL_COLOR))
        annotations += [
            Annotation(to_view(point[None]), color=MANUAL_COLOR) for point in self._pending_points
        ]
        if result:
            labelled_names = selected_rows[0].landmark_names if len(selected_rows) == 1 else ()
            if self.shows_landmark_names.value:
                labelled_names = LANDMARK_NAMES
            annotations += measure_landmarks.create_landmark_annotations(
                result, self.registration_to_view, labelled_names
            ).values()
        return annotations

    def _create_heatmap(self, result: MeasureResult) -> Heatmap | None:
        regions = [row.key.name for row in self.table.selected_rows if row.key.kind == "asymmetry"]
        if self.heatmap_name.value == "asymmetry":
            return create_asymmetry_heatmap(result, regions or ["face"])
        return create_z_score_heatmap(result) if self.heatmap_name.value == "z" else None

    def _draw_surface(self) -> None:
        """Replace the scan with the registered face, if a heatmap or `surface` asks for it."""
        registration = self.item.registration
        result = self.state.result
        heatmap = self._create_heatmap(result) if result else None
        if result and not heatmap and self.heatmap_name.value != "none":
            self.canvas.caption_label.setText(MISSING_HEATMAP_CAPTIONS[self.heatmap_name.value])
        if not registration or not (heatmap or self.surface.value == "registration"):
            return
        colors = mark_unscanned_colors(None, registration.scanned)
        caption = "The template, laid on the scan. Grey was not scanned."
        if heatmap:
            colors = heatmap.scale.compute_colors(heatmap.values)
            caption = heatmap.caption
            self.canvas.color_bar.set_scale(heatmap.scale)
            self.canvas.legend.show()
        template = registration.template
        vertices = self.display_transform(registration.to_scan(registration.vertices))
        normals = compute_vertex_normals(vertices, template.triangles)
        self.viewport.hide_scan()
        self.viewport.show_face(template, vertices, normals, colors, 0.5 if heatmap else 0)
        self.canvas.caption_label.setText(caption)

    def _draw_section(self) -> None:
        """Plot the selected measurement, if it is one of the user's profiles."""
        rows = self.table.selected_rows
        if len(rows) == 1 and rows[0].key.kind == "manual":
            measurement = self.item.document.measurements[int(rows[0].key.name)]
            if measurement.kind == "profile":
                self.canvas.plot.show()
                self.canvas.plot.show_plot(partial(draw_section, measurement, self.item.unit))

    def _show_selection(self) -> None:
        rows = self.table.selected_rows
        if len(rows) == 1 and rows[0].view_name:
            self.show_standard_view(rows[0].view_name)
        had_asymmetry_selection = self._has_asymmetry_selection
        self._has_asymmetry_selection = any(row.key.kind == "asymmetry" for row in rows)
        if self._has_asymmetry_selection:
            self.heatmap_name.set_value("asymmetry")
        elif had_asymmetry_selection and self.heatmap_name.value == "asymmetry":
            self.heatmap_name.set_value("none")
        self.refresh_view()

    def _pick_landmark(self, pointer: PointerRay) -> str | None:
        if not (self.isEnabled() and self.state.result and self.item.is_up_to_date):
            return None
        return measure_landmarks.pick_landmark(
            self.state.result, self.registration_to_view, self.canvas.view, pointer
        )

    def _pick_landmark_position(self, name: str, pointer: PointerRay) -> Array | None:
        """Return a (3,) point in scan coordinates, or None off the scanned, unedited skin."""
        if not (result := self.state.result):
            return None
        point = measure_landmarks.pick_profile_point(
            result, name, self.registration_to_view, self.canvas.view, pointer
        )
        if point is None:
            point = self.pick_scan_point(pointer)
        if point is None or crosses_edited_vertices(self.item.document.mesh, point[None]):
            return None
        return point

    def handle_hover(self, pointer: PointerRay) -> None:
        name = self._pick_landmark(pointer)
        text = f"{name}. {describe_landmark(name)}." if name else self.usage_hint
        self.canvas.readout_label.setText(text)

    def begin_drag(self, pointer: PointerRay) -> bool:
        name = self._pick_landmark(pointer)
        self._drag = _LandmarkDrag(name, pointer) if name else None
        return self._drag is not None

    def update_drag(self, pointer: PointerRay) -> None:
        drag = self._drag
        result = self.state.result
        if not (drag and result):
            return
        view = self.canvas.view
        offset = (pointer.position - drag.start.position) * [view.width() / 2, view.height() / 2]
        # With the keyboard, the camera moves and the pointer's position does not.
        has_camera_moved = not np.allclose(pointer.origin, drag.start.origin) and not offset.any()
        if drag.scan_point is None and np.hypot(*offset) < MIN_DRAG_PIXELS and not has_camera_moved:
            return
        if (point := self._pick_landmark_position(drag.name, pointer)) is not None:
            drag.scan_point = point
            from_scan = result.request.scan.registration.to_scan.invert()
            self.state.result = result.move_landmark(drag.name, from_scan(point))
            self._update_rows()
            view.request_redraw()

    def end_drag(self) -> None:
        drag = self._drag
        self._drag = None
        if drag and drag.scan_point is not None:
            self._record_landmark("move landmark", drag.name, drag.scan_point)
        elif drag:
            self.handle_click(drag.start)

    def _record_landmark(self, undo_name: str, name: str, scan_point: Array) -> None:
        overrides = self.item.document.landmark_overrides | {name: scan_point}
        self.record_edit(undo_name, replace(self.item.document, landmark_overrides=overrides))

    def _find_selected_missing_landmark(self) -> str | None:
        rows = self.table.selected_rows
        if self.state.result and len(rows) == 1 and rows[0].key.kind == "landmark":
            name = rows[0].key.name
            return name if np.isnan(self.state.result.face.landmarks[name]).any() else None
        return None

    def handle_click(self, pointer: PointerRay) -> None:
        if name := self._find_selected_missing_landmark():
            if (point := self._pick_landmark_position(name, pointer)) is not None:
                self._record_landmark("place landmark", name, point)
            return
        if self.surface.value == "scan":
            mesh = self.item.document.mesh
            point = self.pick_scan_point(pointer)
        elif registration := self.item.registration:
            vertices = registration.to_scan(registration.vertices)
            mesh = Mesh(vertices, registration.template.triangles)
            origin, direction = self.get_scan_ray(pointer)
            point = pick_point(mesh.vertices, mesh.triangles, origin, direction)
        else:
            return
        if point is None:
            return
        self._pending_points.append(point)
        if len(self._pending_points) == POINT_COUNTS[self.kind.value]:
            self._submit_measurement(mesh)
        self.refresh_view()

    def _submit_measurement(self, mesh: Mesh) -> None:
        """Measure between the pending points on `mesh` in the background."""
        # `add_measurement` runs in a worker thread, so the GUI state is read here.
        kind = self.kind.value
        surface_kind = self.surface.value
        outward = -self.display_transform.invert().rotation @ self.canvas.view.view_direction
        points = np.array(self._pending_points)
        self._pending_points = []
        self._submitted_key = RowKey("manual", str(len(self.item.document.measurements)))

        def add_measurement(document: Document) -> Document:
            measurement = create_measurement(kind, points, mesh, outward, surface_kind)
            return replace(document, measurements=(*document.measurements, measurement))

        self.context.scan_editor.submit_edit(self.item, "measure", add_measurement)

    def _clear_pending_points(self) -> None:
        self._pending_points = []
        self.refresh_view()

    def _rename_row(self, key: RowKey, name: str) -> None:
        """An empty `name` restores the default."""
        document = self.item.document
        if key.kind == "manual":
            measurements = tuple(
                replace(measurement, name=name) if str(index) == key.name else measurement
                for index, measurement in enumerate(document.measurements)
            )
            document = replace(document, measurements=measurements)
        else:
            names = document.measurement_names | {key.name: name}
            names = {column: text for column, text in names.items() if text}
            document = replace(document, measurement_names=names)
        self.record_edit("rename measurement", document)

    def _remove_rows(self) -> None:
        document = self.item.document
        keys = [row.key for row in self.table.selected_rows]
        measurements = tuple(
            measurement
            for index, measurement in enumerate(document.measurements)
            if RowKey("manual", str(index)) not in keys
        )
        removed_landmarks = {key.name: np.full(3, np.nan) for key in keys if key.kind == "landmark"}
        overrides = document.landmark_overrides | removed_landmarks
        self.record_edit(
            "remove landmark" if removed_landmarks else "remove measurement",
            replace(document, measurements=measurements, landmark_overrides=overrides),
        )

    def _reset_landmarks(self) -> None:
        document = self.item.document
        names = {name for row in self.table.selected_rows for name in row.landmark_names}
        overrides = {
            name: point for name, point in document.landmark_overrides.items() if name not in names
        }
        self.record_edit("reset landmarks", replace(document, landmark_overrides=overrides))

    def _export_report(self) -> None:
        if request := self.state.create_request(self.item):
            self.export_file(
                "Export report",
                f"{Path(self.item.name).stem}_report.pdf",
                "Report (*.pdf *.html)",
                partial(anthropometry.write_scan_report, request),
            )

    def _export_table(self, table_kind: str) -> None:
        requests = [
            self.state.create_request(item)
            or (item.name, self.state.describe_missing_result(item) or "It is not registered yet.")
            for item in self.context.scan_store.items
            if not item.is_photograph
        ]
        self.export_file(
            f"Export {table_kind}",
            f"{table_kind}.csv",
            "CSV (*.csv)",
            partial(anthropometry.write_scan_table, requests, table_kind),
        )

    def _export_manual_table(self) -> None:
        items = [item for item in self.context.scan_store.items if item.history]
        table = build_measurement_table(
            [(item.name, item.unit, item.document.measurements) for item in items]
        )
        self.export_file(
            "Export measurements",
            f"{Path(self.item.name).stem}_measurements.csv",
            "CSV (*.csv)",
            partial(write_bytes, content=serialize_csv(table)),
        )
