"""The template: the topology that every registered face shares."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import scipy

import resources
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import compute_vertex_areas
from core.storage.atomic import write_file_atomically
from core.storage.limits import check_file_size
from core.storage.schemas import template as schema
from core.storage.versioned_json import wrap_read_errors

REGIONS = ("forehead", "eyes", "nose", "cheeks", "mouth", "chin")
INNER_LANDMARKS = slice(17, 68)
"""The landmarks of brows, eyes, nose and mouth. They define a face's centre, pose and size."""
BUILT_IN_TEMPLATE_PATH = resources.RESOURCE_DIRECTORY / "template.npz"
MAP_SIZES = (128, 256, 512)
MAX_TEMPLATE_BYTES = 2**28
MAX_TEXEL_COUNT = 2**20


@dataclass(frozen=True, eq=False)
class MeshLevel:
    """One level of a mesh hierarchy, with its downsampling and upsampling operators."""

    triangles: Triangles
    source_indices: Array
    """(coarse V,) the nearest vertex of the finer mesh, for downsampling."""
    corner_indices: Array
    """(fine V, 3) the coarse triangle closest to each fine vertex, for upsampling."""
    barycentric_weights: Array
    """(fine V, 3) barycentric weights of `corner_indices`."""


@dataclass(frozen=True, eq=False)
class Template:
    vertices: Points
    triangles: Triangles
    uv: Array
    """(V, 2) in [0, 1], in image coordinates: u increases to the right and v downwards."""
    texels: Array
    """(V,) a distinct texel index per vertex, as row * map_size + column."""
    map_size: int
    landmarks: Array
    """(68,) vertex indices, in iBUG order."""
    regions: Array
    """(V,) indices into REGIONS."""
    lips: Array
    """Vertex indices of the mouth's boundary loop, in order; empty if the mouth is closed."""
    subdivision: "scipy.sparse.csr_array" = None
    """(V, C) maps a coarse head of the population to these vertices. Built-in topology only."""
    guide: Points | None = None
    """The built-in template's vertices, registered to this mesh. Custom topologies only."""
    levels: tuple[MeshLevel, ...] = ()
    """The mesh hierarchy. A dataset stores it, so that training needs no geometry library."""

    @cached_property
    def areas(self) -> Scalars:
        """(V,) barycentric vertex areas in mm²."""
        return compute_vertex_areas(self.vertices, self.triangles)

    @cached_property
    def mirror_indices(self) -> Array | None:
        """(V,) the index of each vertex's mirror image in x, or None if the mesh is asymmetric."""
        distances, indices = scipy.spatial.KDTree(self.vertices).query(self.vertices * [-1, 1, 1])
        return indices if distances.max() < 0.01 else None

    def has_same_topology(self, other: "Template") -> bool:
        """Return whether both templates have the same vertex count and triangle indices."""
        return len(self.vertices) == len(other.vertices) and np.array_equal(
            self.triangles, other.triangles
        )

    def save(self, path: Path) -> None:
        arrays = {
            **schema.serialize_template(self),
            **schema.serialize_subdivision(self.subdivision),
            **schema.serialize_levels(self.levels),
        }
        with write_file_atomically(path) as temporary_path:
            np.savez_compressed(temporary_path, allow_pickle=False, **arrays)


def load_template(path: Path) -> Template:
    """Read a template.npz. Raise BadFileError if it is missing, too large or invalid."""
    with wrap_read_errors(path):
        check_file_size(path, MAX_TEMPLATE_BYTES)
        return parse_template(path)


def parse_template(file: Path | BinaryIO) -> Template:
    """The caller checks the size of `file` and converts parse errors."""
    with np.load(file) as stored:
        template = replace(
            schema.deserialize_template(Template, stored),
            subdivision=schema.deserialize_subdivision(stored),
            levels=schema.deserialize_levels(MeshLevel, stored),
        )
        _validate_indices(template)
        return template


def _validate_indices(template: Template) -> None:
    vertex_count = len(template.vertices)
    max_index = max(template.triangles.max(), template.landmarks.max())
    if max_index >= vertex_count:
        raise ValueError(f"vertex index {max_index} is out of range for {vertex_count} vertices")
    texel_count = template.map_size**2
    if texel_count > MAX_TEXEL_COUNT:
        raise ValueError(f"the map has {texel_count} texels; expected at most {MAX_TEXEL_COUNT}")
    min_texel = template.texels.min()
    max_texel = template.texels.max()
    if not 0 <= min_texel <= max_texel < texel_count:
        raise ValueError(f"texels span {min_texel} to {max_texel}; expected 0 to {texel_count - 1}")


@cache
def get_built_in_template() -> Template:
    return load_template(BUILT_IN_TEMPLATE_PATH)
