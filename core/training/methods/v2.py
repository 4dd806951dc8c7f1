"""Ablation of 3DFaceGAN without pre-training."""

from __future__ import annotations

from typing import TYPE_CHECKING

from core.training.method_spec import Overrides
from core.training.methods.facegan import FaceGanSpec
from core.training.schedule import ADVERSARIAL

if TYPE_CHECKING:
    from core.models.architecture import Architecture


class WithoutPretrainingSpec(FaceGanSpec):
    name = "v2"
    category = "ablation"
    display_order = 20
    stage_kinds = (ADVERSARIAL,)
    freezes_decoder = False

    def get_defaults(
        self, preset: str, overrides: Overrides, parent: Architecture | None
    ) -> Overrides:
        """In `compact`, the single stage takes the pre-training rate and both stages' epochs."""
        from core.training.config import TrainingConfig

        defaults = super().get_defaults(preset, overrides, parent)
        if preset != "compact":
            return defaults
        settings = TrainingConfig(task="enhance").apply_overrides(defaults)
        return {
            **defaults,
            "adversarial_rate": settings.pretrain_rate,
            "adversarial_epochs": settings.pretrain_epochs + settings.adversarial_epochs,
        }


METHOD = WithoutPretrainingSpec()
