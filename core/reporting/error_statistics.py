"""Summaries of per-vertex errors."""

from dataclasses import dataclass

import numpy as np

from core.mesh.mesh import Scalars


@dataclass(frozen=True)
class ErrorSummary:
    mean_mm: float
    median_mm: float
    p95_mm: float


def summarize_errors(errors_mm: Scalars, weights: Scalars) -> ErrorSummary:
    """Return weighted statistics. Area `weights` make them independent of vertex density."""
    median, p95 = np.quantile(errors_mm, [0.5, 0.95], weights=weights, method="inverted_cdf")
    return ErrorSummary(float(np.average(errors_mm, weights=weights)), float(median), float(p95))
