"""Find and decode a mesh's texture images, and pack them into an atlas."""

import math
import os
from collections.abc import Sequence
from itertools import product
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

import numpy as np
from PIL import Image

from core.io import validation
from core.mesh.colors import wrap_uv
from core.mesh.mesh import Array, Texture
from core.storage.limits import MAX_TEXTURE_SIDE

Image.MAX_IMAGE_PIXELS = MAX_TEXTURE_SIDE**2
IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "TGA", "GIF")
"""An allowlist, because Pillow decodes some other formats by running an external program."""
MAX_ATLAS_SIDE = 4096
MAX_REPEATS = 16
MIN_TILE_SIDE = 256
UNTEXTURED_IMAGE = np.full((2, 2, 3), 190, np.uint8)


def find_referenced_file(
    mesh_path: Path, reference: str, base_directory: Path | None = None
) -> Path | None:
    """Return the file that `reference` names, if it is in or below the mesh's directory.

    It is relative to `base_directory`, or else to the mesh. Failing that, its name alone is
    looked up in both, because exporters write absolute paths. Letter case does not matter.
    """
    reference_path = PureWindowsPath(reference.strip().strip('"'))  # accepts both path separators
    root = mesh_path.parent
    bases = [base_directory.relative_to(root), Path()] if base_directory else [Path()]
    candidates: list[tuple[str, ...]] = [(reference_path.name,)]
    if not reference_path.anchor:
        candidates.insert(0, reference_path.parts)
    for parts, base in product(candidates, bases):
        relative_path = Path(os.path.normpath(base.joinpath(*parts)))
        if ".." not in relative_path.parts and (path := _find_file(root, relative_path)):
            return path
    return None


def _find_file(directory: Path, relative_path: Path) -> Path | None:
    if (directory / relative_path).is_file():
        return directory / relative_path
    path = directory
    for part in relative_path.parts:
        entries = sorted(path.iterdir()) if path.is_dir() else []
        matches = [entry for entry in entries if entry.name.lower() == part.lower()]
        if not matches:
            return None
        path = matches[0]
    return path if path.is_file() else None


def read_image(
    mesh_path: Path, reference: str, image_count: int = 1, base_directory: Path | None = None
) -> Array | None:
    """Return the (H, W, 3) uint8 image `reference`, sized for an atlas of `image_count` images.

    Returns None if it is missing or unreadable, since a mesh is usable without its texture.
    """
    try:
        path = find_referenced_file(mesh_path, reference, base_directory)
    except (OSError, ValueError):
        return None
    return decode_image(path, image_count) if path else None


def decode_image(source: Path | BinaryIO, image_count: int = 1) -> Array | None:
    """Return (H, W, 3) uint8 pixels sized for an atlas of `image_count`, or None if unreadable."""
    side = max(1, MAX_ATLAS_SIDE // math.ceil(image_count**0.5))
    try:
        with Image.open(source, formats=IMAGE_FORMATS) as source_image:
            validation.check_limit(
                max(source_image.size), validation.TEXTURE_SIDE_QUANTITY, MAX_TEXTURE_SIDE
            )
            image: Image.Image = source_image
            if image.mode.startswith("I;16"):  # convert() would clip these at 255
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image.thumbnail((side, side))
            return np.asarray(image.convert("RGB"))
    except validation.ParseError:
        raise
    except (OSError, ValueError):
        return None


def scale_channels(image: Array, levels: Array) -> Array:
    """Return `image` with value v of channel c replaced by `levels[v, c]`, which is (256, 3)."""
    table = levels.round().clip(0, 255).astype(np.uint8)
    if (table == np.arange(256)[:, None]).all():
        return image
    return np.asarray(Image.fromarray(image).point(table.T.ravel().tolist()))


def clamp_uv(uv: Array) -> Array:
    """Return `uv` for a texture that extends its border, where a Texture would repeat."""
    return uv.clip(0, 1)


def apply_wrap_modes(uv: Array, modes: Sequence[str | None]) -> Array:
    """Return (..., 2) `uv` with each axis's mode applied: `clamp`, `mirror`, or else repetition."""
    uv = uv.copy()
    for axis, mode in enumerate(modes):
        if mode == "clamp":
            uv[..., axis] = clamp_uv(uv[..., axis])
        elif mode == "mirror":
            uv[..., axis] = 1 - np.abs(uv[..., axis] % 2 - 1)
    return uv


def build_atlas(
    images: list[Array | None], image_indices: Array, corner_uv: Array
) -> Texture | None:
    """Pack `images` into one texture as a square grid, or return None if all are missing.

    `image_indices` is (F,) and `corner_uv` is (F, 3, 2). A triangle whose index is -1, or whose
    image is None, is grey.
    """
    tiles, tile_indices = np.unique(image_indices, return_inverse=True)
    used_images = [images[tile] if tile >= 0 else None for tile in tiles]
    if all(image is None for image in used_images):
        return None
    tile_images = [UNTEXTURED_IMAGE if image is None else image for image in used_images]
    corner_uv = wrap_uv(corner_uv)
    if len(tile_images) == 1:
        return Texture(tile_images[0], corner_uv.astype(np.float32))
    grid_size = int(np.ceil(np.sqrt(len(tile_images))))
    max_side = max(MIN_TILE_SIDE, *(max(image.shape[:2]) for image in tile_images))
    side = min(max_side, MAX_ATLAS_SIDE // grid_size)
    is_outside = ((corner_uv < 0) | (corner_uv > 1)).any(axis=(1, 2))
    repeating_tiles = set(tile_indices[is_outside].tolist())
    if repeating_tiles:
        side = min(3 * side, MAX_ATLAS_SIDE // grid_size)
    atlas_image = Image.new("RGB", (grid_size * side, grid_size * side))
    for tile, image in enumerate(tile_images):
        if tile in repeating_tiles:
            selected = tile_indices == tile
            image, corner_uv[selected] = _repeat_image(image, corner_uv[selected], side)
        row, column = divmod(tile, grid_size)
        corner = (column * side, (grid_size - 1 - row) * side)
        atlas_image.paste(_resize_image(image, side, side), corner)
    origin = np.stack([tile_indices % grid_size, tile_indices // grid_size], axis=1)[:, None]
    inset_uv = (0.5 + corner_uv * (side - 1)) / side
    return Texture(np.asarray(atlas_image), ((origin + inset_uv) / grid_size).astype(np.float32))


def _resize_image(image: Array, width: int, height: int) -> Image.Image:
    """Resize `image`. Up to 64 texels wide it is a palette, so it is not interpolated."""
    is_palette = max(image.shape[:2]) <= 64
    resampling = Image.Resampling.NEAREST if is_palette else Image.Resampling.BICUBIC
    return Image.fromarray(image).resize((width, height), resampling)


def _repeat_image(image: Array, corner_uv: Array, side: int) -> tuple[Array, Array]:
    """Return as many copies of `image` as `corner_uv` covers, and the uv within those copies."""
    corner_uv = corner_uv.clip(-MAX_REPEATS, MAX_REPEATS)
    start = np.floor(corner_uv.min(axis=(0, 1)))
    repeat_counts = (np.ceil(corner_uv.max(axis=(0, 1))) - start).clip(1).astype(int)
    width, height = (side // repeat_counts).clip(1).tolist()
    tile = np.asarray(_resize_image(image, width, height))
    return np.tile(tile, (repeat_counts[1], repeat_counts[0], 1)), (
        corner_uv - start
    ) / repeat_counts


def build_single_texture(image: Array | None, corner_uv: Array) -> Texture | None:
    return build_atlas([image], np.zeros(len(corner_uv), int), corner_uv)


def convert_colors_to_uint8(colors: Array) -> Array:
    """Return (V, 3) uint8 from `colours` in the range [0, 1], [0, 255] or [0, 65535].

    Floats may overshoot their range, as a model's unclamped output does, so the median selects the
    range instead of the maximum.
    """
    if colors.dtype.kind in "iu" and colors.itemsize == 1:
        return colors.astype(np.uint8)
    if colors.dtype == np.uint16:
        return (colors >> 8).astype(np.uint8)
    colors = np.nan_to_num(colors, posinf=0, neginf=0)
    maximum = colors.max(initial=0)
    median = np.median(colors[colors > 0]) if maximum > 1 else maximum
    if colors.dtype.kind == "f" and (maximum <= 1 or (median <= 1.5 and (colors % 1).any())):
        colors = colors * 255.0
    elif median > 1.5 * 255:
        colors = colors // 256
    return colors.round().clip(0, 255).astype(np.uint8)
