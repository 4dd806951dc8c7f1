"""Register a photograph: fit a face of the population to it, and take the texture from it."""

import math
import time
from dataclasses import replace

import numpy as np

from core.errors import NoFaceError
from core.mesh.align import create_scaling, fit_procrustes
from core.mesh.colors import sample_texture
from core.mesh.mesh import Array, Mesh, Points
from core.registration.deferred_image import DeferredImage
from core.registration.eyelids import join_closed_eyelids
from core.registration.photograph.detection import DetectedFace, detect_faces
from core.registration.photograph.face_choice import choose_face
from core.registration.photograph.face_fit import FaceFit, fit_face
from core.registration.photograph.face_image import create_face_image
from core.registration.photograph.point_model import get_point_model
from core.registration.refine import close_lips
from core.registration.result import Registration
from core.registration.scan_region import ScanRegion
from core.registration.scan_surface import build_scan_surface
from core.registration.template_transfer import get_template_transfer
from core.registration.units import ADULT_FACE_SIZE, Unit
from core.template.face_texture import create_face_texture
from core.template.template import Template, get_built_in_template

FILM_DIAGONAL_MM = math.hypot(36, 24)
MAX_ANGLE_DEGREES = 45
REVIEW_ANGLE_DEGREES = 30
REVIEW_FACE_PIXELS = 80
INNER_LIP_POINTS = ([82, 13, 312], [87, 14, 317])
"""The face mesh's points on the inner edge of the upper and of the lower lip."""
MAX_CLOSED_LIP_GAP_MM = 1.5


def register_photograph(
    image: Array,
    face_index: int | None = None,
    *,
    focal_length_mm: float | None = None,
    name: str = "the photograph",
) -> Registration:
    """Return a face of the (H, W, 3) uint8 RGB `image`, on the built-in template, at adult size.

    `face_index` selects one of `detect_faces(image)`. `focal_length_mm` is the 35 mm equivalent.
    Raises NoFaceError for no face, for a profile, and for several faces without `face_index`.
    """
    start_time = time.perf_counter()
    face = choose_face(detect_faces(image), face_index, name)
    registration = register_face(image, face, focal_length_mm, name)
    return replace(registration, seconds=time.perf_counter() - start_time)


def register_face(
    image: Array, face: DetectedFace, focal_length_mm: float | None, name: str
) -> Registration:
    """Like `register_photograph`, for a `face` that was already detected in `image`."""
    start_time = time.perf_counter()
    focal_pixels = focal_length_mm and (
        focal_length_mm / FILM_DIAGONAL_MM * math.hypot(*image.shape[:2])
    )
    fit = fit_face(get_point_model(), image, face, focal_pixels)
    reason = _assess_view(image, face, fit, name)
    template = get_built_in_template()
    shape = _create_shape(face, fit)
    face_image = create_face_image(image, shape, face, fit)
    vertices = fit_procrustes(
        shape, ADULT_FACE_SIZE * template.vertices, template.areas, allow_scaling=True
    )(shape)
    return Registration(
        template=template,
        vertices=vertices,
        landmarks=vertices[template.landmarks],
        landmarks_scanned=np.zeros(len(template.landmarks), bool),
        scanned=np.ones(len(vertices), bool),
        colors=sample_texture(face_image[::-1], template.uv),
        distances=np.zeros(len(vertices)),
        to_scan=create_scaling(1),
        unit=Unit("unknown", 1),
        status="review" if reason else "ok",
        reason=reason,
        quality_metrics=None,
        scan=_create_region(template, vertices, np.ones(len(vertices), bool)),
        generated=True,
        point_cloud=None,
        source="photo",
        deferred_face_image=DeferredImage(face_image),
        seconds=time.perf_counter() - start_time,
    )


def create_textured_face(registration: Registration) -> Mesh:
    """Return the surface of a result of `register_photograph`, marked as generated."""
    assert registration.face_image is not None
    return Mesh(
        registration.vertices,
        registration.template.triangles,
        texture=create_face_texture(registration.template, registration.face_image),
        values={"generated": np.ones(len(registration.vertices), bool)},
    )


def transfer_registration(registration: Registration, template: Template) -> Registration:
    """Return a photograph's `registration` on a model's `template`.

    On a custom topology it has vertex colors, and no face image.
    """
    if template.guide is None:
        return replace(registration, template=template)
    assert registration.colors is not None
    transfer = get_template_transfer(template)
    shape = transfer.deform_mesh(registration.vertices)
    to_template = fit_procrustes(shape, template.vertices, template.areas * transfer.face_mask)
    vertices = to_template(shape)
    return replace(
        registration,
        template=template,
        vertices=vertices,
        landmarks=to_template(registration.landmarks),
        scanned=transfer.face_mask,
        colors=(transfer.from_guide @ registration.colors).round().astype(np.uint8),
        distances=np.zeros(len(vertices)),
        to_scan=to_template.invert(),
        scan=_create_region(template, vertices, transfer.face_mask),
        deferred_face_image=DeferredImage(None),
    )


def _assess_view(image: Array, face: DetectedFace, fit: FaceFit, name: str) -> str:
    """Return why the result needs review, if it does. Raise NoFaceError for a profile."""
    angle = math.degrees(math.acos(min(fit.camera.rotation[2, 2], 1)))
    if angle > MAX_ANGLE_DEGREES:
        raise NoFaceError(
            f"The face in {name} is in profile, or turned more than {MAX_ANGLE_DEGREES} degrees "
            "from the camera; use a picture from the front."
        )
    left, top, width, height = face.box
    size = max(width, height)
    overhang = max(-left, -top, left + width - image.shape[1], top + height - image.shape[0])
    conditions = {
        f"the face is turned {angle:.0f} degrees from the camera": angle > REVIEW_ANGLE_DEGREES,
        f"the face is only {size} pixels high": size < REVIEW_FACE_PIXELS,
        "part of the face lies outside the picture": overhang > 0.1 * size,
    }
    return "; ".join(reason for reason, applies in conditions.items() if applies)


def _create_shape(face: DetectedFace, fit: FaceFit) -> Points:
    shape = fit.create_vertices()
    upper, lower = face.points[np.array(INNER_LIP_POINTS), :2].mean(axis=1)
    gap_mm = (lower - upper) @ face.crop.axes[1] / fit.camera.pixels_per_mm
    return join_closed_eyelids(close_lips(shape) if gap_mm < MAX_CLOSED_LIP_GAP_MM else shape)


def _create_region(template: Template, vertices: Points, mask: Array) -> ScanRegion:
    """Return the fitted surface in place of a scan."""
    surface = build_scan_surface(Mesh(vertices, template.triangles))
    return ScanRegion(surface, surface.to_file, vertices, mask)
