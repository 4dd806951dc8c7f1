"""Simple baselines that a model must outperform: PCA, ridge regression, the mean shape and more."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from core.datasets.aligned_faces import MAX_SAMPLE_SHAPE_COUNT, compute_mean_shape
from core.datasets.dataset import Dataset
from core.datasets.examples import ExamplePair, Examples
from core.errors import StudioError
from core.evaluation.predictors import EvaluatedMethod, create_model_method, select_evaluation_pairs
from core.mesh.mesh import Array, Mesh
from core.mesh.normals import compute_vertex_normals
from core.mesh.smoothing import HeatSmoother
from core.models.architecture import Architecture
from core.models.model import Gaussian, LatentModel, Model
from core.models.pca import count_components_for_variance
from core.template.position_map import BoundingCube
from core.training.config import PCA_VARIANCE_FRACTION, resolve_config
from core.training.initialization import create_initial_network
from core.training.methods.facegan import SURFACE_METRIC

SMOOTHING_WIDTHS_MM = (0.5, 1, 1.5, 2, 3)
MAX_SMOOTHING_PAIR_COUNT = 24
"""The number of training pairs on which the smoothing width is selected."""


class ReferenceBaselines:
    """Fits the reference baselines of `task` to the training split only."""

    def __init__(self, dataset: Dataset, task: str, labels: list[str]) -> None:
        self.dataset = dataset
        self.task = task
        self.labels = labels
        pairs = select_evaluation_pairs(dataset, "train", task, labels)
        if len(pairs) < 2:
            raise StudioError(
                f"{dataset.directory} has too few training pairs for the task {task}: "
                f"{len(pairs)}, expected at least 2."
            )
        targets_by_key = {target.key: target for _, target, _ in pairs}
        self.mean_shape = compute_mean_shape(dataset, list(targets_by_key.values()))
        self._examples = Examples.from_pairs(dataset, pairs, labels, self.mean_shape)

    @cached_property
    def normalization_mm(self) -> float:
        """The unit of normalized errors: half the side of the training shapes' bounding cube."""
        subset = self._examples.limit_count(256)
        targets, _ = subset.shapes.load_batch(subset.targets)
        return BoundingCube.from_points(targets.reshape(-1, 3)).half_extent_mm

    def list_pca_variants(self, architectures: Sequence[Architecture]) -> list[tuple[int, float]]:
        """Return the distinct `(component_count, tangential_weight)` of `architectures`, sorted.

        N training shapes have at most N - 1 components.
        """
        max_count = len(self._examples) - 1
        variants = {
            (min(architecture.code_size, max_count), architecture.tangential_weight)
            for architecture in architectures
        }
        return sorted(variants)

    def list_factories(
        self, architectures: Sequence[Architecture]
    ) -> list[Callable[[], EvaluatedMethod]]:
        """Return one factory per baseline, so that the caller can report progress between fits.

        Each of the models' `architectures` gets a PCA with its code size and its metric.
        """
        if self.task == "represent":
            variants = self.list_pca_variants(architectures)
            sizes = [size for size, _ in variants]
            pca_factories = [
                partial(self.fit_pca, size, weight, names_metric=sizes.count(size) > 1)
                for size, weight in variants
            ]
            return [*pca_factories, self.create_mean_shape_baseline]
        smoothing_factories = [self.fit_smoothing] if self.task == "enhance" else []
        return [
            self.fit_ridge,
            self.fit_mean_offset,
            *smoothing_factories,
            self.create_identity_baseline,
            self.create_mean_shape_baseline,
        ]

    def create_mean_shape_baseline(self) -> EvaluatedMethod:
        return self._create_method("Mean face", lambda _source, _label: self.mean_shape)

    def create_identity_baseline(self) -> EvaluatedMethod:
        return self._create_method("Unchanged input", lambda source, _label: source)

    def fit_mean_offset(self) -> EvaluatedMethod:
        """Return the baseline that adds each label's mean source-to-target displacement."""
        subset = self._examples.limit_count(MAX_SAMPLE_SHAPE_COUNT)
        offsets: dict[str | None, Array] = {}
        for label_index, label in enumerate(self.labels or [""]):
            label_mask = subset.labels[:, label_index] if label else np.ones(len(subset))
            displacement_sum = np.zeros(self.mean_shape.shape)
            for indices in zip(
                subset.sources[label_mask > 0], subset.targets[label_mask > 0], strict=True
            ):
                (source, target), _ = subset.shapes.load_batch(indices)
                displacement_sum += target - source
            offsets[label or None] = displacement_sum / max(label_mask.sum(), 1)
        return self._create_method("Mean offset", lambda source, label: source + offsets[label])

    def fit_smoothing(self) -> EvaluatedMethod:
        """Return heat smoothing, at the width with the least point-to-plane training error."""
        subset = self._examples.limit_count(MAX_SMOOTHING_PAIR_COUNT)
        triangles = self.dataset.template.triangles
        sources, _ = subset.shapes.load_batch(subset.sources)
        targets, scanned = subset.shapes.load_batch(subset.targets)
        normals = np.stack([compute_vertex_normals(target, triangles) for target in targets])

        def compute_error_mm(smoother: HeatSmoother) -> float:
            predictions = np.stack([smoother(source) for source in sources])
            residuals_mm = np.sum((predictions - targets) * normals, axis=2)
            return float(np.abs(residuals_mm[scanned]).mean())

        smoothers = (
            HeatSmoother(self.mean_shape.astype(float), triangles, width_mm)
            for width_mm in SMOOTHING_WIDTHS_MM
        )
        best_smoother = min(smoothers, key=compute_error_mm)
        return self._create_method("Smoothed input", lambda source, _label: best_smoother(source))

    def fit_ridge(self) -> EvaluatedMethod:
        examples = self._examples.add_mirror_images() if self.task == "enhance" else self._examples
        config = resolve_config(None, {"task": self.task, "method": "ridge"})
        network = create_initial_network(config, self.labels, examples, examples, None)
        return create_model_method("Ridge regression", Model(network, []))

    def fit_pca(
        self,
        latent_size: int | None = None,
        tangential_weight: float = SURFACE_METRIC["tangential_weight"],
        *,
        names_metric: bool = False,
    ) -> EvaluatedMethod:
        """A `latent_size` of None selects enough components to explain 98% of the variance."""
        component_count = latent_size or count_components_for_variance(
            self._examples.shapes, PCA_VARIANCE_FRACTION
        )
        sizes = {"latent": component_count, "linear_modes": component_count}
        config = resolve_config(
            None, {"method": "pca", "tangential_weight": tangential_weight} | sizes
        )
        network = create_initial_network(config, [], self._examples, self._examples, None)
        assert network.linear_basis is not None
        is_nonzero = network.linear_basis.modes.flatten(1).any(dim=1).numpy()
        rank = int(is_nonzero.sum())
        # The training codes are whitened, so their Gaussian needs no pass over the shapes.
        shape_count = min(len(self._examples), MAX_SAMPLE_SHAPE_COUNT)
        stds = is_nonzero * (shape_count / (shape_count - 1)) ** 0.5
        gaussian = Gaussian(np.zeros(component_count), np.diag(stds))
        name = f"PCA {rank}" if latent_size else f"PCA 98% ({rank})"
        if names_metric:
            name += f", tangential weight {tangential_weight:g}"
        return create_model_method(name, LatentModel(network, [], gaussian, {}))

    def _create_method(
        self, name: str, predict_shape: Callable[[Array, str | None], Array]
    ) -> EvaluatedMethod:
        def predict_meshes(sources: Array, pairs: Sequence[ExamplePair]) -> list[Mesh]:
            triangles = self.dataset.template.triangles
            return [
                Mesh(predict_shape(source, label), triangles)
                for source, (_, _, label) in zip(sources, pairs, strict=True)
            ]

        return EvaluatedMethod(name, predict_meshes)
