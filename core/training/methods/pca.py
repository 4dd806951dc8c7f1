"""Principal component analysis: the linear path of `ridge`, as an autoencoder."""

from __future__ import annotations

from typing import TYPE_CHECKING

from core.training.method_spec import Overrides
from core.training.methods import facegan, ridge

if TYPE_CHECKING:
    from core.datasets.examples import Examples
    from core.training.config import TrainingConfig

PRESETS: dict[str, Overrides] = {"compact": {**ridge.PRESETS["compact"], **facegan.SURFACE_METRIC}}


class PcaSpec(ridge.RidgeSpec):
    name = "pca"
    tasks = ("represent",)
    display_order = 40
    presets = PRESETS

    def adapt_settings(
        self, settings: TrainingConfig, overrides: Overrides, training: Examples
    ) -> TrainingConfig:
        """Unless `latent` is overridden, retain PCA_VARIANCE_FRACTION of the variance."""
        from core.models.pca import count_components_for_variance
        from core.training.config import PCA_VARIANCE_FRACTION

        if "latent" in overrides:
            return settings
        return settings.apply_overrides(
            {"latent": count_components_for_variance(training.shapes, PCA_VARIANCE_FRACTION)}
        )


METHOD = PcaSpec()
