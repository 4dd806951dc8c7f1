"""A sample of corresponding shapes after Procrustes alignment, with its principal components."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from core.datasets.columns import Column
from core.datasets.dataset import Entry
from core.errors import StudioError
from core.mesh.mesh import Array, Points
from core.morphometrics.statistics.config import SampleConfig
from core.morphometrics.statistics.pca import PrincipalComponents, compute_principal_components
from core.morphometrics.statistics.procrustes import (
    PROGRESS_INTERVAL,
    compute_centroid_size,
    superimpose_shapes,
)
from core.morphometrics.statistics.symmetry import Mirror, create_mirror
from core.progress import Progress, ProgressGenerator, scale_progress
from core.template.template import Template

MIN_COVERAGE = 0.75
"""A vertex is analysed if at least this fraction of the scans covers it."""
MIN_SHAPE_COUNT = 3
MIN_POINT_COUNT = 3
INTERPOLATION_WIDTH_MM = 4.0


@dataclass(frozen=True, eq=False, kw_only=True)
class SampleMetadata:
    name: str
    config: SampleConfig
    template: Template | None
    """None for landmarks without a surface."""
    entries: list[Entry]
    """One per shape."""
    columns: dict[str, Column]
    source_directory: Path | None = None
    is_simulated: bool = False
    has_known_unit: bool = True
    is_planar: bool = False
    """True for 2D landmarks, whose z is 0."""
    notes: list[str] = field(default_factory=list)
    """Sentences that say what was left out."""
    review_reasons: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.entries]

    @property
    def subjects(self) -> list[str]:
        return [entry.subject for entry in self.entries]

    @property
    def paths(self) -> list[Path | None]:
        """Each scan's file, if it has one."""
        directory = self.source_directory
        return [directory / entry.file if directory else None for entry in self.entries]


@dataclass(frozen=True, eq=False, kw_only=True)
class ShapeSample(SampleMetadata):
    coordinates: Array
    """(N, V, 3) aligned, in mm. The asymmetric component is added to the symmetric mean.

    Gaps among the analysed vertices are interpolated, for the means and the PCA only.
    """
    scanned: Array
    """(N, V) true where a scan covers an analysed vertex. No other is tested or exported."""
    mean_shape: Points
    centroid_sizes: Array
    """(N,) over the analysed vertices; NaN for a scan whose size is not comparable."""
    procrustes_distances: Array
    """(N,) from the mean, in units of `reference_size`."""
    reference_size: float
    """The mean centroid size of `coordinates`."""
    pca: PrincipalComponents

    @property
    def analyzed_mask(self) -> Array:
        return np.asarray(self.scanned.any(axis=0))

    def describe_alignment(self) -> str:
        size = "with size removed" if self.config.remove_size else "with size kept"
        component = self.config.component
        suffix = "" if component == "total" else f", {component} component only"
        return f"Generalised Procrustes alignment {size}{suffix}."


def create_sample(
    metadata: SampleMetadata, shapes: Array, scanned: Array, has_size: Array | None = None
) -> ProgressGenerator[ShapeSample]:
    """Align finite (N, V, 3) `shapes`, and restrict their (N, V) `scanned` mask, both in place.

    `has_size` (N,) is false for shapes whose scale is arbitrary.
    """
    config = metadata.config
    mirror = None if config.component == "total" else create_mirror(metadata.template)
    _restrict_to_analyzed_points(scanned, mirror, metadata.names)
    is_analyzed = scanned.any(axis=0)
    if metadata.template:
        initial_mean = metadata.template.vertices
    else:
        initial_mean = shapes[scanned.sum(axis=1).argmax()]
        initial_mean = initial_mean - initial_mean[is_analyzed].mean(axis=0)
    alignment = superimpose_shapes(shapes, scanned, initial_mean, config.remove_size, mirror)
    fit = yield from scale_progress(alignment, 0, 0.4)
    sizes = np.where(True if has_size is None else has_size, fit.centroid_sizes, np.nan)
    reference_size = float(
        fit.centroid_sizes.mean() if np.isnan(sizes).all() else np.nanmean(sizes)
    )
    factor = 1.0
    if config.remove_size:
        factor = reference_size / compute_centroid_size(initial_mean[is_analyzed])
    for index, transform in enumerate(fit.transforms):
        if index % PROGRESS_INTERVAL == 0:
            yield Progress("Aligning the shapes", 0.4)
        # A rotation in space can turn a planar shape over.
        if metadata.is_planar and transform.rotation[2, 2] < 0:
            raise StudioError(
                f"{metadata.names[index]} is a mirror image of other specimens; reflect it."
            )
        shapes[index] = factor * transform(shapes[index])
    if mirror:
        yield from _extract_component(shapes, scanned, mirror, config.component)
    yield from scale_progress(_interpolate_gaps(shapes, scanned, metadata.template), 0.5, 0.8)
    mean = shapes.mean(axis=0, dtype=float)
    decomposition = compute_principal_components(shapes, is_analyzed, mean)
    pca = yield from scale_progress(decomposition, 0.8, 1)
    distances = [
        compute_procrustes_distance(shape, mean, mask, int(is_analyzed.sum()), reference_size)
        for shape, mask in zip(shapes, scanned, strict=True)
    ]
    size_column = Column(
        "centroid_size", tuple(None if np.isnan(size) else float(size) for size in sizes)
    )
    metadata = replace(metadata, columns=metadata.columns | {size_column.name: size_column})
    return ShapeSample(
        **vars(metadata),
        coordinates=shapes,
        scanned=scanned,
        mean_shape=mean,
        centroid_sizes=sizes,
        procrustes_distances=np.array(distances),
        reference_size=reference_size,
        pca=pca,
    )


def compute_procrustes_distance(
    first: Points, second: Points, mask: Array, point_count: int, size: float
) -> float:
    """Return the distance of aligned shapes over `size`, extrapolated from `mask` to all points."""
    offsets = (first - second).compress(mask, axis=0)
    return float(np.linalg.norm(offsets) * np.sqrt(point_count / len(offsets)) / size)


def _restrict_to_analyzed_points(
    scanned: Array, mirror: Mirror | None, names: Sequence[str]
) -> None:
    if mirror:
        for mask in scanned:
            mask[:] = mirror.get_bilateral_mask(mask)
    scanned &= scanned.mean(axis=0) >= MIN_COVERAGE
    point_counts = scanned.sum(axis=1)
    if point_counts.min() < MIN_POINT_COUNT:
        raise StudioError(
            f"{names[int(point_counts.argmin())]} has {point_counts.min()} of the points that "
            f"{MIN_COVERAGE:.0%} of the scans cover; expected at least {MIN_POINT_COUNT}. "
            "Exclude the least complete scans."
        )


def _extract_component(
    shapes: Array, scanned: Array, mirror: Mirror, component: str
) -> ProgressGenerator[None]:
    mean = _compute_mean(shapes, scanned)
    symmetric_mean = (mean + mirror.reflect_points(mean)) / 2
    for index, shape in enumerate(shapes):
        if index % PROGRESS_INTERVAL == 0:
            yield Progress("Separating the symmetric component", 0.45)
        symmetric = (shape + mirror.reflect_points(shape)) / 2
        result = symmetric if component == "symmetric" else shape - symmetric + symmetric_mean
        shape[mirror.has_counterpart] = result[mirror.has_counterpart]


def _interpolate_gaps(
    shapes: Array, scanned: Array, template: Template | None
) -> ProgressGenerator[None]:
    """Fill each shape's gaps with the mean, plus on a surface its own offset around the gap.

    Otherwise a mean face would have a dent wherever one scan has a hole.
    """
    is_analyzed = scanned.any(axis=0)
    incomplete_indices = np.flatnonzero(scanned.sum(axis=1) < is_analyzed.sum())
    if not len(incomplete_indices):
        return
    from core.mesh.smoothing import HeatSmoother

    mean = _compute_mean(shapes, scanned)
    smoother = template and HeatSmoother(
        template.vertices, template.triangles, INTERPOLATION_WIDTH_MM
    )
    for index in incomplete_indices:
        yield Progress("Interpolating gaps", index / len(shapes))
        estimate = mean
        if smoother:
            estimate = mean + smoother.smooth_weighted(shapes[index] - mean, scanned[index], 1e-6)
        is_gap = is_analyzed & ~scanned[index]
        shapes[index, is_gap] = estimate[is_gap]


def _compute_mean(shapes: Array, scanned: Array) -> Points:
    """Return the mean of the scanned points. A vertex with none gets that of all, for display."""
    is_unanalyzed = ~scanned.any(axis=0)
    total = np.zeros(shapes.shape[1:])
    for shape, mask in zip(shapes, scanned, strict=True):
        total += shape * (mask | is_unanalyzed)[:, None]
    return total / np.where(is_unanalyzed, len(shapes), scanned.sum(axis=0))[:, None]
