"""Cumulative error distributions (CED), with the paper's AUC and failure rate (section 4.4.2)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.mesh.mesh import Array, Scalars

MIN_BINNED_ERROR = 1e-7
DECADE_COUNT = 11
BINS_PER_DECADE = 2000
"""Each logarithmic bin is 0.12% wide, and represents its errors by their mean."""


@dataclass(frozen=True, eq=False)
class ErrorDistribution:
    errors: Scalars
    """(N,) in ascending order."""
    counts: Scalars
    """(N,) the multiplicity of each error."""
    std: float

    @staticmethod
    def from_errors(errors: Scalars) -> "ErrorDistribution":
        return ErrorDistribution(np.sort(errors), np.ones(len(errors)), float(np.std(errors)))

    @staticmethod
    def from_distributions(distributions: "Sequence[ErrorDistribution]") -> "ErrorDistribution":
        """Return the distribution of all the errors of `distributions`."""
        errors = np.concatenate([distribution.errors for distribution in distributions])
        counts = np.concatenate([distribution.counts for distribution in distributions])
        totals, means, stds = np.array(
            [(component.counts.sum(), component.mean, component.std) for component in distributions]
        ).T
        deviations = means - np.average(means, weights=totals)
        variance = np.average(stds**2 + deviations**2, weights=totals)
        order = errors.argsort()
        return ErrorDistribution(errors[order], counts[order], float(variance**0.5))

    def scale_errors(self, factor: float) -> "ErrorDistribution":
        return ErrorDistribution(self.errors * factor, self.counts, self.std * factor)

    @property
    def mean(self) -> float:
        return float(np.average(self.errors, weights=self.counts))

    def compute_cdf(self, thresholds: Array) -> Array:
        """Return the fraction of errors that are at most each of `thresholds`."""
        fractions = np.append(0, np.cumsum(self.counts)) / self.counts.sum()
        return fractions[np.searchsorted(self.errors, thresholds, side="right")]

    def compute_quantile(self, fraction: float) -> float:
        return float(np.quantile(self.errors, fraction, weights=self.counts, method="inverted_cdf"))

    def compute_auc(self, cutoff: float) -> float:
        """Return the area under the curve from 0 to `cutoff`, divided by `cutoff`."""
        return float(np.average((1 - self.errors / cutoff).clip(0), weights=self.counts))

    def compute_failure_rate(self, cutoff: float) -> float:
        """Return the fraction of errors above `cutoff`."""
        return float(np.average(self.errors > cutoff, weights=self.counts))


class ErrorHistogram:
    """A logarithmic histogram that accumulates any number of errors in constant memory."""

    def __init__(self) -> None:
        self._counts = np.zeros(DECADE_COUNT * BINS_PER_DECADE + 1)
        self._sums = np.zeros_like(self._counts)
        self._sum_of_squares = 0.0

    def add_errors(self, errors: Scalars) -> None:
        bin_count = len(self._counts)
        decades = np.log10(errors.clip(MIN_BINNED_ERROR) / MIN_BINNED_ERROR)
        bin_indices = (decades * BINS_PER_DECADE).astype(int).clip(0, bin_count - 1)
        errors = errors.astype(float)
        self._counts += np.bincount(bin_indices, minlength=bin_count)
        self._sums += np.bincount(bin_indices, errors, bin_count)
        self._sum_of_squares += errors @ errors

    def compute_distribution(self) -> ErrorDistribution:
        error_count = self._counts.sum()
        mean = self._sums.sum() / error_count
        variance = max(self._sum_of_squares / error_count - mean**2, 0)
        is_occupied = self._counts > 0
        counts = self._counts[is_occupied]
        return ErrorDistribution(self._sums[is_occupied] / counts, counts, variance**0.5)
