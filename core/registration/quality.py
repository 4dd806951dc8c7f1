"""Classify a registration as `ok`, `review` or `failed`, with the reason."""

from dataclasses import dataclass

import numpy as np

from core.mesh.mesh import Array, Points, Scalars
from core.mesh.normals import compute_area_vectors
from core.registration.basis_fit import compute_shape_deviation
from core.registration.features import average_by_feature
from core.registration.landmarks import FAILURE_THRESHOLD_MM, REVIEW_THRESHOLD_MM, FaceDetection
from core.registration.result import QualityMetrics, Status
from core.registration.template_masks import get_inner_face_mask
from core.registration.units import is_plausible_size
from core.synthetic.occluders import SurfaceClass
from core.template.template import get_built_in_template


@dataclass(frozen=True, eq=False)
class FitOutcome:
    """The fitted built-in template in the face frame, with per-vertex scan correspondence."""

    fitted: Points
    """(V, 3) before refinement."""
    refined: Points
    scanned: Array
    classes: Array
    """(V,) SurfaceClass values."""
    residuals_mm: Scalars


@dataclass(frozen=True)
class _Limit:
    value: float
    review: float
    failure: float
    reason: str


def compute_quality_metrics(
    detection: FaceDetection, fit: FitOutcome, face_size: float, face_count: int
) -> QualityMetrics:
    template = get_built_in_template()
    inner_mask = get_inner_face_mask()
    fitted_normals, refined_normals = (
        compute_area_vectors(points, template.triangles) for points in (fit.fitted, fit.refined)
    )
    areas = np.linalg.norm(fitted_normals, axis=1)
    area_ratios = np.linalg.norm(refined_normals, axis=1) / areas
    landmark_residuals = np.linalg.norm(
        fit.refined[template.landmarks] - detection.landmarks, axis=1
    )
    weights = template.areas * fit.scanned + 1e-12
    displacements_mm = np.linalg.norm(fit.refined - fit.fitted, axis=1)
    # A beard or a frame is not measured, but the scan is intact.
    is_intact = fit.scanned | np.isin(fit.classes, [SurfaceClass.BEARD, SurfaceClass.GLASSES])
    return QualityMetrics(
        landmark_uncertainty_mm=detection.uncertainty_mm,
        landmark_residual_mm=float(
            np.average(
                landmark_residuals[27:], weights=detection.expected_errors_mm[27:] ** -2 + 1e-12
            )
        ),
        fit_residual_mm=float(
            np.quantile(displacements_mm, 0.5, weights=weights, method="inverted_cdf")
        ),
        surface_residual_mm=float(np.average(fit.residuals_mm, weights=weights)),
        coverage=float(np.average(is_intact[inner_mask], weights=template.areas[inner_mask])),
        folded_fraction=float(
            np.average(np.sum(fitted_normals * refined_normals, axis=1) < 0, weights=areas)
        ),
        stretched_fraction=float(
            np.average((area_ratios > 2) | (area_ratios < 0.5), weights=areas)
        ),
        feature_coverage=average_by_feature(is_intact),
        feature_occlusion=average_by_feature(fit.classes == SurfaceClass.COVER),
        shape_deviation=compute_shape_deviation(fit.refined),
        face_size=face_size,
        face_count=face_count,
        landmark_outliers=[index + 1 for index in detection.user_outlier_indices],
    )


def _list_limits(metrics: QualityMetrics, unrefined: bool = False) -> list[_Limit]:
    missing = 1 - metrics.coverage
    surface_review_mm = 1.8 if unrefined else 0.6
    surface_failure_mm = 3.5 if unrefined else 1.5
    outliers = ", ".join(f"ibug{number}" for number in metrics.landmark_outliers)
    limits = [
        _Limit(missing, 0.15, 0.5, f"the scan misses {missing:.0%} of the inner face"),
        _Limit(
            metrics.landmark_uncertainty_mm,
            REVIEW_THRESHOLD_MM,
            FAILURE_THRESHOLD_MM,
            "the eyes, nose and mouth are hard to make out",
        ),
        _Limit(
            metrics.landmark_residual_mm, 2.5, 6.0, "the landmarks do not agree with the surface"
        ),
        _Limit(metrics.fit_residual_mm, 1.2, 2.5, "its shape is far from that of any face"),
        _Limit(
            metrics.surface_residual_mm,
            surface_review_mm,
            surface_failure_mm,
            "the result does not follow the scan closely",
        ),
        _Limit(
            metrics.folded_fraction,
            0.003,
            0.03,
            f"{metrics.folded_fraction:.1%} of the result is folded over",
        ),
        _Limit(
            metrics.stretched_fraction,
            0.03,
            0.2,
            f"{metrics.stretched_fraction:.0%} of the result is badly stretched",
        ),
        _Limit(
            metrics.shape_deviation, 1.25, np.inf, "its proportions are far from a human face's"
        ),
        _Limit(
            float(not is_plausible_size(metrics.face_size)),
            1,
            np.inf,
            f"in the given unit the face is {metrics.face_size:.2g} times an average one's size",
        ),
        _Limit(
            metrics.face_count - 1,
            1,
            np.inf,
            "it holds more than one face; crop it, or give landmarks on the one to register",
        ),
        _Limit(
            len(metrics.landmark_outliers),
            1,
            np.inf,
            f"given landmarks lie far from where the surface has them: {outliers}",
        ),
    ]
    for name, occlusion in metrics.feature_occlusion.items():
        missing = 1 - metrics.feature_coverage[name] - occlusion
        limits += [
            _Limit(occlusion, 0.2, np.inf, f"something covers {occlusion:.0%} of the {name}"),
            _Limit(missing, 0.5, np.inf, f"the scan misses {missing:.0%} of the {name}"),
        ]
    return limits


def classify_quality(metrics: QualityMetrics, unrefined: bool = False) -> tuple[Status, str]:
    """Return `(status, reason)`. An `unrefined` result has higher surface distance limits."""
    limits = _list_limits(metrics, unrefined)
    for limit in limits:
        if not limit.value < limit.failure:
            return "failed", limit.reason
    reasons = [limit.reason for limit in limits if limit.value >= limit.review]
    return ("review", "; ".join(reasons)) if reasons else ("ok", "")


def compute_review_score(metrics: QualityMetrics) -> float:
    """Return the maximum ratio of a metric to its review limit; 1 or more requires review."""
    return max(limit.value / limit.review for limit in _list_limits(metrics))
