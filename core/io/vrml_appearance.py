"""The Appearance of a VRML 97 shape: its diffuse colour, texture and texture coordinates."""

from pathlib import Path
from urllib.parse import unquote

import numpy as np

from core.io import validation
from core.io.materials import Material
from core.io.textures import clamp_uv, read_image
from core.io.vrml_parser import Node
from core.mesh.mesh import Array, Points


def get_child(node: Node | None, name: str, *type_names: str) -> Node | None:
    """Return the node in a field, which must be of one of `type_names`."""
    child = node.fields.get(name) if node else None
    if child is not None and child.type_name not in type_names:
        raise validation.ParseError(
            f"its {name} is a {child.type_name[:40]} node, which is not supported"
        )
    return child


def get_urls(node: Node) -> tuple[str, ...]:
    urls = node.fields.get("url", [])
    return (urls,) if isinstance(urls, str) else tuple(urls)


def load_materials(path: Path, appearances: list[Node | None]) -> list[Material]:
    """Return a Material for each appearance, loading each distinct image once."""
    textures = [get_child(node, "texture", "ImageTexture", "PixelTexture") for node in appearances]
    keys = [texture and (get_urls(texture) or texture) for texture in textures]
    texture_by_key = {key: node for key, node in zip(keys, textures, strict=True) if node}
    images = {
        key: _load_image(path, texture, len(texture_by_key))
        for key, texture in texture_by_key.items()
    }
    materials = []
    for appearance, key in zip(appearances, keys, strict=True):
        material = get_child(appearance, "material", "Material")
        diffuse = material.fields.get("diffuseColor") if material else None
        color = None if diffuse is None else (255 * diffuse.reshape(3).clip(0, 1)).round()
        materials.append(
            Material(images.get(key), None if color is None else tuple(map(int, color)))
        )
    return materials


def _load_image(path: Path, texture: Node, image_count: int) -> Array | None:
    if texture.type_name == "ImageTexture":
        names = dict.fromkeys(name for url in get_urls(texture) for name in (url, unquote(url)))
        images = (read_image(path, name, image_count) for name in names)
        return next((image for image in images if image is not None), None)
    values = texture.fields.get("image", np.zeros(3)).astype(np.int64)
    width, height, component_count = values[:3]
    if not width * height:
        return None
    # Each pixel is one integer whose highest byte is the first component. Rows start at the bottom.
    components = np.arange(3) if component_count >= 3 else np.zeros(3, int)
    pixels = values[3:].reshape(height, width, 1)[::-1] >> 8 * (component_count - 1 - components)
    return (pixels & 255).astype(np.uint8)


def compute_default_uv(points: Points) -> Array:
    """Return (V, 2) uv along the two longest sides of the bounding box (section 6.23)."""
    extents = np.ptp(points, axis=0)
    axes = np.argsort(-extents, kind="stable")[:2]
    return (points - points.min(axis=0))[:, axes] / extents.max()


def transform_uv(uv: Array, appearance: Node) -> Array:
    """Return (N, 2) `uv` after the TextureTransform (section 6.49) and repeatS and repeatT."""
    if transform := get_child(appearance, "textureTransform", "TextureTransform"):
        center = transform.fields.get("center", 0)
        (angle,) = transform.fields.get("rotation", [0])
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        rotated = (uv + transform.fields.get("translation", 0) + center) @ rotation.T
        uv = rotated * transform.fields.get("scale", 1) - center
    fields = appearance.fields["texture"].fields
    return np.where([fields.get("repeatS", True), fields.get("repeatT", True)], uv, clamp_uv(uv))
