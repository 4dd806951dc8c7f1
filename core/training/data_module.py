"""The interface through which the training loop gets batches and validation errors."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from core.mesh.mesh import Array
from core.models.model import Gaussian
from core.training.schedule import Stage


class BatchSpec(NamedTuple):
    """One microbatch of one rank. It fully determines the batch, so a resumed run is exact."""

    indices: Array
    """(B,) indices into the stage's examples."""
    sample_weights: Array
    noise: Array
    step: int
    stage_fraction: float


BatchFactory = Callable[[BatchSpec], Any]
"""Creates the input of the stage's objective."""


class DataModule(Protocol):
    stages: list[Stage]

    def create_batch_factory(self, stage: Stage) -> BatchFactory: ...

    def compute_validation_error_mm(self, on_pairs: bool) -> float:
        """Return the network's mean error; as an autoencoder of the targets unless `on_pairs`."""

    def run_timing_pass(self) -> int:
        """Run a forward pass for the caller to time, and return its number of examples."""

    def fit_code_distributions(self, max_count: int | None) -> tuple[Gaussian, dict[str, Gaussian]]:
        """Fit Gaussians, overall and by label, to the codes of up to `max_count` examples."""
