"""Draws the parts of one rig."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.views.mesh_layer import WHITE, SurfaceLayer, TextureCache
from app.views.portrait_shader import (
    EYE_MATERIAL,
    MATTE_MATERIAL,
    SKIN_MATERIAL,
    WET_MATERIAL,
    Material,
)
from core.inference.heads.rig_buffers import RigBuffers
from core.mesh.align import IDENTITY, Transform
from core.mesh.colors import DEFAULT_COLOR
from core.mesh.mesh import Array, Mesh, Points, is_marked

GENERATED_TINT = np.array([0.22, 0.5, 1.0])
MATERIALS_BY_KEYWORD = {
    "lash": MATTE_MATERIAL,
    "cavity": MATTE_MATERIAL,
    "socket": WET_MATERIAL,
    "_eye": WET_MATERIAL,  # a scan's eyes have their own highlights
    "eye": EYE_MATERIAL,
    "teeth": WET_MATERIAL,
}
"""A part has the material of the first keyword in its name, or else SKIN_MATERIAL."""


@dataclass(frozen=True, eq=False)
class HeadStyle:
    painted_parts: Mapping[str, Mesh] | None = None
    """Meshes whose texture images or vertex colors replace those of the same parts of the rig."""
    colored: bool = True
    """If False, the skin has DEFAULT_COLOR. Eyes and mouth keep their colors."""
    flatness: float = 1
    """1 if the skin's colors already contain shading, as a scan's do, and 0 if they do not."""
    tints_generated: bool = False
    """If True, vertices with the value `generated` are multiplied by GENERATED_TINT."""
    transform: Transform | None = None
    """A rigid motion of the head, in mm."""

    def has_same_colors(self, other: "HeadStyle") -> bool:
        return (
            self.painted_parts is other.painted_parts
            and self.colored == other.colored
            and self.flatness == other.flatness
            and self.tints_generated == other.tints_generated
        )


class RigLayer:
    def __init__(self, renderer: Any, textures: TextureCache) -> None:
        self._renderer = renderer
        self._textures = textures
        self._rig: RigBuffers | None = None
        self._face_vertices: Points | None = None
        self._style = HeadStyle()
        self.surfaces: dict[str, SurfaceLayer] = {}
        """By part name. They are reused for the next rig."""

    def show_rig(self, rig: RigBuffers, face_vertices: Points, style: HeadStyle) -> None:
        """Draw `rig`. An argument that is the previous call's object costs nothing."""
        is_new_rig = rig is not self._rig
        for name in rig.buffers.keys() - self.surfaces.keys():
            self.surfaces[name] = SurfaceLayer(self._renderer, self._textures, _get_material(name))
        if is_new_rig or face_vertices is not self._face_vertices:
            for name, pose in rig.compute_poses(face_vertices).items():
                self.surfaces[name].set_buffers(rig.buffers[name], pose.vertices, pose.normals)
        if is_new_rig or not style.has_same_colors(self._style):
            for name in rig.buffers:
                self._apply_colors(rig, name, style)
        if is_new_rig or style.transform is not self._style.transform:
            for name in rig.buffers:
                self.surfaces[name].set_transform(style.transform or IDENTITY)
        self._rig = rig
        self._face_vertices = face_vertices
        self._style = style
        for name, surface in self.surfaces.items():
            surface.set_visible(name in rig.buffers)

    def hide_rig(self) -> None:
        for surface in self.surfaces.values():
            surface.set_visible(False)

    def _apply_colors(self, rig: RigBuffers, name: str, style: HeadStyle) -> None:
        part = rig.rig.parts[name]
        buffers = rig.buffers[name]
        painted = (style.painted_parts or {}).get(name, part)
        colors: Array | None = None
        image = None
        is_skin = _get_material(name) is SKIN_MATERIAL
        if style.colored or not is_skin:
            if painted.texture:
                image = painted.texture.image
            elif painted.colors is not None:
                colors = buffers.gather_values(painted.colors)
        flatness = style.flatness * (image is not None or colors is not None)
        if style.tints_generated and is_marked(part, "generated"):
            base_colors = (DEFAULT_COLOR if image is None else WHITE) if colors is None else colors
            is_generated = buffers.gather_values(part.values["generated"])[:, None] > 0
            colors = (np.where(is_generated, GENERATED_TINT, 1) * base_colors).astype(np.uint8)
        self.surfaces[name].set_appearance(colors, image, flatness)


def _get_material(part_name: str) -> Material:
    matches = (material for word, material in MATERIALS_BY_KEYWORD.items() if word in part_name)
    return next(matches, SKIN_MATERIAL)
