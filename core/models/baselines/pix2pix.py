"""pix2pix (Isola et al. 2017) and pix2pixHD (Wang et al. 2018), on position maps.

Both omit their normalisation layers, which would discard the magnitude of a face's offsets.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from core.models.architecture import Architecture
from core.models.blocks import ResidualBlock, create_convolution, zero_parameters
from core.models.network import FaceNetwork
from core.models.uv_sampling import UvSampler
from core.template.template import Template

RESIDUAL_BLOCK_COUNT = 3


def _create_down_block(input_channels: int, output_channels: int) -> nn.Sequential:
    return nn.Sequential(
        create_convolution(input_channels, output_channels, 4, stride=2), nn.LeakyReLU(0.2)
    )


def _create_up_block(input_channels: int, output_channels: int) -> nn.ConvTranspose2d:
    return nn.ConvTranspose2d(input_channels, output_channels, 4, stride=2, padding=1)


def _create_residual_blocks(width: int) -> list[nn.Module]:
    blocks = [
        ResidualBlock(create_convolution(width, width), nn.ReLU(), create_convolution(width, width))
        for _ in range(RESIDUAL_BLOCK_COUNT)
    ]
    zero_parameters(*(block[-1] for block in blocks))
    return list(blocks)


class ImageTranslationNetwork(FaceNetwork):
    def __init__(
        self, architecture: Architecture, template: Template, labels: Sequence[str]
    ) -> None:
        super().__init__(architecture, template, labels)
        self.uv_sampler = UvSampler(template, architecture.map_size)

    def translate_image(self, image: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, normalized_vertices: Tensor, labels: Tensor) -> Tensor:
        image = self.translate_image(self.uv_sampler.render_image(normalized_vertices, labels))
        return self.uv_sampler.sample_vertices(
            self.output_limit * torch.tanh(image / self.output_limit)
        )


class Pix2pix(ImageTranslationNetwork):
    """A U-Net."""

    def __init__(
        self, architecture: Architecture, template: Template, labels: Sequence[str]
    ) -> None:
        super().__init__(architecture, template, labels)
        channel_counts = [
            2 * architecture.width * min(8, 2**level) for level in range(architecture.levels)
        ]
        self.down_blocks = nn.ModuleList(
            _create_down_block(input_channels, output_channels)
            for input_channels, output_channels in pairwise([3 + len(labels), *channel_counts])
        )
        self.up_blocks = nn.ModuleList(
            _create_up_block(input_channels * (1 if index == 0 else 2), output_channels)
            for index, (input_channels, output_channels) in enumerate(
                pairwise([*channel_counts[::-1], 3])
            )
        )
        self.label_axes["down_blocks.0.0.weight"] = 1

    def translate_image(self, image: Tensor) -> Tensor:
        skips = []
        for down_block in self.down_blocks:
            image = down_block(image)
            skips.append(image)
        image = self.up_blocks[0](skips.pop())
        for up_block in self.up_blocks[1:]:
            image = up_block(torch.cat([image.relu(), skips.pop()], dim=1))
        return image


class Pix2pixHd(ImageTranslationNetwork):
    """A global generator at half the size, inside a local enhancer."""

    def __init__(
        self, architecture: Architecture, template: Template, labels: Sequence[str]
    ) -> None:
        super().__init__(architecture, template, labels)
        width = architecture.width
        input_channels = 3 + len(labels)
        self.global_generator = nn.Sequential(
            create_convolution(input_channels, 2 * width, 7),
            nn.ReLU(),
            _create_down_block(2 * width, 4 * width),
            _create_down_block(4 * width, 8 * width),
            *_create_residual_blocks(8 * width),
            _create_up_block(8 * width, 4 * width),
            nn.ReLU(),
            _create_up_block(4 * width, 2 * width),
            nn.ReLU(),
        )
        self.enhancer_front = nn.Sequential(
            create_convolution(input_channels, width, 7),
            nn.ReLU(),
            _create_down_block(width, 2 * width),
        )
        self.enhancer_back = nn.Sequential(
            *_create_residual_blocks(2 * width),
            _create_up_block(2 * width, width),
            nn.ReLU(),
            create_convolution(width, 3, 7),
        )
        self.coarse_output = create_convolution(2 * width, 3, 7)
        zero_parameters(self.enhancer_back[-1], self.coarse_output)
        self.growth_level = nn.Parameter(torch.zeros(()), requires_grad=False)
        """0 while the global generator is trained alone, and then 1."""
        self.label_axes |= {"global_generator.0.weight": 1, "enhancer_front.0.weight": 1}

    def translate_image(self, image: Tensor) -> Tensor:
        features = self.global_generator(functional.avg_pool2d(image, 2))
        coarse_image = functional.interpolate(
            self.coarse_output(features), scale_factor=2, mode="bilinear"
        )
        if not self.growth_level:
            return coarse_image
        return coarse_image + self.enhancer_back(self.enhancer_front(image) + features)


class PatchDiscriminator(nn.Sequential):
    """Scores each patch of a source and a result, concatenated along the channels.

    `forward` returns every layer's output, with the scores last.
    """

    def __init__(self, input_channels: int, width: int) -> None:
        unstrided_block = nn.Sequential(create_convolution(4 * width, 4 * width), nn.LeakyReLU(0.2))
        super().__init__(
            _create_down_block(input_channels, width),
            _create_down_block(width, 2 * width),
            _create_down_block(2 * width, 4 * width),
            unstrided_block,
            create_convolution(4 * width, 1),
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        outputs = [image]
        for layer in self:
            outputs.append(layer(outputs[-1]))
        return outputs[1:]
