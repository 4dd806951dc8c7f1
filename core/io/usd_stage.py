"""Join the visible meshes and points of an unpacked USDZ package, with OpenUSD."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pxr import Sdf, Usd, UsdGeom, UsdShade, UsdUtils

from core.io import validation
from core.io.materials import ColorSamples, Material, apply_materials
from core.io.polygons import triangulate_polygons
from core.io.textures import find_referenced_file
from core.io.usd_materials import DiffuseColor, load_diffuse_colors
from core.mesh.colors import convert_linear_to_srgb
from core.mesh.mesh import Array, Mesh, Points

LAYER_SUFFIXES = (".usd", ".usda", ".usdc")
MAX_PRIM_COUNT = 20_000
RECOGNIZED_METERS_PER_UNIT = (1.0, 1e-2, 1e-3, 1e-6)
Z_UP_TO_Y_UP = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
"""Like all USD matrices, it multiplies row vectors from the right."""
TIME = Usd.TimeCode.EarliestTime()


def read_package(directory: Path, files: list[Path]) -> Mesh:
    """Return the stage of the first layer among `files`, with +y up.

    Lengths keep the stage's unit if registration recognizes it, and are otherwise converted to mm.
    """
    layers = [
        _open_confined_layer(directory, file)
        for file in files
        if file.suffix.lower() in LAYER_SUFFIXES
    ]
    if not layers:
        raise validation.ParseError(f"it holds no {', '.join(LAYER_SUFFIXES)} file")
    stage = Usd.Stage.Open(layers[0])
    stage_matrix = Z_UP_TO_Y_UP if UsdGeom.GetStageUpAxis(stage) == "Z" else np.eye(4)
    meters_per_unit = UsdGeom.GetStageMetersPerUnit(stage)
    if not 0 < meters_per_unit < math.inf:
        raise validation.ParseError(f"its metersPerUnit is {meters_per_unit}; expected above 0")
    if not np.isclose(meters_per_unit, RECOGNIZED_METERS_PER_UNIT, atol=0).any():
        stage_matrix = stage_matrix * ([1000 * meters_per_unit] * 3 + [1])
    parts = []
    vertex_count = 0
    triangle_count = 0
    for prim in _iterate_visible_geometry(stage):
        part = _Part(prim, stage_matrix)
        vertex_count += len(part.vertices)
        triangle_count += len(part.corners)
        validation.check_mesh_size(vertex_count, triangle_count)
        parts.append(part)
    if not vertex_count:
        raise validation.ParseError("it has no vertices")
    return _join_parts(parts)


def _open_confined_layer(directory: Path, file: Path) -> Sdf.Layer:
    """Return the layer `file`, with each asset path resolved within `directory` or removed.

    While the caller holds the result, a stage uses it instead of reading `file` again.
    """

    def resolve_asset_path(asset_path: str) -> str:
        path = find_referenced_file(directory / file.name, asset_path, file.parent)
        return str(path) if path and path.suffix.lower() != ".usdz" else ""

    layer = Sdf.Layer.FindOrOpen(str(file))
    for asset_path in layer.GetCompositionAssetDependencies():
        if asset_path and Path(resolve_asset_path(asset_path)).suffix.lower() not in LAYER_SUFFIXES:
            raise validation.ParseError(
                f"it refers to {asset_path[:80]!r}, which is not a layer in the package"
            )
    UsdUtils.ModifyAssetPaths(layer, resolve_asset_path)
    return layer


def _iterate_visible_geometry(stage: Usd.Stage) -> Iterator[Usd.Prim]:
    """Yield the Mesh and Points prims depth first, without guides, proxies and invisible ones."""
    for prim_count, prim in enumerate(stage.Traverse(Usd.TraverseInstanceProxies()), 1):
        validation.check_limit(prim_count, "prims", MAX_PRIM_COUNT)
        if not (prim.IsA(UsdGeom.Gprim) or prim.IsA(UsdGeom.PointInstancer)):
            continue
        imageable = UsdGeom.Imageable(prim)
        is_rendered = imageable.ComputePurpose() in ("default", "render")
        if not is_rendered or imageable.ComputeVisibility(TIME) == "invisible":
            continue
        if not (prim.IsA(UsdGeom.Mesh) or prim.IsA(UsdGeom.Points)):
            raise validation.ParseError(
                f"it has a {prim.GetTypeName()}, which is not supported; "
                "convert it to GLB, OBJ or PLY with Blender"
            )
        yield prim


class _Part:
    """One prim's transformed vertices, and its triangles as indices into its polygons' corners."""

    def __init__(self, prim: Usd.Prim, stage_matrix: Array) -> None:
        self.prim = prim
        points = np.array(prim.GetAttribute("points").Get(TIME) or [], np.float32).reshape(-1, 3)
        validation.check_mesh_size(len(points))
        matrix = np.array(UsdGeom.Imageable(prim).ComputeLocalToWorldTransform(TIME)) @ stage_matrix
        self.vertices: Points = points @ matrix[:3, :3] + matrix[3, :3]
        self.corner_vertices = self._read_integers("faceVertexIndices")
        polygon_sizes = self._read_integers("faceVertexCounts")
        corner_count = len(self.corner_vertices)
        if polygon_sizes.sum() != corner_count or (polygon_sizes < 0).any():
            raise validation.ParseError(
                f"its mesh {prim.GetName()[:60]} has {corner_count:,} faceVertexIndices; expected "
                f"{polygon_sizes.sum():,}, the sum of its faceVertexCounts"
            )
        self.corner_polygons = np.arange(len(polygon_sizes)).repeat(polygon_sizes)
        triangulate = triangulate_polygons(self.vertices, self.corner_vertices, polygon_sizes)
        corners = triangulate(np.arange(corner_count))
        is_hole = np.isin(self.corner_polygons[corners[:, 0]], self._read_integers("holeIndices"))
        is_left_handed = UsdGeom.Gprim(prim).GetOrientationAttr().Get() == "leftHanded"
        is_reversed = is_left_handed != (np.linalg.det(matrix) < 0)
        self.corners: Array = corners[~is_hole][:, [0, 2, 1] if is_reversed else [0, 1, 2]]

    def list_material_groups(self) -> list[tuple[UsdShade.Material, Array]]:
        """Return each bound material with its (F,) triangle mask. Later ones take precedence."""
        binding = UsdShade.MaterialBindingAPI(self.prim)
        polygons = self.corner_polygons[self.corners[:, 0]]
        groups = [(binding.ComputeBoundMaterial()[0], np.ones(len(polygons), bool))]
        for subset in binding.GetMaterialBindSubsets():
            material, _ = UsdShade.MaterialBindingAPI(subset.GetPrim()).ComputeBoundMaterial()
            subset_polygons = np.array(subset.GetIndicesAttr().Get(TIME) or [])
            groups.append((material, np.isin(polygons, subset_polygons)))
        return [(material, mask) for material, mask in groups if material]

    def read_primvar(self, name: str) -> Array | None:
        """Return (F, 3, components) values per corner, or (V, components) for a point cloud."""
        primvar = UsdGeom.PrimvarsAPI(self.prim).FindPrimvarWithInheritance(name)
        flattened_values = primvar.ComputeFlattened(TIME) if primvar else None
        if not flattened_values:
            return None
        values = np.atleast_2d(np.array(flattened_values))
        has_triangles = len(self.corners) > 0
        indices = (
            self.corner_vertices[self.corners] if has_triangles else np.arange(len(self.vertices))
        )
        match primvar.GetInterpolation():
            case "constant":
                indices = np.zeros_like(indices)
            case "uniform":
                indices = self.corner_polygons[self.corners]
            case "faceVarying":
                indices = self.corners
        return values[indices]

    def _read_integers(self, attribute_name: str) -> Array:
        attribute = self.prim.GetAttribute(attribute_name)
        return np.array((attribute and attribute.Get(TIME)) or [], np.int32).astype(np.int64)


def _join_parts(parts: list[_Part]) -> Mesh:
    """Return one mesh, coloured by its materials, or by a primvar where they give no colour."""
    groups_by_part = [part.list_material_groups() for part in parts]
    diffuse_colors = load_diffuse_colors(
        material for groups in groups_by_part for material, _ in groups
    )
    materials: list[Material] = []
    samples: list[ColorSamples] = []
    triangle_blocks = []
    index_blocks = []
    uv_blocks = []
    offset = 0
    for part, groups in zip(parts, groups_by_part, strict=True):
        triangles = part.corner_vertices[part.corners] + offset
        material_indices = np.full(len(triangles), -1)
        corner_uv = np.zeros((len(triangles), 3, 2))
        color_primvar = DiffuseColor.primvar_name
        for material, mask in groups:
            diffuse = diffuse_colors[material.GetPath()]
            if diffuse.image is None and diffuse.color is None:
                color_primvar = diffuse.primvar_name
                continue
            uv = None if diffuse.image is None else part.read_primvar(diffuse.primvar_name)
            material_indices[mask] = len(materials)
            materials.append(Material(None if uv is None else diffuse.image, diffuse.color))
            if uv is not None and mask.any():
                corner_uv[mask] = diffuse.transform_uv(uv[mask][..., :2])
        is_uncolored = material_indices < 0
        needs_colors = is_uncolored.any() or not len(triangles)
        if needs_colors and (colors := part.read_primvar(color_primvar)) is not None:
            srgb_colors = convert_linear_to_srgb(colors[..., :3])
            if not len(triangles):
                samples.append((np.arange(len(colors)) + offset, srgb_colors))
            elif (srgb_colors == srgb_colors[0, 0]).all():
                material_indices[is_uncolored] = len(materials)
                materials.append(Material(color=tuple(srgb_colors[0, 0].tolist())))
            else:
                corner_colors = srgb_colors[is_uncolored].reshape(-1, 3)
                samples.append((triangles[is_uncolored].ravel(), corner_colors))
        triangle_blocks.append(triangles)
        index_blocks.append(material_indices)
        uv_blocks.append(corner_uv)
        offset += len(part.vertices)
    return apply_materials(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate(triangle_blocks),
        materials,
        np.concatenate(index_blocks),
        np.concatenate(uv_blocks),
        samples,
    )
