"""Progressive growing of GANs (Karras et al. 2018), on position maps."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from core.models.architecture import Architecture
from core.models.network import FaceNetwork
from core.models.uv_sampling import UvSampler
from core.template.template import Template

INVERSION_STEPS = 200
INVERSION_LEARNING_RATE = 0.4


class EqualizedConvolution(nn.Module):
    """Scales unit normal weights at run time, which equalises the layers' learning rates."""

    def __init__(
        self, input_channels: int, output_channels: int, kernel_size: int, gain: float = 2.0
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            torch.randn(output_channels, input_channels, kernel_size, kernel_size)
        )
        self.bias = nn.Parameter(torch.zeros(output_channels))
        self.scale = math.sqrt(gain / (input_channels * kernel_size**2))

    def forward(self, image: Tensor) -> Tensor:
        return functional.conv2d(image, self.weight * self.scale, self.bias, padding="same")


class PixelNorm(nn.Module):
    def forward(self, image: Tensor) -> Tensor:
        return image * (image.square().mean(dim=1, keepdim=True) + 1e-8).rsqrt()


def _get_channel_counts(architecture: Architecture) -> list[int]:
    """Return the channel count of each level, from the coarsest to the finest."""
    return [
        architecture.width * min(8, 2 ** (architecture.levels - level))
        for level in range(architecture.levels + 1)
    ]


def _create_layers(input_channels: int, output_channels: int) -> list[nn.Module]:
    return [EqualizedConvolution(input_channels, output_channels, 3), nn.LeakyReLU(0.2)]


def split_growth_level(growth_level: float) -> tuple[int, float]:
    """Return the index of the finest active level and its fade-in weight in (0, 1]."""
    return math.ceil(growth_level), 1 + growth_level - math.ceil(growth_level)


class Pgan(FaceNetwork):
    has_normal_prior = True
    max_validation_examples = 8

    def __init__(
        self, architecture: Architecture, template: Template, labels: Sequence[str]
    ) -> None:
        super().__init__(architecture, template, labels)
        channel_counts = _get_channel_counts(architecture)
        coarsest_size = architecture.map_size >> architecture.levels
        self.uv_sampler = UvSampler(template, architecture.map_size)
        input_layers = [
            PixelNorm(),
            EqualizedConvolution(architecture.latent, channel_counts[0] * coarsest_size**2, 1),
            nn.PixelShuffle(coarsest_size),
            nn.LeakyReLU(0.2),
        ]
        self.blocks = nn.ModuleList(
            [
                nn.Sequential(
                    *input_layers,
                    PixelNorm(),
                    *_create_layers(channel_counts[0], channel_counts[0]),
                    PixelNorm(),
                )
            ]
        )
        for coarse_channels, fine_channels in pairwise(channel_counts):
            layers = [
                *_create_layers(coarse_channels, fine_channels),
                PixelNorm(),
                *_create_layers(fine_channels, fine_channels),
                PixelNorm(),
            ]
            self.blocks.append(nn.Sequential(nn.Upsample(scale_factor=2), *layers))
        self.outputs = nn.ModuleList(
            EqualizedConvolution(width, 3, 1, gain=1) for width in channel_counts
        )
        self.growth_level = nn.Parameter(torch.zeros(()), requires_grad=False)
        """From 0 to `levels`. It is a parameter so that checkpoints store it."""

    @property
    def is_growing(self) -> bool:
        return float(self.growth_level) < self.architecture.levels

    def generate_image(self, codes: Tensor) -> Tensor:
        """Return (B, 3, S, S) maps at the resolution of the current `growth_level`."""
        level, fade_weight = split_growth_level(float(self.growth_level))
        image = coarser_image = codes[..., None, None]
        for block in self.blocks[: level + 1]:
            coarser_image = image
            image = block(image).contiguous(memory_format=torch.channels_last)
        image = self.outputs[level](image)
        if fade_weight < 1:
            upsampled = functional.interpolate(
                self.outputs[level - 1](coarser_image), scale_factor=2
            )
            return upsampled.lerp(image, fade_weight)
        return image

    def decode(self, codes: Tensor) -> Tensor:
        return self.uv_sampler.sample_vertices(
            functional.interpolate(
                self.generate_image(codes), self.architecture.map_size, mode="bilinear"
            )
        )

    def encode(self, normalized_vertices: Tensor, labels: Tensor) -> Tensor:
        """Return argmin |x - G(z)|, by Adam on z with G fixed (3DFaceGAN's section 4.4.1).

        Adam is implemented inline because `torch.optim` must not run in the window's process.
        """
        initial_code = torch.randn(
            self.architecture.latent, generator=torch.Generator().manual_seed(0)
        )
        codes = initial_code.to(normalized_vertices).repeat(len(normalized_vertices), 1)
        first_moment = torch.zeros_like(codes)
        second_moment = torch.zeros_like(codes)
        for step in range(1, INVERSION_STEPS + 1):
            with torch.enable_grad():
                residuals = self.decode(codes.requires_grad_()) - normalized_vertices
                loss = residuals.abs().mean(dim=(1, 2)).sum()
                (gradient,) = torch.autograd.grad(loss, codes)
            first_moment = first_moment.lerp(gradient, 0.2)
            second_moment = second_moment.lerp(gradient**2, 0.05)
            learning_rate = INVERSION_LEARNING_RATE * min(1, 2 - 2 * (step - 1) / INVERSION_STEPS)
            denominator = (second_moment / (1 - 0.95**step)).sqrt() + 1e-8
            codes = codes.detach() - learning_rate * first_moment / denominator
        return codes


class Critic(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        channel_counts = _get_channel_counts(architecture)
        coarsest_size = architecture.map_size >> architecture.levels
        self.inputs = nn.ModuleList(
            nn.Sequential(EqualizedConvolution(3, width, 1), nn.LeakyReLU(0.2))
            for width in channel_counts
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *_create_layers(fine_channels, fine_channels),
                *_create_layers(fine_channels, coarse_channels),
                nn.AvgPool2d(2),
            )
            for coarse_channels, fine_channels in pairwise(channel_counts)
        )
        width = channel_counts[0]
        dense_layers = [
            nn.PixelUnshuffle(coarsest_size),
            EqualizedConvolution(width * coarsest_size**2, width, 1),
            nn.LeakyReLU(0.2),
        ]
        self.head = nn.Sequential(
            *_create_layers(width + 1, width),
            *dense_layers,
            EqualizedConvolution(width, 1, 1, gain=1),
            nn.Flatten(0),
        )

    def forward(self, image: Tensor, growth_level: float) -> Tensor:
        level, fade_weight = split_growth_level(growth_level)
        features = self.inputs[level](image)
        for index in reversed(range(level)):
            features = self.blocks[index](features)
            if index == level - 1 and fade_weight < 1:
                features = self.inputs[index](functional.avg_pool2d(image, 2)).lerp(
                    features, fade_weight
                )
        # The minibatch standard deviation lets the critic detect mode collapse.
        minibatch_std = (features.var(dim=0, correction=0) + 1e-8).sqrt().mean()
        return self.head(torch.cat([features, minibatch_std.expand_as(features[:, :1])], dim=1))
