"""Recognise a scan's unit from the size of its face."""

from dataclasses import dataclass

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001}
MIN_FACE_SIZE = 0.45
ADULT_FACE_SIZE = 1.04
MAX_FACE_SIZE = 1.45
"""Sizes over the template's: a newborn, an average adult, and beyond the largest adult."""


@dataclass(frozen=True)
class Unit:
    name: str
    """A key of MM_PER_UNIT, or "unknown"."""
    mm: float
    """How many mm one unit is. For an unknown unit, what would make the face an adult's."""

    @property
    def is_known(self) -> bool:
        return self.name in MM_PER_UNIT


def is_plausible_size(face_size: float) -> bool:
    """Return whether a person's face can be `face_size` times the template's size."""
    return MIN_FACE_SIZE < face_size < MAX_FACE_SIZE


def detect_unit(face_size: float) -> Unit:
    """Return the unit for `face_size`: the size in file units over the template's in mm."""
    for name, mm in MM_PER_UNIT.items():
        if is_plausible_size(face_size * mm):
            return Unit(name, mm)
    return Unit("unknown", ADULT_FACE_SIZE / face_size)
