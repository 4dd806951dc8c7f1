"""Soft-tissue landmarks after Farkas, and the rule that locates each on a registered face.

The positions on the built-in template are model-labelled.
"""

from dataclasses import dataclass
from typing import Literal

type Vector = tuple[float, float, float]

SIDE_NAMES = {"r": "right", "l": "left"}
"""By the suffix of a paired landmark's name. Sides are the subject's."""


@dataclass(frozen=True)
class ExtremumRule:
    """Refines a landmark to an extreme point of the skin within a search window."""

    direction: Literal["anterior", "inferior", "lateral", "deepest"]
    """`deepest` is opposite to the window's mean normal."""
    center: Vector
    radii_mm: Vector
    """Of the window, an ellipsoid on the template. With an x radius of MIDLINE it is a curve."""
    tolerance_mm: float = 0.15
    """Skin within about this height of the extremum is averaged, which suppresses noise."""


@dataclass(frozen=True)
class LandmarkDefinition:
    full_name: str
    description: str
    position: Vector
    """On the built-in template, in mm; for a paired landmark, on the left side."""
    rule: ExtremumRule | None = None

    @property
    def is_paired(self) -> bool:
        return self.position[0] != 0


MIDLINE = 0.01
LANDMARK_DEFINITIONS = {
    "g": LandmarkDefinition(
        "glabella",
        "the most prominent midline point between the eyebrows",
        (0, 41.7, 28.0),
        ExtremumRule("anterior", (0, 39, 27.5), (MIDLINE, 8, 20), 0.3),
    ),
    "n": LandmarkDefinition(
        "nasion",
        "the midline of the nasal root at the nasofrontal suture, taken just above sellion",
        (0, 27.5, 25.8),
    ),
    "se": LandmarkDefinition(
        "sellion",
        "the deepest midline point of the nasofrontal angle",
        (0, 24.0, 26.0),
        ExtremumRule("deepest", (0, 24, 26), (MIDLINE, 14, 40)),
    ),
    "prn": LandmarkDefinition(
        "pronasale",
        "the most protruded point of the nasal tip",
        (0, -11.9, 47.3),
        ExtremumRule("anterior", (0, -12, 47), (9, 9, 9), 0.2),
    ),
    "sn": LandmarkDefinition(
        "subnasale",
        "the apex of the angle between the columella and the upper lip",
        (0, -24.5, 32.3),
        ExtremumRule("deepest", (0, -24.5, 32.3), (MIDLINE, 7, 7)),
    ),
    "ls": LandmarkDefinition(
        "labiale superius", "the midpoint of the upper vermilion line", (0, -37.6, 33.7)
    ),
    "sto": LandmarkDefinition(
        "stomion", "the midpoint of the fissure between closed lips", (0, -46.1, 28.0)
    ),
    "li": LandmarkDefinition(
        "labiale inferius", "the midpoint of the lower vermilion line", (0, -56.4, 29.4)
    ),
    "sl": LandmarkDefinition(
        "sublabiale",
        "the deepest midline point of the groove between the lower lip and the chin",
        (0, -62.7, 23.3),
        ExtremumRule("deepest", (0, -64, 24), (MIDLINE, 10, 40)),
    ),
    "pg": LandmarkDefinition(
        "pogonion",
        "the most anterior point of the chin",
        (0, -75.4, 23.6),
        ExtremumRule("anterior", (0, -77, 23), (16, 9, 20), 0.5),
    ),
    "gn": LandmarkDefinition(
        "gnathion",
        "the lowest midline point of the chin, where it turns into its underside",
        (0, -88.0, 13.2),
        ExtremumRule("inferior", (0, -88, 13), (MIDLINE, 10, 10), 0.2),
    ),
    "en": LandmarkDefinition(
        "endocanthion", "the inner commissure of the eye fissure", (18.0, 19.3, 11.1)
    ),
    "ex": LandmarkDefinition(
        "exocanthion", "the outer commissure of the eye fissure", (43.7, 21.0, 5.8)
    ),
    "ps": LandmarkDefinition(
        "palpebrale superius", "the highest point of the upper lid's margin", (31.5, 26.2, 15.2)
    ),
    "pi": LandmarkDefinition(
        "palpebrale inferius", "the lowest point of the lower lid's margin", (31.5, 16.6, 13.2)
    ),
    "al": LandmarkDefinition(
        "alare",
        "the most lateral point of the nasal wing",
        (18.0, -16.0, 26.0),
        ExtremumRule("lateral", (17, -16, 28.5), (5, 7, 5)),
    ),
    "ac": LandmarkDefinition(
        "alar curvature point",
        "the most lateral point of the nasal wing's curved base line",
        (18.3, -16.0, 21.5),
    ),
    "sbal": LandmarkDefinition(
        "subalare",
        "the lower limit of the alar base, where it joins the upper lip",
        (12.5, -22.8, 25.2),
    ),
    "cph": LandmarkDefinition(
        "crista philtri", "the ridge of the philtrum at the vermilion line", (5.8, -36.3, 33.0)
    ),
    "ch": LandmarkDefinition("cheilion", "the commissure of the lips", (25.1, -47.0, 17.0)),
    "cm": LandmarkDefinition(
        "columella point",
        "the middle of the columella's lower border, for the nasolabial angle",
        (0, -21.3, 40.2),
    ),
}
LANDMARK_NAMES = tuple(
    name
    for stem, definition in LANDMARK_DEFINITIONS.items()
    for name in ([f"{stem}_{side}" for side in SIDE_NAMES] if definition.is_paired else [stem])
)


def split_landmark_name(name: str) -> tuple[str, str]:
    """Return `("en", "r")` for `en_r`, and `("n", "")` for `n`."""
    stem, _, side = name.partition("_")
    return stem, side


def describe_landmark(name: str) -> str:
    """Return text such as "Right cheilion: the commissure of the lips"."""
    stem, side = split_landmark_name(name)
    definition = LANDMARK_DEFINITIONS[stem]
    full_name = f"{SIDE_NAMES.get(side, '')} {definition.full_name}".strip()
    return f"{full_name.capitalize()}: {definition.description}"
