"""State of the Present workspace: the selected faces, control values, and the demo animation."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QObject, Signal

from app.jobs.scheduler import JobScheduler
from app.state.head_store import HeadStore
from app.state.model_store import ModelStore
from app.state.observable import Observable
from app.state.scan_item import ScanItem
from app.state.scan_store import ScanStore
from app.workspaces.present.face_store import FaceEntry, FaceStore
from app.workspaces.present.mirror import LiveMirror
from core.mesh.mesh import Array, Points
from core.template.guide_attachment import attach_to_guide

if TYPE_CHECKING:
    from core.inference.morph import BlendedFace

DEMO_SCENES = ("blend", "expression", "expression", "clean")
DEMO_YAW_DEGREES = 14

_get_guide_attachment = lru_cache(maxsize=1)(attach_to_guide)


class PresentState(QObject):
    scene_changed = Signal()
    controls_changed = Signal()

    def __init__(
        self,
        jobs: JobScheduler,
        scan_store: ScanStore,
        model_store: ModelStore,
        head_store: HeadStore,
    ) -> None:
        super().__init__()
        self.scan_store = scan_store
        self.model_store = model_store
        self.head_store = head_store
        self.face_store = FaceStore(jobs, scan_store, model_store, head_store)
        self.face_store.setParent(self)
        self.mirror = LiveMirror(self)
        self.scene = Observable("blend")
        """`blend`, `expression`, `mirror` or `clean`."""
        self.label = Observable("")
        """The expression to apply; empty for none."""
        self.blend_weight = Observable(0.0)
        """The weight of the second of `selected_entries`."""
        self.strength = Observable(1.0)
        self.wipe_position = Observable(0.5)
        self.yaw_degrees = Observable(0.0)
        self.selected_entries: list[FaceEntry] = []
        """The displayed face and the one that it blends to; empty until two faces are ready."""
        self._chosen_entries: list[FaceEntry] = []
        self.has_user_input = False
        """Scans that are opened while this is True are temporary."""
        self._temporary_scans: set[ScanItem] = set()
        self._pictures: set[ScanItem] = set()
        self._blend_faces: Callable[[Sequence[float]], BlendedFace] | None = None
        """Caches its last result, since an expression or a pose leaves the weights unchanged."""
        self.face_store.changed.connect(self._update_scene)
        self.face_store.face_added.connect(self._show_new_face)
        self.scene.changed.connect(self._handle_scene_change)
        self.mirror.picture_taken.connect(self._add_picture)
        scan_store.scan_added.connect(self._track_scan)
        scan_store.scan_removed.connect(self._forget_scan)
        for control in (
            self.label,
            self.blend_weight,
            self.strength,
            self.wipe_position,
            self.yaw_degrees,
            self.mirror,
        ):
            control.changed.connect(self.controls_changed)

    @property
    def labels(self) -> list[str]:
        """The expression model's labels, except `neutral`."""
        face = self.selected_entries[0].face if self.selected_entries else None
        if face is None or face.expressions is None:
            return []
        return [label for label in face.expressions.model.labels if label != "neutral"]

    @property
    def weights(self) -> list[float]:
        """The weights of `selected_entries`."""
        return [1 - self.blend_weight.value, self.blend_weight.value]

    def get_loading_message(self) -> str:
        """Return the progress or the error of the newest scan, until it can be selected."""
        item = self.scan_store.items[-1] if self.scan_store.items else None
        if item is None or item.is_simulated:
            return ""
        if item.error_message:
            return item.error_message
        is_ready = any(entry.source is item and entry.portrait for entry in self.face_store.entries)
        return "" if is_ready else "Making the head…"

    def compute_blend(self) -> "BlendedFace":
        """Return the blend of `selected_entries`, which must not be empty."""
        assert self._blend_faces
        return self._blend_faces(tuple(self.weights))

    def compute_displacement(self) -> Points | None:
        """Return the (V, 3) mm of the tracked or selected expression, or None for no change."""
        if self.scene.value == "mirror":
            return self._compute_tracked_displacement()
        if self.label.value not in self.labels or not self.strength.value:
            return None
        return self._compute_label_displacement(self.label.value, self.strength.value)

    def select_entry(self, entry: FaceEntry) -> None:
        """Show `entry`. The face that was shown before becomes the one that it blends to."""
        if entry not in self.selected_entries[:1]:
            self._chosen_entries = [entry, *self.selected_entries[:1]]
        self.blend_weight.set_value(0.0)
        self._update_scene()

    def take_picture(self) -> None:
        self.scene.set_value("mirror")
        self.mirror.start_countdown()

    def play_video(self, path: Path) -> None:
        self.mirror.play_video(path)
        self.scene.set_value("mirror")

    def begin_presentation(self) -> None:
        """Mark the open scans as persistent, except for camera pictures."""
        self._temporary_scans = set()
        self.face_store.set_active(True)

    def end_presentation(self) -> None:
        self.has_user_input = False
        self.face_store.set_active(False)

    def remove_temporary_faces(self) -> None:
        for item in self._temporary_scans | self._pictures:
            self.scan_store.remove_scan(item)
        self.face_store.remove_invented_people()

    def reset_controls(self) -> None:
        self.label.set_value("")
        self.scene.set_value("blend")
        self.blend_weight.set_value(0.0)
        self.strength.set_value(1.0)
        self.wipe_position.set_value(0.5)
        self.yaw_degrees.set_value(0.0)
        self._chosen_entries = []
        self._update_scene()

    def set_demo_phase(self, phase: float) -> None:
        """Set the controls to `phase` of the demo, measured in cycles of `DEMO_SCENES`.

        Each cycle advances to the next pair of faces and the next two expressions.
        """
        cycle_index, cycle_fraction = divmod(phase, 1)
        scene_index, scene_fraction = divmod(cycle_fraction * len(DEMO_SCENES), 1)
        scene = DEMO_SCENES[int(scene_index)]
        envelope = math.sin(math.pi * scene_fraction) ** 2
        label = ""
        if scene == "expression" and (labels := self.labels):
            label = labels[int(2 * cycle_index + scene_index - 1) % len(labels)]
        if entries := self.face_store.entries:
            pair = [entries[(int(cycle_index) + offset) % len(entries)] for offset in (0, 1)]
            self.face_store.request_enhancement(pair[0])
            if pair != self._chosen_entries:
                self._chosen_entries = pair
                self._update_scene()
        self.scene.set_value(scene)
        self.label.set_value(label)
        self.blend_weight.set_value(envelope if scene == "blend" else 0.0)
        self.strength.set_value(envelope if scene == "expression" else 1.0)
        self.wipe_position.set_value(0.5 + 0.15 * math.sin(2 * math.pi * scene_fraction))
        self.yaw_degrees.set_value(DEMO_YAW_DEGREES * math.sin(2 * math.pi * cycle_fraction))

    def _compute_label_displacement(self, label: str, strength: float) -> Points:
        """Return (V, 3) mm, or 0 if the expression model has no `label`."""
        displacements = [
            weight * strength * expressions.displacements[expressions.model.labels.index(label)]
            for weight, entry in zip(self.weights, self.selected_entries, strict=True)
            if weight and entry.face and (expressions := entry.face.expressions)
            if label in expressions.model.labels
        ]
        return np.asarray(sum(displacements))

    def _compute_tracked_displacement(self) -> Points | None:
        model = self.model_store.model
        if not (self.mirror.face and model):
            return None
        displacement = self.mirror.face.displacement
        if model.template.guide is not None:
            displacement = _get_guide_attachment(model.template).interpolation_matrix @ displacement
        elif len(displacement) != len(model.template.vertices):
            return None
        # The tracked displacement starts from a neutral face.
        return displacement + self._compute_label_displacement("neutral", 1)

    def _add_picture(self, image: Array) -> None:
        self._pictures.add(self.scan_store.add_photograph(image, "Camera picture"))

    def _track_scan(self, item: ScanItem) -> None:
        if self.has_user_input and not item.is_simulated:
            self._temporary_scans.add(item)

    def _forget_scan(self, item: ScanItem) -> None:
        self._temporary_scans.discard(item)
        self._pictures.discard(item)

    def _show_new_face(self, entry: FaceEntry) -> None:
        if isinstance(entry.source, int) or entry.source in self._temporary_scans:
            self.select_entry(entry)

    def _handle_scene_change(self) -> None:
        if self.scene.value != "mirror":
            self.mirror.stop_stream()
        elif not self.mirror.is_running:
            self.mirror.start_camera()
        self._update_scene()

    def _update_scene(self) -> None:
        from core.inference.morph import FaceBlender

        entries = self.face_store.entries
        self._chosen_entries = [entry for entry in self._chosen_entries if entry in entries]
        selected = list(dict.fromkeys(self._chosen_entries + entries))[:2]
        model = self.model_store.model
        if len(selected) < 2 or model is None:
            self.selected_entries = []
            self._blend_faces = None
        else:
            if selected != self.selected_entries:
                self.selected_entries = selected
                faces = [entry.face.face for entry in selected if entry.face]
                self._blend_faces = lru_cache(maxsize=1)(FaceBlender(model, faces).blend_faces)
            # The first face is enhanced in advance, since a recording of the demo cannot wait.
            self.face_store.request_enhancement(
                selected[0] if self.scene.value == "clean" else entries[0]
            )
        self.scene_changed.emit()
