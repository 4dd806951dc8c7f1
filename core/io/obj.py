"""Wavefront OBJ. Third-party readers either renumber vertices or accept malformed files."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np
from pyarrow import compute

from core.io import validation
from core.io.marks import PROVENANCE_DEFAULTS, apply_comments, get_provenance_masks
from core.io.materials import Material, apply_materials, average_colors
from core.io.mtl import MaterialDefinition, load_materials, read_definitions, strip_comment
from core.io.number_parsing import (
    InvalidTokenError,
    StringArray,
    contains_any_byte,
    parse_chunks,
    parse_tokens,
    slice_strings,
    split_tokens,
)
from core.io.obj_material import MATERIAL_NAME
from core.io.polygons import triangulate_polygons
from core.io.textures import convert_colors_to_uint8
from core.mesh.mesh import Array, Mesh, Points

CHUNK_LINES = 16_000
CONTINUATION = re.compile(rb"\\[ \t]*\r?\n(?![ \t]*(?:v[tn]?|f|usemtl|mtllib)[ \t])")
"""A line continuation. A backslash before a new statement ends a Windows path instead."""
COMMENT_BACKSLASH = re.compile(rb"(#[^#\n]*)\\(?=[ \t]*\r?\n)")
UNSUPPORTED_STATEMENTS = {
    b"surf": "it has free-form surfaces (surf); export it again as polygons",
    b"call": "it includes another file (call); export it again as one file",
}
MASK_COMMENT = re.compile(r"(?m)^# (\w+)=([01]) of (\d+) vertices:([-\d ]*)\r?$")
"""Lists the vertices, counted from 1, at which a provenance value differs from its default."""
RANGES_PER_LINE = 12


class ObjLines:
    """An index of the lines of an OBJ file, for vectorized selection by keyword."""

    def __init__(self, content: bytes) -> None:
        content = content.removeprefix(b"\xef\xbb\xbf")
        if b"\n" not in content:
            content = content.replace(b"\r", b"\n")
        if b"\\" in content:
            content = CONTINUATION.sub(b" ", COMMENT_BACKSLASH.sub(rb"\1", content))
        self._build_index(content)
        if np.isin(self._prefix_bytes[0], list(b" \t")).any():
            self._build_index(re.sub(rb"(?m)^[ \t]+", b"", content))

    def _build_index(self, content: bytes) -> None:
        self._content = content if content.endswith(b"\n") else content + b"\n"
        data = np.frombuffer(self._content, np.uint8)
        self._offsets = np.append(0, np.flatnonzero(data == ord("\n")) + 1)
        self._strings = slice_strings(self._content, self._offsets)
        self._prefix_bytes = [
            data.take(self._offsets[:-1] + column, mode="clip") for column in range(3)
        ]
        self._non_geometry_lines = np.flatnonzero(
            (self._prefix_bytes[0] != ord("v")) & (self._prefix_bytes[0] != ord("f"))
        )

    def get_header(self, end_line: int) -> str:
        """Return the text before the line with index `end_line`."""
        return self._content[: self._offsets[end_line]].decode("utf-8", "replace")

    def find_lines(self, keyword: bytes) -> Array:
        """Return the indices of the lines that start with `keyword`, comparing at most 3 bytes."""
        if keyword[0] in b"vf":
            line_indices = np.flatnonzero(self._prefix_bytes[0] == keyword[0])
        else:
            line_indices = self._non_geometry_lines
            line_indices = line_indices[self._prefix_bytes[0][line_indices] == keyword[0]]
        for column in (1, 2)[: len(keyword)]:
            characters = self._prefix_bytes[column][line_indices]
            if column < len(keyword):
                line_indices = line_indices[characters == keyword[column]]
            else:
                line_indices = line_indices[characters <= ord(" ")]
        return line_indices

    def get_arguments(self, line_index: int) -> str:
        """Return the text after the keyword of a line."""
        line = self._content[self._offsets[line_index] : self._offsets[line_index + 1]]
        return "".join(line.decode("utf-8", "replace").strip().split(maxsplit=1)[1:])

    def parse_arguments(
        self,
        keyword: bytes,
        line_indices: Array,
        min_token_count: int,
        parse_values: Callable[[StringArray], tuple[Array, ...]],
    ) -> list[Array]:
        """Return each line's token count after `keyword`, then the outputs of `parse_values`."""

        def build_error(line_index: int) -> validation.ParseError:
            return validation.ParseError(
                f"line {line_index + 1} is incomplete or garbled: {keyword.decode()!r} has the "
                f"arguments {self.get_arguments(line_index)[:40]!r}; "
                f"expected {min_token_count} or more numbers"
            )

        def parse_chunk(chunk: Array) -> tuple[Array, ...]:
            raw_lines = self._strings.take(chunk).view("binary")
            arguments = compute.binary_slice(raw_lines, len(keyword), 1 << 30).view("string")
            if self._content.find(b"#", self._offsets[chunk[0]], self._offsets[chunk[-1] + 1]) >= 0:
                arguments = compute.replace_substring_regex(arguments, r"(?s)\s#.*", "")
            tokens, token_counts = split_tokens(arguments)
            is_short = token_counts < min_token_count
            if is_short.any():
                raise build_error(chunk[is_short.argmax()])
            try:
                return token_counts, *parse_values(tokens)
            except InvalidTokenError as error:
                raise build_error(chunk.repeat(token_counts)[error.token_index]) from None

        chunks = np.split(line_indices, range(CHUNK_LINES, len(line_indices), CHUNK_LINES))
        return parse_chunks(parse_chunk, chunks)


def _parse_float_tokens(tokens: StringArray) -> tuple[Array]:
    return (parse_tokens(tokens),)


def read_obj(path: Path) -> Mesh:
    lines = ObjLines(path.read_bytes())
    vertex_lines = lines.find_lines(b"v")
    polygon_lines = lines.find_lines(b"f")
    validation.check_mesh_size(len(vertex_lines), len(polygon_lines))
    if not len(vertex_lines):
        raise validation.ParseError("it has no vertices")
    for keyword, reason in UNSUPPORTED_STATEMENTS.items():
        if len(lines.find_lines(keyword)):
            raise validation.ParseError(reason)
    vertices, colors = _read_vertices(lines, vertex_lines)
    if len(polygon_lines):
        mesh = _read_polygons(path, lines, vertices, colors, vertex_lines, polygon_lines)
    else:
        mesh = Mesh(vertices, np.zeros((0, 3), np.int64), colors)
    header = lines.get_header(vertex_lines[0])
    return apply_comments(replace(mesh, values=_parse_masks(header, len(vertices))), header)


def _read_vertices(lines: ObjLines, line_indices: Array) -> tuple[Points, Array | None]:
    """Return the positions, and the colours of `v x y z r g b` lines or of ZBrush's #MRGB."""
    token_counts, values = lines.parse_arguments(b"v", line_indices, 3, _parse_float_tokens)
    vertices = np.ascontiguousarray(_select_columns(token_counts, values, 3))
    if token_counts.min() >= 6:
        extras = _select_columns(token_counts, values, min(7, token_counts.min()))[:, 3:]
        has_weight = extras.shape[1] == 4 and (extras[:, 0] == 1).all() and extras[0, 3] != 1
        return vertices, convert_colors_to_uint8(extras[:, 1:] if has_weight else extras[:, :3])
    if len(indices := np.flatnonzero(token_counts >= 6)):
        starts = token_counts.cumsum() - token_counts
        colors = convert_colors_to_uint8(values[starts[indices, None] + np.arange(3, 6)])
        return vertices, average_colors(len(vertices), [(indices, colors)])
    polypaint = "".join(map(lines.get_arguments, lines.find_lines(b"#MRGB")))
    if len(polypaint) != 8 * len(vertices):
        return vertices, None
    return vertices, np.frombuffer(bytes.fromhex(polypaint), np.uint8).reshape(-1, 4)[:, 1:].copy()


def _read_polygons(
    path: Path,
    lines: ObjLines,
    vertices: Points,
    colors: Array | None,
    vertex_lines: Array,
    polygon_lines: Array,
) -> Mesh:
    definitions, material_indices = _assign_materials(path, lines, polygon_lines)
    materials = load_materials(path, definitions)
    has_image = any(material.image is not None for material in materials)
    uv_lines = lines.find_lines(b"vt") if has_image else np.zeros(0, int)
    polygon_sizes, *indices = lines.parse_arguments(
        b"f", polygon_lines, 3, lambda tokens: _parse_corners(tokens, has_uv=len(uv_lines) > 0)
    )

    def resolve_indices(indices: Array, line_indices: Array) -> Array:
        """Return 0-based `indices`. A negative index counts back from its own line."""
        if indices.min() >= 0:
            return indices - 1
        preceding_counts = line_indices.searchsorted(polygon_lines).repeat(polygon_sizes)
        return indices + np.where(indices < 0, preceding_counts, -1)

    vertex_indices = resolve_indices(indices[0], vertex_lines)
    select_corners = triangulate_polygons(vertices, vertex_indices, polygon_sizes)
    triangles = select_corners(vertex_indices)
    if not materials or (colors is not None and not len(uv_lines)):
        return Mesh(vertices, triangles, colors)
    material_indices = material_indices.repeat(polygon_sizes - 2)
    corner_uv = None
    if len(uv_lines):
        uv_token_counts, uv_values = lines.parse_arguments(b"vt", uv_lines, 1, _parse_float_tokens)
        uv = _select_columns(uv_token_counts, uv_values, 2)
        uv_indices = select_corners(resolve_indices(indices[1], uv_lines))
        corner_uv = uv.take(uv_indices, 0, mode="clip")
        for index, definition in enumerate(definitions):
            if definition.options:
                selected = material_indices == index
                corner_uv[selected] = definition.transform_uv(corner_uv[selected])
        # A triangle without texture coordinates gets its material's colour alone.
        lacks_uv = ((uv_indices < 0) | (uv_indices >= len(uv))).any(axis=1)
        material_indices[lacks_uv & (material_indices >= 0)] += len(materials)
    solid_materials = [Material(color=material.color) for material in materials]
    materials = materials + solid_materials if len(uv_lines) else solid_materials
    mesh = apply_materials(vertices, triangles, materials, material_indices, corner_uv)
    return mesh if colors is None else replace(mesh, colors=colors)


def _parse_corners(tokens: StringArray, *, has_uv: bool) -> tuple[Array, ...]:
    """Return the `v` of each `v/vt/vn` token and, if `has_uv`, its `vt` (0 where absent)."""
    if not has_uv and not contains_any_byte(tokens, b"/"):
        return (parse_tokens(tokens, "int64"),)
    fields, field_counts = split_tokens(tokens, "/")
    starts = field_counts.cumsum() - field_counts
    vertex_indices = parse_tokens(fields.take(starts), "int64")
    if not has_uv:
        return (vertex_indices,)
    uv_fields = compute.ascii_lpad(fields.take(starts + (field_counts > 1)), 1, "0")
    return vertex_indices, parse_tokens(uv_fields, "int64") * (field_counts > 1)


def _select_columns(token_counts: Array, values: Array, column_count: int) -> Array:
    """Return the first `column_count` of each line's `values`, with 0 where a line has fewer."""
    if column_count <= token_counts.min() == token_counts.max():
        return values.reshape(len(token_counts), -1)[:, :column_count]
    columns = np.arange(column_count)
    table = values.take((token_counts.cumsum() - token_counts)[:, None] + columns, mode="clip")
    return np.where(columns < token_counts[:, None], table, 0)


def _assign_materials(
    path: Path, lines: ObjLines, polygon_lines: Array
) -> tuple[list[MaterialDefinition], Array]:
    """Return the materials in use, and each polygon's index among them or -1."""
    statements = dict.fromkeys(map(lines.get_arguments, lines.find_lines(b"mtllib")))
    definitions = read_definitions(path, statements)
    if not definitions:
        return [], np.zeros(0, int)
    line_indices = lines.find_lines(b"usemtl")
    names = [strip_comment(lines.get_arguments(line_index)) for line_index in line_indices]
    used_names = [name for name in dict.fromkeys(names) if name in definitions]
    index_by_name = {name: index for index, name in enumerate(used_names)}
    indices = np.array([-1, *(index_by_name.get(name, -1) for name in names)])
    material_indices = indices[line_indices.searchsorted(polygon_lines)]
    return [definitions[name] for name in used_names], material_indices


def _parse_masks(header: str, vertex_count: int) -> dict[str, Array]:
    masks: dict[str, Array] = {}
    for name, value, declared_count, ranges in MASK_COMMENT.findall(header):
        if name not in PROVENANCE_DEFAULTS:
            continue
        if int(declared_count) != vertex_count:
            raise validation.ParseError(
                f"its `{name}` comment is for {int(declared_count):,} vertices, "
                f"and it has {vertex_count:,}"
            )
        if name not in masks:
            masks[name] = np.full(vertex_count, PROVENANCE_DEFAULTS[name])
        for first, last in re.findall(r"(\d+)-(\d+)", ranges):
            masks[name][int(first) - 1 : int(last)] = value == "1"
    return masks


def _format_masks(mesh: Mesh) -> Iterator[str]:
    for name, mask in get_provenance_masks(mesh).items():
        value = not PROVENANCE_DEFAULTS[name]
        bounds = np.flatnonzero(np.diff(mask == value, prepend=False, append=False))
        ranges = [f"{start + 1}-{end}" for start, end in bounds.reshape(-1, 2).tolist()]
        for batch in batched(ranges or [""], RANGES_PER_LINE):
            yield f"{name}={value:d} of {len(mask)} vertices: {' '.join(batch)}".rstrip()


def serialize_obj(mesh: Mesh, comments: list[str], library_name: str = "") -> bytes:
    """`library_name` is the MTL file of the texture. Without it, vertex colors are written."""
    table = mesh.vertices
    if mesh.colors is not None and not library_name:
        table = np.hstack([mesh.vertices, mesh.colors / 255])
    header = "".join(f"# {comment}\n" for comment in (*comments, *_format_masks(mesh)))
    vertex_format = "v" + " %.10g" * 3 + " %.4f" * (table.shape[1] - 3) + "\n"
    vertex_text = (vertex_format * len(table)) % tuple(table.ravel().tolist())
    triangle_format = "f %d %d %d\n"
    indices = mesh.triangles
    if mesh.texture and library_name:
        corner_uv = np.ascontiguousarray(mesh.texture.corner_uv, np.float32)
        uv_keys, uv_indices = np.unique(corner_uv.view(np.int64).ravel(), return_inverse=True)
        header += f"mtllib {library_name}\n"
        vertex_text += ("vt %.7f %.7f\n" * len(uv_keys)) % tuple(uv_keys.view(np.float32).tolist())
        vertex_text += f"usemtl {MATERIAL_NAME}\n"
        triangle_format = "f %d/%d %d/%d %d/%d\n"
        indices = np.column_stack([indices.ravel(), uv_indices])
    triangle_text = (triangle_format * len(mesh.triangles)) % tuple((indices + 1).ravel().tolist())
    return f"{header}{vertex_text}{triangle_text}".encode()
