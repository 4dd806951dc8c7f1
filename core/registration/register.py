"""Register a scan: detect the face, fit the template, and assess the result's quality."""

import time
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import ThreadpoolController

from core.errors import NoFaceError, StudioError
from core.io.coordinate_systems import get_coordinate_system
from core.mesh.align import create_scaling, fit_procrustes
from core.mesh.mesh import Array, Mesh, Points, is_marked
from core.mesh.normals import compute_vertex_normals
from core.registration.basis_fit import get_fitting_basis
from core.registration.color_landmarks import fuse_color_landmarks
from core.registration.correspondences import CorrespondenceFinder
from core.registration.deferred_image import DeferredImage
from core.registration.features import find_scanned_landmarks
from core.registration.landmark_constraints import detect_face_from_landmarks
from core.registration.landmarks import detect_face, has_second_face
from core.registration.methods import REGISTRATION_METHODS, FitInput
from core.registration.networks import DETECTOR_PATH, LANDMARK_PATH, SEGMENTATION_PATH
from core.registration.opencv_network import get_network
from core.registration.quality import FitOutcome, classify_quality, compute_quality_metrics
from core.registration.refine import REFINEMENT_SCHEDULE
from core.registration.result import Registration
from core.registration.scan_region import ScanRegion
from core.registration.scan_surface import build_scan_surface
from core.registration.template_masks import (
    get_hairline_weights,
    get_inner_face_mask,
    get_template_smoother,
)
from core.registration.template_transfer import get_template_transfer
from core.registration.units import MM_PER_UNIT, Unit, detect_unit
from core.template.template import Template, get_built_in_template

if TYPE_CHECKING:
    from core.models.rawscan import RawScanNetwork

MAX_SCAN_DISTANCE_MM = 2.5
"""A vertex counts as scanned if the scan is within this distance along its normal."""
UNREFINED_MAX_SCAN_DISTANCE_MM = 8.0


@dataclass(frozen=True, eq=False)
class RegistrationOptions:
    template: Template = field(default_factory=get_built_in_template)
    method: str = "basis"
    unit: str | None = None
    """A key of MM_PER_UNIT; with None the unit is detected."""
    network: "RawScanNetwork | None" = None
    """For `rawscan`; defaults to the pretrained network."""
    unrefined: bool = False
    """For `rawscan`: return the network's output without refinement onto the scan."""

    def __post_init__(self) -> None:
        if self.method not in REGISTRATION_METHODS:
            names = ", ".join(REGISTRATION_METHODS)
            raise StudioError(
                f"Unknown registration method {self.method!r}; expected one of {names}."
            )
        if not REGISTRATION_METHODS[self.method].uses_model and (self.network or self.unrefined):
            names = ", ".join(
                name for name, method in REGISTRATION_METHODS.items() if method.uses_model
            )
            raise StudioError(f"Only {names} registers with a model; the method is {self.method}.")


_get_thread_pools = cache(ThreadpoolController)


def preload_resources() -> None:
    """Fill the caches that the first registration in a process would otherwise fill."""
    for load in (get_fitting_basis, get_hairline_weights, get_inner_face_mask):
        load()
    for path in (DETECTOR_PATH, LANDMARK_PATH, SEGMENTATION_PATH):
        get_network(path)
    for width_mm, _ in REFINEMENT_SCHEDULE:
        get_template_smoother(width_mm)


def register(
    mesh: Mesh,
    options: RegistrationOptions | None = None,
    landmarks: Points | None = None,
    name: str = "the scan",
) -> Registration:
    """Fit the template to `mesh`. Raise NoFaceError if the status would be `failed`.

    `landmarks` is (68, 3) in the scan's frame, with NaN for those that the user omits. `name`
    identifies the scan in error messages.
    """
    try:
        # numpy's idle threads spin, and take the cores from OpenCV's and Embree's.
        with _get_thread_pools().limit(limits=1, user_api="blas"):
            return _register_scan(mesh, options or RegistrationOptions(), landmarks)
    except NoFaceError as error:
        raise NoFaceError(f"No usable face was found in {name}: {error}.") from None


def _register_scan(
    mesh: Mesh, options: RegistrationOptions, user_landmarks: Points | None
) -> Registration:
    start_time = time.perf_counter()
    default_template = get_built_in_template()
    template = options.template
    scan = build_scan_surface(mesh)
    if user_landmarks is None:
        detection = detect_face(scan, average_views=not options.unrefined)
    else:
        detection = detect_face_from_landmarks(scan, user_landmarks)
    detection = fuse_color_landmarks(scan, detection)
    to_file = detection.pose.compose_with(scan.to_file)
    unit_name = options.unit
    unit = Unit(unit_name, MM_PER_UNIT[unit_name]) if unit_name else detect_unit(to_file.scale)
    face_size = to_file.scale * unit.mm
    matcher = CorrespondenceFinder(scan, detection.pose)
    inputs = FitInput(matcher, detection, face_size, options.network, unrefined=options.unrefined)
    fit = REGISTRATION_METHODS[options.method].fit_template(inputs)
    shape = fit.refined
    skin = fit.skin
    max_distance_mm = UNREFINED_MAX_SCAN_DISTANCE_MM if options.unrefined else MAX_SCAN_DISTANCE_MM
    matches = matcher.find_correspondences(
        shape, compute_vertex_normals(shape, default_template.triangles), max_distance_mm
    )
    scanned = (matches.normal_cosines > 0.2) & (skin.skin_mask > 0.5)
    outcome = FitOutcome(
        fit.fitted, shape, scanned, skin.classes, np.abs(matches.offsets) * matches.normal_cosines
    )
    # User landmarks select one face, so other faces are irrelevant.
    face_count = 2 if user_landmarks is None and has_second_face(scan, detection) else 1
    metrics = compute_quality_metrics(detection, outcome, face_size, face_count)
    status, reason = classify_quality(metrics, unrefined=options.unrefined)
    if status == "failed":
        raise NoFaceError(reason)
    landmarks = shape[default_template.landmarks]
    if template.guide is not None:
        transfer = get_template_transfer(template)
        scanned = transfer.face_mask & (transfer.from_guide @ scanned > 0.5)
        shape = transfer.deform_mesh(shape)
        if not options.unrefined:
            shape = transfer.project_onto_scan(matcher, shape, scanned, skin)

    to_mm = create_scaling(face_size).compose_with(
        fit_procrustes(face_size * shape, template.vertices, template.areas * scanned)
    )
    vertices = to_mm(shape)
    region = ScanRegion(scan, detection.pose.invert().compose_with(to_mm), vertices, scanned)
    closest = region.find_closest_points(vertices)
    colors = region.sample_colors(closest, scan)
    to_scan = to_mm.invert().compose_with(to_file)

    def bake_image() -> Array:
        from core.registration.scan_hair import add_scan_hairline
        from core.registration.texture_baking import bake_face_image

        whole_scan = replace(mesh, vertices=to_scan.invert()(mesh.vertices))
        face_scan = region.extract_mesh(scan) if len(mesh.triangles) else whole_scan
        image = bake_face_image(template, vertices, scanned, face_scan)
        return add_scan_hairline(image, vertices, whole_scan) if template.guide is None else image

    return Registration(
        template=template,
        vertices=vertices,
        landmarks=to_mm(landmarks),
        landmarks_scanned=find_scanned_landmarks(outcome.scanned),
        scanned=scanned,
        colors=colors,
        distances=region.scatter_to_vertices(closest.distances),
        to_scan=to_scan,
        unit=unit,
        status=status,
        reason=reason,
        quality_metrics=metrics,
        seconds=time.perf_counter() - start_time,
        scan=region,
        generated=options.unrefined or is_marked(mesh, "generated"),
        point_cloud=fit.point_cloud,
        coordinate_system=get_coordinate_system(mesh),
        deferred_face_image=DeferredImage(None if colors is None else bake_image),
    )
