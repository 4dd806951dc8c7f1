"""The Mesh value, and names for the arrays that the package passes around."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Points = Array
"""(V, 3) floats."""
type Triangles = Array
"""(F, 3) vertex indices."""
type Scalars = Array
"""(V,) one value per vertex."""


@dataclass(frozen=True, eq=False)
class Texture:
    image: Array
    """(H, W, 3) uint8, top row first."""
    corner_uv: Array
    """(F, 3, 2) per triangle corner, so that a seam adds no vertex. v points up."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """A triangle mesh or, with no triangles, a point cloud."""

    vertices: Points
    triangles: Triangles
    colors: Array | None = None
    """(V, 3) uint8."""
    texture: Texture | None = None
    values: dict[str, Scalars] = field(default_factory=dict)
    """Named values per vertex, such as `scanned`. PLY and VTP files keep them."""
    normal_offsets: Points | None = None
    """Added to the vertex normals, so that a refined or cut mesh is shaded like its original."""


def get_finite_mask(points: Points) -> Array:
    """Return a (V,) mask that is false for `points` with a NaN or infinite coordinate."""
    return np.asarray(np.isfinite(points).all(axis=1))


def get_scanned_mask(mesh: Mesh) -> Array:
    """Return a (V,) mask that is false for interpolated (unscanned) vertices."""
    return mesh.values.get("scanned", np.ones(len(mesh.vertices))) > 0


def is_marked(mesh: Mesh, mark: str) -> bool:
    """Return whether the per-vertex value `mark`, such as `generated`, is set on any vertex."""
    return bool(np.any(mesh.values.get(mark, 0)))
