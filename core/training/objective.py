"""3DFaceGAN's objectives. Each returns one loss, whose gradient trains all of its networks."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from core.datasets.aligned_faces import subsample_indices
from core.models.compact import CompactNetwork
from core.models.convolutional import ConvolutionalNetwork
from core.models.network import FaceNetwork
from core.training.batch_loader import Batch, get_sampled_vertex_indices
from core.training.config import TrainingConfig
from core.training.losses import compute_l1_loss, compute_mean_distance, compute_normal_loss

SAMPLED_TRIANGLE_COUNT = 4096

LossAndMetrics = tuple[Tensor, dict[str, Tensor]]
"""The loss to minimize, and the metrics to log. `error` is the mean distance from the target."""


def call_with_scaled_gradient(network: nn.Module, factor: float, *inputs: object) -> Any:
    """Return `network(*inputs)`, with only its weights' gradients multiplied by `factor`."""
    weights = {
        name: weight.detach() + factor * (weight - weight.detach()) if factor else weight.detach()
        for name, weight in network.named_parameters()
        if weight.requires_grad
    }
    return functional_call(network, weights, inputs)


class Objective(nn.Module):
    """|G(x) - y|. With x = y that is L(y), the autoencoder's loss under equation 1."""

    triangles: Tensor
    uses_every_weight = True
    """If False, DDP must search for parameters that receive no gradient."""
    is_compilable = True

    def __init__(self, generator: FaceNetwork, settings: TrainingConfig) -> None:
        super().__init__()
        self.generator = generator.requires_grad_(True)
        self.settings = settings
        triangles = generator.template.triangles
        sampled_triangles = triangles[subsample_indices(len(triangles), SAMPLED_TRIANGLE_COUNT)]
        self.register_buffer("triangles", torch.from_numpy(sampled_triangles), persistent=False)

    def compute_reconstruction_loss(self, prediction: Tensor, batch: Batch) -> Tensor:
        """Return equation 2, plus `lambda_normal` times the normal loss."""
        loss = compute_l1_loss(
            self.generator.metric(prediction - batch.targets), batch.vertex_weights
        )
        if self.settings.lambda_normal:
            prediction_mm = self.generator.denormalize_vertices(prediction)
            target_mm = self.generator.denormalize_vertices(batch.targets)
            loss = loss + self.settings.lambda_normal * compute_normal_loss(
                prediction_mm, target_mm, self.triangles, batch.vertex_weights
            )
        return loss

    def forward(self, batch: Batch) -> LossAndMetrics:
        prediction = self.generator(batch.sources, batch.labels)
        loss = self.compute_reconstruction_loss(prediction, batch)
        return loss, {"error": self.compute_error(prediction, batch)}

    @torch.no_grad()
    def compute_error(self, prediction: Tensor, batch: Batch) -> Tensor:
        """Return the mean distance from the targets, in the generator's metric."""
        residuals = self.generator.metric(prediction - batch.targets)
        return compute_mean_distance(residuals, batch.vertex_weights)


class BottleneckObjective(Objective):
    """The L1 loss of the linear path alone, at sampled vertices. It is about 50 times as fast."""

    generator: CompactNetwork
    sampled_modes: Tensor
    is_compilable = False

    def __init__(self, generator: CompactNetwork, settings: TrainingConfig) -> None:
        super().__init__(generator, settings)
        generator.requires_grad_(False)
        for perceptron in (generator.coefficient_encoder, generator.coefficient_decoder):
            perceptron.requires_grad_(True)
        modes = generator.metric(generator.basis.rows.unflatten(1, (-1, 3)))
        modes = modes[:, get_sampled_vertex_indices(generator)]
        self.register_buffer("sampled_modes", modes.flatten(1), persistent=False)

    def forward(self, batch: Batch) -> LossAndMetrics:
        codes = self.generator.encode_coefficients(batch.sources, batch.labels)
        coefficients = self.generator.decode_coefficients(codes)
        residuals = (coefficients @ self.sampled_modes).view_as(batch.targets) - batch.targets
        loss = compute_l1_loss(residuals, batch.vertex_weights)
        error = compute_mean_distance(residuals, batch.vertex_weights)
        return loss, {"error": error}


class AdversarialObjective(Objective):
    """Equation 3: L_D = L(y) - lambda_adv L(G(x)) and L_G = L(G(x)) + lambda_rec |G(x) - y|.

    G and D both start from the pre-trained weights, and the paper freezes their decoders (3.2).
    """

    def __init__(
        self, generator: ConvolutionalNetwork, settings: TrainingConfig, *, freeze_decoder: bool
    ) -> None:
        super().__init__(generator, settings)
        if settings.width and freeze_decoder:
            generator.decoder.requires_grad_(False)
        self.discriminator = copy.deepcopy(generator, {id(generator.template): generator.template})
        if settings.task != "represent":
            self.discriminator.reset_to_autoencoder()

    def forward(self, batch: Batch) -> LossAndMetrics:
        fake = self.generator(batch.sources, batch.labels)
        loss, metrics = compute_adversarial_loss(
            self.discriminator,
            self.generator.metric,
            self.settings,
            fake=fake,
            real=batch.targets,
            labels=batch.labels,
            vertex_weights=batch.vertex_weights,
            reconstruction_loss=self.compute_reconstruction_loss(fake, batch),
        )
        return loss, {"error": self.compute_error(fake, batch)} | metrics


def compute_adversarial_loss(
    discriminator: nn.Module,
    metric: nn.Module,
    settings: TrainingConfig,
    *,
    fake: Tensor,
    real: Tensor,
    labels: Tensor,
    vertex_weights: Tensor,
    reconstruction_loss: Tensor,
) -> LossAndMetrics:
    """Return equation 3 for `fake` = G(x), `real` = y and `reconstruction_loss` = |G(x) - y|."""
    # One pass trains both: G minimizes L(G(x)), and D gets that gradient times -lambda_adv.
    reconstruction = call_with_scaled_gradient(discriminator, -settings.lambda_adv, fake, labels)
    fake_loss = compute_l1_loss(metric(fake - reconstruction), vertex_weights)
    real_loss = compute_l1_loss(metric(real - discriminator(real, labels)), vertex_weights)
    generator_loss = fake_loss + settings.lambda_rec * reconstruction_loss
    return generator_loss + real_loss, {
        "generator": generator_loss.detach(),
        "discriminator": (real_loss - settings.lambda_adv * fake_loss).detach(),
    }
