"""Size limits for input files, which are checked before memory is allocated."""

from pathlib import Path
from zipfile import ZipFile

from core.errors import BadFileError

MAX_FILE_BYTES = 2**30
"""For a mesh file, and for the decompressed content of any file."""
MAX_TABLE_BYTES = 2**26
MAX_WORKSHEET_CELL_COUNT = 5_000_000
MAX_ARCHIVE_MEMBER_COUNT = 10_000
MAX_VERTEX_COUNT = 10_000_000
MAX_TRIANGLE_COUNT = 20_000_000
MAX_TEXTURE_SIDE = 16_384
MAX_PHOTOGRAPH_PIXELS = 65_000_000


def format_limit_error(quantity: str, limit: int) -> str:
    """Return the clause that follows "Cannot read NAME: ". For "size", `limit` is in bytes."""
    formatted_limit = f"{limit >> 20:,} MB" if quantity == "size" else f"{limit:,} {quantity}"
    return f"it is past the limit of {formatted_limit}"


def check_file_size(path: Path, max_bytes: int = MAX_FILE_BYTES) -> None:
    """Raise BadFileError unless `path` is a regular file of at most `max_bytes`.

    A pipe or a device may never reach EOF. An `.npz` file counts with its decompressed size.
    """
    if not path.is_file():
        raise BadFileError(f"{path} is missing.")
    byte_count = path.stat().st_size
    if path.suffix == ".npz":
        with ZipFile(path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
    if byte_count > max_bytes:
        reason = format_limit_error("size", max_bytes)
        raise BadFileError(f"Cannot read {path}: {reason}, with {byte_count:,} bytes.")
