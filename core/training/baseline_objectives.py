"""The baselines' objectives. As in 3DFaceGAN's, one batch updates G and D at once."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from core.models.baselines.coma import VariationalComa
from core.models.baselines.pgan import Critic, Pgan, split_growth_level
from core.models.baselines.pix2pix import ImageTranslationNetwork, PatchDiscriminator, Pix2pixHd
from core.training.batch_loader import Batch
from core.training.config import TrainingConfig
from core.training.losses import compute_l1_loss, compute_mean_distance
from core.training.objective import LossAndMetrics, Objective, call_with_scaled_gradient

KL_WEIGHT = 5e-4
GRADIENT_PENALTY_WEIGHT = 10.0
DRIFT_WEIGHT = 1e-3
GROWTH_FRACTION = 0.4
"""The fraction of the stage in which PGAN grows to its full resolution."""
GLOBAL_GENERATOR_FRACTION = 0.25
"""The fraction of the stage in which pix2pixHD trains its global generator alone."""


def _compute_batch_mean(values: Tensor, batch: Batch) -> Tensor:
    return batch.sample_weights @ values.reshape(len(values), -1).mean(dim=1)


class ReconstructionObjective(Objective):
    is_compilable = False


class VariationalObjective(ReconstructionObjective):
    generator: VariationalComa

    def forward(self, batch: Batch) -> LossAndMetrics:
        moments = self.generator.encode_moments(batch.sources, batch.labels)
        mean, log_variance = moments.chunk(2, dim=1)
        prediction = self.generator.decode(mean + (log_variance / 2).exp() * batch.noise[:, 1:])
        divergence = (
            batch.sample_weights @ (mean**2 + log_variance.exp() - 1 - log_variance).sum(dim=1) / 2
        )
        metrics = {
            "error": compute_mean_distance(prediction - batch.targets, batch.vertex_weights),
            "divergence": divergence.detach(),
        }
        return self.compute_reconstruction_loss(prediction, batch) + KL_WEIGHT * divergence, metrics


class ProgressiveGanObjective(ReconstructionObjective):
    """WGAN-GP, on UV maps whose resolution doubles at each level."""

    generator: Pgan
    uses_every_weight = False

    def __init__(self, generator: Pgan, settings: TrainingConfig) -> None:
        super().__init__(generator, settings)
        generator.growth_level.requires_grad_(False)
        self.critic = Critic(settings.architecture)

    def forward(self, batch: Batch) -> LossAndMetrics:
        level_count = self.settings.levels
        # Each level is constant for the first half of its interval; then the next one fades in.
        level, phase = divmod(float(batch.stage_fraction) / GROWTH_FRACTION * level_count, 1)
        scheduled_level = min(level_count, level + max(0, 2 * phase - 1))
        growth_level = float(self.generator.growth_level.clamp_(min=scheduled_level))
        finest_level, fade_weight = split_growth_level(growth_level)
        fake = self.generator.generate_image(batch.noise[:, 1:])
        real = self.generator.uv_sampler.render_image(batch.targets)
        real = functional.avg_pool2d(real, 2 ** (level_count - finest_level))
        if fade_weight < 1:
            coarse_real = functional.interpolate(functional.avg_pool2d(real, 2), scale_factor=2)
            real = coarse_real.lerp(real, fade_weight)
        uniform_noise = torch.special.ndtr(batch.noise[:, :1, None, None])
        interpolated = fake.detach().lerp(real, uniform_noise).requires_grad_()
        (gradients,) = torch.autograd.grad(
            self.critic(interpolated, growth_level).sum(), interpolated, create_graph=True
        )
        gradient_penalty = _compute_batch_mean((gradients.flatten(1).norm(dim=1) - 1) ** 2, batch)
        real_scores = self.critic(real, growth_level)
        fake_scores = call_with_scaled_gradient(self.critic, -1, fake, growth_level)
        wasserstein_distance = _compute_batch_mean(real_scores - fake_scores, batch)
        # G minimizes the distance. The critic maximizes it: its gradient through `fake_scores` is
        # reversed above, and the term -2 * real_scores reverses the one through `real_scores`.
        critic_loss = _compute_batch_mean(DRIFT_WEIGHT * real_scores**2 - 2 * real_scores, batch)
        loss = wasserstein_distance + critic_loss + GRADIENT_PENALTY_WEIGHT * gradient_penalty
        return loss, {"wasserstein": wasserstein_distance.detach()}


class Pix2pixObjective(ReconstructionObjective):
    """L1, and the logistic loss of a patch discriminator."""

    generator: ImageTranslationNetwork
    uses_every_weight = False
    discriminator_count = 1
    """Each discriminator after the first receives maps of half the previous resolution."""
    l1_weight = 100.0
    feature_matching_weight = 0.0

    def __init__(self, generator: ImageTranslationNetwork, settings: TrainingConfig) -> None:
        super().__init__(generator, settings)
        channel_count = 6 + len(generator.labels)
        self.discriminators = nn.ModuleList(
            PatchDiscriminator(channel_count, 2 * settings.width)
            for _ in range(self.discriminator_count)
        )

    def forward(self, batch: Batch) -> LossAndMetrics:
        uv_sampler = self.generator.uv_sampler
        prediction = self.generator(batch.sources, batch.labels)
        source = uv_sampler.render_image(batch.sources, batch.labels)
        masked_prediction = torch.where(
            batch.vertex_weights[..., None] > 0, prediction, batch.targets
        )
        fake = torch.cat([source, uv_sampler.render_image(masked_prediction)], dim=1)
        real = torch.cat([source, uv_sampler.render_image(batch.targets)], dim=1)
        generator_loss = self.l1_weight * compute_l1_loss(
            prediction - batch.targets, batch.vertex_weights
        )
        discriminator_loss = torch.zeros_like(generator_loss)
        for discriminator in self.discriminators:
            real_outputs = discriminator(real)
            fake_outputs = call_with_scaled_gradient(discriminator, 0, fake)
            real_loss = self._compute_patch_loss(real_outputs[-1], target=1)
            fake_loss = self._compute_patch_loss(discriminator(fake.detach())[-1], target=0)
            discriminator_loss = (
                discriminator_loss + _compute_batch_mean(real_loss + fake_loss, batch) / 2
            )
            adversarial_loss = self._compute_patch_loss(fake_outputs[-1], target=1)
            generator_loss = generator_loss + _compute_batch_mean(adversarial_loss, batch)
            if self.feature_matching_weight:
                layer_weight = self.feature_matching_weight / (2 * len(real_outputs))
                for expected, actual in zip(real_outputs[:-1], fake_outputs[:-1], strict=True):
                    feature_loss = _compute_batch_mean((actual - expected.detach()).abs(), batch)
                    generator_loss = generator_loss + layer_weight * feature_loss
            fake = functional.avg_pool2d(fake, 2)
            real = functional.avg_pool2d(real, 2)
        return generator_loss + discriminator_loss, {
            "error": compute_mean_distance(prediction - batch.targets, batch.vertex_weights),
            "generator": generator_loss.detach(),
            "discriminator": discriminator_loss.detach(),
        }

    def _compute_patch_loss(self, scores: Tensor, target: int) -> Tensor:
        """`target` is 1 for real and 0 for generated."""
        return functional.softplus(scores * (1 - 2 * target))


class Pix2pixHdObjective(Pix2pixObjective):
    """Two patch discriminators with a least-squares loss, and feature matching.

    pix2pixHD's perceptual loss is for photographs, so L1 replaces it, with the same weight.
    """

    generator: Pix2pixHd
    discriminator_count = 2
    l1_weight = 10.0
    feature_matching_weight = 10.0

    def forward(self, batch: Batch) -> LossAndMetrics:
        uses_enhancer = batch.stage_fraction >= GLOBAL_GENERATOR_FRACTION
        self.generator.growth_level.requires_grad_(False).clamp_(min=float(uses_enhancer))
        return super().forward(batch)

    def _compute_patch_loss(self, scores: Tensor, target: int) -> Tensor:
        return (scores - target) ** 2
