"""One open scan. Its fields are set as the background jobs complete."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from app.jobs import scans
from core.editing.document import Document, UndoHistory
from core.mesh.align import Transform
from core.mesh.mesh import Array
from core.registration.units import MM_PER_UNIT, Unit

if TYPE_CHECKING:
    from core.registration.result import Registration


class _CoordinateFrame(NamedTuple):
    display_transform: Transform
    unit: Unit


@dataclass(eq=False)
class ScanItem:
    name: str
    path: Path | None = None
    """None for the sample scan, a scan that is embedded in a project, and a camera's picture."""
    is_simulated: bool = False
    history: UndoHistory | None = None
    """None until the file has been read."""
    scan: scans.RenderableScan | None = None
    """The mesh and its render buffers. Rebuilt asynchronously after `document.mesh` changes."""
    analysis: scans.ScanAnalysis | None = None
    error_message: str = ""
    has_pending_edit: bool = False
    """True while an edit runs in the background."""
    is_photograph: bool = False
    """If True, the item is never measured, and is left out of projects and autosaves."""
    pending_image: Array | None = None
    """The pixels of a photograph that has no file, until its face is fitted."""
    photo_registration: "Registration | None" = None
    """The face that was fitted to the photograph, on the built-in template."""
    _frame_cache: dict[object, _CoordinateFrame] = field(default_factory=dict)
    """The frame from the first registration, by `_frame_key`."""

    @property
    def document(self) -> Document:
        assert self.history
        return self.history.current

    @property
    def is_up_to_date(self) -> bool:
        """True if `scan` holds `document.mesh` and no edit is pending."""
        return bool(
            self.scan and self.scan.mesh is self.document.mesh and not self.has_pending_edit
        )

    @property
    def registration(self) -> "Registration | None":
        return self.analysis.reconstruction.registration if self.analysis else None

    @property
    def display_transform(self) -> Transform | None:
        """The transform from scan coordinates to the template's frame in mm, if registered.

        It is cached from the first registration, so that mesh edits do not move the view.
        """
        frame = self._frame_cache.get(self._frame_key)
        return frame.display_transform if frame else None

    @property
    def unit(self) -> Unit | None:
        """The unit that the user set, or else the unit from the first registration."""
        if self.history and (unit_name := self.document.unit):
            return Unit(unit_name, MM_PER_UNIT[unit_name])
        frame = self._frame_cache.get(self._frame_key)
        return frame.unit if frame else None

    def set_analysis(self, analysis: scans.ScanAnalysis | None, error_message: str = "") -> None:
        self.analysis = analysis
        self.error_message = error_message
        if registration := self.registration:
            frame = _CoordinateFrame(registration.to_scan.invert(), registration.unit)
            self._frame_cache.setdefault(self._frame_key, frame)

    @property
    def _frame_key(self) -> object:
        """The document fields on which the coordinate frame depends, as a hashable value."""
        if not self.history:
            return None
        document = self.document
        constraints = document.landmark_constraints
        return document.frame_id, document.unit, constraints is not None and constraints.tobytes()
