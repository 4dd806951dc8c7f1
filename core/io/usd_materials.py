"""The diffuse colour of UsdPreviewSurface materials. Constants are linear, and images sRGB."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Sdf, UsdShade

from core.io.materials import Color
from core.io.textures import apply_wrap_modes, decode_image, scale_channels
from core.mesh.colors import convert_linear_to_srgb, convert_srgb_to_linear
from core.mesh.mesh import Array


@dataclass(frozen=True, eq=False)
class DiffuseColor:
    color: Color | None = None
    image: Array | None = None
    primvar_name: str = "displayColor"
    """Of the texture coordinates if there is an `image`, and otherwise of the vertex colours."""
    texture_node: UsdShade.Shader | None = None

    def transform_uv(self, uv: Array) -> Array:
        """Return (..., 2) `uv` after the texture's UsdTransform2d and wrap modes."""
        if transform := _get_transform_node(self.texture_node):
            angle = np.radians(_get_value(transform, "rotation", 0))
            rotation = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
            uv = (uv * np.array(_get_value(transform, "scale", 1))) @ rotation
            uv = uv + np.array(_get_value(transform, "translation", 0))
        wrap_modes = [_get_value(self.texture_node, name, "") for name in ("wrapS", "wrapT")]
        return apply_wrap_modes(uv, wrap_modes)


def load_diffuse_colors(materials: Iterable[UsdShade.Material]) -> dict[Sdf.Path, DiffuseColor]:
    """Return the diffuse colour of each material by its path, decoding each image once."""
    inputs = {material.GetPath(): _select_input(material) for material in materials}
    nodes = {path: _get_source_node(*surface_input) for path, surface_input in inputs.items()}
    image_keys = {path: key for path, node in nodes.items() if (key := _get_image_key(node))}
    image_count = len(set(image_keys.values()))

    @cache
    def load_image(file: str, scale: tuple[float, ...], bias: tuple[float, ...]) -> Array | None:
        image = decode_image(Path(file), image_count)
        linear_levels = convert_srgb_to_linear(np.arange(256))[:, None] * scale + bias
        levels = convert_linear_to_srgb(linear_levels)
        return None if image is None else scale_channels(image, levels)

    diffuse_colors = {}
    for path, node in nodes.items():
        image = load_image(*image_keys[path]) if path in image_keys else None
        if image is not None:
            transform = _get_transform_node(node)
            reader = _get_source_node(transform, "in") or _get_source_node(node, "st")
            primvar_name = _get_value(reader, "varname", "st")
            diffuse_colors[path] = DiffuseColor(None, image, primvar_name, node)
        elif (color := _get_value(*inputs[path], None)) is not None:
            srgb_color = convert_linear_to_srgb(np.resize(np.array(color), 3))
            diffuse_colors[path] = DiffuseColor(tuple(srgb_color.tolist()))
        else:
            primvar_name = _get_value(node, "varname", DiffuseColor.primvar_name)
            diffuse_colors[path] = DiffuseColor(primvar_name=primvar_name)
    return diffuse_colors


def _select_input(material: UsdShade.Material) -> tuple[UsdShade.Shader, str]:
    """Return the surface shader, and the name of the input that gives its colour."""
    surface = material.ComputeSurfaceSource()[0]
    # Photogrammetry exports switch lighting off with a black diffuse and an emissive texture.
    is_emissive = (
        _get_source_node(surface, "emissiveColor")
        and not _get_source_node(surface, "diffuseColor")
        and not np.any(_get_value(surface, "diffuseColor", 0))
    )
    return surface, "emissiveColor" if is_emissive else "diffuseColor"


def _get_image_key(
    node: UsdShade.Shader | None,
) -> tuple[str, tuple[float, ...], tuple[float, ...]] | None:
    """Return the file, RGB scale and RGB bias of a UsdUVTexture whose file is in the package."""
    asset = _get_value(node, "file", None)
    if not isinstance(asset, Sdf.AssetPath) or not asset.path:
        return None
    scale = tuple(_get_value(node, "scale", (1, 1, 1)))[:3]
    bias = tuple(_get_value(node, "bias", (0, 0, 0)))[:3]
    return asset.path, scale, bias


def _get_transform_node(texture_node: UsdShade.Shader | None) -> UsdShade.Shader | None:
    node = _get_source_node(texture_node, "st")
    return node if node and node.GetShaderId() == "UsdTransform2d" else None


def _get_producer(node: UsdShade.Shader | None, input_name: str) -> Any:
    """Return the attribute that supplies an input of `node`, through any connections, or None."""
    shader_input = node.GetInput(input_name) if node else None
    return next(iter(shader_input.GetValueProducingAttributes()), None) if shader_input else None


def _get_source_node(node: UsdShade.Shader | None, input_name: str) -> UsdShade.Shader | None:
    producer = _get_producer(node, input_name)
    is_output = producer and UsdShade.Output.IsOutput(producer)
    return UsdShade.Shader(producer.GetPrim()) if is_output else None


def _get_value(node: UsdShade.Shader | None, input_name: str, default: Any) -> Any:
    producer = _get_producer(node, input_name)
    value = producer.Get() if producer else None
    return default if value is None else value
