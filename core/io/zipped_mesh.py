"""Read a ZIP archive that holds one mesh, with its materials and textures."""

from collections import Counter
from pathlib import Path

from core.errors import BadFileError
from core.io.archives import unpack_archive
from core.io.meshes import get_mesh_suffix, list_meshes, read_mesh
from core.io.validation import ParseError
from core.mesh.mesh import Mesh


def read_zipped_mesh(path: Path) -> Mesh:
    with unpack_archive(path) as (directory, files):
        mesh_paths = list_meshes(directory)
        mesh_paths = list(filter(get_mesh_suffix, mesh_paths)) or mesh_paths
        names = [mesh_path.relative_to(directory).as_posix() for mesh_path in mesh_paths]
        if not names:
            raise ParseError("it holds no mesh file")
        if len(names) > 1:
            raise ParseError(
                f"it holds {len(names):,} meshes, such as {names[0]!r} and {names[1]!r}; "
                "expected one, so unpack it first"
            )
        if get_mesh_suffix(mesh_paths[0]) == ".zip":
            raise ParseError(f"it holds another archive, {names[0]!r}; unpack it first")
        _link_files_by_name(files, mesh_paths[0].parent)
        try:
            return read_mesh(mesh_paths[0])
        except BadFileError as error:
            reason = str(error).removeprefix("Cannot read ").removesuffix(".")
            raise ParseError(f"in its member {reason}") from error


def _link_files_by_name(files: list[Path], mesh_directory: Path) -> None:
    """Link each file that has a unique name into `mesh_directory`.

    A mesh's reader opens nothing above that directory, and an archive often has `../textures`.
    """
    name_counts = Counter(file.name.casefold() for file in files)
    for file in files:
        link = mesh_directory / file.name
        if name_counts[file.name.casefold()] == 1 and not link.exists():
            link.hardlink_to(file)
