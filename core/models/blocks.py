"""The encoder and decoder of 3DFaceGAN's Table 1, at any width and map size."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from core.models.architecture import Architecture


def create_convolution(
    input_channels: int, output_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Conv2d:
    layer = nn.Conv2d(
        input_channels, output_channels, kernel_size, stride, padding=(kernel_size - 1) // 2
    )
    # With torch's default initialisation, activations vanish over two dozen unnormalised layers.
    nn.init.kaiming_normal_(layer.weight, a=0.55)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def create_convolution_block(input_channels: int, output_channels: int) -> nn.Sequential:
    """Return a CONV-BLOCK or DECONV-BLOCK; at stride 1 the two are equivalent."""
    return nn.Sequential(
        create_convolution(input_channels, output_channels),
        nn.ELU(inplace=True),
        create_convolution(output_channels, output_channels),
        nn.ELU(inplace=True),
    )


def zero_parameters(*layers: nn.Module) -> None:
    """Set all parameters of `layers` to zero, so that their initial output is zero."""
    for layer in layers:
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)


class ResidualBlock(nn.Sequential):
    def forward(self, image: Tensor) -> Tensor:
        return image + super().forward(image)


class MixedPrecisionModule(nn.Module):
    """Has layers that may train in bf16. Layers that read or write positions or codes use fp32."""

    uses_bf16 = False

    def use_training_precision(self, device: torch.device) -> AbstractContextManager[object]:
        is_enabled = self.uses_bf16 and self.training
        return torch.autocast(device.type, torch.bfloat16) if is_enabled else nullcontext()


class MixedPrecisionTrunk(nn.Sequential, MixedPrecisionModule):
    def forward(self, image: Tensor) -> Tensor:
        with self.use_training_precision(image.device):
            return super().forward(image).float()


class Encoder(nn.Sequential):
    """(B, 3 + label_count, S, S) to (B, latent): the encoder and Bottleneck 1."""

    def __init__(self, architecture: Architecture, label_count: int) -> None:
        width = architecture.width
        coarsest_size = architecture.map_size >> architecture.levels
        layers: list[nn.Module] = []
        for level in range(1, architecture.levels + 1):
            layers += [
                create_convolution_block(level * width, (level + 1) * width),
                nn.AvgPool2d(2),
            ]
        max_channels = (architecture.levels + 1) * width
        super().__init__(
            create_convolution(3 + label_count, width),
            nn.ELU(inplace=True),
            MixedPrecisionTrunk(*layers, create_convolution_block(max_channels, max_channels)),
            nn.Flatten(),
            nn.Linear(max_channels * coarsest_size**2, architecture.latent),
        )


class Expansion(nn.Sequential):
    """(B, latent) to a small (B, width, s, s) image: Bottleneck 2."""

    def __init__(self, architecture: Architecture) -> None:
        width = architecture.width
        coarsest_size = architecture.map_size >> architecture.levels
        super().__init__(
            nn.Linear(architecture.latent, width * coarsest_size**2),
            nn.Unflatten(1, (width, coarsest_size, coarsest_size)),
        )


class Decoder(nn.Module):
    """(B, width, s, s) to (B, 3, S, S) within ±`output_limit`. Frozen in the adversarial stage."""

    def __init__(self, architecture: Architecture, output_limit: float) -> None:
        super().__init__()
        width = architecture.width
        self.output_limit = output_limit
        layers: list[nn.Module] = []
        for level in range(architecture.levels):
            block = create_convolution_block(width, width)
            layers.append(ResidualBlock(*block) if level < architecture.skips else block)
            layers.append(nn.Upsample(scale_factor=2))
        self.trunk = MixedPrecisionTrunk(*layers, create_convolution_block(width, width))
        self.output = create_convolution(width, 3)
        zero_parameters(self.output)

    def forward(self, image: Tensor) -> Tensor:
        image = self.trunk(image.contiguous(memory_format=torch.channels_last))
        return self.output_limit * torch.tanh(self.output(image) / self.output_limit)
