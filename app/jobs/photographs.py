"""Fit a face to a photograph in the worker process. Slow imports are deferred to that process."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from app.jobs.scans import RenderableScan, build_renderable_scan
from app.jobs.workers import REGISTRATION_WORKER
from core.io.photographs import read_focal_length, read_photograph
from core.mesh.mesh import Array
from core.progress import Progress, ProgressGenerator

if TYPE_CHECKING:
    from core.registration.result import Registration

THUMBNAIL_SIZE = 128


@dataclass(frozen=True, eq=False)
class FittedPhotograph:
    registration: "Registration"
    """On the built-in template."""
    scan: RenderableScan
    """The textured face, which takes the place of a scan."""


@dataclass(frozen=True, eq=False)
class FaceChoice:
    thumbnails: list[Array]
    """One (S, S, 3) uint8 image per face, from left to right."""


def fit_photograph(
    source: Path | Array, name: str, face_index: int | None
) -> ProgressGenerator[FittedPhotograph | FaceChoice]:
    """Return a FaceChoice if the file or RGB image `source` needs a `face_index`."""
    yield Progress(f"Finding the face in {name}", 0.1)
    return REGISTRATION_WORKER.call_function(_fit_photograph, source, name, face_index)


def _fit_photograph(
    source: Path | Array, name: str, face_index: int | None
) -> FittedPhotograph | FaceChoice:
    from core.registration.photograph.detection import detect_faces
    from core.registration.photograph.face_choice import choose_face
    from core.registration.photograph.register import create_textured_face, register_face

    image = read_photograph(source) if isinstance(source, Path) else source
    faces = detect_faces(image)
    if len(faces) > 1 and face_index is None:
        return FaceChoice([face.crop.sample_image(image, THUMBNAIL_SIZE) for face in faces])
    focal_length_mm = read_focal_length(source) if isinstance(source, Path) else None
    registration = register_face(image, choose_face(faces, face_index, name), focal_length_mm, name)
    return FittedPhotograph(registration, build_renderable_scan(create_textured_face(registration)))
