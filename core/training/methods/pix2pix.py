"""pix2pix (Isola et al. 2017): a U-Net with a patch discriminator."""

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
    "compact": {**WITHOUT_LINEAR_PATH, "pretrain_batch": 4, "beta1": 0.5}
}


class Pix2pixSpec(MethodSpec):
    name = "pix2pix"
    tasks = ("enhance", "expression")
    display_order = 90
    presets = PRESETS

    def get_network_class(self, architecture: Architecture) -> type[FaceNetwork]:
        from core.models.baselines.pix2pix import Pix2pix

        return Pix2pix

    def create_objective(self, network: Any, settings: TrainingConfig, stage: Stage) -> Objective:
        from core.training.baseline_objectives import Pix2pixObjective

        return Pix2pixObjective(network, settings)


METHOD = Pix2pixSpec()
