"""The registration networks in torch, for training and for export to ONNX.

The attribute names of each module are the keys of its safetensors file.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from core.registration.networks import (
    DETECTOR_PIXEL_MM,
    DETECTOR_STRIDE,
    LANDMARK_PIXEL_MM,
    DetectionGrid,
)
from core.synthetic.occluders import SurfaceClass

CHANNEL_COUNT = 5


def _compute_gradient(image: Tensor, dim: int) -> Tensor:
    """Return central differences along `dim`, or one-sided ones next to a NaN."""
    differences = image.diff(dim=dim)
    padding = torch.full_like(image.narrow(dim, 0, 1), torch.nan)
    before = torch.cat([padding, differences], dim)
    after = torch.cat([differences, padding], dim)
    central = (before + after) / 2
    return torch.where(central.isnan(), before.nan_to_num() + after.nan_to_num(), central)


def _compute_shape_channels(depth: Tensor, pixel_mm: float) -> Tensor:
    """(B, CHANNELS, H, W) normal, curvature and mask of (B, H, W) depths.

    They do not depend on distance, on texture or on how the triangles are wound.
    """
    is_valid = ~depth.isnan()
    gradient_x = _compute_gradient(depth, 2) / pixel_mm
    gradient_y = _compute_gradient(depth, 1) / pixel_mm
    z = (1 + gradient_x**2 + gradient_y**2).rsqrt() * is_valid
    x = -gradient_x * z
    y = -gradient_y * z
    padded_x = functional.pad(x, (1, 1))
    padded_y = functional.pad(y, (0, 0, 1, 1))
    curvature = padded_x[..., 2:] - padded_x[..., :-2] + padded_y[:, 2:] - padded_y[:, :-2]
    channels = [2 * x, 2 * y, z, 2 * curvature.tanh() * is_valid, is_valid.float()]
    return torch.stack(channels, dim=3).permute(0, 3, 1, 2)


def _create_conv_block(
    in_channels: int, out_channels: int, layer_count: int, stride: int = 2
) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index in range(layer_count):
        convolution = nn.Conv2d(
            out_channels if index else in_channels,
            out_channels,
            3,
            1 if index else stride,
            1,
            bias=False,
        )
        layers += [convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _compute_cell_centers(cells: Tensor, cell_mm: float) -> Tensor:
    """(H, W, 2) the x and y of each cell of a (B, C, H, W) tensor."""
    y, x = (cell_mm * torch.arange(count).float() for count in cells.shape[2:])
    return torch.stack(torch.meshgrid(x - x.mean(), y - y.mean(), indexing="xy"), dim=2)


def _apply_unet(
    features: Tensor, down: nn.ModuleList, narrowings: nn.ModuleList, up: nn.ModuleList
) -> Tensor:
    skips = []
    for stage in down:
        features = stage(features)
        skips.append(features)
    for narrow, stage, skip in zip(narrowings, up, skips[-2::-1], strict=True):
        features = stage(skip + functional.interpolate(narrow(features), scale_factor=2))
    return features


class FaceDetector(nn.Module):
    """Detects a face at any roll, within about 50 degrees of the view direction."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _create_conv_block(CHANNEL_COUNT, 32, 2),
            _create_conv_block(32, 64, 2),
            _create_conv_block(64, 96, 3),
            nn.Conv2d(96, 10, 1),
        )

    def forward(self, depth: Tensor) -> DetectionGrid[Tensor]:
        cell_mm = DETECTOR_PIXEL_MM * DETECTOR_STRIDE
        output = self.layers(_compute_shape_channels(depth, DETECTOR_PIXEL_MM))
        cells = _compute_cell_centers(output, cell_mm)
        logit, offset, axes, size = output.permute(0, 2, 3, 1).split([1, 2, 6, 1], dim=3)
        centers = cells + cell_mm * offset
        return DetectionGrid(cells, logit[..., 0], centers, axes.unflatten(3, (3, 2)), size[..., 0])


class LandmarkNetwork(nn.Module):
    """A U-Net that places the 68 landmarks on a roughly upright face of the template's size."""

    STRIDE = 4

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                nn.Sequential(
                    _create_conv_block(CHANNEL_COUNT, 24, 1), _create_conv_block(24, 48, 2)
                ),
                _create_conv_block(48, 80, 2),
                _create_conv_block(80, 128, 3),
            ]
        )
        self.narrow = nn.ModuleList([nn.Conv2d(128, 80, 1), nn.Conv2d(80, 48, 1)])
        self.up = nn.ModuleList(
            [_create_conv_block(80, 80, 1, stride=1), _create_conv_block(48, 64, 1, stride=1)]
        )
        self.heat = nn.Conv2d(64, 68, 1)
        self.readout = nn.Parameter(torch.zeros(68, 64, 4))

    def forward(self, depth: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 68, 3) landmarks in the view, and (B, 68) the expected error of each, in mm."""
        features = _compute_shape_channels(depth, LANDMARK_PIXEL_MM)
        features = _apply_unet(features, self.down, self.narrow, self.up)
        heatmaps = self.heat(features).flatten(2).softmax(dim=2)
        cells = _compute_cell_centers(features, LANDMARK_PIXEL_MM * self.STRIDE).flatten(0, 1)
        # Each landmark reads the depth and the features that lie under its own heatmap.
        depth_and_mask = torch.stack([depth.nan_to_num(), (~depth.isnan()).float()], dim=1)
        pooled = heatmaps @ functional.avg_pool2d(depth_and_mask, self.STRIDE).flatten(2).mT
        mean_depth = depth_and_mask[:, :1].sum((2, 3), keepdim=True) / depth_and_mask[:, 1:].sum(
            (2, 3), True
        ).clamp(min=1)
        z = (pooled[..., :1] + 0.01 * mean_depth[..., 0]) / (pooled[..., 1:] + 0.01)
        extra = torch.einsum("blc,lco->blo", heatmaps @ features.flatten(2).mT, self.readout)
        points = torch.cat([heatmaps @ cells, z], dim=2) + 2 * extra[..., :3]
        return points, 0.3 + 3 * (0.3 * extra[..., 3]).clamp(max=4).exp()


class SegmentationNetwork(nn.Module):
    """A U-Net that gives each pixel of a radius image its SurfaceClass."""

    PIXEL_MM = 1.9
    WIDTHS = (24, 40, 56, 72)

    def __init__(self) -> None:
        super().__init__()
        inputs = (CHANNEL_COUNT + 3, *self.WIDTHS)
        self.down = nn.ModuleList(
            _create_conv_block(inputs[level], width, 2 + (level > 1))
            for level, width in enumerate(self.WIDTHS)
        )
        self.narrow = nn.ModuleList(
            nn.Conv2d(wide, narrow, 1) for wide, narrow in pairwise(self.WIDTHS[::-1])
        )
        self.up = nn.ModuleList(
            _create_conv_block(width, width, 1, stride=1) for width in self.WIDTHS[-2::-1]
        )
        self.logits = nn.Conv2d(self.WIDTHS[0], 4 * len(SurfaceClass), 1)

    def forward(self, radii: Tensor) -> Tensor:
        """Return (B, len(SurfaceClass), H, W) logits for (B, H, W) `radii` in mm."""
        channels = _compute_shape_channels(radii, self.PIXEL_MM)
        coordinates = (
            _compute_cell_centers(channels, 0.02)
            .permute(2, 0, 1)
            .expand(radii.shape[0], -1, -1, -1)
        )
        heights = ((radii - 90) / 15).nan_to_num()[:, None]
        features = torch.cat([channels, heights, coordinates], dim=1)
        features = _apply_unet(features, self.down, self.narrow, self.up)
        return functional.pixel_shuffle(self.logits(features), 2)
