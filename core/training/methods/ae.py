"""Ablation of 3DFaceGAN without the adversarial stage."""

from types import MappingProxyType

from core.training.methods.facegan import FaceGanSpec
from core.training.schedule import BOTTLENECK, PRETRAINING


class AutoencoderSpec(FaceGanSpec):
    name = "ae"
    category = "ablation"
    display_order = 10
    stage_kinds = (BOTTLENECK, PRETRAINING)
    # No later stage could turn an autoencoder of the targets into a translation model.
    fixed_settings = MappingProxyType({"pretrain_on_pairs": True})


METHOD = AutoencoderSpec()
