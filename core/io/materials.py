"""Reduce a file's materials to the one texture or the vertex colours that a Mesh holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.io.textures import UNTEXTURED_IMAGE, build_atlas
from core.mesh.colors import sample_texture, wrap_uv
from core.mesh.mesh import Array, Mesh, Points, Triangles

type Color = tuple[int, ...]
"""sRGB red, green and blue from 0 to 255."""
type ColorSamples = tuple[Array, Array]
"""(N,) vertex indices, which may repeat, and their (N, 3) sRGB colours from 0 to 255."""


@dataclass(frozen=True, eq=False)
class Material:
    image: Array | None = None
    """(H, W, 3) uint8, already multiplied by the material's colour."""
    color: Color | None = None
    """Used where there is no image."""


def average_colors(vertex_count: int, samples: Sequence[ColorSamples]) -> Array:
    """Return the (V, 3) uint8 mean of each vertex's samples, or grey where it has none."""
    indices = np.concatenate([sample[0] for sample in samples]).astype(np.int64)
    colors = np.concatenate([sample[1] for sample in samples])
    sample_counts = np.bincount(indices, minlength=vertex_count)[:, None]
    sums = np.stack([np.bincount(indices, channel, vertex_count) for channel in colors.T], axis=1)
    return (
        np.where(sample_counts, sums / sample_counts.clip(1), UNTEXTURED_IMAGE[0, 0])
        .round()
        .astype(np.uint8)
    )


def sample_triangle_colors(triangles: Triangles, colors: Array) -> ColorSamples:
    """Return a sample for each corner, from (F, 3) `colours` with a row per triangle."""
    return triangles.ravel(), colors.repeat(3, axis=0)


def apply_materials(
    vertices: Points,
    triangles: Triangles,
    materials: Sequence[Material],
    material_indices: Array,
    corner_uv: Array | None,
    samples: Sequence[ColorSamples] = (),
) -> Mesh:
    """Return a textured mesh if images and solid colours suffice, else one with vertex colours.

    `material_indices` is (F,), with -1 for a triangle that has no material or that `samples`
    colours. `corner_uv` is (F, 3, 2), and may be None if no material has an image.
    """
    triangle_counts = np.bincount(material_indices + 1, minlength=len(materials) + 1)[1:]
    used_materials = [materials[index] for index in np.flatnonzero(triangle_counts).tolist()]
    is_textured = any(material.image is not None for material in used_materials)
    if not samples and is_textured:
        assert corner_uv is not None
        images, image_indices = _collect_images(materials)
        texture = build_atlas(images, image_indices[material_indices], corner_uv)
        return Mesh(vertices, triangles, texture=texture)
    colors = {material.color for material in used_materials if material.color is not None}
    if not samples and len(colors) <= 1 and all(len(set(color)) == 1 for color in colors):
        return Mesh(vertices, triangles)  # exporters give a colourless mesh one grey material
    all_samples = list(samples)
    order = material_indices.argsort(kind="stable")
    groups = np.split(order, np.searchsorted(material_indices[order], np.arange(len(materials))))
    for material, group in zip(materials, groups[1:], strict=True):
        corners = triangles[group].ravel()
        if material.image is not None and corner_uv is not None:
            texels = sample_texture(material.image, wrap_uv(corner_uv[group]))
            all_samples.append((corners, texels.reshape(-1, 3)))
        elif material.color is not None:
            all_samples.append((corners, np.broadcast_to(material.color, (len(corners), 3))))
    return Mesh(vertices, triangles, average_colors(len(vertices), all_samples))


def _collect_images(materials: Sequence[Material]) -> tuple[list[Array | None], Array]:
    """Return the distinct images and solid colours, and each material's index followed by -1."""
    images: list[Array | None] = []
    index_by_key: dict[object, int] = {None: -1}
    indices = []
    for material in materials:
        key = material.color if material.image is None else id(material.image)
        if key not in index_by_key:
            index_by_key[key] = len(images)
            is_solid = material.image is None
            images.append(np.full((2, 2, 3), key, np.uint8) if is_solid else material.image)
        indices.append(index_by_key[key])
    return images, np.array([*indices, -1])
