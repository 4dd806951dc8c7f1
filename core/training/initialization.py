"""Create the initial network of a run, from the training data or from a parent model."""

from dataclasses import replace

import torch

from core.datasets.examples import Examples
from core.errors import StudioError
from core.models.architecture import Architecture
from core.models.displacement import DisplacementNetwork
from core.models.network import FaceNetwork
from core.models.protection.face_prior import FacePrior
from core.models.registry import build_network, get_network_class
from core.storage.schemas.model import ARCHITECTURE
from core.training.config import TrainingConfig
from core.training.surface_pairs import SurfacePairs
from core.training.validation import compute_mean_error_mm

MAX_COMPARISON_EXAMPLES = 96
MAX_GATE_EXAMPLES = 32


def create_initial_network(
    settings: TrainingConfig,
    labels: list[str],
    training: Examples,
    validation: Examples,
    parent: FaceNetwork | None,
    face_prior: FacePrior | None = None,
) -> FaceNetwork:
    """Return a network with the weights of `parent`, or fitted to `training` and its PCA basis.

    Pooling the parent's basis with `training` discards what the parent learned beyond PCA, so if
    both are possible, the network with the lower error on `validation` is returned.
    With a `face_prior` the network has that prior's template, and is fitted with protection.
    """
    architecture = settings.architecture
    template = face_prior.template if face_prior else training.shapes.dataset.template

    def build_seeded_network() -> FaceNetwork:
        torch.manual_seed(settings.seed)
        return build_network(architecture, template, labels)

    candidates = []
    if parent is not None and _can_load_parent_weights(architecture, parent):
        network = build_seeded_network()
        network.load_parent_weights(parent, training, protected=face_prior is not None)
        candidates.append(network)
    parent_basis = parent.linear_basis if parent else None
    if parent is None or parent_basis is not None:
        network = build_seeded_network()
        if parent is None or network.linear_basis is not None:
            if face_prior:
                network.initialize_protected(training, face_prior, parent_basis)
            else:
                network.initialize_from_data(training, parent_basis)
            if isinstance(network, DisplacementNetwork):
                examples = training.limit_count(MAX_GATE_EXAMPLES)
                SurfacePairs(network, examples).fit_constant_gates()
            candidates.append(network)
    if not candidates:
        assert parent is not None
        raise StudioError(
            "The parent model's architecture is incompatible with this run: "
            f"{_format_differences(architecture, parent.architecture)}."
        )
    if len(candidates) == 1:
        return candidates[0]
    examples = validation.limit_count(MAX_COMPARISON_EXAMPLES)
    return min(candidates, key=lambda candidate: _compute_error_mm(candidate, examples))


def _compute_error_mm(network: FaceNetwork, examples: Examples) -> float:
    if isinstance(network, DisplacementNetwork):
        return SurfacePairs(network, examples).compute_mean_error_mm()
    return compute_mean_error_mm(network, examples)


def _can_load_parent_weights(architecture: Architecture, parent: FaceNetwork) -> bool:
    is_small = architecture.small_file and parent.architecture.small_file
    parent_architecture = replace(
        parent.architecture, method=architecture.method, small_file=is_small
    )
    if parent.linear_basis is None:
        parent_architecture = replace(parent_architecture, task=architecture.task)
    return parent_architecture == architecture and get_network_class(architecture) is type(parent)


def _format_differences(architecture: Architecture, parent_architecture: Architecture) -> str:
    parent_values = ARCHITECTURE.serialize(parent_architecture)
    return "; ".join(
        f"{name} is {parent_values[name]!r} in the parent and {value!r} in this run"
        for name, value in ARCHITECTURE.serialize(architecture).items()
        if value != parent_values[name]
    )
