"""The interface of a head that is bound to a face on the template."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from core.mesh.mesh import Mesh, Points

REST_TOLERANCE_MM = 1e-3
"""A scan's rig collapses its generated parts while no vertex of the face has moved this far."""


class HeadRig(Protocol):
    """Named meshes that follow a face. All vertices are mm, in the frame of the bound face."""

    @property
    def parts(self) -> Mapping[str, Mesh]:
        """The meshes for the bound face. Their topology, colors and textures never change."""

    def deform(self, face_vertices: Points) -> dict[str, Points]:
        """Return the vertices of each part for (V, 3) `face_vertices` on the template."""


def create_posed_parts(rig: HeadRig, face_vertices: Points) -> dict[str, Mesh]:
    """Return the parts of `rig`, deformed to (V, 3) `face_vertices`."""
    return {
        name: replace(rig.parts[name], vertices=vertices)
        for name, vertices in rig.deform(face_vertices).items()
    }
