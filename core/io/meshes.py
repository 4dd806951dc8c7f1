"""Read and write meshes, selecting the format by file suffix."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from core.errors import BadFileError, StudioError
from core.io import validation
from core.io.coordinate_systems import RAS_MARK
from core.io.marks import build_comments
from core.io.photographs import UNSUPPORTED_IMAGE_SUFFIXES, has_photograph_suffix
from core.io.unsupported_meshes import (
    CONVERSION_ADVICE,
    get_unsupported_suffix,
    is_unrelated_archive,
)
from core.mesh.colors import compute_vertex_colors
from core.mesh.mesh import Mesh, get_finite_mask
from core.storage.atomic import write_bytes

# "module:function" strings are imported on first use, so reading an OBJ loads no VTK or SciPy.
READERS = {
    ".obj": "obj:read_obj",
    ".ply": "ply:read_ply",
    ".stl": "stl:read_stl",
    ".off": "off:read_off",
    ".xyz": "xyz:read_xyz",
    ".glb": "gltf:read_gltf",
    ".gltf": "gltf:read_gltf",
    ".vtk": "vtk_subprocess:read_vtk",
    ".vtp": "vtk_subprocess:read_vtk",
    ".wrl": "vrml:read_vrml",
    ".abs": "range_images:read_abs",
    ".abs.gz": "range_images:read_abs",
    ".bnt": "range_images:read_bnt",
    ".pcd": "pcd:read_pcd",
    ".usdz": "usdz:read_usdz",
    ".zip": "zipped_mesh:read_zipped_mesh",
}
SECONDARY_SUFFIXES = (".pcd", ".usdz", ".zip")
"""In a directory, such a file is taken for a copy of a mesh with its stem in another format."""
WRITERS = {
    ".obj": "obj:serialize_obj",
    ".ply": "ply:serialize_ply",
    ".stl": "stl:serialize_stl",
    ".glb": "glb_writer:serialize_glb",
    ".vtp": "vtk:serialize_vtp",
}
PHOTOGRAPH_ADVICE = (
    "A photograph cannot be measured or trained on; name its file to reconstruct, translate or "
    "interpolate it, or open it in the window."
)
TEXTURED_SUFFIXES = (".obj", ".glb")


def get_mesh_suffix(path: Path) -> str:
    """Return the key of READERS that `path` ends in, or an empty string."""
    return next((suffix for suffix in READERS if path.name.lower().endswith(suffix)), "")


def get_mesh_stem(path: Path) -> str:
    """Return the file name without its mesh suffix, which may have two parts (`.obj.zip`)."""
    if has_photograph_suffix(path):
        return path.stem
    suffix = get_mesh_suffix(path) or get_unsupported_suffix(path)
    stem = path.name[: len(path.name) - len(suffix)]
    inner_suffix = get_mesh_suffix(Path(stem)) if suffix == ".zip" else ""
    return stem[: len(stem) - len(inner_suffix)]


def find_meshes(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` without duplicates, with each directory expanded recursively to its meshes.

    Unsupported mesh formats are included, so that `read_mesh` reports them by name.
    """
    mesh_paths: list[Path] = []
    for path in paths:
        if not path.is_dir():
            mesh_paths.append(path)
            continue
        directory_meshes = list_meshes(path)
        if not directory_meshes:
            has_pictures = any(map(has_photograph_suffix, path.iterdir()))
            advice = f" {PHOTOGRAPH_ADVICE}" if has_pictures else ""
            raise BadFileError(f"There are no mesh files in {path}.{advice}")
        mesh_paths += directory_meshes
    return list({path.resolve(): path for path in mesh_paths}.values())


def list_meshes(directory: Path) -> list[Path]:
    """Return the mesh files below `directory`, without copies in less preferred formats."""
    files = [
        file
        for file in sorted(directory.rglob("*"))
        if (get_mesh_suffix(file) or get_unsupported_suffix(file)) and file.is_file()
        if not any(part.startswith(".") for part in file.relative_to(directory).parts)
    ]
    # `a.fbx` and `a.obj.zip` are copies of `a.obj`, and `a.zip` has been unpacked to `a/`.
    best_ranks: dict[tuple[Path, str], int] = {}
    for file in sorted(files, key=_rank_format, reverse=True):
        for name in (get_mesh_stem(file), file.name):
            best_ranks[file.parent, name.casefold()] = _rank_format(file)
    unpacked_directories = {
        parent for file in files if get_mesh_suffix(file) for parent in file.parents
    }

    def is_redundant(file: Path) -> bool:
        stem = get_mesh_stem(file)
        is_unpacked = file.suffix.lower() == ".zip" and not unpacked_directories.isdisjoint(
            (file.parent / stem, file.with_suffix(""))
        )
        is_copy = best_ranks[file.parent, stem.casefold()] < _rank_format(file)
        return is_copy or is_unpacked or is_unrelated_archive(file, READERS)

    return [file for file in files if not is_redundant(file)]


def _rank_format(path: Path) -> int:
    """Return 0 for a primary format, 1 for one of SECONDARY_SUFFIXES, and 2 if unsupported."""
    suffix = get_mesh_suffix(path)
    return int(suffix in SECONDARY_SUFFIXES) if suffix else 2


def read_mesh(path: str | Path) -> Mesh:
    """Return the mesh in `path`, with the file's vertex order, coordinate system and unit.

    Non-finite vertices are preserved. Raises BadFileError if the file cannot be read.
    """
    path = Path(path)
    suffix = get_mesh_suffix(path)
    if (unsupported_suffix := get_unsupported_suffix(path)) and path.is_file():
        raise BadFileError(
            f"Cannot read {path.name}: {unsupported_suffix} files are not supported; "
            f"{CONVERSION_ADVICE[unsupported_suffix]}."
        )
    if has_photograph_suffix(path) and path.is_file():
        raise BadFileError(f"Cannot read {path.name}: it is not a mesh file. {PHOTOGRAPH_ADVICE}")
    if path.suffix.lower() in UNSUPPORTED_IMAGE_SUFFIXES and path.is_file():
        raise BadFileError(
            f"Cannot read {path.name}: it is not a mesh file, and {path.suffix} pictures are not "
            "supported; save a photograph as JPEG, PNG or WebP."
        )
    with validation.wrap_parse_errors(path, suffix, READERS, "mesh"), np.errstate(all="ignore"):
        reader: Callable[[Path], Mesh] = resolve_name(f"core.io.{READERS[suffix]}")
        mesh = reader(path)
        vertices = mesh.vertices
        validation.check_mesh_size(len(vertices), len(mesh.triangles))
        if vertices.shape[1:] != (3,) or not (
            get_finite_mask(vertices[:1]).any() or get_finite_mask(vertices).any()
        ):
            raise validation.ParseError("it has no vertices")
        validation.check_vertex_indices(mesh.triangles, len(mesh.vertices))
        return mesh


def write_mesh(
    path: str | Path, mesh: Mesh, note: str = "Face Studio", final_path: Path | None = None
) -> None:
    """Write `mesh` atomically, with `note` as a header comment.

    TEXTURED_SUFFIXES keep a texture; in other formats it becomes vertex colours. An OBJ's material
    files are written beside `final_path`, to which the caller moves `path`, or else beside `path`.
    Every format keeps the values `generated`, `scanned` and `sculpted`, and `SPACE=RAS`.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in WRITERS:
        raise StudioError(
            f"Cannot write {path.name}: its suffix is {suffix!r}; use one of {', '.join(WRITERS)}."
        )
    if suffix == ".stl" and not len(mesh.triangles):
        raise StudioError(f"Cannot write {path.name}: STL cannot hold a point cloud.")
    if suffix == ".glb" and (invalid_count := (~get_finite_mask(mesh.vertices)).sum()):
        raise StudioError(
            f"Cannot write {path.name}: GLB cannot hold vertices that are not finite, "
            f"and the mesh has {invalid_count:,}; use .ply."
        )
    values = {name: column for name, column in mesh.values.items() if name != RAS_MARK}
    output_mesh = replace(mesh, colors=compute_vertex_colors(mesh), values=values)
    serialize = resolve_name(f"core.io.{WRITERS[suffix]}")
    if suffix == ".obj" and mesh.texture:
        from core.io.obj_material import write_obj_material

        library_name = write_obj_material(final_path or path, mesh.texture.image)
        serialize = partial(serialize, library_name=library_name)
    write_bytes(path, serialize(output_mesh, build_comments(mesh, note)))
