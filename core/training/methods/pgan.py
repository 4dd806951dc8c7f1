"""Progressive growing of GANs (Karras et al. 2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from core.training.method_spec import WITHOUT_LINEAR_PATH, MethodSpec, Overrides

if TYPE_CHECKING:
    from core.models.architecture import Architecture
    from core.models.network import FaceNetwork
    from core.training.config import TrainingConfig
    from core.training.objective import Objective
    from core.training.schedule import Stage

PRESETS: dict[str, Overrides] = {
    "compact": {
        **WITHOUT_LINEAR_PATH,
        "map_size": 32,
        "levels": 3,
        "pretrain_batch": 16,
        "pretrain_rate": 6e-3,
        "beta1": 0.0,
        "beta2": 0.99,
    }
}


class PganSpec(MethodSpec):
    name = "pgan"
    tasks = ("represent",)
    display_order = 80
    presets = PRESETS

    def get_network_class(self, architecture: Architecture) -> type[FaceNetwork]:
        from core.models.baselines.pgan import Pgan

        return Pgan

    def create_objective(self, network: Any, settings: TrainingConfig, stage: Stage) -> Objective:
        from core.training.baseline_objectives import ProgressiveGanObjective

        return ProgressiveGanObjective(network, settings)


METHOD = PganSpec()
