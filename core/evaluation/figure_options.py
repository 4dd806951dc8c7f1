"""The user's choices for a report's figures."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from core.errors import StudioError

COLUMN_WIDTHS_MM = {"single": 89.0, "one-and-a-half": 136.0, "double": 183.0}
MIN_WIDTH_MM = 75
MAX_WIDTH_MM = 400


@dataclass(frozen=True)
class FigureOptions:
    legend: Mapping[str, str] = field(default_factory=dict)
    """The text that plots and tables show instead of a method's name."""
    width: str | float = "double"
    """A key of COLUMN_WIDTHS_MM, or a number of mm."""

    def __post_init__(self) -> None:
        try:
            is_valid = MIN_WIDTH_MM <= self.width_mm <= MAX_WIDTH_MM
        except ValueError:
            is_valid = False
        if not is_valid:
            raise StudioError(
                f"The figure width is {self.width!r}; expected {', '.join(COLUMN_WIDTHS_MM)}, or "
                f"{MIN_WIDTH_MM} to {MAX_WIDTH_MM} mm."
            )

    @property
    def width_mm(self) -> float:
        return COLUMN_WIDTHS_MM.get(str(self.width)) or float(str(self.width).removesuffix("mm"))
