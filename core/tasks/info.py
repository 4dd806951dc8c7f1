"""`info`: describe a mesh or landmark file."""

from pathlib import Path
from typing import Any

import numpy as np

from core.io.landmarks import get_landmark_suffix, read_landmarks
from core.io.meshes import read_mesh
from core.mesh.mesh import get_finite_mask
from core.mesh.normals import compute_area_vectors


def describe_file(path: Path) -> dict[str, Any]:
    """Return what `info --json` prints. Lengths are in the file's own unit."""
    if get_landmark_suffix(path):
        return _describe_landmarks(path)
    return _describe_mesh(path)


def _describe_landmarks(path: Path) -> dict[str, Any]:
    landmarks = read_landmarks(path)
    points = [point if np.isfinite(point).all() else None for point in landmarks.points.tolist()]
    return {"landmarks": len(points), "names": landmarks.names, "points": points}


def _describe_mesh(path: Path) -> dict[str, Any]:
    mesh = read_mesh(path)
    is_finite = get_finite_mask(mesh.vertices)
    points = mesh.vertices[is_finite]
    finite_triangles = mesh.triangles[is_finite[mesh.triangles].all(axis=1)]
    areas = np.linalg.norm(compute_area_vectors(mesh.vertices, finite_triangles), axis=1)
    return {
        "vertices": len(mesh.vertices),
        "faces": len(mesh.triangles),
        "lowest": points.min(axis=0).tolist(),
        "size": np.ptp(points, axis=0).tolist(),
        "area": float(areas.sum()),
        "texture": mesh.texture is not None,
        "vertex_colours": mesh.colors is not None,
        "non_finite_vertices": int((~is_finite).sum()),
        "zero_area_faces": int((areas == 0).sum()),
    }
