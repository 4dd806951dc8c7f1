"""Geomview OFF, as text."""

import re
from pathlib import Path

import numpy as np

from core.io import validation
from core.io.materials import average_colors, sample_triangle_colors
from core.io.polygons import triangulate_polygons
from core.io.textures import convert_colors_to_uint8
from core.mesh.mesh import Array, Mesh
from core.storage.limits import MAX_TRIANGLE_COUNT, MAX_VERTEX_COUNT

HEADER_KEYWORD = re.compile(
    r"(?:ST)?(?P<colours>C)?(?P<normals>N)?(?P<late_colours>C)?(?P<w>4)?(?P<n>n)?OFF"
)


def read_off(path: Path) -> Mesh:
    text = path.read_text("utf-8-sig", "replace")
    validation.check_limit(text.count("\n"), "lines", MAX_VERTEX_COUNT + MAX_TRIANGLE_COUNT)
    lines = [line for line in map(str.strip, re.sub("(#|//).*", "", text).split("\n")) if line]
    keyword = HEADER_KEYWORD.match(lines[0])
    if not keyword:
        raise validation.ParseError(f"it begins with {lines[0][:20]!r}; expected the keyword OFF")
    header = lines.pop(0)[keyword.end() :].split()
    if "BINARY" in header:
        raise validation.ParseError("it is binary OFF, which is not supported; save it as text")
    while lines and len(header) < 2 + bool(keyword["n"]):
        header += lines.pop(0).split()
    if keyword["n"] and (dimension := header.pop(0)) != "3":
        raise validation.ParseError(f"it is an nOFF file of dimension {dimension[:20]}, not 3")
    vertex_count, polygon_count = map(int, header[:2])
    validation.check_mesh_size(vertex_count, polygon_count)
    if len(lines) > vertex_count + polygon_count or min(vertex_count, polygon_count) < 0:
        raise validation.ParseError(
            f"it has {len(lines):,} data lines, and its header declares "
            f"{vertex_count:,} vertices and {polygon_count:,} polygons"
        )
    if len(lines) < vertex_count + polygon_count:
        raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
    if not vertex_count:
        raise validation.ParseError("it has no vertices")
    if any("," in line for line in lines):
        raise validation.ParseError(validation.DECIMAL_COMMAS_MESSAGE)

    table = np.loadtxt(lines[:vertex_count], ndmin=2)
    vertices = table[:, :3] / table[:, 3:4] if keyword["w"] else table[:, :3]
    polygons = [line.split() for line in lines[vertex_count:]]
    polygon_sizes = np.array([polygon[0] for polygon in polygons], np.int64)
    indices = np.array([index for row in polygons for index in row[1 : 1 + int(row[0])]], np.int64)
    if len(indices) != polygon_sizes.sum() or (polygon_sizes < 0).any():
        raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
    triangles = triangulate_polygons(vertices, indices, polygon_sizes)(indices)
    if keyword["colours"] or keyword["late_colours"]:
        start = 3 + bool(keyword["w"]) + 3 * bool(keyword["normals"])
        if table.shape[1] < start + 3:
            raise validation.ParseError(
                f"its COFF vertices have {table.shape[1]} values; "
                f"expected at least {start + 3}, with red, green and blue"
            )
        return Mesh(vertices, triangles, convert_colors_to_uint8(table[:, start : start + 3]))
    return Mesh(
        vertices,
        triangles,
        _parse_polygon_colors(polygons, polygon_sizes, triangles, vertex_count),
    )


def _parse_polygon_colors(
    polygons: list[list[str]], polygon_sizes: Array, triangles: Array, vertex_count: int
) -> Array | None:
    """Return (V, 3) vertex colours from the RGB values that may follow each polygon's indices."""
    cells = [
        polygon[1 + size : 4 + size] for polygon, size in zip(polygons, polygon_sizes, strict=True)
    ]
    has_color = np.array([len(color) == 3 for color in cells], bool)
    if not has_color.any():
        return None
    colors = convert_colors_to_uint8(np.array([color for color in cells if len(color) == 3], float))
    triangle_counts = (polygon_sizes - 2).clip(0)
    samples = sample_triangle_colors(
        triangles[has_color.repeat(triangle_counts)],
        colors.repeat(triangle_counts[has_color], axis=0),
    )
    return average_colors(vertex_count, [samples])
