"""Point cloud batches: simulated scans with ground truth, and a dataset's raw scans without it."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from core.datasets.aligned_faces import subsample_indices
from core.datasets.dataset import Dataset, Entry
from core.datasets.point_clouds import POINT_COUNT, load_point_cloud
from core.mesh.mesh import Array, Points
from core.mesh.normals import normalize_vectors
from core.models.model import Gaussian
from core.models.rawscan import RawScanNetwork
from core.synthetic.simulated_points import sample_subject, simulate_point_cloud
from core.training.chamfer import compute_cloud_distances
from core.training.config import TrainingConfig
from core.training.data_module import BatchFactory, BatchSpec
from core.training.rawscan_objective import PointBatch
from core.training.schedule import MIXED, Stage
from core.training.validation import fit_gaussians, use_eval_mode

SAMPLED_TRIANGLE_COUNT = 600
"""The number of template triangles on which one step evaluates the loss."""
SIMULATION_POOL_SIZE = 512
SIMULATION_REUSE_COUNT = 6
"""Simulation costs more than a step, so each scan is drawn about this often from a sliding pool."""
POINT_CLOUD_CACHE_SIZE = 2048
MAX_VALIDATION_SCANS = 64
MAX_ENCODED_SCANS = 2048
JITTER_RADIANS = 0.035
JITTER_MM = 1.5
LOG_SCALE_STD = 0.03
WARP_MM = 0.7
WARP_LENGTH_MM = 30.0
_MIRROR_SIGNS = np.array([-1, 1, 1] * 3, np.float32)
"""Negates x in up to three concatenated 3D vectors."""


@dataclass(frozen=True, eq=False)
class _SimulatedScan:
    points: Array
    """(N, 6) positions in mm and normals."""
    ground_truth: Array
    """(C, 9) coarse head vertices in mm: in the scan's frame, aligned, and aligned and neutral."""


class RawScanDataModule:
    def __init__(
        self,
        network: RawScanNetwork,
        settings: TrainingConfig,
        dataset: Dataset,
        training: list[Entry],
        validation: list[Entry],
    ) -> None:
        self.network = network
        self.settings = settings
        self.training = training
        self.validation = validation
        self.stages = settings.method_spec.plan_stages(settings, len(training), len(training))
        entries_by_key = {entry.key: entry for entry in (*training, *validation)}
        self._get_point_cloud = lru_cache(POINT_CLOUD_CACHE_SIZE)(
            lambda key: load_point_cloud(dataset, entries_by_key[key])
        )
        self._get_simulated_scan = lru_cache(2 * SIMULATION_POOL_SIZE)(self._simulate_scan)
        self._subdivision = network.template.subdivision.astype(np.float32)
        # "neutral" is also the default label, so it is reliable only if other labels occur.
        has_labels = any(entry.label != "neutral" for entry in training)
        self._neutral_entries_by_subject = {
            entry.subject: entry for entry in training if has_labels and entry.label == "neutral"
        }

    def create_batch_factory(self, stage: Stage) -> BatchFactory:
        return partial(self._create_batch, stage)

    def compute_validation_error_mm(self, on_pairs: bool) -> float:
        entries = _subsample_entries(self.validation, MAX_VALIDATION_SCANS)
        return float(np.mean([self._compute_scan_error_mm(entry) for entry in entries]))

    def run_timing_pass(self) -> int:
        self._compute_scan_error_mm(self.training[0])
        return 4  # the time estimate counts one validated scan as 4 examples

    def fit_code_distributions(self, max_count: int | None) -> tuple[Gaussian, dict[str, Gaussian]]:
        network = self.network
        entries = _subsample_entries(self.training, max_count or MAX_ENCODED_SCANS)
        batches = (
            self._to_tensor(self._get_point_cloud(entry.key)[None, : network.input_point_count])
            for entry in entries
        )
        with use_eval_mode(network):
            codes = torch.cat([network.encode_points(points).codes for points in batches])
        return fit_gaussians(codes.cpu().numpy(), entries)

    def _compute_scan_error_mm(self, entry: Entry) -> float:
        """Return the area-weighted mean distance from the predicted vertices to the scan."""
        points = self._get_point_cloud(entry.key)
        with use_eval_mode(self.network):
            vertices = self.network.predict_vertices(points)
        distances, is_covered = compute_cloud_distances(vertices, points)
        weights = self.network.template.areas * is_covered + 1e-9
        return float(np.average(distances, weights=weights))

    def _create_batch(self, stage: Stage, batch_spec: BatchSpec) -> PointBatch:
        """Indices below the stage's number of raw scans select one; the others are simulated."""
        raw_scan_count = len(self.training) if stage.kind == MIXED else 0
        order = np.argsort(batch_spec.indices < raw_scan_count, kind="stable")  # simulated first
        point_count = self.network.architecture.points
        pool_start = batch_spec.step * stage.batch_size // SIMULATION_REUSE_COUNT
        template = self.network.template
        step_rng = np.random.default_rng(batch_spec.step)
        triangle_indices = step_rng.integers(len(template.triangles), size=SAMPLED_TRIANGLE_COUNT)
        corner_indices = template.triangles[triangle_indices].ravel()
        assert template.mirror_indices is not None
        subdivision = self._subdivision[corner_indices]
        mirrored_subdivision = self._subdivision[template.mirror_indices[corner_indices]]

        input_points = []
        ground_truths = []
        point_clouds = []
        neutral_flags = []
        paired_indices = []
        paired_points = []
        for index, noise in zip(batch_spec.indices[order], batch_spec.noise[order], strict=True):
            rng = np.random.default_rng(noise[:2].view(np.uint32))
            is_mirrored = rng.random() < 0.5
            jitter = _PoseJitter(rng)
            if index >= raw_scan_count:
                scan_index = pool_start + int(rng.integers(SIMULATION_POOL_SIZE))
                scan = self._get_simulated_scan(scan_index)
                points = scan.points[rng.permutation(len(scan.points))[:point_count]]
                if is_mirrored:
                    points = points * _MIRROR_SIGNS[:6]
                    ground_truth = mirrored_subdivision @ scan.ground_truth * _MIRROR_SIGNS
                else:
                    ground_truth = subdivision @ scan.ground_truth
                ground_truth = ground_truth.reshape(-1, 3, 3).swapaxes(0, 1)
                ground_truth[0] = jitter.transform_positions(ground_truth[0])
                ground_truths.append(ground_truth)
                input_points.append(jitter(points))
                continue
            entry = self.training[index]
            augmentation = _ShapeAugmentation(rng, is_mirrored=is_mirrored)
            point_cloud = jitter(augmentation(self._get_point_cloud(entry.key)))
            point_clouds.append(point_cloud)
            input_points.append(point_cloud[rng.permutation(POINT_COUNT)[:point_count]])
            is_neutral = bool(self._neutral_entries_by_subject) and entry.label == "neutral"
            neutral_flags.append(is_neutral)
            neutral_entry = self._neutral_entries_by_subject.get(entry.subject)
            if neutral_entry and not is_neutral:
                neutral_cloud = self._get_point_cloud(neutral_entry.key)
                neutral_points = neutral_cloud[rng.permutation(POINT_COUNT)[:point_count]]
                paired_indices.append(len(point_clouds) - 1)
                paired_points.append(augmentation(neutral_points))
        ground_truth_shape = (len(ground_truths), 3, len(corner_indices), 3)
        return PointBatch(
            points=self._to_tensor(np.stack(input_points + paired_points)),
            sample_weights=self._to_tensor(batch_spec.sample_weights[order]),
            ground_truth=self._to_tensor(np.reshape(ground_truths, ground_truth_shape)),
            point_clouds=point_clouds,
            neutral_mask=self._to_tensor(np.array(neutral_flags)),
            paired_indices=paired_indices,
            corner_indices=corner_indices,
        )

    def _simulate_scan(self, scan_index: int) -> _SimulatedScan:
        rng = np.random.default_rng([self.settings.seed, scan_index])
        subject = sample_subject(rng)
        point_count = 3 * self.network.architecture.points // 2
        points, transform = simulate_point_cloud(subject.posed, point_count, rng)
        heads = (transform(subject.posed), subject.posed, subject.neutral)
        return _SimulatedScan(points, np.hstack(heads, dtype=np.float32))

    def _to_tensor(self, values: Array) -> torch.Tensor:
        return torch.from_numpy(values).to(self.network.mean)


def _subsample_entries(entries: list[Entry], max_count: int) -> list[Entry]:
    return [entries[index] for index in subsample_indices(len(entries), max_count)]


class _PoseJitter:
    """A random rigid transform of (N, 6) points that models the error of a coarse alignment."""

    def __init__(self, rng: np.random.Generator) -> None:
        std_scale = rng.uniform(0, 1.5)
        rotation = Rotation.from_rotvec(rng.normal(0, std_scale * JITTER_RADIANS, 3))
        self.rotation = rotation.as_matrix().astype(np.float32)
        self.translation = rng.normal(0, std_scale * JITTER_MM, 3).astype(np.float32)

    def transform_positions(self, positions: Points) -> Points:
        return positions @ self.rotation + self.translation

    def __call__(self, points: Array) -> Array:
        return np.hstack([self.transform_positions(points[:, :3]), points[:, 3:] @ self.rotation])


class _ShapeAugmentation:
    """A random per-axis scaling and sinusoidal warp of (N, 6) points, which varies the identity."""

    def __init__(self, rng: np.random.Generator, *, is_mirrored: bool) -> None:
        self.scales = np.exp(rng.normal(0, LOG_SCALE_STD, 3)).astype(np.float32)
        if is_mirrored:
            self.scales *= _MIRROR_SIGNS[:3]
        wave_vectors, amplitudes, phases = rng.standard_normal((3, 3, 6), np.float32)
        self.wave_vectors = wave_vectors / WARP_LENGTH_MM
        self.amplitudes = amplitudes.T * (WARP_MM / 3**0.5)
        self.phases = 4 * phases[0]

    def __call__(self, points: Array) -> Array:
        positions = points[:, :3] * self.scales
        normals = points[:, 3:] / self.scales
        angles = positions @ self.wave_vectors + self.phases
        warped_positions = positions + np.sin(angles) @ self.amplitudes
        # First-order change of the normals under the warp.
        normal_offsets = (np.cos(angles) * (normals @ self.amplitudes.T)) @ self.wave_vectors.T
        return np.hstack([warped_positions, normalize_vectors(normals - normal_offsets)])
