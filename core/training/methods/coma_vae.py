"""CoMA as a variational autoencoder."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from core.training.methods.coma import ComaSpec

if TYPE_CHECKING:
    from core.models.architecture import Architecture
    from core.models.network import FaceNetwork
    from core.training.config import TrainingConfig
    from core.training.objective import Objective
    from core.training.schedule import Stage


class VariationalComaSpec(ComaSpec):
    name = "coma-vae"
    tasks = ("represent",)
    display_order = 70

    def get_network_class(self, architecture: Architecture) -> type[FaceNetwork]:
        from core.models.baselines.coma import VariationalComa

        return VariationalComa

    def create_objective(self, network: Any, settings: TrainingConfig, stage: Stage) -> Objective:
        from core.training.baseline_objectives import VariationalObjective

        return VariationalObjective(network, settings)


METHOD = VariationalComaSpec()
