"""The JSON report that is written beside a result."""

from core.storage.record_schema import RecordSchema

QUALITY_METRICS_SCHEMA = RecordSchema(
    "core.registration.result.QualityMetrics",
    {
        "doubt_mm": "landmark_uncertainty_mm",
        "landmark_miss_mm": "landmark_residual_mm",
        "fit_mm": "fit_residual_mm",
        "surface_mm": "surface_residual_mm",
        "coverage": "coverage",
        "folded": "folded_fraction",
        "stretched": "stretched_fraction",
        "feature_coverage": "feature_coverage",
        "feature_occlusion": "feature_occlusion",
        "shape_deviation": "shape_deviation",
        "face_size": "face_size",
        "face_count": "face_count",
        "landmark_outliers": "landmark_outliers",
    },
)
"""The value of the report's `checks` key."""
