"""Batches and validation errors for a `DisplacementNetwork`."""

from functools import cached_property

from core.models.displacement import DisplacementNetwork
from core.training.data_module import BatchFactory
from core.training.displacement_augmentation import AugmentedPairs
from core.training.registered_data_module import RegisteredDataModule
from core.training.schedule import Stage
from core.training.surface_pairs import SurfacePairs
from core.training.validation import use_eval_mode


class DisplacementDataModule(RegisteredDataModule):
    network: DisplacementNetwork

    def create_batch_factory(self, stage: Stage) -> BatchFactory:
        return self._augmented_pairs.load_batch

    def compute_validation_error_mm(self, on_pairs: bool) -> float:
        with use_eval_mode(self.network):
            return self._validation_surfaces.compute_mean_error_mm()

    @cached_property
    def _augmented_pairs(self) -> AugmentedPairs:
        return AugmentedPairs(SurfacePairs(self.network, self._training_pairs))

    @cached_property
    def _validation_surfaces(self) -> SurfacePairs:
        examples = self._validation_pairs.limit_count(self.network.max_validation_examples)
        return SurfacePairs(self.network, examples)
