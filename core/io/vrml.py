"""VRML 97: the shapes of a scene as one mesh. VTK's importer would need a display."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from core.io import validation
from core.io.materials import ColorSamples, Material, apply_materials
from core.io.polygons import split_index_runs, triangulate_polygons
from core.io.textures import convert_colors_to_uint8
from core.io.vrml_appearance import (
    compute_default_uv,
    get_child,
    get_urls,
    load_materials,
    transform_uv,
)
from core.io.vrml_parser import Node, VrmlParser
from core.mesh.mesh import Array, Mesh, Points, Triangles

GROUP_TYPES = ("Anchor", "Billboard", "Collision", "Group", "Transform")
TYPES_WITHOUT_GEOMETRY = (
    *("Background", "Fog", "NavigationInfo", "Script", "Sound", "Viewpoint", "WorldInfo"),
    *("DirectionalLight", "PointLight", "SpotLight"),
    *("CylinderSensor", "PlaneSensor", "ProximitySensor", "SphereSensor"),
    *("TimeSensor", "TouchSensor", "VisibilitySensor"),
    *("ColorInterpolator", "CoordinateInterpolator", "NormalInterpolator"),
    *("OrientationInterpolator", "PositionInterpolator", "ScalarInterpolator"),
    # Exporters define these outside a shape, to USE them later.
    *("Appearance", "Color", "Coordinate", "ImageTexture", "IndexedFaceSet", "Material"),
    *("Normal", "PixelTexture", "TextureCoordinate", "TextureTransform"),
)


@dataclass(frozen=True, eq=False)
class _Shape:
    geometry: Node
    coordinates: Node
    appearance: Node | None
    matrix: Array
    """(4, 4), from the shape's coordinates to the scene's."""

    def get_points(self) -> Points:
        return self.coordinates.fields["point"].reshape(-1, 3)


def read_vrml(path: Path) -> Mesh:
    text = path.read_text("utf-8-sig", "replace")
    if text.startswith("\x1f"):
        raise validation.ParseError("it is compressed with gzip; unpack it")
    if not text.startswith("#VRML V2"):
        raise validation.ParseError(f"it begins with {text[:10]!r}; expected '#VRML V2'")
    shapes = list(_find_shapes(VrmlParser(text).parse_scene(), np.eye(4)))
    if not shapes:
        raise validation.ParseError("it has no vertices")
    materials = load_materials(path, [shape.appearance for shape in shapes])
    offsets: dict[tuple[Node, bytes], int] = {}
    vertex_count = 0
    vertex_blocks: list[Points] = []
    triangle_blocks: list[Triangles] = []
    uv_blocks: list[Array] = []
    samples: list[ColorSamples] = []
    for index, shape in enumerate(shapes):
        key = (shape.coordinates, shape.matrix.tobytes())
        if key not in offsets:  # shapes that USE one Coordinate node share its vertices
            offsets[key] = vertex_count
            vertex_blocks.append(shape.get_points() @ shape.matrix[:3, :3].T + shape.matrix[:3, 3])
            vertex_count += len(vertex_blocks[-1])
        triangles, corner_uv, colors = _read_geometry(shape, materials[index].image is not None)
        triangle_blocks.append(triangles + offsets[key])
        uv_blocks.append(corner_uv)
        if colors is not None:
            samples.append((colors[0] + offsets[key], colors[1]))
            materials[index] = Material()
    return apply_materials(
        np.concatenate(vertex_blocks),
        np.concatenate(triangle_blocks),
        materials,
        np.arange(len(shapes)).repeat(list(map(len, triangle_blocks))),
        np.concatenate(uv_blocks),
        samples,
    )


def _list_nodes(value: Any) -> list[Node]:
    """Return a field's nodes. The brackets around a single one are optional."""
    return [node for node in (value if isinstance(value, list) else [value]) if node is not None]


def _find_shapes(value: Any, matrix: Array) -> Iterator[_Shape]:
    """Yield the shapes that a browser shows, in the order of the file."""
    for node in _list_nodes(value):
        if node.type_name == "Shape":
            geometry = get_child(node, "geometry", "IndexedFaceSet", "IndexedLineSet", "PointSet")
            coordinates = get_child(geometry, "coord", "Coordinate")
            if geometry and coordinates and "point" in coordinates.fields:
                appearance = get_child(node, "appearance", "Appearance")
                yield _Shape(geometry, coordinates, appearance, matrix)
        elif node.type_name in GROUP_TYPES:
            is_transform = node.type_name == "Transform"
            child_matrix = matrix @ _build_matrix(node.fields) if is_transform else matrix
            yield from _find_shapes(node.fields.get("children"), child_matrix)
        elif node.type_name == "LOD":  # the first level is the most detailed
            yield from _find_shapes(_list_nodes(node.fields.get("level"))[:1], matrix)
        elif node.type_name == "Switch":
            choice = int(node.fields.get("whichChoice", [-1])[0])
            if choice >= 0:
                choices = _list_nodes(node.fields.get("choice"))
                yield from _find_shapes(choices[choice : choice + 1], matrix)
        elif node.type_name == "Inline":
            if url := next(filter(_is_local_url, get_urls(node)), None):
                raise validation.ParseError(
                    f"it includes {url[:80]!r} by an Inline node; export it as one file"
                )
        elif node.type_name not in TYPES_WITHOUT_GEOMETRY:
            raise validation.ParseError(
                f"it has a {node.type_name[:40]} node, which is not supported"
            )


def _is_local_url(url: str) -> bool:
    path = PureWindowsPath(url)
    return ":" not in url and not path.anchor and ".." not in path.parts


def _build_matrix(fields: dict[str, Any]) -> Array:
    """Return the (4, 4) matrix of a Transform (section 6.52)."""

    def build_rotation(name: str) -> Array:
        *axis, angle = fields.get(name, (0, 0, 1, 0))
        vector = np.multiply(axis, angle / (np.linalg.norm(axis) or 1))
        return Rotation.from_rotvec(vector).as_matrix()

    frame = build_rotation("scaleOrientation")
    center = fields.get("center", np.zeros(3))
    matrix = np.eye(4)
    matrix[:3, :3] = build_rotation("rotation") @ (frame * fields.get("scale", 1)) @ frame.T
    matrix[:3, 3] = fields.get("translation", 0) + center - matrix[:3, :3] @ center
    return matrix


def _read_geometry(
    shape: _Shape, is_textured: bool
) -> tuple[Triangles, Array, ColorSamples | None]:
    """Return the triangles, their (F, 3, 2) uv, and the colours of the shape's Color node."""
    fields = shape.geometry.fields
    points = shape.get_points()
    color_node = get_child(shape.geometry, "color", "Color")
    palette = None
    if color_node and "color" in color_node.fields:
        palette = convert_colors_to_uint8(color_node.fields["color"].reshape(-1, 3))
    is_per_vertex = fields.get("colorPerVertex", True)
    samples = None
    if palette is not None and is_per_vertex and "colorIndex" not in fields:
        samples = (np.arange(min(len(points), len(palette))), palette[: len(points)])
    if shape.geometry.type_name != "IndexedFaceSet" or "coordIndex" not in fields:
        return np.zeros((0, 3), np.int64), np.zeros((0, 3, 2)), samples

    indices, polygon_sizes = split_index_runs(_convert_indices(fields["coordIndex"]))
    polygon_sizes = polygon_sizes[polygon_sizes > 0]
    is_convex = fields.get("convex", True)
    select_corners = triangulate_polygons(
        points, indices, polygon_sizes, concave_quads=not is_convex
    )
    is_mirrored = np.linalg.det(shape.matrix) < 0
    winding = [0, 1, 2] if fields.get("ccw", True) != is_mirrored else [0, 2, 1]
    triangles = select_corners(indices)[:, winding]

    def get_corner_values(table: Array, name: str) -> Array:
        """Return the row of `table` for each polygon corner, by `name` or else by coordIndex."""
        row_indices = indices
        if name in fields:
            row_indices, _ = split_index_runs(_convert_indices(fields[name]))
        return _take_rows(table, row_indices, len(indices), name)

    if is_textured:  # an RGB texture replaces any other colour (section 4.14)
        assert shape.appearance
        uv_node = get_child(shape.geometry, "texCoord", "TextureCoordinate")
        if uv_node and "point" in uv_node.fields:
            uv = get_corner_values(uv_node.fields["point"].reshape(-1, 2), "texCoordIndex")
        else:
            uv = compute_default_uv(points)[indices]
        corners = select_corners(np.arange(len(indices)))[:, winding]
        return triangles, transform_uv(uv, shape.appearance)[corners], None
    if palette is not None and not is_per_vertex:
        row_indices = _convert_indices(fields.get("colorIndex", np.arange(len(polygon_sizes))))
        colors = _take_rows(palette, row_indices, len(polygon_sizes), "colorIndex")
        samples = (indices, colors.repeat(polygon_sizes, axis=0))
    elif palette is not None and "colorIndex" in fields:
        samples = (indices, get_corner_values(palette, "colorIndex"))
    return triangles, np.zeros((len(triangles), 3, 2)), samples


def _convert_indices(values: Array) -> Array:
    if (values % 1).any():
        raise validation.ParseError("a polygon has a vertex index that is not an integer")
    return values.astype(np.int64)


def _take_rows(table: Array, row_indices: Array, expected_count: int, field_name: str) -> Array:
    row_indices = row_indices[:expected_count]
    if len(row_indices) < expected_count or ((row_indices < 0) | (row_indices >= len(table))).any():
        raise validation.ParseError(
            f"its {field_name} is invalid; expected {expected_count:,} indices "
            f"from 0 to {len(table) - 1:,}"
        )
    return table[row_indices]
