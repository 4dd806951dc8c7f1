"""Merge meshes into one, for file formats that hold a single surface."""

from collections.abc import Mapping, Sequence

import numpy as np

from core.mesh.colors import DEFAULT_COLOR, compute_vertex_colors, wrap_uv
from core.mesh.mesh import Array, Mesh, Texture

PALETTE_CELL_SIZE = 2
"""The side in texels of one triangle's color, so that bilinear filtering does not mix colors."""


def merge_meshes(meshes: Sequence[Mesh], value_defaults: Mapping[str, float]) -> Mesh:
    """Return the concatenation of `meshes`, textured if the first one is.

    A mesh that lacks another's named value gets its entry of `value_defaults`, or else 0.
    """
    offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    value_names = dict.fromkeys(name for mesh in meshes for name in mesh.values)
    values = {
        name: np.concatenate(
            [
                mesh.values.get(name, np.full(len(mesh.vertices), value_defaults.get(name, 0)))
                for mesh in meshes
            ]
        )
        for name in value_names
    }
    texture = meshes[0].texture
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([m.triangles + offset for m, offset in zip(meshes, offsets, strict=True)]),
        None if texture else np.concatenate([_get_colors(mesh) for mesh in meshes]),
        _stack_textures(meshes, texture.image.shape[1]) if texture else None,
        values,
    )


def _get_colors(mesh: Mesh) -> Array:
    colors = compute_vertex_colors(mesh)
    return np.full(mesh.vertices.shape, DEFAULT_COLOR, np.uint8) if colors is None else colors


def _create_palette_texture(mesh: Mesh, width: int) -> Texture:
    """Return a texture at most about `width` texels wide, with the mean color of each triangle."""
    colors = _get_colors(mesh)[mesh.triangles].mean(axis=1).round().astype(np.uint8)
    column_count = max(width // PALETTE_CELL_SIZE, 1)
    row_count = len(colors) // column_count + 1
    image = np.resize(colors, (row_count, column_count, 3))
    image = image.repeat(PALETTE_CELL_SIZE, axis=0).repeat(PALETTE_CELL_SIZE, axis=1)
    rows, columns = np.divmod(np.arange(len(colors)), column_count)
    uv = np.column_stack([(columns + 0.5) / column_count, 1 - (rows + 0.5) / row_count])
    return Texture(image, uv[:, None].repeat(3, axis=1))


def _stack_textures(meshes: Sequence[Mesh], palette_width: int) -> Texture:
    """Return one texture that has the images of `meshes` from top to bottom."""
    textures = [mesh.texture or _create_palette_texture(mesh, palette_width) for mesh in meshes]
    if len(textures) == 1:
        return textures[0]
    width = max(texture.image.shape[1] for texture in textures)
    height = sum(len(texture.image) for texture in textures)
    images = []
    corner_uvs = []
    bottom_row = 0
    for texture in textures:
        row_count, column_count, _ = texture.image.shape
        bottom_row += row_count
        images.append(np.pad(texture.image, ((0, 0), (0, width - column_count), (0, 0)), "edge"))
        texels = wrap_uv(texture.corner_uv).clip(0, 1) * [column_count, row_count]
        corner_uvs.append((texels + np.array([0, height - bottom_row])) / [width, height])
    return Texture(np.concatenate(images), np.concatenate(corner_uvs))
