"""Parse errors and input checks shared by the file readers."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL.Image import DecompressionBombError

from core.errors import BadFileError, is_out_of_memory
from core.mesh.mesh import Array
from core.storage.limits import (
    MAX_FILE_BYTES,
    MAX_TABLE_BYTES,
    MAX_TEXTURE_SIDE,
    MAX_TRIANGLE_COUNT,
    MAX_VERTEX_COUNT,
    format_limit_error,
)

INCOMPLETE_FILE_MESSAGE = "it is an incomplete file, with less data than it should hold"
DECIMAL_COMMAS_MESSAGE = "its numbers have decimal commas; save it again with decimal points"
TEXTURE_SIDE_QUANTITY = "pixels on a side of a texture"


class ParseError(ValueError):
    """Invalid file content. The message must follow "Cannot read NAME: " grammatically."""


@contextmanager
def wrap_parse_errors(
    path: Path, suffix: str, supported_suffixes: Collection[str], file_type: str, max_bytes: int = 0
) -> Iterator[None]:
    """Check the suffix and size of `path`, and convert any exception to BadFileError.

    `file_type`, such as "mesh" or "landmark", appears in the message and selects the size limit,
    unless `max_bytes` gives one.
    """
    try:
        byte_count = path.stat().st_size
        if suffix not in supported_suffixes:
            raise ParseError(
                f"it is not a {file_type} file (its suffix is {path.suffix!r}; "
                f"expected one of {', '.join(supported_suffixes)})"
            )
        if not byte_count:
            raise ParseError("it is an empty file")
        default_max_bytes = MAX_FILE_BYTES if file_type == "mesh" else MAX_TABLE_BYTES
        check_limit(byte_count, "size", max_bytes or default_max_bytes)
        yield
    except Exception as error:  # libraries raise arbitrary exception types on a damaged file
        reason = f"it is damaged, or not a real {suffix} file"
        if isinstance(error, OSError) and error.strerror:
            reason = error.strerror.lower()
        elif isinstance(error, DecompressionBombError):
            reason = format_limit_error(TEXTURE_SIDE_QUANTITY, MAX_TEXTURE_SIDE)
        elif is_out_of_memory(error):
            reason = "it needs more memory than there is"
        elif isinstance(error, ParseError):
            reason = str(error)
            if suffix == ".xlsx" and reason.startswith("it needs"):
                reason += " (only the first sheet with a table is read)"
        raise BadFileError(f"Cannot read {path.name}: {reason}.") from error


def check_limit(value: int, quantity: str, maximum: int) -> None:
    """Raise ParseError if `value` exceeds `maximum`. The `quantity` "size" is in bytes."""
    if value > maximum:
        actual = f"{value:,} bytes" if quantity == "size" else f"{value:,}"
        raise ParseError(f"{format_limit_error(quantity, maximum)}, with at least {actual}")


def check_mesh_size(vertex_count: int = 0, polygon_count: int = 0) -> None:
    check_limit(vertex_count, "vertices", MAX_VERTEX_COUNT)
    check_limit(polygon_count, "faces", MAX_TRIANGLE_COUNT)


def check_vertex_indices(indices: Array, vertex_count: int) -> Array:
    """Return `indices` unchanged, or raise ParseError if any is outside [0, `vertex_count`)."""
    # Viewed as unsigned, a negative index exceeds any count, so one pass checks both bounds.
    unsigned = indices.astype(np.int64, copy=False).view(np.uint64)
    if indices.size and unsigned.max() >= vertex_count:
        invalid_index = int(indices[unsigned >= vertex_count][0])
        raise ParseError(
            f"a polygon has a vertex index outside the file's {vertex_count:,} vertices "
            f"({invalid_index:,}, counted from 0)"
        )
    return indices
