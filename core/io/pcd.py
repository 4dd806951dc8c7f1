"""The Point Cloud Library's PCD format: text, binary or LZF-compressed."""

import struct
import warnings
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pypcd4 import Encoding, MetaData, PointCloud

from core.io import validation
from core.mesh.mesh import Array, Mesh
from core.storage.limits import MAX_FILE_BYTES

MAX_HEADER_LINES = 100
MAX_VALUES_PER_POINT = 4096


def read_pcd(path: Path) -> Mesh:
    """Return the points and their colours. As in PCL, VIEWPOINT does not transform them."""
    with path.open("rb") as file:
        metadata = _read_header(file)
        _check_sizes(metadata, file, path.stat().st_size)
        is_text = metadata.data == Encoding.ASCII
        records = _read_text(file, metadata) if is_text else PointCloud.from_path(path).pc_data
    vertices = np.column_stack([records[axis] for axis in "xyz"]).astype(float)
    color_field = next((name for name in ("rgb", "rgba") if name in metadata.fields), None)
    colors = _unpack_colors(records[color_field], is_text) if color_field else None
    return Mesh(vertices, np.zeros((0, 3), np.int64), colors)


def _read_header(file: BinaryIO) -> MetaData:
    """Return the header, and leave `file` at the start of the data."""
    lines = []
    for encoded_line in islice(file, MAX_HEADER_LINES):
        lines.append(encoded_line.decode(errors="replace").strip())
        if lines[-1].startswith("DATA"):
            break
    for line in lines:
        if line.startswith("VERSION") and not line.endswith(".7"):
            raise validation.ParseError(
                f"it has {line[:20]}; expected 0.7, so convert it to PLY with CloudCompare"
            )
    metadata = MetaData.parse_header(lines)
    if not {"x", "y", "z"} <= set(metadata.fields):
        raise validation.ParseError("its FIELDS do not include x, y and z")
    return metadata


def _read_text(file: BinaryIO, metadata: MetaData) -> Array:
    """Return float64 records. pypcd4's text reader accepts only one space between values."""
    dtype = np.dtype([(name, float) for name in metadata.build_dtype().names])
    with warnings.catch_warnings(action="ignore"):  # about blank lines
        records = np.loadtxt(file, dtype, max_rows=metadata.points + 1, ndmin=1)
    if len(records) < metadata.points:
        raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
    if len(records) > metadata.points:
        raise validation.ParseError(f"it has more rows than its {metadata.points:,} POINTS")
    return records


def _check_sizes(metadata: MetaData, file: BinaryIO, file_bytes: int) -> None:
    """Raise ParseError if the header claims more than the limits allow, or than `file` holds."""
    validation.check_mesh_size(metadata.points)
    validation.check_limit(sum(metadata.count), "values per point", MAX_VALUES_PER_POINT)
    stored_bytes = metadata.points * metadata.build_dtype().itemsize
    validation.check_limit(stored_bytes, "size", MAX_FILE_BYTES)
    if not metadata.points:
        raise validation.ParseError("it has no vertices")
    if metadata.data == Encoding.ASCII:
        return
    if metadata.data != Encoding.BINARY:
        stored_bytes, unpacked_bytes = struct.unpack("<II", file.read(8))
        validation.check_limit(unpacked_bytes, "size", MAX_FILE_BYTES)
    if file.tell() + stored_bytes > file_bytes:
        raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)


def _unpack_colors(column: Array, is_text: bool) -> Array:
    """Return (V, 3) uint8 from 0xAARRGGBB, which is an integer or the bits of a float32."""
    # Some writers print the integer in a text column of TYPE F.
    is_integer_text = is_text and bool(((column % 1 == 0) & (np.abs(column) < 2**32)).all())
    if column.dtype.kind == "f" and not is_integer_text:
        column = column.astype(np.float32, copy=False).view(np.uint32)
    packed = column.astype(np.int64)
    return ((packed[:, None] >> np.array([16, 8, 0])) & 255).astype(np.uint8)
