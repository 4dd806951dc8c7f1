"""The errors of several methods on the same test pairs, and their summary metrics."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from core.datasets.examples import ExamplePair
from core.errors import StudioError
from core.evaluation.bootstrap import compute_confidence_interval
from core.evaluation.ced import ErrorDistribution
from core.evaluation.figure_options import FigureOptions
from core.evaluation.paired_difference import (
    MIN_SUBJECT_COUNT,
    PairedDifference,
    compute_paired_difference,
)
from core.mesh.mesh import Points
from core.template.template import REGIONS, Template

if TYPE_CHECKING:
    from core.datasets.same_person import ScanMatch
    from core.evaluation.scores import MeasureErrors

MEASURE_LABELS = {
    "mm": "Vertex distance, mm",
    "normalised": "Vertex distance, normalised",
    "surface": "Surface distance, mm",
    "3drmse": "3DRMSE, in outer eye distances",
    "degrees": "Normal angle, degrees",
}
ALIGNMENT_DESCRIPTIONS = {
    **dict.fromkeys(("mm", "normalised"), "Rigid Procrustes; all scanned vertices"),
    **dict.fromkeys(
        ("surface", "3drmse"), "Anisotropic ICP; scanned vertices within 150 mm of the nose"
    ),
}
LEAKAGE_WARNINGS = {
    "held out": "",
    "unknown": "It is not known whether it was trained on these test subjects.",
    "seen": "It was trained on some of these test subjects, so its errors are too low.",
}
LEAKAGE_SUFFIXES = {"held out": "", "unknown": " (?)", "seen": " (trained on test subjects)"}
MAX_LISTED_SCAN_COUNT = 6
AXIS_LIMIT_MANTISSAS = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)


@dataclass(frozen=True)
class SamplingMetrics:
    """The metrics of shapes sampled from a latent model."""

    sample_count: int
    specificity_mm: float
    """The mean distance from a sample to the nearest test shape."""
    specificity_std_mm: float
    diversity_mm: float
    """The mean distance between two samples."""


@dataclass(frozen=True, eq=False)
class MethodScore:
    """One method's errors."""

    name: str
    errors: "dict[str, MeasureErrors]"
    """By measure, a key of MEASURE_LABELS."""
    leakage_status: str = "held out"
    """A key of LEAKAGE_WARNINGS."""
    sampling_metrics: SamplingMetrics | None = None
    missing_labels: tuple[str, ...] = ()
    """Expressions that the method is scored on but does not support."""
    trained_name: str | None = None
    """For a starting point, the name of the model that was trained from it."""
    legend_text: str = ""
    """Replaces `name` in `title`."""

    @property
    def title(self) -> str:
        label_suffix = f" (lacks {', '.join(self.missing_labels)})" if self.missing_labels else ""
        return (
            (self.legend_text or self.name) + LEAKAGE_SUFFIXES[self.leakage_status] + label_suffix
        )


@dataclass(frozen=True, eq=False)
class Comparison:
    task: str
    dataset_name: str
    synthetic: bool
    template: Template
    mean_shape: Points
    """(V, 3) the mean training shape, in mm."""
    pairs: list[ExamplePair]
    """The test pairs, in the order of every per-face array."""
    scores: list[MethodScore]
    training_subject_count: int
    test_diversity_mm: float | None = None
    leaked_scans: "list[ScanMatch]" = field(default_factory=list)
    """Test scans that are excluded because they match a training or validation scan."""
    unscored_labels: tuple[str, ...] = ()
    """The dataset's expressions that the first model does not support."""
    added_methods: frozenset[str] = frozenset()
    """Scores absent when the first method is evaluated alone. They do not affect the cutoff."""
    runs_without_start: tuple[str, ...] = ()
    """The runs whose starting point is neither stored nor recoverable."""
    fold_pair_counts: tuple[int, ...] = ()
    """For a cross-validation, the number of consecutive `pairs` that each fold tested."""

    @property
    def measures(self) -> list[str]:
        """The measures that are available for every method."""
        return [
            name for name in MEASURE_LABELS if all(name in score.errors for score in self.scores)
        ]

    @property
    def labels(self) -> list[str]:
        return [target.label for _, target, _ in self.pairs]

    @property
    def subjects(self) -> list[str]:
        return [target.subject for _, target, _ in self.pairs]


@dataclass(frozen=True)
class MetricOptions:
    """A `measure` or `cutoff` of None is derived from the comparison."""

    measure: str | None = None
    granularity: str = "vertices"
    """`vertices` for a CED of per-vertex errors, or `faces` for one of per-face errors."""
    cutoff: float | None = None

    def __post_init__(self) -> None:
        if self.cutoff is not None and not 0 < self.cutoff < np.inf:
            raise StudioError(f"The cut-off must be finite and above 0, not {self.cutoff:g}.")


@dataclass(frozen=True)
class MethodMetrics:
    """One method's summary metrics, in the unit of the selected measure."""

    mean: float
    std: float
    confidence_interval: tuple[float, float] | None
    """The 95% confidence interval of `mean`."""
    auc: float
    failure_rate: float
    by_region: dict[str, float] = field(default_factory=dict)
    by_label: dict[str, float] = field(default_factory=dict)


def round_up_axis_limit(value: float) -> float:
    """Round `value` up to a power of 10 times one of AXIS_LIMIT_MANTISSAS."""
    decade = 10.0 ** np.floor(np.log10(max(value, 1e-6)))
    mantissa = next(mantissa for mantissa in AXIS_LIMIT_MANTISSAS if mantissa * decade >= value)
    return float(f"{mantissa * decade:.2g}")


class ComparisonSummary:
    """A comparison summarized under `options`: the data of every plot and table.

    `scores`, `errors`, `ceds` and `method_metrics` have one element per method, in one order.
    """

    def __init__(
        self,
        comparison: Comparison,
        options: MetricOptions,
        figure_options: FigureOptions | None = None,
    ) -> None:
        self.comparison = comparison
        self.figure_options = figure_options or FigureOptions()
        self.scores = _apply_legend(comparison.scores, self.figure_options.legend)
        self.granularity = options.granularity
        self.measure = options.measure or _select_default_measure(comparison)
        if self.measure not in comparison.measures:
            raise StudioError(
                f"The measure {self.measure!r} is not available for every method; "
                f"expected one of: {', '.join(comparison.measures)}."
            )
        self.errors = [score.errors[self.measure] for score in self.scores]
        self.ceds = [
            errors.distribution
            if self.granularity == "vertices"
            else ErrorDistribution.from_errors(errors.by_face)
            for errors in self.errors
        ]
        self.cutoff = options.cutoff or self._compute_default_cutoff()
        self.method_metrics = [
            self._compute_method_metrics(errors, ced)
            for errors, ced in zip(self.errors, self.ceds, strict=True)
        ]

    @cached_property
    def differences(self) -> dict[str, tuple[MethodScore, PairedDifference]]:
        """`(reference, reference's error minus the method's)` by name, for all but the first.

        The reference of a starting point is its trained model, and otherwise the first method.
        """
        scores_by_name = {score.name: score for score in self.scores}
        subjects = np.array(self.comparison.subjects)
        differences = {}
        for score in self.scores[1:]:
            reference = scores_by_name[score.trained_name or self.scores[0].name]
            difference = compute_paired_difference(
                reference.errors[self.measure].by_face, score.errors[self.measure].by_face, subjects
            )
            differences[score.name] = (reference, difference)
        return differences

    @property
    def caption(self) -> str:
        comparison = self.comparison
        data_kind = "Synthetic" if comparison.synthetic else "Scanned"
        subject_count = len(set(comparison.subjects))
        exclusions = ""
        if comparison.leaked_scans:
            exclusions = f" ({len(comparison.leaked_scans)} left out for matching a training scan)"
        distance_measure = "surface" if "surface" in comparison.measures else "mm"
        alignment = ALIGNMENT_DESCRIPTIONS.get(
            self.measure, ALIGNMENT_DESCRIPTIONS[distance_measure]
        )
        fitting = "The baselines were fitted to"
        if fold_count := len(comparison.fold_pair_counts):
            fitting = (
                f"{fold_count}-fold cross-validation by subject: each fold's model and baselines "
                "were fitted to at least"
            )
        return (
            f"{data_kind} data ({comparison.dataset_name}): {len(comparison.pairs)} test faces of "
            f"{subject_count} subjects{exclusions}. {alignment}. "
            f"{fitting} {comparison.training_subject_count} other subjects."
        )

    @property
    def warnings(self) -> list[str]:
        comparison = self.comparison
        warnings = [
            f"{score.name}: {LEAKAGE_WARNINGS[score.leakage_status]}"
            for score in self.scores
            if LEAKAGE_WARNINGS[score.leakage_status]
        ]
        warnings += [
            f"{score.name} was not trained on {', '.join(score.missing_labels)}, so for those "
            "pairs it is scored with the expression unchanged."
            for score in self.scores
            if score.missing_labels
        ]
        if comparison.unscored_labels:
            warnings.append(
                f"No method is scored on {', '.join(comparison.unscored_labels)}, which "
                f"{self.scores[0].name}, the first model, was not trained on."
            )
        if comparison.leaked_scans:
            warnings.append(_format_leaked_scans_warning(comparison.leaked_scans))
        warnings += [
            f"{name} does not store its starting point; train it again to score that."
            for name in comparison.runs_without_start
        ]
        if (subject_count := len(set(comparison.subjects))) < MIN_SUBJECT_COUNT:
            advice = "" if comparison.fold_pair_counts else " Cross-validation tests every subject."
            warnings.append(
                f"There are too few subjects to tell the methods apart: {subject_count} tested, "
                f"where at least {MIN_SUBJECT_COUNT} are needed.{advice}"
            )
        return warnings

    def _compute_default_cutoff(self) -> float:
        """Return 1.2 times the lower median of the methods' 99th percentiles, rounded up."""
        percentiles = sorted(
            ced.compute_quantile(0.99)
            for score, ced in zip(self.scores, self.ceds, strict=True)
            if score.name not in self.comparison.added_methods
        )
        return round_up_axis_limit(1.2 * percentiles[(len(percentiles) - 1) // 2])

    def _compute_method_metrics(
        self, errors: "MeasureErrors", ced: ErrorDistribution
    ) -> MethodMetrics:
        comparison = self.comparison
        if self.granularity == "vertices":
            weights = errors.face_counts
            face_errors = errors.face_sums / weights
        else:
            weights = np.ones(len(errors.by_face))
            face_errors = errors.by_face
        subjects = np.array(comparison.subjects)
        labels = np.array(comparison.labels)
        region_sums = np.bincount(comparison.template.regions, errors.vertex_sums, len(REGIONS))
        region_counts = np.bincount(comparison.template.regions, errors.vertex_counts, len(REGIONS))
        return MethodMetrics(
            mean=ced.mean,
            std=ced.std,
            confidence_interval=compute_confidence_interval(face_errors, weights, subjects),
            auc=ced.compute_auc(self.cutoff),
            failure_rate=ced.compute_failure_rate(self.cutoff),
            by_region={
                region: float(region_sums[index] / region_counts[index])
                for index, region in enumerate(REGIONS)
                if region_counts[index]
            },
            by_label={
                label: float(np.average(face_errors, weights=weights * (labels == label)))
                for label in dict.fromkeys(comparison.labels)
            },
        )


def _apply_legend(scores: list[MethodScore], legend: Mapping[str, str]) -> list[MethodScore]:
    """Return `scores` with their `legend_text`. A starting point inherits its model's."""
    names = [score.name for score in scores]
    if unknown_names := [name for name in legend if name not in names]:
        raise StudioError(
            f"The legend names {unknown_names[0]!r}; expected one of: {', '.join(names)}."
        )

    def get_legend_text(score: MethodScore) -> str:
        if score.name not in legend and score.trained_name and score.trained_name in legend:
            return legend[score.trained_name] + score.name.removeprefix(score.trained_name)
        return legend.get(score.name, "")

    return [replace(score, legend_text=get_legend_text(score)) for score in scores]


def _select_default_measure(comparison: Comparison) -> str:
    needs_surface_distance = comparison.task == "enhance" or "mm" not in comparison.measures
    return "3drmse" if needs_surface_distance and "3drmse" in comparison.measures else "mm"


def _format_leaked_scans_warning(matches: "list[ScanMatch]") -> str:
    descriptions = [
        f"{match.entry.name} (matches {match.reference.name}, {match.similarity:.2f})"
        for match in matches[:MAX_LISTED_SCAN_COUNT]
    ]
    if omitted_count := len(matches) - len(descriptions):
        descriptions.append(f"and {omitted_count} more in metrics.json")
    return (
        "Test scans that look like a person in the training data are left out: "
        f"{', '.join(descriptions)}."
    )
