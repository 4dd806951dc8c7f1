"""Train a registration network on the cached views: `python -m resources.recipes.networks NAME`."""

import time
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from core.registration.landmarks import get_mirror_indices
from core.registration.networks import DETECTOR_PIXEL_MM, LANDMARK_PIXEL_MM
from core.storage.atomic import write_file_atomically
from core.template.template import INNER_LANDMARKS, get_built_in_template
from core.training.devices import select_device
from resources.recipes import network_export
from resources.recipes.depth_image_dataset import load_views
from resources.recipes.network_architectures import (
    FaceDetector,
    LandmarkNetwork,
    SegmentationNetwork,
)

SEED = 0
VALIDATION_COUNT = 512
REPORT_INTERVAL = 500
PEAK_LEARNING_RATE = 4e-3
WARMUP_FRACTION = 0.02
CPU_BATCH_DIVISOR = 8
"""A CPU sees few images in all, and learns more from them in small batches."""
LossFunction = Callable[[Any, Tensor, Tensor], tuple[Tensor, Tensor]]

TEMPLATE_LANDMARKS = torch.tensor(
    get_built_in_template().vertices[get_built_in_template().landmarks]
).float()
MIRROR_INDICES = torch.tensor(get_mirror_indices())


def apply_random_flip(depth: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    if torch.rand(()) < 0.5:
        return depth, points
    return depth.flip(2), points[:, MIRROR_INDICES] * torch.tensor([-1, 1, 1])


def apply_random_rotation(depth: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Rotate (B, H, W) `depth` and (B, 68, 3) `points` by a random multiple of 90°."""
    for _ in range(int(torch.randint(4, ()))):
        depth = depth.mT.flip(2)
        points = points[..., [1, 0, 2]] * torch.tensor([-1, 1, 1])
    return depth, points


def apply_random_warp(depth: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Apply a random affine and elastic warp to (B, H, W) `depth` and (B, 68, 3) `points`."""
    batch_size, size = depth.shape[:2]
    half_mm = size * LANDMARK_PIXEL_MM / 2
    coarse = torch.randn(batch_size, 3, 8, 8) * torch.tensor([0.011, 0.013, 0.011])[:, None, None]
    coarse = (coarse + coarse.flip(3) * torch.tensor([-0.7, 0.7, 0.7])[:, None, None]) / 1.2
    field = functional.interpolate(coarse, size, mode="bicubic")
    affine = torch.eye(2, 3) + 0.03 * torch.randn(batch_size, 2, 3)
    identity = functional.affine_grid(
        torch.eye(2, 3)[None], [1, 1, size, size], align_corners=False
    )
    affine_grid = functional.affine_grid(affine, [batch_size, 1, size, size], align_corners=False)
    field[:, :2] += (affine_grid - identity).permute(0, 3, 1, 2)
    source = identity + field[:, :2].permute(0, 2, 3, 1)
    depth = functional.grid_sample(
        depth[:, None], source, padding_mode="border", align_corners=False
    )
    depth = depth[:, 0]
    # The field maps output to input pixels. Invert it for the landmarks by fixed-point iteration.
    original_xy = points[:, None, :, :2] / half_mm
    warped_xy = original_xy
    for _ in range(5):
        landmark_offsets = functional.grid_sample(
            field, warped_xy, padding_mode="border", align_corners=False
        )
        warped_xy = original_xy - landmark_offsets[:, :2].permute(0, 2, 3, 1)
    depth_scale = 1 + 0.08 * torch.randn(batch_size, 1, 1)
    z = depth_scale * points[..., 2:] + half_mm * landmark_offsets[:, 2].mT
    return depth_scale * depth + half_mm * field[:, 2], torch.cat(
        [half_mm * warped_xy[:, 0], z], dim=2
    )


def compute_landmark_loss(
    network: LandmarkNetwork, depth: Tensor, points: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the Laplace negative log-likelihood, and the mean inner landmark error in mm."""
    if network.training:
        depth, points = apply_random_flip(depth, points)
        if torch.rand(()) < 0.7:
            depth, points = apply_random_warp(depth, points)
    predicted, predicted_error = network(depth)
    error = (predicted - points).norm(dim=2)
    weight = torch.where(torch.arange(68) < INNER_LANDMARKS.start, 0.4, 1.0)
    return (weight * (error / predicted_error + predicted_error.log())).mean(), error[
        :, INNER_LANDMARKS
    ].mean()


def compute_detection_loss(
    network: FaceDetector, depth: Tensor, points: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the sum of cross-entropy and pose loss, and the rotation error in degrees."""
    if network.training:
        depth, points = apply_random_flip(depth, points)
        depth, points = apply_random_rotation(depth, points)
    center = points[:, INNER_LANDMARKS].mean(dim=1)
    reference = (
        TEMPLATE_LANDMARKS[INNER_LANDMARKS] - TEMPLATE_LANDMARKS[INNER_LANDMARKS].mean(dim=0)
    ).to(points)
    left_vectors, singular_values, right_vectors = torch.linalg.svd(
        (points[:, INNER_LANDMARKS] - center[:, None]).mT @ reference
    )
    rotation = left_vectors @ right_vectors
    log_size = (singular_values.sum(dim=1) / reference.square().sum()).log()
    half_mm = depth.shape[1] * DETECTOR_PIXEL_MM / 2
    landmark_grid = points[:, None, INNER_LANDMARKS, :2] / half_mm
    surface_depth = functional.grid_sample(
        depth[:, None], landmark_grid, "nearest", align_corners=False
    )
    is_visible = ((surface_depth[:, 0, 0] - points[:, INNER_LANDMARKS, 2]).abs() < 25).float().mean(
        dim=1
    ) > 0.6
    frontal_cosine = rotation[:, 2, 2]
    scale_deviation = (log_size + 0.1).abs()

    prediction = network(depth)
    cell_distances = (prediction.cells - center[:, None, None, :2]).norm(dim=3)
    is_positive = (cell_distances < 34) & (
        is_visible & (frontal_cosine > 0.6) & (scale_deviation < 0.55)
    )[:, None, None]
    is_ignored = (
        (cell_distances < 60)
        & ((frontal_cosine > 0.35) & (scale_deviation < 0.8))[:, None, None]
        & ~is_positive
    )
    cross_entropy = functional.binary_cross_entropy_with_logits(
        prediction.logits[~is_ignored], is_positive[~is_ignored].float(), reduction="sum"
    )
    image_indices = is_positive.nonzero()[:, 0]
    axis_errors = (prediction.axes[is_positive] - rotation[image_indices, :, 1:]).norm(dim=1)
    center_errors = (prediction.centers[is_positive] - center[image_indices, :2]).norm(dim=1)
    pose_losses = (
        2 * axis_errors.sum(dim=1)
        + center_errors / 15
        + 4 * (prediction.log_sizes[is_positive] - log_size[image_indices]).abs()
    )
    return (cross_entropy + pose_losses.sum()) / len(depth), axis_errors.mean().rad2deg()


def compute_segmentation_loss(
    network: SegmentationNetwork, radii: Tensor, classes: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the cross-entropy and the percentage of wrong pixels, over those that hit the scan."""
    if network.training:
        if torch.rand(()) < 0.5:
            radii = radii.flip(2)
            classes = classes.flip(2)
        # New shapes keep the network from recognising training faces. Patches of roughness, as on
        # real eyebrows and stubble, keep it from relying on texture alone.
        shape, patches = functional.interpolate(
            torch.randn(len(radii), 2, 7, 11), radii.shape[1:], mode="bicubic"
        ).unbind(dim=1)
        shape_mm, noise_mm, patch_mm = torch.rand(3, len(radii), 1, 1)
        roughness_mm = 0.3 * noise_mm**4 + 0.4 * patch_mm**2 * (patches - 0.5).clamp(0, 1)
        radii = radii + 2 * shape_mm * shape + roughness_mm * torch.randn_like(radii)
    logits = network(radii)
    weights = ~radii.isnan() / (~radii.isnan()).sum()
    cross_entropy = functional.cross_entropy(logits, classes.long(), reduction="none")
    return (weights * cross_entropy).sum(), 100 * (
        weights * (logits.argmax(dim=1) != classes)
    ).sum()


@dataclass(frozen=True)
class Recipe:
    spec: network_export.NetworkSpec
    compute_loss: LossFunction
    view_kind: str
    batch_size: int


RECIPES = {
    "finder": Recipe(network_export.DETECTOR, compute_detection_loss, "wide", 256),
    "landmarks": Recipe(network_export.LANDMARKS, compute_landmark_loss, "close", 128),
    "segmentation": Recipe(network_export.SEGMENTATION, compute_segmentation_loss, "radial", 48),
}


def train_network(
    recipe: Recipe, minutes: float, device: torch.device, initial_weights: Path | None = None
) -> None:
    depth, labels = (torch.from_numpy(array).to(device) for array in load_views(recipe.view_kind))
    torch.set_default_device(device)
    torch.manual_seed(SEED)
    network = recipe.spec.create_network().to(memory_format=torch.channels_last)
    if initial_weights:
        network.load_state_dict(load_file(initial_weights))
    batch_size = recipe.batch_size // (CPU_BATCH_DIVISOR if device.type == "cpu" else 1)
    peak_rate = PEAK_LEARNING_RATE * (batch_size / recipe.batch_size) ** 0.5
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    start = time.perf_counter()
    step = 0
    fraction = 0.0
    while fraction < 1:
        optimizer.param_groups[0]["lr"] = peak_rate * min(fraction / WARMUP_FRACTION, 1 - fraction)
        indices = torch.randint(VALIDATION_COUNT, len(depth), (batch_size,))
        loss, _ = recipe.compute_loss(network.train(), depth[indices].float(), labels[indices])
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimizer.step()
        optimizer.zero_grad()
        step += 1
        fraction = (time.perf_counter() - start) / 60 / minutes
        if step % REPORT_INTERVAL == 0 or fraction >= 1:
            with torch.no_grad():
                loss, error = recipe.compute_loss(
                    network.eval(), depth[:VALIDATION_COUNT].float(), labels[:VALIDATION_COUNT]
                )
            print(f"step {step}, {fraction:.0%}: loss {loss:.3f}, error {error:.3f}", flush=True)
    state = {name: value.half().cpu().contiguous() for name, value in network.state_dict().items()}
    with write_file_atomically(recipe.spec.weights_path) as temporary_path:
        save_file(state, temporary_path)
    torch.set_default_device("cpu")
    network_export.export_network(recipe.spec)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("--minutes", type=float, default=8, help="the default suits a GPU")
    parser.add_argument("--from", dest="weights", type=Path, help="weights to fine-tune")
    arguments = parser.parse_args()
    train_network(RECIPES[arguments.name], arguments.minutes, select_device(), arguments.weights)


if __name__ == "__main__":
    main()
