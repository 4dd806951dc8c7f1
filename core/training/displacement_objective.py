"""The objectives of a `DisplacementNetwork`, on the surface instead of on like vertices."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from core.models.compact import CompactNetwork
from core.models.displacement import DisplacementNetwork
from core.models.network import OFFSET_MM
from core.training.config import TrainingConfig
from core.training.displacement_augmentation import DisplacementBatch
from core.training.objective import LossAndMetrics, Objective, compute_adversarial_loss


class DisplacementObjective(Objective):
    """The distance to the target's surface in mm, plus `lambda_normal` times |n - n'|."""

    generator: DisplacementNetwork
    is_compilable = False

    def forward(self, batch: Any) -> LossAndMetrics:
        _, loss, error = self.translate_batch(batch)
        return loss, {"error": error}

    def translate_batch(self, batch: DisplacementBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Return (V, B, 3) predictions in mm, their loss, and their normalized mean distance."""
        generator = self.generator
        heights, directions = generator.predict_heights(batch.sources, batch.labels)
        sources = generator.denormalize_vertices(batch.sources).transpose(0, 1).contiguous()
        predictions = sources + heights[..., None] * directions
        targets = sources + batch.heights[..., None] * directions
        compute_normals = generator.mesh_operators.compute_normals
        normal_differences = (compute_normals(predictions) - compute_normals(targets)).norm(dim=2)
        distance_mm = (batch.vertex_weights * (heights - batch.heights).abs()).sum()
        normal_loss = (batch.vertex_weights * normal_differences).sum()
        loss = distance_mm + self.settings.lambda_normal * normal_loss
        return predictions, loss, distance_mm.detach() / OFFSET_MM


class AdversarialDisplacementObjective(DisplacementObjective):
    """Equation 3. A copy of G would learn the identity, so D is `compact`'s autoencoder.

    D starts as PCA on G's basis, which stays fixed like the paper's decoder.
    """

    def __init__(self, generator: DisplacementNetwork, settings: TrainingConfig) -> None:
        super().__init__(generator, settings)
        architecture = replace(generator.architecture, task="represent", displacement=False)
        self.discriminator = CompactNetwork(architecture, generator.template, generator.labels)
        self.discriminator.to(generator.mean.device)
        self.discriminator.set_mean(generator.mean.cpu().numpy())
        self.discriminator.basis.load_state_dict(generator.basis.state_dict())
        self.discriminator.reset_to_autoencoder()

    def forward(self, batch: Any) -> LossAndMetrics:
        predictions, reconstruction_loss, error = self.translate_batch(batch)
        fake = self.generator.normalize_vertices(predictions.transpose(0, 1).contiguous())
        loss, metrics = compute_adversarial_loss(
            self.discriminator,
            self.generator.metric,
            self.settings,
            fake=fake,
            real=batch.clean_faces,
            labels=batch.labels,
            vertex_weights=batch.vertex_weights.T,
            reconstruction_loss=reconstruction_loss / OFFSET_MM,
        )
        return loss, {"error": error} | metrics
