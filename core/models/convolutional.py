"""3DFaceGAN as published: Table 1 on position maps."""

from collections.abc import Sequence

from torch import Tensor

from core.models.architecture import Architecture
from core.models.blocks import Decoder, Encoder, Expansion
from core.models.network import FaceNetwork
from core.models.uv_sampling import UvSampler
from core.template.template import Template


class ConvolutionalNetwork(FaceNetwork):
    def __init__(
        self, architecture: Architecture, template: Template, labels: Sequence[str]
    ) -> None:
        super().__init__(architecture, template, labels)
        if architecture.width:
            self.uv_sampler = UvSampler(template, architecture.map_size)
            self.encoder = Encoder(architecture, len(labels))
            self.expansion = Expansion(architecture)
            self.decoder = Decoder(architecture, self.output_limit)
            self.label_axes["encoder.0.weight"] = 1

    def encode(self, normalized_vertices: Tensor, labels: Tensor) -> Tensor:
        return self.encoder(self.uv_sampler.render_image(normalized_vertices, labels))

    def decode(self, codes: Tensor) -> Tensor:
        return self.uv_sampler.sample_vertices(self.decoder(self.expansion(codes)))

    def reset_to_autoencoder(self) -> None:
        """Reset the weights that can be set to an autoencoder's without training. None here."""
