"""The difference between two methods' errors on the same subjects."""

from dataclasses import dataclass

import numpy as np
import scipy

from core.mesh.mesh import Array, Scalars

MIN_SUBJECT_COUNT = 10
"""With fewer subjects, an interval depends on a normality that they are too few to confirm."""
ROUNDING_TOLERANCE = 1e-4
"""Errors within this relative difference count as identical."""


@dataclass(frozen=True)
class PairedDifference:
    mean: float
    """The mean over subjects of the first method's error minus the second's."""
    confidence_interval: tuple[float, float] | None
    """Student's 95% interval of `mean`, or None for one subject."""
    subject_count: int
    verdict: str
    """Describes the first method's error."""


def compute_paired_difference(
    first_errors: Scalars, second_errors: Scalars, subjects: Array
) -> PairedDifference:
    """All arguments are (N,), by face. Subjects count equally, whatever their number of faces."""
    subject_indices = np.unique(subjects, return_inverse=True)[1]
    sums = np.bincount(subject_indices, first_errors - second_errors)
    differences = sums / np.bincount(subject_indices)
    subject_count = len(differences)
    mean = float(differences.mean())
    half_width = np.inf
    interval = None
    if subject_count > 1:
        standard_error = differences.std(ddof=1) / subject_count**0.5
        half_width = float(scipy.special.stdtrit(subject_count - 1, 0.975) * standard_error)
        interval = (mean - half_width, mean + half_width)
    if np.allclose(first_errors, second_errors, rtol=ROUNDING_TOLERANCE, atol=0):
        verdict = "identical"
    elif subject_count < MIN_SUBJECT_COUNT:
        verdict = "too few subjects to tell"
    elif abs(mean) <= half_width:
        verdict = "no clear difference"
    else:
        verdict = "lower error" if mean < 0 else "higher error"
    return PairedDifference(mean, interval, subject_count, verdict)
