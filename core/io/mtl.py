"""Wavefront MTL: the diffuse colour and texture of each material."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from core.io import validation
from core.io.materials import Material
from core.io.textures import clamp_uv, find_referenced_file, read_image, scale_channels
from core.mesh.mesh import Array
from core.storage.limits import MAX_TABLE_BYTES

NUMBER_PATTERN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
MAP_OPTION = re.compile(
    rf"(?i)-(o|s|t|mm)((?:\s+{NUMBER_PATTERN}(?=\s)){{1,3}})\s+"
    r"|-(blendu|blendv|bm|boost|cc|clamp|colorspace|imfchan|texres|type)\s+(\S+)\s+"
)


@dataclass
class MaterialDefinition:
    library: Path
    diffuse: list[str] = field(default_factory=list)
    """The arguments of `Kd`."""
    texture_name: str = ""
    options: dict[str, list[str]] = field(default_factory=dict)
    """The options of `map_Kd`, by name without the dash."""

    def get_option(self, name: str, defaults: list[float]) -> list[float]:
        values = list(map(float, self.options.get(name, [])))
        return (values + defaults[len(values) :])[: len(defaults)]

    def transform_uv(self, uv: Array) -> Array:
        """Return (..., 2) `uv` after the options `-s`, `-o` and `-clamp`."""
        uv = uv * self.get_option("s", [1, 1]) + self.get_option("o", [0, 0])
        return clamp_uv(uv) if self.options.get("clamp") == ["on"] else uv


def read_definitions(mesh_path: Path, statements: Iterable[str]) -> dict[str, MaterialDefinition]:
    """Return the materials of `mtllib` statements by name. The first definition is used."""
    libraries: list[Path | None] = []
    for statement in statements:
        # The format separates names by spaces, but exporters also write one name that has spaces.
        if library := find_referenced_file(mesh_path, statement):
            libraries.append(library)
        else:
            names = re.findall(r'(?i)"[^"]+"|\S.*?\.mtl(?!\S)|\S+', statement)
            libraries += [find_referenced_file(mesh_path, name) for name in names]
    definitions: dict[str, MaterialDefinition] = {}
    for library in dict.fromkeys(filter(None, libraries)):
        if library.stat().st_size < MAX_TABLE_BYTES:
            definitions = _parse_library(library) | definitions
    return definitions


def strip_comment(text: str) -> str:
    """Return `text` without a trailing `# comment`. `Material #25` is a name, not a comment."""
    return re.sub(r"\s#(?!\d).*", "", text).strip()


def _parse_library(library: Path) -> dict[str, MaterialDefinition]:
    definitions = {}
    current = MaterialDefinition(library)
    for line in library.read_text("utf-8-sig", "replace").splitlines():
        keyword, *remainder = line.split(maxsplit=1) or [""]
        arguments = strip_comment("".join(remainder))
        match keyword.lower():
            case "newmtl":
                current = MaterialDefinition(library)
                definitions[arguments] = current
            case "kd":
                current.diffuse = arguments.split()
            case "map_kd":
                position = 0
                while option := MAP_OPTION.match(arguments, position):
                    name, values = (group.lower() for group in option.groups() if group)
                    current.options[name] = values.split()
                    position = option.end()
                current.texture_name = arguments[position:]
    return definitions


def load_materials(mesh_path: Path, definitions: list[MaterialDefinition]) -> list[Material]:
    """Return a Material for each definition, loading each distinct image once."""
    colors = list(map(_parse_diffuse, definitions))
    keys = [
        (
            definition.texture_name,
            definition.library.parent,
            # A grey or black `Kd` with a texture is an exporter's default, so it is not a tint.
            color if color and len(set(color)) > 1 else (1.0, 1.0, 1.0),
            tuple(definition.get_option("mm", [0, 1])),
        )
        for definition, color in zip(definitions, colors, strict=True)
    ]
    distinct_keys = {key for key in keys if key[0]}
    images = {}
    for key in distinct_keys:
        name, directory, tint, (base, gain) = key
        if (image := read_image(mesh_path, name, len(distinct_keys), directory)) is not None:
            levels = (base * 255 + gain * np.arange(256))[:, None] * tint
            images[key] = scale_channels(image, levels)
    for definition in definitions:
        if any(definition.get_option("t", [0, 0])):
            raise validation.ParseError(
                "its map_Kd has the turbulence option -t, which is not supported"
            )
    return [
        Material(images.get(key), tuple(round(255 * value) for value in color) if color else None)
        for key, color in zip(keys, colors, strict=True)
    ]


def _parse_diffuse(definition: MaterialDefinition) -> tuple[float, ...] | None:
    """Return `Kd` as red, green and blue from 0 to 1. A single value is a grey."""
    if not definition.diffuse:
        return None
    # A comma locale often affects only the MTL file, where a comma has no other meaning.
    tokens = [token.replace(",", ".") for token in definition.diffuse[:3]]
    if len(tokens) == 2 or not all(re.fullmatch(NUMBER_PATTERN, token) for token in tokens):
        statement = " ".join(definition.diffuse)[:40]
        raise validation.ParseError(
            f"'Kd {statement}' in {definition.library.name} is not an RGB colour; "
            "expected 1 or 3 numbers"
        )
    values = np.resize(np.array(tokens, float), 3)
    return tuple((values / 255 if values.max() > 2 else values).clip(0, 1).tolist())
