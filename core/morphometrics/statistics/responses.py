"""The dependent variables at each vertex, for the cells of a design."""

from dataclasses import dataclass

import numpy as np

from core.mesh.align import create_motion_basis
from core.mesh.mesh import Array, Points
from core.mesh.normals import compute_vertex_normals
from core.morphometrics.statistics.design import Design
from core.morphometrics.statistics.resistant_fit import fit_resistant_motions
from core.morphometrics.statistics.sample import ShapeSample
from core.progress import Progress, ProgressGenerator, scale_progress

RELIEF_WIDTH_MM = 10.0
SCANS_PER_BLOCK = 32
COORDINATE_CHANNELS = slice(0, 3)
HEIGHT_CHANNEL = 3
"""The offset along the normal."""
RELIEF_CHANNEL = 4
"""The height, minus its mean over the surrounding surface."""


@dataclass(frozen=True, eq=False)
class Responses:
    """Offsets from the mean shape. Landmarks without a surface have only COORDINATE_CHANNELS."""

    sample: ShapeSample
    motion_basis: Array
    """(V, 3, K)."""
    motions: Array
    """(N, K) the residual misalignment of each scan, which the surface channels exclude."""
    normals: Points | None = None
    surface_channels: Array | None = None
    """(N, 2, V) height and relief."""

    def load_cells(self, design: Design, vertex_indices: Array) -> tuple[Array, Array]:
        """Return (cells, C, B) means of the scanned values, and the (cells, B) mask of those."""
        sample = self.sample
        coordinates = sample.coordinates.take(vertex_indices, axis=1)
        channel_count = HEIGHT_CHANNEL if self.surface_channels is None else RELIEF_CHANNEL + 1
        values = np.empty((len(coordinates), channel_count, len(vertex_indices)))
        mean = sample.mean_shape[vertex_indices]
        np.subtract(coordinates.transpose(0, 2, 1), mean.T, out=values[:, COORDINATE_CHANNELS])
        if self.surface_channels is not None:
            values[:, HEIGHT_CHANNEL:] = self.surface_channels.take(vertex_indices, axis=2)
        scanned = sample.scanned.take(vertex_indices, axis=1)
        if scanned.all():
            means = design.cell_weights @ values.reshape(len(values), -1)
            return means.reshape(-1, *values.shape[1:]), scanned[: len(means)]
        values *= scanned[:, None]
        counts = design.cell_scans @ scanned
        means = (design.cell_scans @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
        means /= np.maximum(counts, 1)[:, None]
        return means, counts > 0


def compute_responses(sample: ShapeSample, design: Design) -> ProgressGenerator[Responses]:
    basis = create_motion_basis(sample.mean_shape, sample.config.remove_size)
    motions = np.zeros((len(sample.entries), basis.shape[2]))
    if sample.template is None:
        return Responses(sample, basis, motions)
    from core.mesh.smoothing import HeatSmoother

    triangles = sample.template.triangles
    is_analyzed = sample.analyzed_mask
    normals = compute_vertex_normals(
        sample.mean_shape, triangles[is_analyzed[triangles].all(axis=1)]
    )
    is_isolated = ~normals.any(axis=1)
    normals[is_isolated] = compute_vertex_normals(sample.template.vertices, triangles)[is_isolated]
    if design.is_paired:
        fit = fit_resistant_motions(sample, design, basis, normals)
        motions = yield from scale_progress(fit, 0, 0.3)
    motion_heights = np.einsum("vdk,vd->vk", basis, normals)
    smoother = HeatSmoother(sample.template.vertices, triangles, RELIEF_WIDTH_MM)
    full_coverage = smoother(is_analyzed[:, None].astype(float))
    channels = np.empty((len(motions), 2, len(normals)), np.float32)
    for start in range(0, len(motions), SCANS_PER_BLOCK):
        yield Progress("Computing local relief", 0.3 + 0.7 * start / len(motions))
        block = slice(start, start + SCANS_PER_BLOCK)
        scanned = sample.scanned[block].T
        offsets = sample.coordinates[block] - sample.mean_shape
        heights = np.einsum("nvd,vd->vn", offsets, normals) - motion_heights @ motions[block].T
        heights *= scanned
        coverage = np.tile(full_coverage, scanned.shape[1])
        if (has_gaps := ~scanned[is_analyzed].all(axis=0)).any():
            coverage[:, has_gaps] = smoother(scanned[:, has_gaps].astype(float))
        channels[block, 0] = heights.T
        channels[block, 1] = (heights - smoother(heights) / coverage.clip(1e-6)).T
    return Responses(sample, basis, motions, normals, channels)
