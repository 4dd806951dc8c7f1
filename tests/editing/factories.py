"""A textured sphere, and one document edit of each kind."""

from dataclasses import replace

import numpy as np
import trimesh

from core.editing import clean
from core.editing.document import Document
from core.editing.holes import fill_holes
from core.editing.measure import create_measurement
from core.editing.sculpt import Brush, Sculptor
from core.editing.selection import select_in_sphere
from core.mesh.align import Transform
from core.mesh.mesh import Mesh, Texture

POLE = np.array([0, 0, 50.0])
EQUATOR_POINT = np.array([50.0, 0, 0])
Z_AXIS = np.array([0, 0, 1.0])


def create_sphere(subdivisions: int = 4) -> Mesh:
    """Return an icosphere of radius 50 at the origin, with random vertex colors and texture."""
    sphere = trimesh.creation.icosphere(subdivisions, radius=50)
    rng = np.random.default_rng(0)
    image = rng.integers(255, size=(4, 4, 3), dtype=np.uint8)
    texture = Texture(image, rng.random((len(sphere.faces), 3, 2)))
    colors = rng.integers(255, size=sphere.vertices.shape, dtype=np.uint8)
    return Mesh(np.array(sphere.vertices), np.array(sphere.faces), colors, texture)


def compute_radii(mesh: Mesh):
    return np.linalg.norm(mesh.vertices, axis=1)


def snapshot_document(document: Document):
    """Return a value that is equal for documents with bit-identical arrays and the same unit."""
    arrays = [
        *document.iter_mesh_arrays(),
        *document.landmarks.values(),
        *document.handles.values(),
        *(measurement.polyline for measurement in document.measurements),
        np.array(document.landmark_constraints, float),
    ]
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays], document.unit


def _delete_vertices(mesh: Mesh, point):
    return clean.select_vertices(mesh, ~select_in_sphere(mesh.vertices, point, 15))


def _sculpt_mesh(mesh: Mesh, point):
    sculptor = Sculptor(mesh)
    sculptor.inflate_region(point, Brush(30), 2 * point)
    sculptor.smooth_region(point, Brush(30))
    return sculptor.build_mesh()


def _wrap_mesh_edit(edit_mesh):
    def edit_document(document: Document, point):
        return replace(document, mesh=edit_mesh(document.mesh, point))

    return edit_document


def _transform_document(document: Document, point):
    return document.apply_transform(Transform(np.eye(3)[[1, 2, 0]], point / 9))


def _set_landmark_and_unit(document: Document, point):
    return replace(document, landmarks=document.landmarks | {"a": point}, unit="cm")


def _set_constraints(document: Document, point):
    return replace(document, handles={3: point}, landmark_constraints=np.tile(point, (68, 1)))


def _set_measurement(document: Document, point):
    measurement = create_measurement(
        "distance", np.array([point, point + 1]), document.mesh, Z_AXIS
    )
    return replace(document, measurements=(measurement,))


EDITS = {
    "delete": _wrap_mesh_edit(_delete_vertices),
    "fill holes": _wrap_mesh_edit(lambda mesh, _: fill_holes(mesh, 60)),
    "smooth": _wrap_mesh_edit(lambda mesh, _: clean.smooth_mesh(mesh, 1)),
    "decimate": _wrap_mesh_edit(lambda mesh, _: clean.decimate_mesh(mesh, 0.8)),
    "flip winding": _wrap_mesh_edit(lambda mesh, _: clean.flip_winding(mesh)),
    "remove components": _wrap_mesh_edit(lambda mesh, _: clean.remove_small_components(mesh)),
    "sculpt": _wrap_mesh_edit(_sculpt_mesh),
    "transform": _transform_document,
    "landmark": _set_landmark_and_unit,
    "constraints": _set_constraints,
    "measurement": _set_measurement,
}
"""Functions from `(document, point)` to the edited document."""
