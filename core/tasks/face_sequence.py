"""The numbered meshes and codes.json that `generate` and `interpolate` write."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from core.inference.morph import BlendedFace
from core.mesh.mesh import Mesh, Points
from core.progress import Progress, ProgressGenerator
from core.storage.outputs import check_outputs, write_output
from core.storage.versioned_json import write_json
from core.tasks import export
from core.tasks.mesh_kinds import MeshKind, get_output_suffix
from core.template.template import Template

CODES_FILE = "codes.json"

type PartsFactory = Callable[[int, Points], Mapping[str, Mesh]]
"""Returns the parts of a head for the index of a face in the sequence, and its vertices."""


def plan_sequence(
    output_directory: Path,
    prefix: str,
    mesh_count: int,
    input_paths: list[Path],
    overwrite: bool,
    mesh_kind: MeshKind,
) -> list[Path]:
    """Return the mesh paths, or raise StudioError if an output may not be written."""
    digit_count = max(3, len(str(mesh_count - 1)))
    suffix = get_output_suffix(mesh_kind)
    paths = [
        output_directory / f"{prefix}_{index:0{digit_count}d}{suffix}"
        for index in range(mesh_count)
    ]
    check_outputs([*paths, output_directory / CODES_FILE], input_paths, overwrite)
    return paths


def write_sequence(
    paths: list[Path],
    blends: Iterable[BlendedFace],
    template: Template,
    create_parts: PartsFactory | None,
) -> ProgressGenerator[None]:
    """Write each of `blends` as the result of `create_parts`, or else on `template`."""
    codes = {}
    for index, (path, blend) in enumerate(zip(paths, blends, strict=True)):
        yield Progress(path.name, index / len(paths))
        with write_output(path) as temporary_path:
            if create_parts:
                export.write_head(temporary_path, create_parts(index, blend.vertices))
            else:
                mesh = Mesh(blend.vertices, template.triangles, blend.colors)
                export.write_generated_mesh(temporary_path, mesh)
        codes[path.name] = blend.code.tolist()
    with write_output(paths[0].with_name(CODES_FILE)) as temporary_path:
        write_json(temporary_path, codes)
