"""Build a template from meshes that share a topology, and align them to it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from core.errors import BadFileError, StudioError
from core.io.meshes import read_mesh
from core.mesh.align import create_scaling, fit_procrustes
from core.mesh.mesh import Array, Mesh, Points, get_finite_mask, get_scanned_mask, is_marked
from core.registration.custom_template import create_template
from core.registration.units import MM_PER_UNIT, Unit, detect_unit, is_plausible_size
from core.template.template import Template, get_built_in_template

MAX_AVERAGED_MESHES = 40


def _read_scans(files: Sequence[Path]) -> list[Mesh]:
    """Return up to MAX_AVERAGED_MESHES evenly spaced meshes, skipping generated or bad ones."""
    stride = 1 + len(files) // MAX_AVERAGED_MESHES
    meshes = []
    for start in range(0, len(files), stride):
        for file in files[start : start + stride]:
            with suppress(BadFileError):  # reported later, when the file is processed
                if not is_marked(mesh := read_mesh(file), "generated"):
                    meshes.append(mesh)
                    break
    return meshes


def build_mean_template(
    neutral_files: Sequence[Path], files: Sequence[Path], map_size: int | None, unwrap: str
) -> tuple[Template, float]:
    """Return `(template, mm_per_unit)` for meshes that share a topology.

    It is the mean of meshes sampled from `neutral_files`, or else `files`: every trained model
    stores its template, so it should not be one person's face.
    """
    scans = _read_scans(neutral_files) or _read_scans(files)
    if not scans:
        raise StudioError("Every mesh is marked as generated or is unreadable, so none is a scan.")
    by_topology: dict[bytes, list[Mesh]] = {}
    for mesh in scans:
        if len(mesh.triangles) and get_finite_mask(mesh.vertices).all():
            by_topology.setdefault(
                b"%d" % len(mesh.vertices) + mesh.triangles.tobytes(), []
            ).append(mesh)
    meshes = max(by_topology.values(), key=len, default=[])
    if not meshes or 2 * len(meshes) <= sum(map(len, by_topology.values())):
        raise StudioError(
            f"These meshes do not share their triangles: {len(meshes)} of the {len(scans)} sampled "
            "have the same topology; expected a majority."
        )
    first = meshes[0].vertices
    transforms = [fit_procrustes(mesh.vertices, first, allow_scaling=True) for mesh in meshes]
    size = np.median([1 / transform.scale for transform in transforms])
    mean = size * np.mean(
        [transform(mesh.vertices) for transform, mesh in zip(transforms, meshes, strict=True)],
        axis=0,
    )
    template = create_template(
        Mesh(mean, meshes[0].triangles), map_size, unwrap, "the mean of the meshes"
    )
    return template, fit_procrustes(mean, template.vertices, allow_scaling=True).scale


def align_preregistered_mesh(
    mesh: Mesh, template: Template, name: str, unit: str | None, unknown_unit_mm: float
) -> tuple[Points, Array, Unit]:
    """Return `(vertices, scanned_mask, unit)`, with `mesh` in mm and aligned to `template`."""
    if len(mesh.vertices) != len(template.vertices) or not np.array_equal(
        mesh.triangles, template.triangles
    ):
        raise BadFileError(
            f"{name} does not have the vertices and triangles of the other meshes: "
            f"it has {len(mesh.vertices):,} and {len(mesh.triangles):,}; expected "
            f"{len(template.vertices):,} and {len(template.triangles):,}, with identical indices."
        )
    scanned = get_scanned_mask(mesh)
    if not get_finite_mask(mesh.vertices).all() or not scanned.any() or not np.ptp(mesh.vertices):
        raise BadFileError(f"{name} has vertices that are missing or not finite.")
    weights = template.areas * scanned
    default_template = get_built_in_template()
    reference = default_template.vertices[default_template.landmarks[17:]]
    face_size = fit_procrustes(
        reference, mesh.vertices[template.landmarks[17:]], allow_scaling=True
    ).scale
    mesh_unit = Unit(unit, MM_PER_UNIT[unit]) if unit else detect_unit(face_size)
    if unit and not is_plausible_size(face_size * mesh_unit.mm):
        raise BadFileError(
            f"In {unit}, the face in {name} is {face_size * mesh_unit.mm:.2g} times an average "
            "one's size; give another --unit, or none."
        )
    mesh_unit = mesh_unit if mesh_unit.is_known else Unit(mesh_unit.name, unknown_unit_mm)
    vertices = create_scaling(mesh_unit.mm)(mesh.vertices)
    return fit_procrustes(vertices, template.vertices, weights)(vertices), scanned, mesh_unit
