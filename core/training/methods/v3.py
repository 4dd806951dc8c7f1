"""Ablation of 3DFaceGAN whose adversarial stage freezes no weights."""

from core.training.methods.facegan import FaceGanSpec


class UnfrozenDecoderSpec(FaceGanSpec):
    name = "v3"
    category = "ablation"
    display_order = 30
    freezes_decoder = False


METHOD = UnfrozenDecoderSpec()
