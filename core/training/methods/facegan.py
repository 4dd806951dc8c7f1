"""3DFaceGAN (Moschoglou et al. 2020): autoencoder pre-training, then adversarial training."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from core.errors import StudioError
from core.training.method_spec import WITHOUT_LINEAR_PATH, Category, MethodSpec, Overrides
from core.training.schedule import (
    ADVERSARIAL,
    BOTTLENECK,
    PRETRAINING,
    Stage,
    StageKind,
    apply_run_limit,
    plan_epoch_stage,
)

if TYPE_CHECKING:
    from core.datasets.examples import Examples
    from core.models.architecture import Architecture
    from core.models.network import FaceNetwork
    from core.models.personal_data import PrivacyStatus
    from core.training.config import TrainingConfig
    from core.training.data_module import DataModule
    from core.training.objective import Objective

BOTTLENECK_TIME_FRACTION = 0.4
"""The bottleneck stage's fraction of the setting `minutes`."""
BOTTLENECK_STEP_RATIO = 10
"""The bottleneck stage's maximum step count, as a multiple of the setting `steps`."""
PRESETS: dict[str, Overrides] = {
    "compact": {},
    # Table 1 and section 4.3.
    "paper": {
        "width": 128,
        "map_size": 256,
        "levels": 5,
        "linear_modes": 0,
        "pretrain_epochs": 300,
        "pretrain_rate": 5e-5,
        "pretrain_on_pairs": False,
        "adversarial_epochs": 300,
        "adversarial_rate": 5e-5,
        "decay": 0.05,
        "beta1": 0.5,
    },
}
SURFACE_METRIC: Overrides = {"tangential_weight": 0.25}
DISPLACEMENT_DEFAULTS: Overrides = {
    **SURFACE_METRIC,
    "displacement": True,
    "width": 16,
    "map_size": 128,
    "pretrain_epochs": 6,
    "pretrain_batch": 4,
    "pretrain_rate": 2e-3,
    "adversarial_epochs": 0,
    "adversarial_batch": 4,
    "adversarial_rate": 1e-4,
    "beta2": 0.99,
    "lambda_normal": 3.0,
}


class FaceGanSpec(MethodSpec):
    name = "3dfacegan"
    tasks = ("represent", "enhance", "expression")
    category: Category = "main"
    display_order = 0
    presets = PRESETS
    supports_protection = True
    stage_kinds: tuple[StageKind, ...] = (BOTTLENECK, PRETRAINING, ADVERSARIAL)
    freezes_decoder = True
    """Whether the adversarial stage freezes both decoders (section 3.2)."""

    def get_network_class(self, architecture: Architecture) -> type[FaceNetwork]:
        from core.models.compact import CompactNetwork
        from core.models.convolutional import ConvolutionalNetwork

        if architecture.displacement:
            from core.models.displacement import DisplacementNetwork

            return DisplacementNetwork
        return CompactNetwork if architecture.linear_modes else ConvolutionalNetwork

    def get_defaults(
        self, preset: str, overrides: Overrides, parent: Architecture | None
    ) -> Overrides:
        if preset != "compact":
            return self.presets[preset]
        if overrides.get("linear_modes") == 0:
            return WITHOUT_LINEAR_PATH
        task = overrides.get("task", "represent")
        if overrides.get("displacement", task == "enhance" and overrides.get("width") != 0):
            return DISPLACEMENT_DEFAULTS
        return SURFACE_METRIC if task == "represent" else self.presets[preset]

    def check_settings(self, settings: TrainingConfig) -> None:
        if not (settings.adversarial_epochs or PRETRAINING in self.stage_kinds):
            raise StudioError(f"{self.name} requires adversarial_epochs above 0.")
        if not settings.displacement:
            return
        if settings.task == "represent":
            raise StudioError("displacement = true requires the task enhance or expression.")
        if not (settings.width and settings.linear_modes and settings.pretrain_on_pairs):
            raise StudioError(
                "displacement = true requires width and linear_modes above 0, and "
                "pretrain_on_pairs = true."
            )

    def plan_stages(
        self, settings: TrainingConfig, pair_count: int, target_count: int
    ) -> list[Stage]:
        pretraining = plan_epoch_stage(
            PRETRAINING,
            on_pairs=settings.pretrain_on_pairs or settings.task == "represent",
            example_count=pair_count if settings.pretrain_on_pairs else target_count,
            epoch_size=target_count,
            epoch_count=settings.pretrain_epochs,
            batch_size=min(settings.pretrain_batch, target_count),
            learning_rate=settings.pretrain_rate,
        )
        adversarial = plan_epoch_stage(
            ADVERSARIAL,
            on_pairs=True,
            example_count=pair_count,
            epoch_size=target_count,
            epoch_count=settings.adversarial_epochs,
            batch_size=min(settings.adversarial_batch, target_count),
            learning_rate=settings.adversarial_rate,
        )
        stages = [
            stage
            for stage in (pretraining, adversarial)
            if stage.kind in self.stage_kinds and stage.step_count
        ]
        has_perceptrons = settings.linear_modes and settings.hidden and not settings.displacement
        has_bottleneck = has_perceptrons and settings.bottleneck_steps
        if BOTTLENECK in self.stage_kinds and has_bottleneck and pretraining.on_pairs:
            bottleneck = _plan_bottleneck_stage(settings, pair_count)
            return [bottleneck, *apply_run_limit(stages, settings, bottleneck.duration_seconds)]
        return apply_run_limit(stages, settings)

    def create_objective(self, network: Any, settings: TrainingConfig, stage: Stage) -> Objective:
        from core.training.displacement_objective import (
            AdversarialDisplacementObjective,
            DisplacementObjective,
        )
        from core.training.objective import AdversarialObjective, BottleneckObjective, Objective

        if settings.displacement:
            if stage.kind == ADVERSARIAL:
                return AdversarialDisplacementObjective(network, settings)
            return DisplacementObjective(network, settings)
        if stage.kind == BOTTLENECK:
            return BottleneckObjective(network, settings)
        if stage.kind == ADVERSARIAL:
            return AdversarialObjective(network, settings, freeze_decoder=self.freezes_decoder)
        return Objective(network, settings)

    def create_data_module(
        self,
        network: Any,
        settings: TrainingConfig,
        training: Examples,
        validation: Examples,
        privacy: PrivacyStatus,
    ) -> DataModule:
        from core.training.displacement_data_module import DisplacementDataModule

        if settings.displacement:
            return DisplacementDataModule(network, settings, training, validation, privacy)
        return super().create_data_module(network, settings, training, validation, privacy)


def _plan_bottleneck_stage(settings: TrainingConfig, pair_count: int) -> Stage:
    step_count = settings.bottleneck_steps
    if settings.steps:
        step_count = min(step_count, BOTTLENECK_STEP_RATIO * settings.steps)
    return Stage(
        BOTTLENECK,
        on_pairs=True,
        example_count=pair_count,
        batch_size=min(settings.bottleneck_batch, pair_count),
        learning_rate=settings.bottleneck_rate,
        step_count=step_count,
        duration_seconds=60 * settings.minutes * BOTTLENECK_TIME_FRACTION,
    )


METHOD = FaceGanSpec()
