"""Ridge regression between PCA coefficients: 3DFaceGAN's linear path alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from core.training.method_spec import MethodSpec, Overrides
from core.training.methods import facegan

if TYPE_CHECKING:
    from core.models.architecture import Architecture
    from core.models.network import FaceNetwork
    from core.training.config import TrainingConfig
    from core.training.schedule import Stage

PRESETS: dict[str, Overrides] = {"compact": {"width": 0, "hidden": 0}}


class RidgeSpec(MethodSpec):
    name = "ridge"
    tasks: tuple[str, ...] = ("enhance", "expression")
    display_order = 50
    presets = PRESETS

    def get_network_class(self, architecture: Architecture) -> type[FaceNetwork]:
        return facegan.METHOD.get_network_class(architecture)

    def plan_stages(
        self, settings: TrainingConfig, pair_count: int, target_count: int
    ) -> list[Stage]:
        """Return no stages: initialization fits the network in closed form."""
        return []


METHOD = RidgeSpec()
