"""Score methods on the test pairs of one dataset and task."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from core.datasets.dataset import Dataset
from core.datasets.examples import Examples
from core.datasets.label_synonyms import match_label
from core.datasets.same_person import ScanMatch, find_leaked_scans
from core.errors import StudioError
from core.evaluation.comparison import Comparison, MethodScore, SamplingMetrics
from core.evaluation.predictors import EvaluatedMethod, select_evaluation_pairs
from core.evaluation.reference_baselines import ReferenceBaselines
from core.evaluation.scores import Scorer
from core.evaluation.specificity import NearestShapeSearch, compute_mean_distances
from core.evaluation.surface_error import compute_surface_errors
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Points, Scalars
from core.mesh.normals import compute_vertex_normals
from core.mesh.spatial_query import MeshQuery
from core.models.model import LatentModel
from core.models.paths import TASK_DESCRIPTIONS
from core.progress import Progress, ProgressGenerator, finish, scale_progress

PREDICTION_BATCH_SIZE = 16
SAMPLE_BATCH_SIZE = 32
MAX_REFERENCE_SHAPE_COUNT = 2048
"""The number of test shapes that specificity searches."""
DIVERSITY_PAIR_COUNT = 400


@dataclass(frozen=True, eq=False)
class PairPredictions:
    """One test pair's target and several methods' predictions, in one frame, in mm."""

    target: Points
    scanned: Array
    shapes: list[Points]
    """(V, 3) per method. For another topology, the prediction's closest points to the target."""
    errors_mm: list[Scalars]
    """(V,) per method."""


class Evaluator:
    """Holds the test pairs of `task`, without leaked scans, and the reference baselines."""

    def __init__(
        self,
        dataset: Dataset,
        task: str,
        labels: list[str],
        *,
        include_surface_errors: bool = False,
        leaked_scans: list[ScanMatch] | None = None,
    ) -> None:
        """`leaked_scans` is the result of `find_leaked_scans`; None computes it here."""
        self.dataset = dataset
        self.task = task
        self._include_surface_errors = include_surface_errors or task == "enhance"
        pairs = select_evaluation_pairs(dataset, "test", task, labels)
        if not pairs:
            raise StudioError(
                f"{dataset.directory} has no test faces on which to {TASK_DESCRIPTIONS[task]}."
            )
        if leaked_scans is None:
            leaked_scans = finish(find_leaked_scans(dataset))
        test_keys = {entry.key for pair in pairs for entry in pair[:2]}
        self.leaked_scans = [match for match in leaked_scans if match.entry.key in test_keys]
        leaked_keys = {match.entry.key for match in self.leaked_scans}
        self.pairs = [pair for pair in pairs if not leaked_keys & {pair[0].key, pair[1].key}]
        if not self.pairs:
            match = self.leaked_scans[0]
            raise StudioError(
                f"Every test face in {dataset.directory} matches a person in its training data: "
                f"{match.entry.name} matches {match.reference.name}, for example. Prepare a new "
                "dataset, in which each person belongs to one split."
            )
        self.baselines = ReferenceBaselines(dataset, task, labels)
        self._examples = Examples.from_pairs(dataset, self.pairs, labels, self.baselines.mean_shape)
        self._shape_search: NearestShapeSearch | None = None

    def predict_pair(
        self,
        methods: Sequence[EvaluatedMethod],
        pair_index: int,
        method_indices: Sequence[int],
        use_surface_distance: bool,
    ) -> PairPredictions:
        """Return the selected methods' predictions and errors for `pairs[pair_index]`."""
        indices = [self._examples.sources[pair_index], self._examples.targets[pair_index]]
        (source, target), (_, scanned) = self._examples.shapes.load_batch(indices)
        triangles = self.dataset.template.triangles
        shapes = []
        errors_mm = []
        for method_index in method_indices:
            (prediction,) = methods[method_index].predict(source[None], [self.pairs[pair_index]])
            if np.array_equal(prediction.triangles, triangles):
                shape = prediction.vertices
            else:
                shape = (
                    MeshQuery(prediction.vertices, prediction.triangles)
                    .find_closest_points(target)
                    .points
                )
            distances_mm = np.linalg.norm(shape - target, axis=1)
            if use_surface_distance:
                normals = compute_vertex_normals(target, triangles)[scanned]
                distances_mm[scanned] = compute_surface_errors(
                    target[scanned], normals, prediction.vertices, prediction.triangles
                ).distances_mm
            shapes.append(shape)
            errors_mm.append(distances_mm)
        return PairPredictions(target, scanned, shapes, errors_mm)

    def score_methods(
        self, methods: Sequence[EvaluatedMethod], sample_count: int = 0
    ) -> ProgressGenerator[list[MethodScore]]:
        """If `sample_count` > 0, also compute each latent model's specificity and diversity."""
        latent_models = {
            index: method.latent_model
            for index, method in enumerate(methods)
            if method.latent_model and sample_count
        }
        fractions = [1.0]
        if latent_models:
            fractions = np.linspace(0.4, 1, len(latent_models) + 1).tolist()
        scores = yield from scale_progress(self._score_predictions(methods), 0, fractions[0])
        for (index, model), bounds in zip(latent_models.items(), pairwise(fractions), strict=True):
            sampling = self._compute_sampling_metrics(methods[index].name, model, sample_count)
            sampling_metrics = yield from scale_progress(sampling, *bounds)
            scores[index] = replace(scores[index], sampling_metrics=sampling_metrics)
        return scores

    def score_method(
        self, method: EvaluatedMethod, sample_count: int = 0
    ) -> ProgressGenerator[MethodScore]:
        return (yield from self.score_methods([method], sample_count))[0]

    def _score_predictions(
        self, methods: Sequence[EvaluatedMethod]
    ) -> ProgressGenerator[list[MethodScore]]:
        """Load each batch once for all `methods`."""
        examples = self._examples
        scorer = Scorer(
            self.dataset.template,
            self.baselines.normalization_mm,
            include_surface_errors=self._include_surface_errors,
        )
        for start in range(0, len(examples), PREDICTION_BATCH_SIZE):
            batch = slice(start, start + PREDICTION_BATCH_SIZE)
            targets, scanned_masks = examples.shapes.load_batch(examples.targets[batch])
            sources = targets
            if self.task != "represent":
                sources, _ = examples.shapes.load_batch(examples.sources[batch])
            predictions_by_method = []
            for method in methods:
                yield Progress("Scoring the methods", start / len(examples))
                predictions = method.predict(sources, self.pairs[batch])
                if not all(np.isfinite(mesh.vertices).all() for mesh in predictions):
                    raise StudioError(
                        f"{method.name} predicted NaN or infinite vertices; expected finite ones."
                    )
                predictions_by_method.append(predictions)
            for index, meshes in enumerate(zip(*predictions_by_method, strict=True)):
                yield Progress("Scoring the methods", (start + index) / len(examples))
                scorer.add_predictions(meshes, targets[index], scanned_masks[index])
        return [
            MethodScore(
                method.name,
                scorer.summarize_errors(index),
                method.leakage_status,
                missing_labels=self._find_missing_labels(method),
            )
            for index, method in enumerate(methods)
        ]

    def build_comparison(self, scores: list[MethodScore]) -> Comparison:
        dataset = self.dataset
        test_diversity_mm = None
        if any(score.sampling_metrics for score in scores) and len(self.pairs) > 1:
            test_diversity_mm = self._compute_test_diversity_mm()
        return Comparison(
            task=self.task,
            dataset_name=dataset.directory.resolve().name,
            synthetic=dataset.preprocessing is None,
            template=dataset.template,
            mean_shape=self.baselines.mean_shape,
            pairs=self.pairs,
            scores=scores,
            training_subject_count=len(
                {entry.subject for entry in dataset.get_split_entries("train")}
            ),
            test_diversity_mm=test_diversity_mm,
            leaked_scans=self.leaked_scans,
        )

    def _find_missing_labels(self, method: EvaluatedMethod) -> tuple[str, ...]:
        if method.labels is None:
            return ()
        requested_labels = dict.fromkeys(label for *_, label in self.pairs if label)
        return tuple(label for label in requested_labels if not match_label(label, method.labels))

    def _compute_test_diversity_mm(self) -> float:
        """Return the mean vertex distance between random pairs of distinct test shapes."""
        rng = np.random.default_rng(0)
        first_indices, second_indices = rng.choice(
            self._examples.targets, (2, DIVERSITY_PAIR_COUNT)
        )
        distances_mm = []
        for first_index, second_index in zip(first_indices, second_indices, strict=True):
            if first_index != second_index:
                shapes, _ = self._examples.shapes.load_batch((first_index, second_index))
                distances_mm.append(compute_mean_distances(shapes[:1], shapes[1:]))
        return float(np.mean(distances_mm))

    def _compute_sampling_metrics(
        self, name: str, model: LatentModel, sample_count: int
    ) -> ProgressGenerator[SamplingMetrics]:
        template = self.dataset.template
        rng = np.random.default_rng(0)
        if self._shape_search is None:
            subset = self._examples.limit_count(MAX_REFERENCE_SHAPE_COUNT)
            targets, scanned = subset.shapes.load_batch(subset.targets)
            self._shape_search = NearestShapeSearch(targets, scanned, template)
        transform = fit_procrustes(model.mean, self.baselines.mean_shape, template.areas)
        rotation = transform.rotation.T.astype(np.float32)
        translation = transform.translation.astype(np.float32)
        nearest_distances_mm = []
        pair_distances_mm = []
        batch_count = math.ceil(sample_count / SAMPLE_BATCH_SIZE)
        for indices in np.array_split(np.arange(sample_count), batch_count):
            yield Progress(f"Drawing faces from {name}", indices[0] / sample_count)
            codes = np.stack([model.sample_code(rng) for _ in indices])
            shapes = model.decode_batch(codes) @ rotation + translation
            nearest_distances_mm += list(self._shape_search.compute_distances(shapes))
            pair_distances_mm += list(compute_mean_distances(shapes[:-1:2], shapes[1::2]))
        return SamplingMetrics(
            sample_count=sample_count,
            specificity_mm=float(np.mean(nearest_distances_mm)),
            specificity_std_mm=float(np.std(nearest_distances_mm)),
            diversity_mm=float(np.mean(pair_distances_mm)),
        )


@dataclass(frozen=True, eq=False)
class EvaluationResult:
    comparison: Comparison
    predict_pair: Callable[[int, Sequence[int], bool], PairPredictions]
    """Takes `(pair_index, method_indices, use_surface_distance)`, with indices of `comparison`."""
