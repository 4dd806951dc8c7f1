"""An immutable snapshot of an edited scan, and the undo history of such snapshots."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from core.mesh.align import Transform
from core.mesh.mesh import Array, Mesh, Points

if TYPE_CHECKING:
    from core.editing.comparison_settings import ComparisonSettings
    from core.editing.measure import Measurement

MAX_UNDO_BYTES = 400 * 2**20
MAX_UNDO_STEPS = 500


@dataclass(frozen=True, eq=False)
class Document:
    """Points are in the mesh's frame and unit. An edit's result shares the unchanged arrays."""

    mesh: Mesh
    unit: str | None = None
    """The length unit that the user selected; None detects it."""
    landmarks: dict[str, Array] = field(default_factory=dict)
    landmark_constraints: Points | None = None
    """(68, 3) landmarks that constrain registration, with NaN for unconstrained ones."""
    measurements: "tuple[Measurement, ...]" = ()
    handles: dict[int, Array] = field(default_factory=dict)
    """(3,) displacements in mm, by the model's vertex index. A zero displacement pins a vertex."""
    frame_id: int = 0
    """A hash of the applied transforms; it differs between documents in different frames."""
    comparison: "ComparisonSettings | None" = None
    """Of the comparison in which this scan is the earlier one."""
    visit_time: str = ""
    """The date or time of the visit, as the user entered it."""
    landmark_overrides: dict[str, Array] = field(default_factory=dict)
    """(3,) positions that replace automatic anthropometric landmarks; NaN removes one."""
    measurement_names: dict[str, str] = field(default_factory=dict)
    """The user's names for standard measurements, by column."""
    age: float | None = None
    """In years. It and `sex` select the norms of z-scores."""
    sex: Literal["f", "m"] | None = None

    def apply_transform(self, transform: Transform) -> "Document":
        measurements = tuple(
            replace(
                measurement,
                points=transform(measurement.points),
                polyline=transform(measurement.polyline),
            )
            for measurement in self.measurements
        )
        return replace(
            self,
            mesh=replace(self.mesh, vertices=transform(self.mesh.vertices)),
            landmarks={name: transform(point) for name, point in self.landmarks.items()},
            landmark_constraints=None
            if self.landmark_constraints is None
            else transform(self.landmark_constraints),
            landmark_overrides={
                name: transform(point) for name, point in self.landmark_overrides.items()
            },
            measurements=measurements,
            frame_id=hash((self.frame_id, *transform.translation.tolist())) % 2**31,
        )

    def iter_mesh_arrays(self) -> Iterator[Array]:
        """Yield the arrays that count towards the history's memory limit."""
        mesh = self.mesh
        yield mesh.vertices
        yield mesh.triangles
        yield from mesh.values.values()
        if mesh.colors is not None:
            yield mesh.colors
        if mesh.texture:
            yield mesh.texture.image
            yield mesh.texture.corner_uv


class _HistoryEntry(NamedTuple):
    edit_name: str
    document: Document


class UndoHistory:
    """An undo stack with bounded memory.

    Above `max_bytes` or MAX_UNDO_STEPS, the oldest edits are merged. The original is always kept.
    """

    def __init__(self, original: Document, max_bytes: int = MAX_UNDO_BYTES) -> None:
        self._entries = [_HistoryEntry("", original)]
        self._index = 0
        self._max_bytes = max_bytes

    @property
    def original(self) -> Document:
        return self._entries[0].document

    @property
    def current(self) -> Document:
        return self._entries[self._index].document

    @property
    def undo_name(self) -> str:
        """The name of the edit that `undo` reverts, or "" if there is none."""
        return self._entries[self._index].edit_name

    @property
    def redo_name(self) -> str:
        """The name of the edit that `redo` reapplies, or "" if there is none."""
        next_index = self._index + 1
        return self._entries[next_index].edit_name if next_index < len(self._entries) else ""

    def count_retained_bytes(self) -> int:
        """Return the size of the arrays that neither `original` nor `current` references."""
        bytes_by_id = {
            id(array): array.nbytes
            for entry in self._entries
            for array in entry.document.iter_mesh_arrays()
        }
        for array in (*self.original.iter_mesh_arrays(), *self.current.iter_mesh_arrays()):
            bytes_by_id.pop(id(array), None)
        return sum(bytes_by_id.values())

    def push(self, edit_name: str, document: Document) -> None:
        self._entries[self._index + 1 :] = [_HistoryEntry(edit_name, document)]
        self._index += 1
        while self._index > MAX_UNDO_STEPS or self.count_retained_bytes() > self._max_bytes:
            self._entries[1:3] = [_HistoryEntry("earlier edits", self._entries[2].document)]
            self._index -= 1

    def undo(self) -> None:
        if self.undo_name:
            self._index -= 1

    def redo(self) -> None:
        if self.redo_name:
            self._index += 1
