"""The interface of a training method. Its defaults describe a baseline with one stage."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from core.training.schedule import TRAINING, Stage, apply_run_limit, plan_epoch_stage

if TYPE_CHECKING:
    from pathlib import Path

    from core.datasets.examples import Examples
    from core.models.architecture import Architecture
    from core.models.network import FaceNetwork
    from core.models.personal_data import PrivacyStatus
    from core.training.config import TrainingConfig
    from core.training.data_module import DataModule
    from core.training.objective import Objective

type Overrides = Mapping[str, Any]
"""Values by setting name. They replace the defaults of `TrainingConfig`."""
type Category = Literal["main", "ablation", "baseline"]

SETTING_FLAGS = ("task", "method", "latent", "minutes", "steps", "seed")
"""The settings that have a command-line flag of the same name."""
WITHOUT_LINEAR_PATH: Overrides = {
    "linear_modes": 0,
    "pretrain_epochs": 60,
    "pretrain_batch": 8,
    "pretrain_rate": 1e-3,
    "pretrain_on_pairs": False,
    "adversarial_epochs": 10,
    "adversarial_batch": 8,
    "adversarial_rate": 1e-4,
}
"""The longer schedule of a network that is not initialized from PCA."""


class MethodSpec(ABC):
    """A method's network, tasks, defaults, stages, objective and data module.

    A subclass needs only `name`, `tasks` and `get_network_class`. It imports torch, and modules
    that need torch, inside its methods: listing methods or loading a model then imports no
    objective and no other method's network.
    """

    name: str
    """The value of `--method`. Runs and models store it."""
    tasks: tuple[str, ...]
    category: Category = "baseline"
    display_order: int = 1000
    presets: Mapping[str, Overrides] = MappingProxyType({"compact": WITHOUT_LINEAR_PATH})
    fixed_settings: Overrides = MappingProxyType({})
    """These take precedence over the user's overrides."""
    starter_name: str = "starter"
    """The pretrained model that `--from starter` selects."""
    supports_protection: bool = False
    """Whether its linear path can be fitted through `core.models.protection`."""
    learns_from_raw_scans: bool = False
    """Whether it trains on unregistered scans. Its models can then register scans."""

    @abstractmethod
    def get_network_class(self, architecture: Architecture) -> type[FaceNetwork]: ...

    def get_defaults(
        self, preset: str, overrides: Overrides, parent: Architecture | None
    ) -> Overrides:
        """Return the values of `preset`, adapted to the `overrides` that will be applied next."""
        return self.presets[preset]

    def check_settings(self, settings: TrainingConfig) -> None:  # noqa: B027
        """Raise StudioError if `settings` violate a constraint of this method."""

    def adapt_settings(
        self, settings: TrainingConfig, overrides: Overrides, training: Examples
    ) -> TrainingConfig:
        """Return `settings` with the values that depend on the `training` examples."""
        return settings

    def get_default_parent(self, preset: str | None, overrides: Overrides) -> Path | None:
        """Return the model to fine-tune if the user names none."""
        return None

    def get_from_scratch_overrides(self, preset: str) -> Overrides:
        """Return the overrides with which `get_default_parent` returns None."""
        return {}

    def plan_stages(
        self, settings: TrainingConfig, pair_count: int, target_count: int
    ) -> list[Stage]:
        """Return the stages for `pair_count` examples with `target_count` distinct targets."""
        stage = plan_epoch_stage(
            TRAINING,
            on_pairs=True,
            example_count=pair_count,
            epoch_size=target_count,
            epoch_count=settings.pretrain_epochs,
            batch_size=min(settings.pretrain_batch, target_count),
            learning_rate=settings.pretrain_rate,
        )
        return apply_run_limit([stage], settings)

    def create_objective(self, network: Any, settings: TrainingConfig, stage: Stage) -> Objective:
        """Return the objective of `stage`. `network` is of the class from `get_network_class`."""
        from core.training.baseline_objectives import ReconstructionObjective

        return ReconstructionObjective(network, settings)

    def create_data_module(
        self,
        network: Any,
        settings: TrainingConfig,
        training: Examples,
        validation: Examples,
        privacy: PrivacyStatus,
    ) -> DataModule:
        from core.training.registered_data_module import RegisteredDataModule

        return RegisteredDataModule(network, settings, training, validation, privacy)
