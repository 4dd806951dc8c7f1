"""Accumulate one method's errors on the test pairs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.evaluation.ced import ErrorDistribution, ErrorHistogram
from core.evaluation.surface_error import (
    compute_angles_degrees,
    compute_interocular_mm,
    compute_surface_errors,
    select_near_nose,
)
from core.mesh.mesh import Array, Mesh, Points, Scalars
from core.mesh.normals import VertexNormalOperator, compute_lengths
from core.template.template import Template


@dataclass(frozen=True, eq=False)
class MeasureErrors:
    """One method's errors in one measure, on N test faces of V vertices."""

    distribution: ErrorDistribution
    """The distribution of all per-vertex errors."""
    by_face: Scalars
    """(N,) each face's mean error, or for 3DRMSE its root mean square."""
    face_sums: Scalars
    """(N,) each face's sum of errors."""
    face_counts: Scalars
    """(N,) each face's number of evaluated vertices."""
    vertex_sums: Scalars
    """(V,) each vertex's sum of errors."""
    vertex_counts: Scalars
    """(V,) the number of faces in which each vertex was evaluated."""

    def scale_errors(self, factor: float) -> "MeasureErrors":
        return replace(
            self,
            distribution=self.distribution.scale_errors(factor),
            by_face=self.by_face * factor,
            face_sums=self.face_sums * factor,
            vertex_sums=self.vertex_sums * factor,
        )


class _ErrorAccumulator:
    def __init__(self) -> None:
        self._histogram = ErrorHistogram()
        self._face_statistics: list[tuple[float, float, int]] = []
        # These broadcast to (V,) at the first addition.
        self._vertex_sums = np.zeros(1)
        self._vertex_counts = np.zeros(1)

    def add_face(self, errors: Scalars, mask: Array, *, use_rms: bool = False) -> None:
        """`errors` has one element per True element of the (V,) `mask`."""
        self._histogram.add_errors(errors)
        face_error = np.sqrt(np.mean(errors**2)) if use_rms else errors.mean()
        error_sum = float(errors.sum(dtype=float))
        self._face_statistics.append((float(face_error), error_sum, len(errors)))
        vertex_errors = np.zeros(len(mask))
        vertex_errors[mask] = errors
        self._vertex_sums = self._vertex_sums + vertex_errors
        self._vertex_counts = self._vertex_counts + mask

    def summarize_errors(self) -> MeasureErrors:
        face_errors, face_sums, face_counts = np.array(self._face_statistics).T
        return MeasureErrors(
            distribution=self._histogram.compute_distribution(),
            by_face=face_errors,
            face_sums=face_sums,
            face_counts=face_counts,
            vertex_sums=self._vertex_sums,
            vertex_counts=self._vertex_counts,
        )


class Scorer:
    """Accumulates the errors of several methods' predictions, without retaining the meshes.

    Vertex distances require the template's topology. Surface distances are slower, and are
    computed only with `include_surface_errors`. Normalized errors are in `normalization_mm`.
    """

    def __init__(
        self, template: Template, normalization_mm: float, *, include_surface_errors: bool
    ) -> None:
        self._template = template
        self._normalization_mm = normalization_mm
        self._include_surface_errors = include_surface_errors
        self._normal_operator = VertexNormalOperator(template.triangles, len(template.vertices))
        self._accumulators: dict[int, dict[str, _ErrorAccumulator]] = defaultdict(
            lambda: defaultdict(_ErrorAccumulator)
        )
        """By method index, and then by measure."""
        self._target_count = 0

    def add_predictions(self, predictions: Sequence[Mesh], target: Points, scanned: Array) -> None:
        """Add one prediction of `target` per method, in the same order at every call."""
        template = self._template
        self._target_count += 1
        target_rows = _transpose_points(target)
        normals = self._normal_operator.compute_normals(target_rows).T
        for index, prediction in enumerate(predictions):
            accumulators = self._accumulators[index]
            rows = _transpose_points(prediction.vertices)
            if np.array_equal(prediction.triangles, template.triangles):
                distances_mm = compute_lengths((rows - target_rows).T)
                accumulators["mm"].add_face(distances_mm[scanned], scanned)
            if self._include_surface_errors:
                mask = scanned & select_near_nose(target, template)
                errors = compute_surface_errors(
                    target[mask],
                    normals[mask].astype(float),
                    prediction.vertices,
                    prediction.triangles,
                )
                relative_distances = errors.distances_mm / compute_interocular_mm(target, template)
                accumulators["surface"].add_face(errors.distances_mm, mask)
                accumulators["3drmse"].add_face(relative_distances, mask, use_rms=True)
                accumulators["degrees"].add_face(errors.angles_degrees, mask)
            else:
                predicted_normals = self._normal_operator.compute_normals(rows).T
                angles = compute_angles_degrees(predicted_normals, normals)
                accumulators["degrees"].add_face(angles[scanned], scanned)

    def summarize_errors(self, method_index: int) -> dict[str, MeasureErrors]:
        """Return the errors in each measure that was computed for all the method's targets."""
        errors_by_measure = {}
        for measure, accumulator in self._accumulators[method_index].items():
            errors = accumulator.summarize_errors()
            if len(errors.by_face) == self._target_count:
                errors_by_measure[measure] = errors
        if distances := errors_by_measure.get("mm"):
            errors_by_measure["normalised"] = distances.scale_errors(1 / self._normalization_mm)
        return errors_by_measure


def _transpose_points(points: Points) -> Array:
    """Return (3, V) float32 rows, on which numpy is much faster than on (V, 3) `points`."""
    return np.array(points.T, np.float32, order="C")
