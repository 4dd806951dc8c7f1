"""Blend the colors of heads that differ only in color."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from core.mesh.color_blending import blend_colors
from core.mesh.mesh import Mesh


def blend_parts(heads: Sequence[Mapping[str, Mesh]], weights: Sequence[float]) -> dict[str, Mesh]:
    """Return the parts of `heads[0]` with the weighted mean of all textures and vertex colors."""
    blended = {}
    for name, part in heads[0].items():
        parts = [head[name] for head in heads]
        if part.texture:
            image = blend_colors([mesh.texture.image for mesh in parts if mesh.texture], weights)
            blended[name] = replace(part, texture=replace(part.texture, image=image))
        else:
            colors = [mesh.colors for mesh in parts if mesh.colors is not None]
            blended[name] = replace(part, colors=blend_colors(colors, weights))
    return blended
