"""The faces of Morph's loop. They hold no latent code, so they outlast a change of model."""

from collections.abc import Mapping
from dataclasses import dataclass

from core.mesh.mesh import Array, Points


@dataclass(frozen=True, eq=False)
class ScannedSkin:
    """The texture of a registered face, without the scan that it came from."""

    face_image: Array | None
    """(S, S, 3) uint8 in the template's UV layout, or None for a colorless scan."""


@dataclass(frozen=True, eq=False)
class Keyframe:
    vertices: Points
    """(V, 3) in mm, on the template of the model that made it."""
    colors: Array | None
    skin_weights: Mapping[ScannedSkin | int, float]
    """An integer key is the seed of a procedural skin."""
    uses_photograph: bool = False
    """If True, the keyframe is left out of projects, as the photograph is."""
