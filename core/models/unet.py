"""A U-Net (Ronneberger et al. 2015) of residual blocks, conditioned on the whole image."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

MAX_WIDTH_FACTOR = 4


class PreactivationBlock(nn.Module):
    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channel_count, channel_count, 3, padding=1)
        self.second = nn.Conv2d(channel_count, channel_count, 3, padding=1)

    def forward(self, image: Tensor, gains: Tensor | float = 1.0) -> Tensor:
        return image + self.second(functional.silu(self.first(functional.silu(image)) * gains))


class UNet(nn.Module):
    """Maps (B, width, S, S) to the same shape, and to a (B, context_size) context vector.

    The context summarizes the encoder's features, such as the noise level, over the whole image.
    It scales the channels of each decoder block.
    """

    def __init__(self, width: int, level_count: int) -> None:
        super().__init__()
        widths = [width * min(level + 1, MAX_WIDTH_FACTOR) for level in range(level_count + 1)]
        self.context_size = widths[-1]
        self.encoder_blocks = nn.ModuleList(map(PreactivationBlock, widths))
        self.downsamplers = nn.ModuleList(
            nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths)
        )
        self.context = nn.Sequential(nn.Linear(sum(widths), self.context_size), nn.SiLU())
        self.upsamplers = nn.ModuleList(
            nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths)
        )
        self.decoder_gains = nn.ModuleList(
            nn.Linear(self.context_size, fine) for fine in widths[:-1]
        )
        self.decoder_blocks = nn.ModuleList(map(PreactivationBlock, widths[:-1]))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = [self.encoder_blocks[0](image)]
        for level, downsampler in enumerate(self.downsamplers):
            features.append(self.encoder_blocks[level + 1](downsampler(features[-1])))
        # Clean and noisy scans differ in the ratios of these magnitudes, by a few percent.
        magnitudes = [feature.abs().mean(dim=(2, 3), dtype=torch.float32) for feature in features]
        with torch.autocast(image.device.type, enabled=False):
            context = self.context((torch.cat(magnitudes, dim=1) + 0.1).log() + 1)
        image = features[-1]
        for level in reversed(range(len(self.upsamplers))):
            upsampled = functional.interpolate(
                self.upsamplers[level](image), scale_factor=2, mode="bilinear"
            )
            gains = 1 + self.decoder_gains[level](context).tanh()[..., None, None]
            image = self.decoder_blocks[level](features[level] + upsampled, gains)
        return image, context
