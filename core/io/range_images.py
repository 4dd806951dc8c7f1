"""Grids of depth samples: FRGC's .abs and Bosphorus's .bnt."""

import gzip
import math
import struct
from pathlib import Path

import numpy as np

from core.io import validation
from core.io.number_parsing import parse_floats
from core.mesh.mesh import Array, Mesh
from core.mesh.submesh import triangulate_grid
from core.storage.limits import MAX_FILE_BYTES

DISCONTINUITY_IN_SPACINGS = 10
"""The threshold for connecting adjacent samples, as a multiple of the median sample spacing."""
MAX_BYTES_PER_NUMBER = 64


def read_abs(path: Path) -> Mesh:
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    with open_file(path, "rb") as file:
        row_line, column_line, _ = (file.readline(200) for _ in range(3))
        shape = (4, int(row_line.split()[0]), int(column_line.split()[0]))
        validation.check_mesh_size(shape[1] * shape[2])
        # The declared shape bounds the read, which guards against a decompression bomb.
        max_bytes = min(MAX_FILE_BYTES, MAX_BYTES_PER_NUMBER * max(0, math.prod(shape)))
        content = file.read(max_bytes)
        if file.read(1):
            raise validation.ParseError(
                "it unpacks to more than its header says, or to over 1,024 MB"
            )
    values = parse_floats(content)
    if values.size != np.prod(shape):
        raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
    planes = values.reshape(shape)
    return _triangulate_grid(planes[1:], planes[0] == 1)


def read_bnt(path: Path) -> Mesh:
    content = path.read_bytes()
    row_count, column_count, background, name_length = struct.unpack_from("<HHdH", content)
    start = struct.calcsize("<HHdH") + name_length + 4
    value_count = 5 * row_count * column_count
    validation.check_mesh_size(row_count * column_count)
    if len(content) < start + 8 * value_count:
        raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
    planes = np.frombuffer(content, "<f8", value_count, start).reshape(5, row_count, column_count)
    return _triangulate_grid(planes[:3], planes[2] != background)


def _triangulate_grid(planes: Array, valid_mask: Array) -> Mesh:
    """Triangulate (3, H, W) coordinate `planes`, with normals toward the scanner on +z."""
    points = np.where(valid_mask[..., None], np.moveaxis(planes, 0, 2), np.nan)
    x_steps = np.diff(points, axis=1)[:-1]
    y_steps = np.diff(points, axis=0)[:, :-1]
    signed_areas = x_steps[..., 0] * y_steps[..., 1] - x_steps[..., 1] * y_steps[..., 0]
    if np.isnan(signed_areas).all():
        raise validation.ParseError("it has no valid samples next to each other")
    median_area = np.nanmedian(signed_areas)
    mesh = triangulate_grid(
        points, points[..., 2], DISCONTINUITY_IN_SPACINGS * np.sqrt(abs(median_area))
    )
    return mesh if median_area > 0 else Mesh(mesh.vertices, mesh.triangles[:, ::-1])
