"""Stanford PLY, text or binary. VTK's reader crashes on short files, and trimesh's lacks strips."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from core.io import validation
from core.io.marks import apply_comments
from core.io.materials import average_colors, sample_triangle_colors
from core.io.polygons import split_index_runs, triangulate_polygons, triangulate_strips
from core.io.textures import build_atlas, build_single_texture, convert_colors_to_uint8, read_image
from core.mesh.mesh import Array, Mesh, Texture, get_finite_mask

PROPERTY_DTYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
COLOR_PROPERTIES = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
BLOCK_ROW_COUNT = 1 << 15
UV_PROPERTIES = ("s t", "u v", "texture_u texture_v", "texture_s texture_t")
RESERVED_NAMES = {
    "x",
    "y",
    "z",
    "nx",
    "ny",
    "nz",
    "alpha",
    *" ".join(COLOR_PROPERTIES + UV_PROPERTIES).split(),
}
BYTE_ORDERS: dict[str, Literal["=", "<", ">"]] = {
    "ascii": "=",
    "binary_little_endian": "<",
    "binary_big_endian": ">",
}


@dataclass(frozen=True)
class Property:
    name: str
    dtype: np.dtype
    size_dtype: np.dtype | None
    """For a list, the type of its length."""


Table = dict[str, Array]
"""An element's columns by property name.

A list property is (N, length) if all its lengths are equal, and flat otherwise. Its (N,) lengths
are under the key `<name> sizes`.
"""


class BodyReader:
    """Reads the elements after the header. ASCII is first converted to a buffer of float64."""

    def __init__(self, content: memoryview, *, is_ascii: bool) -> None:
        self.content = content
        if is_ascii:
            from core.io.number_parsing import parse_floats  # Arrow is slow to import

            self.content = parse_floats(content).view(np.uint8).data
        self.is_ascii = is_ascii
        self.offset = 0

    def read_element(self, row_count: int, properties: list[Property]) -> Table:
        """Read `row_count` rows: as one structured array if list lengths are constant."""
        if not row_count or not properties:
            return {}
        start = self.offset
        first_row = self._read_row(properties)
        row_dtype = np.dtype([(name, cell.dtype, cell.shape) for name, cell in first_row.items()])
        size_keys = [f"{item.name} sizes" for item in properties if item.size_dtype]
        scalar_names = [item.name for item in properties if not item.size_dtype]
        if start + row_count * row_dtype.itemsize <= len(self.content):
            records = np.frombuffer(self.content, row_dtype, row_count, start)
            list_sizes = {key: records[key][:, 0].copy() for key in size_keys}
            if all((column == column[0]).all() for column in list_sizes.values()):
                self.offset = start + records.nbytes
                columns = {
                    name: records[name][:, 0] if name in scalar_names else records[name]
                    for name in first_row
                }
                return columns | list_sizes
        min_row_bytes = sum(
            8 if self.is_ascii else (item.size_dtype or item.dtype).itemsize for item in properties
        )
        if not size_keys or start + row_count * min_row_bytes > len(self.content):
            raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
        rows = [first_row, *(self._read_row(properties) for _ in range(row_count - 1))]
        return {name: np.concatenate([row[name] for row in rows]) for name in first_row}

    def _read_row(self, properties: list[Property]) -> Table:
        row = {}
        for item in properties:
            value_count = 1
            if item.size_dtype:
                row[f"{item.name} sizes"] = self._read_values(item.size_dtype, 1)
                value_count = int(row[f"{item.name} sizes"][0])
            row[item.name] = self._read_values(item.dtype, value_count)
        return row

    def _read_values(self, dtype: np.dtype, value_count: int) -> Array:
        dtype = np.dtype(float) if self.is_ascii else dtype
        start = self.offset
        self.offset += value_count * dtype.itemsize
        if not start <= self.offset <= len(self.content):
            raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
        return np.frombuffer(self.content, dtype, value_count, start)


def read_ply(path: Path) -> Mesh:
    content = np.fromfile(path, np.uint8).data  # numpy allocates large buffers faster than bytes
    if not re.match(rb"(\xef\xbb\xbf)?ply", content):
        raise validation.ParseError("it does not begin as a PLY file does")
    header_end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n|\n|\r)", content)
    if not header_end:
        raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
    header = str(content[: header_end.start()], "utf-8", "replace")
    encoding, elements = _parse_header(header)
    row_counts = {name: row_count for name, row_count, _ in elements}
    validation.check_mesh_size(row_counts.get("vertex", 0), max(row_counts.values(), default=0))
    if len(row_counts) < len(elements):
        raise validation.ParseError("its header declares an element twice")
    # After a header whose lines end in CR alone, an LF is the first byte of the data.
    has_data_lf = header_end[0].startswith(b"\r") and header_end[0].endswith(b"\r\n")
    body = BodyReader(content[header_end.end() - has_data_lf :], is_ascii=encoding == "ascii")
    tables = {
        name: body.read_element(row_count, properties) for name, row_count, properties in elements
    }
    if body.is_ascii and body.offset < len(body.content):
        raise validation.ParseError(
            f"it has {len(body.content) // 8:,} numbers, "
            f"and its header declares {body.offset // 8:,}"
        )
    if body.is_ascii:
        for name, _, properties in elements:
            _restore_integer_types(tables[name], properties)
    vertex_table = tables.get("vertex", {})
    polygon_table = tables.get("face", {})
    vertices = _select_columns(vertex_table, ["x y z"], dtype=float)
    if vertices is None:
        raise validation.ParseError("it has no vertices with x, y and z")

    triangles = np.zeros((0, 3), np.int64)
    colors = _read_colors(vertex_table, tables)
    texture = None
    texture_names = re.findall(r"(?im)(?:^|\r)comment\s+TextureFile\s+([^\r\n]+)", header)
    images = [read_image(path, name, len(texture_names)) for name in texture_names]
    if polygon_table:
        indices, list_sizes = _get_index_list(polygon_table, "face")
        select_corners = triangulate_polygons(vertices, indices, list_sizes)
        triangles = select_corners(indices)
        polygon_colors = _read_colors(polygon_table, tables) if colors is None else None
        if polygon_colors is not None:
            triangle_counts = (list_sizes.astype(np.int64) - 2).clip(0)
            triangle_colors = polygon_colors.repeat(triangle_counts, axis=0)
            samples = sample_triangle_colors(triangles, triangle_colors)
            colors = average_colors(len(vertices), [samples])
        if images and len(triangles) and np.size(polygon_table.get("texcoord", ())):
            texture = _read_corner_texture(images, polygon_table, list_sizes, select_corners)
    if strip_table := tables.get("tristrips"):
        indices, list_sizes = _get_index_list(strip_table, "tristrips")
        # Each row of the element is a strip of its own, even where no -1 ends it.
        indices = np.insert(indices, list_sizes.astype(np.int64).cumsum(), -1)
        strip_indices, strip_sizes = split_index_runs(indices)
        strip_triangles = triangulate_strips(strip_indices, strip_sizes)
        validation.check_vertex_indices(strip_triangles, len(vertices))
        triangles = np.concatenate([triangles, strip_triangles])
        if texture is not None:
            raise validation.ParseError(
                "it has triangle strips and polygons with texture coordinates"
            )
    if images and texture is None and len(triangles):
        uv = _select_columns(vertex_table, UV_PROPERTIES)
        if uv is not None:
            texture = build_single_texture(images[0], uv[triangles])
    values = {
        name: column.astype(column.dtype.newbyteorder("="))
        for name, column in vertex_table.items()
        if name not in RESERVED_NAMES and column.shape == (len(vertices),) and " " not in name
    }
    return apply_comments(Mesh(vertices, triangles, colors, texture, values), header)


def _restore_integer_types(table: Table, properties: list[Property]) -> None:
    """Give a text file's integer columns their declared types, which fix a colour's range."""
    for item in properties:
        if table and not item.size_dtype and item.dtype.kind in "iu":
            column = table[item.name].astype(item.dtype)
            if (column == table[item.name]).all():
                table[item.name] = column


def _get_index_list(table: Table, element: str) -> tuple[Array, Array]:
    """Return the flat vertex indices of an element's rows, and the number in each row."""
    for name in ("vertex_indices", "vertex_index"):
        if f"{name} sizes" in table:
            return _convert_indices(table[name]), table[f"{name} sizes"]
    raise validation.ParseError(f"its {element} element has no list named vertex_indices")


def _read_colors(table: Table, tables: dict[str, Table]) -> Array | None:
    """Return (N, 3) uint8 colours of an element's rows: their own, or their material's."""
    if (colors := _select_columns(table, COLOR_PROPERTIES)) is not None:
        return convert_colors_to_uint8(colors)
    palette = _select_columns(tables.get("material", {}), COLOR_PROPERTIES)
    if palette is None or "material_index" not in table:
        return None
    indices = table["material_index"].astype(np.int64)
    if indices.min() < 0 or indices.max() >= len(palette):
        return None
    return convert_colors_to_uint8(palette)[indices]


def _parse_header(header: str) -> tuple[str, list[tuple[str, int, list[Property]]]]:
    """Return the encoding, and the name, row count and properties of each element."""
    encoding = "ascii"
    elements: list[tuple[str, int, list[Property]]] = []

    def parse_dtype(name: str) -> np.dtype:
        is_sized_type = re.fullmatch(r"u?int(8|16|32|64)|float(32|64)", name)
        if name not in PROPERTY_DTYPES and not is_sized_type:
            raise validation.ParseError(
                f"its header has the type {name[:20]!r}, which PLY does not define"
            )
        return np.dtype(PROPERTY_DTYPES.get(name, name)).newbyteorder(BYTE_ORDERS[encoding])

    for line in header.splitlines():
        match line.split():
            case ["format", name, *_] if name in BYTE_ORDERS:
                encoding = name
            case ["element", name, row_count] if row_count.isdecimal():
                elements.append((name, int(row_count), []))
            case ["property", "list", size_type, value_type, name] if elements:
                elements[-1][2].append(
                    Property(name, parse_dtype(value_type), parse_dtype(size_type))
                )
            case ["property", value_type, name] if elements:
                elements[-1][2].append(Property(name, parse_dtype(value_type), None))
            case ["format" | "element" | "property", *_]:
                raise validation.ParseError(
                    f"its header line {line.strip()[:60]!r} is not valid PLY"
                )
    return encoding, elements


def _convert_indices(values: Array) -> Array:
    """Return `values` as flat int64. An ASCII file's indices were parsed as float64."""
    columns = list(values.T) if values.shape[1:] == (3,) else [values.ravel()]
    indices = _stack_columns(columns, np.int64)
    if values.dtype.kind == "f" and (indices.reshape(values.shape) != values).any():
        raise validation.ParseError("a polygon has a vertex index that is not an integer")
    return indices.ravel()


def _select_columns(
    table: Table, name_groups: Sequence[str], dtype: type | None = None
) -> Array | None:
    """Stack the first of the space-separated `name_groups` that `table` has, if any."""
    for names in map(str.split, name_groups):
        if all(name in table for name in names):
            columns = [table[name] for name in names]
            return _stack_columns(columns, dtype or np.result_type(*columns))
    return None


def _stack_columns(columns: list[Array], dtype: type | np.dtype) -> Array:
    """Stack (N,) `columns` as (N, C), in blocks that fit in the CPU cache.

    numpy copies short rows slowly, and entire columns would be evicted from the cache.
    """
    table: Array = np.empty((len(columns[0]), len(columns)), dtype)
    for start in range(0, len(table), BLOCK_ROW_COUNT):
        block = slice(start, start + BLOCK_ROW_COUNT)
        np.stack([column[block] for column in columns], 1, table[block], casting="unsafe")
    return table


def _read_corner_texture(
    images: list[Array | None],
    polygon_table: Table,
    polygon_sizes: Array,
    select_corners: Callable[[Array], Array],
) -> Texture | None:
    """Return the texture from `texcoord` lists. A polygon with too few is untextured."""
    polygon_sizes = polygon_sizes.astype(np.int64)
    uv_sizes = polygon_table["texcoord sizes"].astype(np.int64)
    image_indices = polygon_table.get("texnumber", np.zeros(len(polygon_sizes))).astype(int)
    image_indices[(image_indices >= len(images)) | (uv_sizes < 2 * polygon_sizes)] = -1
    uv_starts = uv_sizes.cumsum() - uv_sizes
    corner_starts = polygon_sizes.cumsum() - polygon_sizes
    offset_corrections = uv_starts - 2 * corner_starts
    offsets = select_corners(
        2 * np.arange(polygon_sizes.sum()) + offset_corrections.repeat(polygon_sizes)
    )
    corner_uv = polygon_table["texcoord"].ravel().take(offsets[..., None] + [0, 1], mode="clip")
    return build_atlas(images, image_indices.repeat((polygon_sizes - 2).clip(0)), corner_uv)


def serialize_ply(mesh: Mesh, comments: list[str]) -> bytes:
    """Return binary PLY, with float64 positions only if float32 would lose detail."""
    finite_vertices = mesh.vertices[get_finite_mask(mesh.vertices)]
    is_far_from_origin = (
        len(finite_vertices)
        and np.abs(finite_vertices).max() > 20 * np.ptp(finite_vertices, axis=0).max()
    )
    position_type = "double" if is_far_from_origin else "float"
    columns = [
        (position_type, name, axis) for name, axis in zip("xyz", mesh.vertices.T, strict=True)
    ]
    if mesh.colors is not None:
        channels = zip(("red", "green", "blue"), mesh.colors.T, strict=True)
        columns += [("uchar", name, channel) for name, channel in channels]
    columns += [
        ("uchar" if column.dtype in (bool, np.uint8) else "float", name, column)
        for name, column in mesh.values.items()
        if name not in ("x", "y", "z", *COLOR_PROPERTIES[0].split())
    ]
    vertices = np.empty(
        len(mesh.vertices),
        [(name, "<" + PROPERTY_DTYPES[type_name]) for type_name, name, _ in columns],
    )
    for _, name, column in columns:
        vertices[name] = column
    triangles = np.empty(len(mesh.triangles), [("size", "u1"), ("corners", "<i4", 3)])
    triangles["size"] = 3
    triangles["corners"] = mesh.triangles
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment {comment}" for comment in comments),
        f"element vertex {len(vertices)}",
        *(f"property {type_name} {name}" for type_name, name, _ in columns),
        f"element face {len(triangles)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    return "\n".join(header).encode() + vertices.tobytes() + triangles.tobytes()
