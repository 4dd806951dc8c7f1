"""Write results as a mesh and a report beside it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from core.inference.heads.rig import HeadRig, create_posed_parts
from core.inference.reconstruction import Reconstruction
from core.io.coordinate_systems import label_coordinate_system
from core.io.glb_writer import serialize_parts_glb
from core.io.marks import PROVENANCE_DEFAULTS, build_comments
from core.io.meshes import TEXTURED_SUFFIXES, write_mesh
from core.mesh.align import transform_mesh
from core.mesh.merge import merge_meshes
from core.mesh.mesh import Array, Mesh, Points
from core.registration.result import Registration
from core.storage.atomic import write_bytes, write_file_atomically
from core.storage.schemas.report import QUALITY_METRICS_SCHEMA
from core.storage.versioned_json import write_json
from core.template.face_texture import create_face_texture
from core.template.position_map import MapLayout
from core.template.template import Template

REGISTERED_COMMENT = "Face Studio registration. Vertices with scanned = 0 were filled in"
GENERATED_COMMENT = "Face Studio generated surface: a model's output, not a scan"


def build_registration_report(registration: Registration) -> dict[str, Any]:
    metrics = registration.quality_metrics
    return {
        "status": registration.status,
        "reason": registration.reason,
        "landmarks": registration.to_scan(registration.landmarks).tolist(),
        "landmarks_scanned": registration.landmarks_scanned.tolist(),
        "unit": registration.unit.name,
        "mm_per_unit": registration.unit.mm,
        "surface_mm": registration.surface_mm,
        "seconds": registration.seconds,
        "checks": QUALITY_METRICS_SCHEMA.serialize(metrics) if metrics else {},
        "generated": registration.generated,
        "source": registration.source,
    } | ({"coordinate_system": "RAS"} if registration.coordinate_system == "RAS" else {})


def _create_scan_frame_mesh(
    registration: Registration, vertices: Points, errors_mm: dict[str, Array]
) -> Mesh:
    scanned = registration.scanned
    values = {"scanned": scanned} | {
        name: np.where(scanned, distances, np.nan) for name, distances in errors_mm.items()
    }
    mesh = Mesh(
        registration.to_scan(vertices),
        registration.template.triangles,
        registration.colors,
        values=values,
    )
    return label_coordinate_system(mesh, registration.coordinate_system)


def _mark_as_generated(mesh: Mesh) -> Mesh:
    return replace(mesh, values=mesh.values | {"generated": np.ones(len(mesh.vertices), bool)})


def create_registration_mesh(registration: Registration) -> Mesh:
    errors_mm = {"surface_mm": registration.distances}
    mesh = _create_scan_frame_mesh(registration, registration.vertices, errors_mm)
    return _mark_as_generated(mesh) if registration.generated else mesh


def create_reconstruction_mesh(reconstruction: Reconstruction) -> Mesh:
    errors_mm = {
        "error_mm": reconstruction.errors_mm["total"],
        "model_mm": reconstruction.errors_mm["model"],
    }
    mesh = _create_scan_frame_mesh(reconstruction.registration, reconstruction.vertices, errors_mm)
    return _mark_as_generated(mesh)


def create_translation_mesh(registration: Registration, vertices: Points) -> Mesh:
    errors_mm = {"moved_mm": np.linalg.norm(vertices - registration.vertices, axis=1)}
    return _mark_as_generated(_create_scan_frame_mesh(registration, vertices, errors_mm))


def add_face_texture(mesh: Mesh, registration: Registration, path: Path) -> Mesh:
    """Return the template `mesh` with the face image, if the format of `path` keeps textures."""
    if path.suffix.lower() not in TEXTURED_SUFFIXES or registration.face_image is None:
        return mesh
    texture = create_face_texture(registration.template, registration.face_image)
    return replace(mesh, texture=texture)


def write_generated_mesh(path: Path, mesh: Mesh) -> None:
    write_mesh(path, _mark_as_generated(mesh), GENERATED_COMMENT)


def convert_parts(parts: Mapping[str, Mesh], registration: Registration | None) -> dict[str, Mesh]:
    """Return `parts` marked as generated and, with `registration`, in the frame of its scan.

    Collapsed parts are omitted. A point cloud is returned alone, so that it reads back as one.
    """
    clouds = {name: part for name, part in parts.items() if not len(part.triangles)}
    parts = {
        name: _mark_as_generated(part)
        for name, part in (clouds or parts).items()
        if np.ptp(part.vertices, axis=0).any()
    }
    if not registration:
        return parts
    return {
        name: label_coordinate_system(
            transform_mesh(part, registration.to_scan), registration.coordinate_system
        )
        for name, part in parts.items()
    }


def merge_parts(parts: Mapping[str, Mesh]) -> Mesh:
    return merge_meshes(list(parts.values()), PROVENANCE_DEFAULTS)


def write_head(
    path: Path, parts: Mapping[str, Mesh], registration: Registration | None = None
) -> None:
    """Write `convert_parts` as a GLB's primitives, or as one mesh in any other format."""
    parts = convert_parts(parts, registration)
    if path.suffix.lower() == ".glb":
        comments = build_comments(next(iter(parts.values())), GENERATED_COMMENT)
        write_bytes(path, serialize_parts_glb(parts, comments))
    else:
        write_mesh(path, merge_parts(parts), GENERATED_COMMENT)


def write_rig(path: Path, rig: HeadRig, registration: Registration, vertices: Points) -> None:
    """Write `rig` with the (V, 3) face `vertices`, both in the frame of `registration`."""
    write_head(path, create_posed_parts(rig, vertices), registration)


def write_registration(path: Path, registration: Registration) -> None:
    comment = GENERATED_COMMENT if registration.generated else REGISTERED_COMMENT
    mesh = create_registration_mesh(registration)
    write_mesh(path, add_face_texture(mesh, registration, path), comment)


def write_reconstruction(path: Path, reconstruction: Reconstruction) -> None:
    mesh = create_reconstruction_mesh(reconstruction)
    write_mesh(path, add_face_texture(mesh, reconstruction.registration, path), GENERATED_COMMENT)


def write_translation(path: Path, registration: Registration, vertices: Points) -> None:
    mesh = create_translation_mesh(registration, vertices)
    write_mesh(path, add_face_texture(mesh, registration, path), GENERATED_COMMENT)


def write_position_map(path: Path, template: Template, vertices: Points) -> None:
    """Write (S, S, 3) float32 mm, as NPY. Each vertex has its own texel, so nothing is lost."""
    with write_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, MapLayout(template).create_map(vertices).astype(np.float32))


def write_code(path: Path, code: Array) -> None:
    write_json(path, {"code": code.tolist()})
