"""pix2pixHD (Wang et al. 2018): a coarse-to-fine generator with two patch discriminators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from core.training.method_spec import MethodSpec, Overrides
from core.training.methods import pix2pix

if TYPE_CHECKING:
    from core.models.architecture import Architecture
    from core.models.network import FaceNetwork
    from core.training.config import TrainingConfig
    from core.training.objective import Objective
    from core.training.schedule import Stage

PRESETS: dict[str, Overrides] = {"compact": {**pix2pix.PRESETS["compact"], "pretrain_rate": 5e-4}}


class Pix2pixHdSpec(MethodSpec):
    name = "pix2pixhd"
    tasks = ("enhance", "expression")
    display_order = 100
    presets = PRESETS

    def get_network_class(self, architecture: Architecture) -> type[FaceNetwork]:
        from core.models.baselines.pix2pix import Pix2pixHd

        return Pix2pixHd

    def create_objective(self, network: Any, settings: TrainingConfig, stage: Stage) -> Objective:
        from core.training.baseline_objectives import Pix2pixHdObjective

        return Pix2pixHdObjective(network, settings)


METHOD = Pix2pixHdSpec()
