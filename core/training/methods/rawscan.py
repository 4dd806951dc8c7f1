"""The model of Liu, Tran and Liu (ICCV 2019), which learns from unregistered scans."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from core.errors import StudioError
from core.training.method_spec import MethodSpec, Overrides
from core.training.schedule import MIXED, SYNTHETIC, Stage, apply_run_limit, plan_epoch_stage

if TYPE_CHECKING:
    from pathlib import Path

    from core.datasets.examples import Examples
    from core.models.architecture import Architecture
    from core.models.network import FaceNetwork
    from core.models.personal_data import PrivacyStatus
    from core.training.config import TrainingConfig
    from core.training.data_module import DataModule
    from core.training.objective import Objective

MIN_POINTS = 16
MAX_POINTS = 3072
SYNTHETIC_EPOCH_SIZE = 1024
COMPACT_PRESET: Overrides = {
    "latent": 128,
    "expression_latent": 32,
    "width": 24,
    "features": 512,
    "points": 2048,
    "locality": 2.0,
    "hidden": 256,
    "pretrain_batch": 16,
    "pretrain_rate": 2e-3,
    "synthetic_epochs": 260,
    "mixed_epochs": 140,
    "lambda_normal": 2.0,
    "lambda_edge": 0.5,
}
PRESETS: dict[str, Overrides] = {
    "compact": COMPACT_PRESET,
    # The architecture of the authors' release.
    "paper": {
        **COMPACT_PRESET,
        "latent": 512,
        "expression_latent": 512,
        "width": 64,
        "features": 1024,
        "points": MAX_POINTS,
        "locality": 0.0,
        "hidden": 1024,
        "linear_modes": 0,
        "pretrain_batch": 32,
        "pretrain_rate": 1e-4,
        "mixed_rate": 5e-5,
        "synthetic_epochs": 2000,
    },
}


class RawScanSpec(MethodSpec):
    name = "rawscan"
    tasks = ("represent",)
    category = "main"
    display_order = 110
    presets = PRESETS
    starter_name = "rawscan"
    learns_from_raw_scans = True

    def get_network_class(self, architecture: Architecture) -> type[FaceNetwork]:
        from core.models.rawscan import RawScanNetwork

        return RawScanNetwork

    def get_defaults(
        self, preset: str, overrides: Overrides, parent: Architecture | None
    ) -> Overrides:
        if parent:  # it has completed the synthetic stage
            return {**self.presets[preset], "synthetic_epochs": 0}
        return self.presets[preset]

    def check_settings(self, settings: TrainingConfig) -> None:
        minimums = {
            "width": (settings.width, 1),
            "hidden": (settings.hidden, 1),
            "features": (settings.features, 1),
            "expression_latent": (settings.expression_latent, 1),
            "pretrain_batch": (settings.pretrain_batch, 2),
        }
        for name, (value, minimum) in minimums.items():
            if value < minimum:
                raise StudioError(f"rawscan needs {name} of at least {minimum}, not {value}.")
        if not MIN_POINTS <= settings.points <= MAX_POINTS:
            raise StudioError(
                f"points must be from {MIN_POINTS} to {MAX_POINTS}, not {settings.points}."
            )
        if settings.linear_modes == 1:
            raise StudioError("linear_modes must be 0 or at least 2, not 1.")
        if not (settings.synthetic_epochs or settings.mixed_epochs):
            raise StudioError("rawscan needs synthetic_epochs or mixed_epochs above 0; both are 0.")

    def get_default_parent(self, preset: str | None, overrides: Overrides) -> Path | None:
        """The pretrained model is the result of the synthetic stage with the `compact` preset."""
        from core.models.paths import PRETRAINED_RAWSCAN_DIRECTORY
        from core.training.config import resolve_config

        if "synthetic_epochs" in overrides:
            return None
        architecture = resolve_config(preset, overrides).architecture
        starter_architecture = resolve_config("compact", {"method": self.name}).architecture
        return PRETRAINED_RAWSCAN_DIRECTORY if architecture == starter_architecture else None

    def get_from_scratch_overrides(self, preset: str) -> Overrides:
        return {"synthetic_epochs": self.presets[preset]["synthetic_epochs"]}

    def plan_stages(
        self, settings: TrainingConfig, pair_count: int, target_count: int
    ) -> list[Stage]:
        """An epoch of the mixed stage has every raw scan and as many simulated scans."""
        schedule = [
            (SYNTHETIC, SYNTHETIC_EPOCH_SIZE, settings.synthetic_epochs, settings.pretrain_rate),
            (MIXED, 2 * target_count, settings.mixed_epochs, settings.mixed_rate),
        ]
        stages = [
            plan_epoch_stage(
                kind,
                on_pairs=True,
                example_count=max(epoch_size, settings.pretrain_batch),
                epoch_size=epoch_size,
                epoch_count=epoch_count,
                batch_size=settings.pretrain_batch,
                learning_rate=learning_rate,
            )
            for kind, epoch_size, epoch_count, learning_rate in schedule
            if epoch_count
        ]
        return apply_run_limit(stages, settings)

    def create_objective(self, network: Any, settings: TrainingConfig, stage: Stage) -> Objective:
        from core.training.rawscan_objective import CorrespondenceObjective

        return CorrespondenceObjective(network, settings)

    def create_data_module(
        self,
        network: Any,
        settings: TrainingConfig,
        training: Examples,
        validation: Examples,
        privacy: PrivacyStatus,
    ) -> DataModule:
        from core.training.rawscan_data_module import RawScanDataModule

        dataset = training.shapes.dataset
        return RawScanDataModule(
            network, settings, dataset, training.shapes.entries, validation.shapes.entries
        )


METHOD = RawScanSpec()
