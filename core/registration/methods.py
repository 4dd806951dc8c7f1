"""The registration methods. Each fits the built-in template to a detected face."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from core.mesh.mesh import Array, Points
from core.registration.basis_fit import BasisFit
from core.registration.correspondences import CorrespondenceFinder
from core.registration.eyelids import join_closed_eyelids
from core.registration.landmark_constraints import apply_landmark_constraints
from core.registration.landmarks import FaceDetection
from core.registration.nicp import run_nicp
from core.registration.rawscan_inference import load_rawscan_network, predict_correspondence
from core.registration.refine import refine_fit
from core.registration.skin_segmentation import SkinSegmentation, segment_skin

if TYPE_CHECKING:
    from core.models.rawscan import RawScanNetwork

# (max_distance_mm, robust_scale_mm) per iteration, before and after skin segmentation.
COARSE_FIT_SCHEDULE = [(12, 4.0), (8, 2.5), (6, 1.4)]
FINE_FIT_SCHEDULE = [(5, 1.0), (4, 0.8)]


@dataclass(frozen=True, eq=False)
class FitInput:
    matcher: CorrespondenceFinder
    detection: FaceDetection
    face_size: float
    """Millimeters per unit length of the face frame."""
    network: "RawScanNetwork | None"
    unrefined: bool


@dataclass(frozen=True, eq=False)
class TemplateFit:
    """Vertices of the built-in template, in the face frame."""

    fitted: Points
    """(V, 3) before refinement."""
    refined: Points
    """(V, 3) on the scan."""
    skin: SkinSegmentation
    point_cloud: Array | None = None
    """The network's input, if the method uses one."""


@dataclass(frozen=True)
class RegistrationMethod:
    fit_template: Callable[[FitInput], TemplateFit]
    uses_model: bool = False
    """Whether the options `network` and `unrefined` apply."""


def _fit_basis(inputs: FitInput) -> TemplateFit:
    fit = BasisFit(inputs.matcher, inputs.detection)
    for max_distance_mm, robust_scale_mm in COARSE_FIT_SCHEDULE:
        fit.run_iteration(max_distance_mm, robust_scale_mm)
    skin = segment_skin(inputs.matcher, fit.vertices)
    for max_distance_mm, robust_scale_mm in FINE_FIT_SCHEDULE:
        fit.run_iteration(max_distance_mm, robust_scale_mm, skin.skin_mask)
    fitted = apply_landmark_constraints(join_closed_eyelids(fit.vertices), inputs.detection)
    refined = refine_fit(inputs.matcher, fitted, skin, lips_closed=inputs.detection.lips_closed)
    return TemplateFit(fitted, refined, skin)


def _fit_nicp(inputs: FitInput) -> TemplateFit:
    fitted, refined = run_nicp(inputs.matcher, inputs.detection)
    return TemplateFit(fitted, refined, segment_skin(inputs.matcher, fitted))


def _fit_rawscan(inputs: FitInput) -> TemplateFit:
    matcher = inputs.matcher
    network = inputs.network or load_rawscan_network()
    prediction, point_cloud = predict_correspondence(
        network, matcher.scan, inputs.detection, inputs.face_size
    )
    skin = segment_skin(matcher, prediction)
    fitted = apply_landmark_constraints(prediction, inputs.detection)
    if inputs.unrefined:
        return TemplateFit(fitted, fitted, skin, point_cloud)
    refined = refine_fit(matcher, fitted, skin, lips_closed=inputs.detection.lips_closed)
    return TemplateFit(fitted, refined, skin, point_cloud)


REGISTRATION_METHODS = {
    "basis": RegistrationMethod(_fit_basis),
    "nicp": RegistrationMethod(_fit_nicp),
    "rawscan": RegistrationMethod(_fit_rawscan, uses_model=True),
}
