"""Paint, name, save and load the Compare tool's regions."""

from dataclasses import replace

import numpy as np

from app.state.observable import Observable
from app.workspaces.edit.compare_state import CompareState
from core.editing.comparison_settings import PaintedRegions, VertexIndices
from core.errors import StudioError
from core.mesh.mesh import Array
from core.morphometrics.difference.masks import find_stroke_indices, find_template_indices
from core.morphometrics.difference.regions import check_painted_region_name
from core.morphometrics.difference.result import PAINTED_STABLE_REGION


class RegionPainter:
    """Each stroke is one undo step of the selected scan."""

    def __init__(self, state: CompareState) -> None:
        self._state = state
        self.target = Observable("")
        """`stable`, `measured`, or empty while dragging turns the view."""
        self.brush_mode = Observable("add")
        """`add` or `erase`."""
        self.radius_mm = Observable(10.0)
        self._stroke_indices: set[int] | None = None
        """The region including the stroke in progress."""
        self._previous_point: Array | None = None

    @property
    def is_active(self) -> bool:
        """True if the region of `target` is a painted one."""
        settings = self._state.settings
        if self._state.is_mirror_mode:
            return False
        if self.target.value == "stable":
            return settings.stable_region == PAINTED_STABLE_REGION
        is_painted = settings.measured_region in settings.painted.measured
        return self.target.value == "measured" and is_painted

    def get_indices(self) -> VertexIndices:
        """Return the built-in template's vertices in the region that is being painted."""
        if self._stroke_indices is not None:
            return tuple(sorted(self._stroke_indices))
        settings = self._state.settings
        if self.target.value == "stable":
            return settings.painted.stable
        return settings.painted.measured[settings.measured_region]

    def extend_stroke(self, point: Array | None) -> None:
        """Paint from the previous point to (3,) `point`; None lifts the brush off the face."""
        start = point if self._previous_point is None else self._previous_point
        self._previous_point = point
        registration = self._state.item.registration
        if point is None or start is None or not registration:
            return
        if self._stroke_indices is None:
            self._stroke_indices = set(self.get_indices())
        positions = registration.vertices[find_template_indices(registration.template)]
        indices = find_stroke_indices(positions, np.array([start, point]), self.radius_mm.value)
        if self.brush_mode.value == "add":
            self._stroke_indices.update(indices.tolist())
        else:
            self._stroke_indices.difference_update(indices.tolist())

    def end_stroke(self) -> None:
        indices = self.get_indices() if self.is_active else None
        self._stroke_indices = None
        self._previous_point = None
        if indices is None:
            return
        settings = self._state.settings
        if self.target.value == "stable":
            painted = replace(settings.painted, stable=indices)
        else:
            measured = settings.painted.measured | {settings.measured_region: indices}
            painted = replace(settings.painted, measured=measured)
        self._state.update_settings("paint region", painted=painted)

    def select_stable_region(self, name: str) -> None:
        """Start painting if `name` is the painted region and that is empty."""
        self._state.update_settings("set stable region", stable_region=name)
        if name == PAINTED_STABLE_REGION and not self._state.settings.painted.stable:
            self._start_painting("stable")

    def add_region(self, name: str) -> None:
        """Create an empty region, and start painting it."""
        check_painted_region_name(name)
        painted = self._state.settings.painted
        if name in painted.measured:
            raise StudioError(f"A painted region is already called {name!r}; choose another name.")
        painted = replace(painted, measured=painted.measured | {name: ()})
        self._state.update_settings("add region", painted=painted, measured_region=name)
        self._start_painting("measured")

    def delete_region(self) -> None:
        settings = self._state.settings
        measured = dict(settings.painted.measured)
        del measured[settings.measured_region]
        painted = replace(settings.painted, measured=measured)
        self._state.update_settings("delete region", painted=painted)

    def merge_regions(self, loaded: PaintedRegions) -> None:
        """Add `loaded` regions, which replace those of the same name, and use its stable region."""
        for name in loaded.measured:
            check_painted_region_name(name)
        settings = self._state.settings
        self._state.update_settings(
            "load regions",
            painted=PaintedRegions(
                loaded.stable or settings.painted.stable,
                settings.painted.measured | loaded.measured,
            ),
            stable_region=PAINTED_STABLE_REGION if loaded.stable else settings.stable_region,
            measured_region=next(iter(loaded.measured), settings.measured_region),
        )

    def _start_painting(self, target: str) -> None:
        self.brush_mode.set_value("add")
        self.target.set_value(target)
