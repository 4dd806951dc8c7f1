"""Batches and validation errors for a dataset of registered shapes."""

from functools import cached_property
from typing import cast

from core.datasets.examples import Examples
from core.models.compact import CompactNetwork
from core.models.model import Gaussian
from core.models.network import FaceNetwork
from core.models.personal_data import PrivacyStatus
from core.models.protection.gaussians import fit_protected_gaussians
from core.models.protection.groups import sample_entries
from core.training.batch_loader import Batch, BatchLoader, BottleneckBatchLoader
from core.training.config import TrainingConfig
from core.training.data_module import BatchFactory, BatchSpec
from core.training.schedule import BOTTLENECK, Stage
from core.training.validation import (
    compute_mean_error_mm,
    encode_sources,
    fit_code_gaussians,
    iterate_predictions,
)


class RegisteredDataModule:
    def __init__(
        self,
        network: FaceNetwork,
        settings: TrainingConfig,
        training: Examples,
        validation: Examples,
        privacy: PrivacyStatus,
    ) -> None:
        self.network = network
        self._privacy = privacy
        self._training_pairs = training
        self._training_targets = training.get_autoencoder_examples()
        self._validation_pairs = validation
        self._validation_targets = validation.get_autoencoder_examples()
        target_count = len(self._training_targets)
        stages = settings.method_spec.plan_stages(settings, len(training), target_count)
        self.stages = [] if privacy.is_linear_only else stages

    def create_batch_factory(self, stage: Stage) -> BatchFactory:
        examples = self._training_pairs if stage.on_pairs else self._training_targets
        loader = self._batch_loader
        if stage.kind == BOTTLENECK:
            loader = BottleneckBatchLoader(cast("CompactNetwork", self.network), loader)

        def create_batch(batch_spec: BatchSpec) -> Batch:
            return loader.load_batch(
                examples.select_indices(batch_spec.indices),
                batch_spec.sample_weights,
                batch_spec.noise,
                batch_spec.stage_fraction,
            )

        return create_batch

    def compute_validation_error_mm(self, on_pairs: bool) -> float:
        examples = self._validation_pairs if on_pairs else self._validation_targets
        subset = examples.limit_count(self.network.max_validation_examples)
        return compute_mean_error_mm(self.network, subset)

    def run_timing_pass(self) -> int:
        batch, _ = next(iterate_predictions(self.network, self._training_pairs.limit_count(8)))
        return len(batch)

    def fit_code_distributions(self, max_count: int | None) -> tuple[Gaussian, dict[str, Gaussian]]:
        examples = self._training_pairs
        if not self._privacy.is_protected:
            return fit_code_gaussians(
                self.network, examples.limit_count(max_count or len(examples))
            )
        basis = self.network.linear_basis
        assert basis is not None
        # Use the same sample as the model's mean. Otherwise the difference of the two means would
        # reveal the subjects that are in only one sample.
        examples = examples.select_indices(sample_entries(examples.shapes.entries))
        codes = encode_sources(self.network, examples)
        entries = [examples.shapes.entries[index] for index in examples.sources]
        mode_norms = basis.squares.sqrt().cpu().numpy()
        return fit_protected_gaussians(codes, entries, mode_norms[: codes.shape[1]])

    @cached_property
    def _batch_loader(self) -> BatchLoader:
        return BatchLoader(self.network, self._training_pairs.shapes)
