"""Regress a sample's shapes on a column, and test the effect."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from core.datasets.columns import Column
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Points, Scalars
from core.morphometrics.statistics.config import SIGNIFICANCE_LEVEL, AnalysisConfig
from core.morphometrics.statistics.design import Design, create_design
from core.morphometrics.statistics.permutation import run_permutation_test
from core.morphometrics.statistics.responses import (
    Responses,
    compute_responses,
)
from core.morphometrics.statistics.sample import ShapeSample, compute_procrustes_distance
from core.progress import Progress, ProgressGenerator, scale_progress


@dataclass(frozen=True, eq=False)
class GroupMean:
    vertices: Points
    """(V, 3) with each subject weighted equally, and not adjusted for covariates."""
    scanned: Array
    """(V,) false where the vertex is extrapolated."""
    subject_count: int


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupAnalysis:
    sample: ShapeSample
    config: AnalysisConfig
    design: Design
    group_means: dict[str, GroupMean]
    """The baseline is first. Empty for a numeric column."""
    effects: dict[str, Points]
    """(V, 3) displacements in mm by label, adjusted for covariates; extrapolated if untested."""
    normals: Points | None
    """(V, 3) of the mean shape; None for landmarks."""
    p_corrected: Scalars
    """(V,) family-wise corrected; NaN where untested."""
    p_value: float
    f_statistic: float
    r_squared: float

    @property
    def column(self) -> Column:
        return self.design.column

    @property
    def effect_label(self) -> str:
        """The label of the largest of `effects`."""
        mask = self.tested_mask
        return max(self.effects, key=lambda label: np.linalg.norm(self.effects[label][mask]))

    @property
    def effect(self) -> Points:
        return self.effects[self.effect_label]

    @property
    def effect_mm(self) -> Scalars:
        return self.compute_effect_mm(self.effect_label)

    @property
    def tested_mask(self) -> Array:
        return np.isfinite(self.p_corrected)

    @property
    def significant_mask(self) -> Array:
        return self.p_corrected <= SIGNIFICANCE_LEVEL

    @property
    def degrees_of_freedom(self) -> tuple[int, int]:
        """Of the effect and of the residual, at a vertex that every scan covers."""
        row_count, parameter_count = self.design.basis.shape
        return len(self.effects), row_count - parameter_count

    @property
    def permutation_count(self) -> int:
        return self.config.permutation_count

    @property
    def scan_count(self) -> int:
        return self.design.scan_count

    @property
    def subject_count(self) -> int:
        return self.design.subject_count

    @property
    def is_paired(self) -> bool:
        return self.design.is_paired

    @property
    def notes(self) -> list[str]:
        return self.sample.notes + self.design.notes

    @property
    def reason(self) -> str:
        reasons = list(self.sample.review_reasons)
        if self.design.compute_min_p_value() > SIGNIFICANCE_LEVEL:
            reasons.append(
                f"{self.subject_count} subjects are too few for any p-value to reach "
                f"{SIGNIFICANCE_LEVEL}"
            )
        return "; ".join(reasons)

    @property
    def status(self) -> str:
        return "review" if self.reason else "ok"

    def compute_effect_mm(self, label: str) -> Scalars:
        """Return (V,) outward components of an effect, or for landmarks its lengths, or NaN."""
        effect = self.effects[label]
        if self.normals is None:
            return np.where(self.tested_mask, np.linalg.norm(effect, axis=1), np.nan)
        return np.where(self.tested_mask, np.einsum("vd,vd->v", effect, self.normals), np.nan)

    def compute_group_distances(self) -> dict[tuple[str, str], float]:
        """Return the Procrustes distance between each pair of group means."""
        sample = self.sample
        mask = self.tested_mask
        point_count = int(sample.analyzed_mask.sum())
        means = {name: mean.vertices for name, mean in self.group_means.items()}
        if self.is_paired and sample.template:  # undo the resistant fit
            means = {
                name: fit_procrustes(points, sample.mean_shape, mask)(points)
                for name, points in means.items()
            }
        return {
            (first, second): compute_procrustes_distance(
                means[first], means[second], mask, point_count, sample.reference_size
            )
            for first, second in combinations(means, 2)
        }

    def describe_result(self) -> str:
        verdict = "significant" if self.p_value <= SIGNIFICANCE_LEVEL else "not significant"
        effect_degrees, residual_degrees = self.degrees_of_freedom
        scope = " within subjects" * self.is_paired
        points = "landmarks" if self.normals is None else "vertices"
        return (
            f"Overall, {self.column.name} explains {self.r_squared:.1%} of the variation in shape"
            f"{scope}, which is {verdict} (F({effect_degrees}, {residual_degrees}) = "
            f"{self.f_statistic:.2f}, p = {self.p_value:.3g}). Locally, "
            f"{self.significant_mask.sum():,} of {self.tested_mask.sum():,} tested {points} are "
            f"significant after family-wise correction (p ≤ {SIGNIFICANCE_LEVEL})."
        )

    def describe_design(self) -> str:
        design = self.design
        kind = "Paired test within" if self.is_paired else "Test between"
        adjustment = f", adjusted for {', '.join(design.covariates)}" if design.covariates else ""
        text = (
            f"{kind} {self.subject_count:,} subjects ({self.scan_count:,} scans){adjustment}, "
            f"with {self.permutation_count:,} Freedman-Lane permutations."
        )
        if self.scan_count > len(design.cell_subjects):
            scope = f" with the same {self.column.name}" * self.is_paired
            text += f" A subject's scans{scope} are averaged."
        return text


def analyze_sample(sample: ShapeSample, config: AnalysisConfig) -> ProgressGenerator[GroupAnalysis]:
    """Test the effect of the column `config.by`. Raise StudioError if it cannot be estimated."""
    yield Progress("Building the model", 0)
    design = create_design(sample.columns, sample.subjects, config)
    responses = yield from scale_progress(compute_responses(sample, design), 0, 0.15)
    permutations = run_permutation_test(responses, design, config.permutation_count, config.seed)
    test = yield from scale_progress(permutations, 0.15, 0.95)
    is_tested = np.isfinite(test.p_corrected)
    extend_field = _create_field_extension(sample, is_tested)
    group_offsets = yield from _compute_group_offsets(responses, design)
    effect_motions = design.compute_effects(responses.motions)
    effects = test.effects - np.einsum("vdk,qk->qvd", responses.motion_basis, effect_motions)
    return GroupAnalysis(
        sample=sample,
        config=config,
        design=design,
        group_means={
            group: GroupMean(sample.mean_shape + extend_field(offsets), is_tested, len(cells))
            for (group, cells), offsets in zip(
                design.group_cells.items(), group_offsets, strict=True
            )
        },
        effects=dict(zip(design.effect_labels, map(extend_field, effects), strict=True)),
        normals=responses.normals,
        p_corrected=test.p_corrected,
        p_value=test.p_value,
        f_statistic=test.f_statistic,
        r_squared=test.r_squared,
    )


def _create_field_extension(sample: ShapeSample, is_tested: Array) -> Callable[[Points], Points]:
    """Return a function that continues a displacement smoothly over the untested vertices."""
    if sample.template is None:
        return np.asarray
    from core.template.field_extension import FieldExtension

    return FieldExtension(sample.mean_shape, sample.template.triangles, is_tested).extend_field


def _compute_group_offsets(responses: Responses, design: Design) -> ProgressGenerator[list[Points]]:
    """Return the (V, 3) offset of each group's mean from the mean shape."""
    sample = responses.sample
    group_offsets = []
    for cells in design.group_cells.values():
        yield Progress("Averaging the groups", 0.95)
        weights = design.cell_weights[cells].sum(axis=0) / len(cells)
        offsets = -sample.mean_shape - responses.motion_basis @ (weights @ responses.motions)
        for index in np.flatnonzero(weights):
            offsets += weights[index] * sample.coordinates[index]
        group_offsets.append(offsets)
    return group_offsets
