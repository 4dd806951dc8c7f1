"""CoMA (Ranjan et al. 2018): a mesh autoencoder with Chebyshev convolutions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from core.training.method_spec import WITHOUT_LINEAR_PATH, MethodSpec, Overrides

if TYPE_CHECKING:
    from core.models.architecture import Architecture
    from core.models.network import FaceNetwork

PRESETS: dict[str, Overrides] = {"compact": {**WITHOUT_LINEAR_PATH, "pretrain_batch": 2}}


class ComaSpec(MethodSpec):
    name = "coma"
    tasks: tuple[str, ...] = ("represent", "enhance", "expression")
    display_order = 60
    presets = PRESETS

    def get_network_class(self, architecture: Architecture) -> type[FaceNetwork]:
        from core.models.baselines.coma import Coma

        return Coma


METHOD = ComaSpec()
