"""The measurements of one face. Points are in mm, in the registration's frame."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.mesh.align import Transform
from core.mesh.mesh import Points, Scalars
from core.morphometrics.anthropometry.definitions import MeasurementDefinition
from core.morphometrics.anthropometry.face_surface import FaceSurface
from core.template.template import REGIONS

VALUE_FORMATS = {"mm": "{:z.1f} mm", "deg": "{:z.1f}\N{DEGREE SIGN}", "ratio": "{:.2f}"}


@dataclass(frozen=True, eq=False)
class FaceMeasurement:
    definition: MeasurementDefinition
    value: float | None
    polyline: Points
    """(N, 3) its picture, with a row of NaN between strokes; (0, 3) if a landmark is missing."""
    note: str = ""
    """Why `value` is None or doubtful."""

    def format_value(self) -> str:
        return "" if self.value is None else VALUE_FORMATS[self.definition.unit].format(self.value)


@dataclass(frozen=True, eq=False)
class FaceMeasurements:
    landmarks: dict[str, Points]
    """(3,) by name; NaN if the landmark is missing."""
    landmark_notes: dict[str, str]
    """Why a landmark is missing or doubtful, by name."""
    moved_landmarks: frozenset[str]
    """The landmarks that the user has placed."""
    measurements: tuple[FaceMeasurement, ...]
    to_midsagittal: Transform
    """Rigid, to a frame whose x = 0 is the midsagittal plane, with +y up and +z anterior."""
    has_plane: bool
    """False if too little was scanned on both sides; `to_midsagittal` is then approximate."""
    profile: Points
    """(N, 3) the scan's section by the plane, from the forehead down; NaN where unscanned."""
    asymmetry_mm: Scalars
    """(V,) on the registration's template: positive outside the mirror image, NaN if unmeasured."""
    asymmetry_by_region: dict[str, float | None]
    """The root mean square of `asymmetry_mm` over the whole `face` and over each region."""
    has_known_unit: bool
    reason: str
    """Why the result needs a review, or an empty string."""
    surface: FaceSurface

    @property
    def status(self) -> str:
        return "review" if self.reason else "ok"

    @property
    def values(self) -> dict[str, float | None]:
        """Every measurement and regional asymmetry, by column."""
        values = {item.definition.column: item.value for item in self.measurements}
        return values | {
            get_asymmetry_column(region): value
            for region, value in self.asymmetry_by_region.items()
        }


def get_asymmetry_column(region: str) -> str:
    return f"asymmetry_{region}_mm"


def list_columns(definitions: Sequence[MeasurementDefinition]) -> list[str]:
    """Return the keys of `FaceMeasurements.values` for `definitions`, in their order."""
    return [
        *(definition.column for definition in definitions),
        *map(get_asymmetry_column, ("face", *REGIONS)),
    ]
