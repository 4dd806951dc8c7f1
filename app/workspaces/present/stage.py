"""The left side of Present: the headline, the head and its caption."""

import numpy as np
from PySide6.QtWidgets import QVBoxLayout, QWidget
from scipy.spatial.transform import Rotation

from app.jobs.exports import ExportableFace
from app.jobs.heads import PosedHead
from app.state.head_options import HeadOptions
from app.state.scan_item import ScanItem
from app.views.controls import create_column, create_label
from app.views.mesh_view import (
    CENTER_MM,
    DEFAULT_CAMERA_DIRECTION,
    FRAME_SIZE_MM,
    HEAD_FRAME_SCALE,
    MeshView,
)
from app.workspaces.face_display import draw_face
from app.workspaces.present.face_store import FaceEntry
from app.workspaces.present.jobs import EnhancedScan
from app.workspaces.present.state import PresentState
from app.workspaces.workspace import GENERATED_CAPTION
from core.inference.heads.head_model import supports_heads
from core.mesh.align import Transform
from core.mesh.mesh import is_marked

HEADLINES = {
    "blend": "Blend two people",
    "expression": "Change the expression",
    "mirror": "The head copies you",
    "clean": "Clean up a cheap scan",
}
LOADING_CAPTION = "Loading…"
UNCHANGED_CAPTION = "This is the scan itself, unchanged"
EDITED_CAPTION = "This is the scan, as it was edited"
SCAN_CAPTION = "The computer moved this scan. Any teeth or eyes that it added are made up"
PHOTOGRAPH_CAPTION = "A likeness from one photograph. Scalp, ears, neck, eyes and teeth are made up"
COMPLETED_CAPTION = "The computer drew a whole head with the face of this scan"
BLEND_CAPTION = "The computer drew this blend; it is not a scan"
INVENTED_CAPTION = "The computer invented this person; it is not a scan"
CLEANED_CAPTION = "Right: the computer's version, with made-up parts"
HEAD_HEIGHT_MM = 0.92 * HEAD_FRAME_SCALE * FRAME_SIZE_MM[1]
DEFAULT_Y_RANGE_MM = np.array([-120.0, 140.0])
NECK_PIVOT_MM = np.array([0.0, -50.0, -60.0])
HEAD_CENTER_Z_MM = -45.0
PROCEDURAL_FLATNESS = 0.2
CAMERA_YAW = Rotation.from_euler(
    "y", np.arctan2(DEFAULT_CAMERA_DIRECTION[0], DEFAULT_CAMERA_DIRECTION[2])
).as_matrix()


def _get_flatness(entry: FaceEntry) -> float:
    """The colors of a scan or photograph already contain shading, so they need flat light."""
    return 1 if entry.face and entry.face.face.colors is not None else PROCEDURAL_FLATNESS


def _describe_scan(item: ScanItem) -> str:
    mesh = item.document.mesh
    if is_marked(mesh, "generated"):
        return GENERATED_CAPTION
    is_edited = is_marked(mesh, "sculpted") or (
        item.history and mesh is not item.history.original.mesh
    )
    return EDITED_CAPTION if is_edited else UNCHANGED_CAPTION


class Stage(QWidget):
    def __init__(self, state: PresentState) -> None:
        super().__init__()
        self.state = state
        self.view = MeshView(1, frame_scale=HEAD_FRAME_SCALE)
        self.view.enable_backdrop()
        self.face: ExportableFace | None = None
        """The displayed face, before it is turned and framed."""
        self.headline_label = create_label(style="headline", centered=True)
        self.caption_label = create_label(style="aside", centered=True)
        self._head_options = HeadOptions()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(
            create_column(
                self.headline_label, (self.view, 1), self.caption_label, margin=14, style="stage"
            )
        )
        # A fixed height keeps the view's size when a caption wraps.
        self.caption_label.setFixedHeight(56)

    def draw_scene(self) -> None:
        state = self.state
        self.headline_label.setText(self._format_headline())
        viewport = self.view.viewports[0]
        viewport.clear()
        self.face = None
        wipe_position = None
        if not state.selected_entries:
            caption = LOADING_CAPTION
        elif state.scene.value != "clean":
            caption = self._draw_blend()
        elif enhanced_scan := (entry := state.selected_entries[0]).enhanced_scan:
            caption = self._draw_enhancement(entry, enhanced_scan)
            wipe_position = state.wipe_position.value
        else:
            caption = f"{self._draw_blend()}. {entry.enhancement_error or 'Cleaning up…'}"
        viewport.set_wipe(wipe_position)
        self.caption_label.setText(caption)
        self.view.request_redraw()

    def _format_headline(self) -> str:
        mirror = self.state.mirror
        if countdown_seconds := mirror.countdown_seconds:
            return f"Look at the camera: {countdown_seconds}"
        if mirror.is_running and not mirror.face:
            return "Looking for a face…"
        return HEADLINES[self.state.scene.value]

    def _draw_blend(self) -> str:
        """Draw the selected faces with the current expression, and return the caption."""
        state = self.state
        assert state.model_store.model
        template = state.model_store.model.template
        weighted_entries = dict(zip(state.selected_entries, state.weights, strict=True))
        blend = state.compute_blend()
        displacement = state.compute_displacement()
        vertices = blend.vertices if displacement is None else blend.vertices + displacement
        skin_weights = {entry.skin: weight for entry, weight in weighted_entries.items()}
        head = state.head_store.request_blended_head(template, skin_weights, vertices)
        if head is None and supports_heads(template):
            return LOADING_CAPTION
        entry = max(weighted_entries, key=weighted_entries.__getitem__)
        item = entry.scan_item
        assert entry.face
        alignment = entry.face.alignment
        if weighted_entries[entry] < 1:
            caption = BLEND_CAPTION
        elif isinstance(entry.source, int):
            caption = INVENTED_CAPTION
        elif item is None:
            caption = PHOTOGRAPH_CAPTION
        elif head and displacement is not None and not len(item.document.mesh.triangles):
            # A point cloud's lips and lids would open onto holes.
            caption = COMPLETED_CAPTION
        else:
            scan_head = state.face_store.request_head(entry)
            if scan_head is None:
                return LOADING_CAPTION
            head = PosedHead(scan_head, alignment.invert()(vertices), transform=alignment)
            caption = _describe_scan(item) if displacement is None else SCAN_CAPTION
        self.face = ExportableFace(template, vertices, blend.colors, blend.code, head)
        transform = self._compute_view_transform(weighted_entries)
        flatness = sum(weight * _get_flatness(entry) for entry, weight in weighted_entries.items())
        self._draw_face(self.face.apply_transform(transform), flatness)
        return caption

    def _draw_enhancement(self, entry: FaceEntry, enhanced_scan: EnhancedScan) -> str:
        registration = enhanced_scan.registration
        template = registration.template
        vertices = enhanced_scan.enhanced_vertices
        head = self.state.head_store.request_whole_head(template, registration)
        posed_head = PosedHead(head, vertices) if head else None
        self.face = ExportableFace(template, vertices, registration.colors, head=posed_head)
        transform = self._compute_view_transform({entry: 1})
        is_colored = registration.colors is not None
        self._draw_face(self.face.apply_transform(transform), _get_flatness(entry), is_colored)
        scan_head = self.state.face_store.request_head(entry)
        self.view.viewports[0].show_scan(
            enhanced_scan.scan.render_buffers,
            registration.to_scan.invert().compose_with(transform),
            colored=True,
            light_scan=scan_head.light_scan if scan_head else None,
        )
        scan_description = "a simulated cheap scan" if enhanced_scan.is_simulated else "the scan"
        return f"Left: {scan_description}. {CLEANED_CAPTION}"

    def _draw_face(self, face: ExportableFace, flatness: float, colored: bool = True) -> None:
        draw_face(self.view.viewports[0], face, self._head_options, colored, flatness)

    def _compute_view_transform(self, weighted_entries: dict[FaceEntry, float]) -> Transform:
        """Return the transform that turns the head about its neck and fits it into the view."""
        state = self.state
        bottom_mm, top_mm = np.dot(
            list(weighted_entries.values()),
            [
                entry.portrait.y_range_mm if entry.portrait else DEFAULT_Y_RANGE_MM
                for entry in weighted_entries
            ],
        )
        rotation = Rotation.from_euler("y", state.yaw_degrees.value, degrees=True).as_matrix()
        if tracked_face := state.mirror.face:
            rotation = CAMERA_YAW @ tracked_face.rotation
        turn = Transform(rotation, NECK_PIVOT_MM - rotation @ NECK_PIVOT_MM)
        scale = HEAD_HEIGHT_MM / (top_mm - bottom_mm)
        center = np.array([0, (bottom_mm + top_mm) / 2, HEAD_CENTER_Z_MM])
        return turn.compose_with(Transform(np.eye(3), CENTER_MM - scale * center, scale))
