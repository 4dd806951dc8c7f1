"""A face with its code."""

from dataclasses import dataclass

from core.mesh.mesh import Array, Points


@dataclass(frozen=True, eq=False)
class EncodedFace:
    """A face's latent code, residual and vertex colours, in the model's frame."""

    code: Array
    residual: Points
    """(V, 3) in mm: the registered face minus the decoded one."""
    colors: Array | None
    face_image: Array | None = None
    """(S, S, 3) uint8 in the template's UV layout."""
