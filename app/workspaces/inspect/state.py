"""The display options of the Inspect workspace."""

from app.state.observable import Observable


class InspectState:
    def __init__(self) -> None:
        self.surface = Observable("reconstruction")
        """The surface in the middle viewport: `reconstruction` or `registration`."""
        self.error_kind = Observable("total")
        """A key of `Reconstruction.errors_mm`."""
        self.map_kind = Observable("normal")
        """The quantity in the UV maps: `position`, `normal`, `error` or `texture`."""
        self.is_scale_fixed = Observable(False)
        self.scale_mm = Observable(2.0)
        """The maximum of the colour scale. Set per scan unless `is_scale_fixed` is True."""
        self.show_scan_colors = Observable(True)
        self.show_result_colors = Observable(False)
        self.show_landmarks = Observable(False)
        self.hovered_vertex: Observable[int | None] = Observable(None)
        """The index of the template vertex under the pointer."""
