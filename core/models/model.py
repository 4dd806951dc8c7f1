"""Trained models with a NumPy interface."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from core.datasets.label_synonyms import match_label
from core.errors import StudioError
from core.mesh.align import ProcrustesTarget, Transform
from core.mesh.mesh import Array, Points
from core.models.encoded_face import EncodedFace
from core.models.network import FaceNetwork
from core.template.template import Template


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The mean and covariance of training codes (Algorithm 1)."""

    mean: Array
    axes: Array
    """(L, L) each row is a principal direction, scaled by its standard deviation, descending."""

    @staticmethod
    def from_codes(codes: Array) -> "Gaussian":
        centered = codes - codes.mean(axis=0)
        variances, directions = np.linalg.eigh(centered.T @ centered / max(len(codes) - 1, 1))
        return Gaussian(codes.mean(axis=0), (directions * np.sqrt(variances.clip(0))).T[::-1])


@dataclass(frozen=True)
class DatasetProvenance:
    """Identifies a training dataset without naming any file or subject."""

    dataset_id: str
    split_hash: str
    is_synthetic: bool


@dataclass(frozen=True, eq=False)
class Model:
    """A model of any task, which maps (V, 3) vertices to (V, 3) vertices in mm."""

    network: FaceNetwork
    sources: list[DatasetProvenance]
    is_personal_data: bool = field(default=False, kw_only=True)
    """Whether the weights or the template may reveal a scanned person."""

    def __getstate__(self) -> dict[str, object]:
        """Return a copy, since another thread may add a cached property during pickling."""
        return vars(self).copy()

    @property
    def task(self) -> str:
        return self.network.architecture.task

    @property
    def labels(self) -> list[str]:
        """The target labels that `predict` accepts."""
        return self.network.labels

    @property
    def template(self) -> Template:
        return self.network.template

    @cached_property
    def mean(self) -> Points:
        return self.network.mean.cpu().numpy().astype(float)

    def compute_alignment(self, vertices: Points) -> Transform:
        """Return the rigid transform that aligns (V, 3) `vertices` to `mean`.

        Filled vertices are included: otherwise a hole would bias the rotation, unlike in training.
        """
        return self.create_alignment_target().fit_transform(vertices)

    def create_alignment_target(self) -> ProcrustesTarget:
        return ProcrustesTarget(self.mean, self.network.get_alignment_weights())

    def check_template(self, template: Template) -> None:
        if not self.template.has_same_topology(template):
            raise StudioError(
                "The model was trained on another template: it has "
                f"{len(self.template.vertices):,} vertices and {len(self.template.triangles):,} "
                f"triangles; the face has {len(template.vertices):,} and "
                f"{len(template.triangles):,}. Both need identical triangle indices."
            )

    def predict(self, vertices: Points, label: str | None = None) -> Points:
        """Return the raw output for aligned (V, 3) `vertices`. No `label` keeps the expression."""
        return self.predict_batch(vertices[None], [label])[0]

    @torch.no_grad()
    def predict_batch(self, shapes: Array, labels: Sequence[str | None]) -> Array:
        """Each of `labels` may be a synonym. None or an unknown label keeps the expression."""
        known_labels = [match_label(label, self.labels) for label in labels]
        one_hot_labels = self._to_tensor(
            np.array([[name == label for name in self.labels] for label in known_labels])
        )
        normalized_vertices = self.network(
            self.network.normalize_vertices(self._to_tensor(shapes)), one_hot_labels
        )
        return self.network.denormalize_vertices(normalized_vertices).cpu().numpy()

    def _to_tensor(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.network.mean.device)


@dataclass(frozen=True, eq=False)
class LatentModel(Model):
    """A model of the task `represent`, which encodes, decodes and samples faces."""

    code_distribution: Gaussian
    code_distributions_by_label: dict[str, Gaussian]

    def encode(self, vertices: Points) -> Array:
        """Return the (L,) code of aligned (V, 3) `vertices`."""
        return self.encode_batch(vertices[None])[0]

    @torch.no_grad()
    def encode_batch(self, shapes: Array) -> Array:
        normalized_vertices = self.network.normalize_vertices(self._to_tensor(shapes))
        labels = self._to_tensor(np.zeros((len(shapes), 0)))
        return self.network.encode(normalized_vertices, labels).cpu().numpy()

    def decode(self, code: Array) -> Points:
        return self.decode_batch(code[None])[0]

    @torch.inference_mode()
    def decode_batch(self, codes: Array) -> Array:
        normalized_vertices = self.network.decode(self._to_tensor(codes))
        return self.network.denormalize_vertices(normalized_vertices).cpu().numpy()

    def encode_face(self, vertices: Points, colors: Array | None = None) -> EncodedFace:
        """Align (V, 3) `vertices` in any frame to the model and encode them."""
        aligned = self.compute_alignment(vertices)(vertices)
        code = self.encode(aligned)
        return EncodedFace(code, aligned - self.decode(code), colors)

    def compute_finite_differences(self, code: Array, steps: Array) -> Array:
        """Return the (N, V, 3) displacements in mm from adding the (N, L) `steps` to `code`."""
        batches = np.array_split(code + steps, 1 + len(steps) // 16)
        return np.concatenate(list(map(self.decode_batch, batches))) - self.decode(code)

    def sample_code(
        self, rng: np.random.Generator, label: str | None = None, std_scale: float = 1
    ) -> Array:
        """Return a random (L,) code (Algorithm 1). `std_scale` scales its standard deviation."""
        if label is not None:
            label = resolve_label(label, list(self.code_distributions_by_label))
        distribution = (
            self.code_distribution if label is None else self.code_distributions_by_label[label]
        )
        return (
            distribution.mean + rng.normal(0, std_scale, len(distribution.mean)) @ distribution.axes
        )


def resolve_label(label: str, known_labels: list[str]) -> str:
    """Return the one of `known_labels` that is `label` or its synonym, or raise StudioError."""
    known_label = match_label(label, known_labels)
    if known_label is None:
        raise StudioError(
            f"This model has no label {label!r}; it has: {', '.join(known_labels) or 'none'}."
        )
    return known_label
