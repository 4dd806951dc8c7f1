"""The interface through which models, reference baselines and external results are evaluated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from core.datasets.dataset import Dataset
from core.datasets.examples import ExamplePair, get_evaluation_pairs
from core.datasets.label_synonyms import get_canonical_label
from core.mesh.mesh import Array, Mesh
from core.models.model import LatentModel, Model

Predictor = Callable[[Array, Sequence[ExamplePair]], Sequence[Mesh]]
"""Maps (B, V, 3) aligned source shapes and their B pairs to B meshes in the same frame."""


@dataclass(frozen=True, eq=False)
class EvaluatedMethod:
    name: str
    predict: Predictor
    leakage_status: str = "held out"
    """The result of `check_test_leakage`."""
    latent_model: LatentModel | None = None
    """The model to sample for specificity and diversity, if the method has one."""
    labels: Sequence[str] | None = None
    """The supported expressions; None means all."""


def select_evaluation_pairs(
    dataset: Dataset, split_name: str, task: str, labels: Sequence[str]
) -> list[ExamplePair]:
    """For the expression task, keep only pairs with a neutral source (section 4.6), if any."""
    pairs = get_evaluation_pairs(dataset, split_name, task, labels)
    if task != "expression":
        return pairs
    return [pair for pair in pairs if get_canonical_label(pair[0].label) == "neutral"] or pairs


def create_model_method(
    name: str, model: Model, leakage_status: str = "held out"
) -> EvaluatedMethod:
    alignment_target = model.create_alignment_target()

    def predict_meshes(sources: Array, pairs: Sequence[ExamplePair]) -> list[Mesh]:
        transforms = [alignment_target.fit_transform(source) for source in sources]
        aligned_sources = np.stack(
            [transform(source) for transform, source in zip(transforms, sources, strict=True)]
        )
        labels = [label for *_, label in pairs]
        predictions = model.predict_batch(aligned_sources, labels)
        return [
            Mesh(transform.invert()(prediction), model.template.triangles)
            for transform, prediction in zip(transforms, predictions, strict=True)
        ]

    latent_model = model if isinstance(model, LatentModel) else None
    return EvaluatedMethod(name, predict_meshes, leakage_status, latent_model, model.labels)
