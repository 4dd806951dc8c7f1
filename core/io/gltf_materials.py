"""The base colour of glTF 2.0 materials (sections 3.8 and 3.9). Factors are linear, images sRGB."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from io import BytesIO

import numpy as np

from core.io import validation
from core.io.gltf_document import GltfDocument, Json
from core.io.materials import Color
from core.io.textures import apply_wrap_modes, decode_image, scale_channels
from core.mesh.colors import convert_linear_to_srgb, convert_srgb_to_linear
from core.mesh.mesh import Array

WRAP_MODES = {33071: "clamp", 33648: "mirror"}
WHITE = (1.0, 1.0, 1.0)
TRIMESH_DEFAULT_FACTOR = (0.4, 0.4, 0.4)
"""trimesh writes this for a texture without an explicit colour, so it is not applied as a tint."""


@dataclass(frozen=True, eq=False)
class BaseColor:
    factor: tuple[float, ...] | None = None
    image: Array | None = None
    """(H, W, 3) uint8 sRGB, already multiplied by `factor`."""
    texture_info: Json = field(default_factory=dict)
    sampler: Json = field(default_factory=dict)

    def compute_srgb_color(self) -> Color | None:
        if self.factor is None:
            return None
        return tuple(convert_linear_to_srgb(np.array(self.factor)).tolist())

    def get_uv_attribute(self) -> str:
        index = self._get_transform().get("texCoord", self.texture_info.get("texCoord", 0))
        return f"TEXCOORD_{index}"

    def transform_uv(self, uv: Array) -> Array:
        """Return (N, 2) `uv` after KHR_texture_transform and the wrap modes, with v pointing up."""
        transform = self._get_transform()
        angle = transform.get("rotation", 0)
        cosine = np.cos(angle)
        sine = np.sin(angle)
        uv = (uv * transform.get("scale", 1.0)) @ [[cosine, -sine], [sine, cosine]]
        uv += transform.get("offset", 0)
        wrap_modes = [WRAP_MODES.get(self.sampler.get(name, 0)) for name in ("wrapS", "wrapT")]
        return apply_wrap_modes(uv, wrap_modes) * [1, -1] + [0, 1]

    def _get_transform(self) -> Json:
        return self.texture_info.get("extensions", {}).get("KHR_texture_transform", {})


def load_base_colors(document: GltfDocument, indices: Iterable[int]) -> dict[int, BaseColor]:
    """Return the base colour of the materials at `indices`, decoding each image once."""
    inputs = {index: _select_inputs(document, index) for index in indices}
    textures = {
        index: document.get_item("textures", texture_info["index"])
        for index, (_, texture_info) in inputs.items()
        if texture_info
    }
    keys = {
        index: (_get_source(texture), inputs[index][0] or WHITE)
        for index, texture in textures.items()
    }
    distinct_keys = set(keys.values())
    decoded_images = {
        source: _load_image(document, source, len(distinct_keys))
        for source in {source for source, _ in distinct_keys}
    }
    linear_levels = convert_srgb_to_linear(np.arange(256))[:, None]
    images = {
        (source, factor): scale_channels(image, convert_linear_to_srgb(linear_levels * factor))
        for source, factor in distinct_keys
        if (image := decoded_images[source]) is not None
    }
    base_colors = {}
    for index, (factor, texture_info) in inputs.items():
        texture = textures.get(index, {})
        sampler = document.get_item("samplers", texture["sampler"]) if "sampler" in texture else {}
        base_colors[index] = BaseColor(
            factor, images.get(keys[index]) if texture_info else None, texture_info, sampler
        )
    return base_colors


def _select_inputs(document: GltfDocument, index: int) -> tuple[tuple[float, ...] | None, Json]:
    """Return the RGB factor and the texture reference that give a material its colour."""
    material = document.get_item("materials", index)
    if glossy := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
        factor = glossy.get("diffuseFactor")
        texture_info = glossy.get("diffuseTexture")
    else:
        metallic = material.get("pbrMetallicRoughness", {})
        factor = metallic.get("baseColorFactor")
        texture_info = metallic.get("baseColorTexture")
    if factor and not any(factor[:3]) and any(material.get("emissiveFactor", [])):
        # Photogrammetry exports switch lighting off with a black base and an emissive texture.
        factor = material.get("emissiveFactor")
        texture_info = material.get("emissiveTexture")
    factor = tuple(factor[:3]) if factor else None
    is_trimesh = "trimesh" in document.root["asset"].get("generator", "")
    if is_trimesh and texture_info and factor == TRIMESH_DEFAULT_FACTOR:
        factor = None
    return factor, texture_info or {}


def _get_source(texture: Json) -> int | None:
    extensions = texture.get("extensions", {})
    source = extensions.get("EXT_texture_webp", texture).get("source")
    if source is None and extensions:
        raise validation.ParseError(
            f"its texture needs {next(iter(extensions))[:60]}, which is not supported"
        )
    return source


def _load_image(document: GltfDocument, index: int | None, image_count: int) -> Array | None:
    if index is None:
        return None
    image = document.get_item("images", index)
    if "bufferView" in image:
        return decode_image(BytesIO(document.read_view(image["bufferView"])), image_count)
    return decode_image(BytesIO(document.read_uri(image["uri"]) or b""), image_count)
