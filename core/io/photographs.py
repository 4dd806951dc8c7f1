"""Read a photograph as upright RGB pixels."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from core.io import validation
from core.mesh.mesh import Array
from core.storage.limits import MAX_PHOTOGRAPH_PIXELS, format_limit_error

PHOTOGRAPH_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
UNSUPPORTED_IMAGE_SUFFIXES = (".heic", ".heif", ".avif", ".bmp", ".gif", ".tif", ".tiff")
PHOTOGRAPH_FORMATS = ("JPEG", "PNG", "WEBP")
MAX_SIDE = 4096
"""A larger picture is reduced to this."""
BACKGROUND_COLOR = (128, 128, 128)


def has_photograph_suffix(path: Path) -> bool:
    return path.suffix.lower() in PHOTOGRAPH_SUFFIXES


def read_photograph(path: str | Path) -> Array:
    """Return (H, W, 3) uint8 RGB pixels, rotated as EXIF says. Transparent pixels become grey.

    Raises BadFileError if the file is not a JPEG, PNG or WebP within MAX_PHOTOGRAPH_PIXELS.
    """
    with _open_image(Path(path)) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I"):  # convert() would clip 16 bits at 255
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            background = Image.new("RGBA", image.size, BACKGROUND_COLOR)
            image = Image.alpha_composite(background, image.convert("RGBA"))
        image = image.convert("RGB")
        if (scale := MAX_SIDE / max(image.size)) < 1:  # thumbnail() can round a side to 0
            width, height = (max(round(side * scale), 1) for side in image.size)
            image = image.resize((width, height), reducing_gap=2)
        return np.asarray(image)


def read_focal_length(path: Path) -> float | None:
    """Return EXIF's 35 mm equivalent focal length in mm, or None if the file has none."""
    with _open_image(path) as image:
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
    focal_length_mm = tags.get(ExifTags.Base.FocalLengthIn35mmFilm)
    return focal_length_mm if isinstance(focal_length_mm, int) and focal_length_mm > 0 else None


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    """Open `path` without decoding it, and convert any error in the block to BadFileError."""
    with (
        validation.wrap_parse_errors(path, path.suffix.lower(), PHOTOGRAPH_SUFFIXES, "photograph"),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            image = Image.open(path, formats=PHOTOGRAPH_FORMATS)
        except Image.DecompressionBombError:
            raise validation.ParseError(
                format_limit_error("pixels", MAX_PHOTOGRAPH_PIXELS)
            ) from None
        with image:
            validation.check_limit(image.width * image.height, "pixels", MAX_PHOTOGRAPH_PIXELS)
            yield image
