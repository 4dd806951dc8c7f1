"""Find the scans and photographs among a user's paths, and tell photographs from textures."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from core.errors import BadFileError
from core.io.meshes import find_meshes, get_mesh_stem, get_mesh_suffix
from core.io.photographs import has_photograph_suffix
from core.storage.outputs import is_result

SEARCHED_BYTES = {".mtl": 2**20, ".gltf": 2**20, ".wrl": 2**16, ".ply": 2**12}
"""The formats that name a texture, and how much of a file's start is searched for the name."""


def find_inputs(paths: Iterable[Path]) -> list[Path]:
    """Return `find_meshes(paths)` without textures. A directory contributes no photographs.

    Raises BadFileError if `paths` has nothing but textures.
    """
    files = find_meshes(paths)
    inputs = remove_textures(files)
    if files and not inputs:
        check_not_texture(files[0])
    return inputs


def remove_textures(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if not find_texture_owner(path)]


def check_not_texture(path: Path) -> None:
    if owner := find_texture_owner(path):
        raise BadFileError(
            f"{path.name} is the texture of {owner.name}, not a photograph; open the scan instead."
        )


def find_texture_owner(path: Path) -> Path | None:
    """Return the scan or material file whose texture the picture `path` is, if there is one.

    That file names the picture and lies beside it or one directory above, or is a scan beside it
    with the same stem.
    """
    if not has_photograph_suffix(path) or not path.is_file():
        return None
    path = path.absolute()
    names = (
        re.escape(name.encode(errors="replace"))
        for name in (path.name, quote(bytes(Path(path.name))))
    )
    pattern = re.compile(rb"(?<![\w.-])(%b)(?![\w.])" % b"|".join(names), re.IGNORECASE)
    for file in _list_files([path.parent, path.parent.parent]):
        if file.parent == path.parent and _is_scan_named(file, path.stem):
            return file
        if byte_count := SEARCHED_BYTES.get(file.suffix.lower()):
            with suppress(OSError), file.open("rb") as stream:
                if pattern.search(stream.read(byte_count)):
                    return file
    return None


def _list_files(directories: list[Path]) -> Iterator[Path]:
    for directory in directories:
        yield from sorted(filter(Path.is_file, directory.glob("*.*")))


def _is_scan_named(file: Path, stem: str) -> bool:
    # These formats hold their own colours, and a photograph's result has the photograph's stem.
    return (
        get_mesh_suffix(file) not in ("", ".glb", ".pcd", ".usdz", ".zip")
        and get_mesh_stem(file).casefold() == stem.casefold()
        and not is_result(file)
    )
