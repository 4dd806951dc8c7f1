"""Read, write and convert meshes. trimesh and pyvista are imported only to convert to them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from core.io.meshes import read_mesh
from core.mesh.colors import compute_vertex_colors
from core.mesh.mesh import Mesh
from core.tasks.convert import convert_file
from core.tasks.info import describe_file

if TYPE_CHECKING:
    import pyvista
    import trimesh

type PathLike = str | Path
type MeshLike = PathLike | Mesh | trimesh.Trimesh | trimesh.PointCloud | pyvista.DataSet


def load_mesh(source: MeshLike) -> Mesh:
    """Return a Mesh from a file, a trimesh mesh or point cloud, or a pyvista dataset."""
    if isinstance(source, Mesh):
        return source
    if isinstance(source, str | Path):
        return read_mesh(source)
    if hasattr(source, "extract_surface"):
        return _convert_from_pyvista(source)
    if hasattr(source, "visual") and hasattr(source, "vertices"):
        return _convert_from_trimesh(source)
    raise TypeError(
        f"source is a {type(source).__name__}; "
        "expected a path, a Mesh, or a trimesh or pyvista mesh."
    )


def to_trimesh(source: MeshLike) -> "trimesh.Trimesh":
    """Keep the vertex order. A texture becomes vertex colours, and values `vertex_attributes`."""
    import trimesh

    mesh = load_mesh(source)
    return trimesh.Trimesh(
        mesh.vertices.copy(),
        mesh.triangles.copy(),
        vertex_colors=compute_vertex_colors(mesh),
        vertex_attributes=dict(mesh.values),
        process=False,
    )


def to_pyvista(source: MeshLike) -> "pyvista.PolyData":
    """Keep the vertex order. Values become point data, as do colours or a texture, under `RGB`."""
    import pyvista

    mesh = load_mesh(source)
    if len(mesh.triangles):
        data = pyvista.PolyData.from_regular_faces(mesh.vertices, mesh.triangles, deep=True)
    else:
        data = pyvista.PolyData(mesh.vertices, deep=True)
    for name, values in mesh.values.items():
        data.point_data[name] = values.copy()
    if (colors := compute_vertex_colors(mesh)) is not None:
        data.point_data["RGB"] = colors.copy()
    return data


def info(path: PathLike) -> dict[str, Any]:
    """Describe a mesh or landmark file, as `facestudio info --json` does."""
    return describe_file(Path(path))


def convert(input_path: PathLike, output_path: PathLike, *, overwrite: bool = False) -> None:
    """Write a mesh or landmark file in the format that the suffix of `output_path` names."""
    convert_file(Path(input_path), Path(output_path), overwrite)


def to_optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _convert_from_trimesh(geometry: Any) -> Mesh:
    visual = geometry.visual
    colors = None
    if visual.kind == "texture" and visual.uv is not None:
        colors = np.array(visual.to_color().vertex_colors)
    elif visual.kind == "vertex":
        colors = np.array(visual.vertex_colors)
    vertices = np.array(geometry.vertices, float)
    has_colors = colors is not None and colors.shape == (len(vertices), 4)
    return Mesh(
        vertices=vertices,
        triangles=np.array(getattr(geometry, "faces", []), np.int64).reshape(-1, 3),
        colors=colors[:, :3] if has_colors and colors is not None else None,
        values=_select_scalars(getattr(geometry, "vertex_attributes", {})),
    )


def _convert_from_pyvista(dataset: Any) -> Mesh:
    surface = dataset if hasattr(dataset, "regular_faces") else dataset.extract_surface()
    triangles = np.zeros((0, 3), np.int64)
    if surface.GetNumberOfPolys() or surface.GetNumberOfStrips():
        surface = surface.triangulate()
        triangles = np.array(surface.regular_faces, np.int64)
    colors = surface.point_data.get("RGB", surface.point_data.get("RGBA"))
    return Mesh(
        vertices=np.array(surface.points, float),
        triangles=triangles,
        colors=None if colors is None else np.array(colors[:, :3], np.uint8),
        values=_select_scalars(surface.point_data),
    )


def _select_scalars(arrays: Any) -> dict[str, Any]:
    return {name: np.array(values) for name, values in arrays.items() if np.ndim(values) == 1}
