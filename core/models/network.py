"""The base class of every method's network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from core.datasets.aligned_faces import MAX_SAMPLE_SHAPE_COUNT, subsample_indices
from core.datasets.examples import Examples
from core.datasets.label_synonyms import match_label
from core.mesh.mesh import Points, Scalars
from core.models.architecture import Architecture
from core.models.surface_metric import SurfaceMetric
from core.template.position_map import BoundingCube
from core.template.template import Template

if TYPE_CHECKING:
    from core.models.pca_basis import PcaBasis
    from core.models.protection.face_prior import FacePrior

OFFSET_MM = 4.0
"""The unit of offsets: a face's typical distance from the mean."""
MAX_OFFSET = 16.0
"""The bound of a network's final tanh, in units of OFFSET_MM."""


def _update_metric(
    network: "FaceNetwork", state: dict[str, Tensor], prefix: str, *_: object
) -> None:
    """Runs before the children are loaded, since a `PcaBasis` derives buffers from the metric."""
    network.metric.set_surface(state[f"{prefix}mean"].cpu().numpy(), network.template.triangles)


class FaceNetwork(nn.Module):
    """Maps (B, V, 3) normalised vertices, aligned to `mean`, to normalised vertices.

    `labels` is (B, L) one-hot, where L is 0 for every task but expression.
    """

    mean: Tensor
    """(V, 3) mm."""
    center: Tensor
    half_mm: Tensor
    """With `center`, the bounding cube of the training faces."""
    has_normal_prior = False
    """Whether it is trained to decode unit normal codes.

    If not, Algorithm 1 estimates their covariance.
    """
    max_validation_examples = 384
    """The maximum number of examples in one validation pass."""
    uses_mesh_levels = False
    """Whether it needs `template.levels`, which its bundle then stores."""
    reads_point_clouds = False
    """Whether it registers a scan's points, and separates identity from expression."""

    def __init__(
        self, architecture: Architecture, template: Template, labels: Sequence[str]
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.template = template
        self.labels = list(labels)
        self.output_limit = MAX_OFFSET if architecture.offsets else 1.0
        self.label_axes: dict[str, int] = {}
        """For each weight that ends in one slice per label, the axis of those slices."""
        self.register_buffer("mean", torch.zeros(template.vertices.shape))
        self.register_buffer("center", torch.zeros(3))
        self.register_buffer("half_mm", torch.ones(()))
        self.metric = SurfaceMetric(architecture.tangential_weight, len(template.vertices))
        self.register_load_state_dict_pre_hook(_update_metric)

    def set_mean(self, mean: Points) -> None:
        self.mean.copy_(torch.tensor(mean))
        self.metric.set_surface(mean, self.template.triangles)

    @property
    def linear_basis(self) -> "PcaBasis | None":
        """The PCA basis of 3DFaceGAN's linear path, if the network has that path."""
        return None

    def initialize_from_data(
        self, examples: Examples, parent_basis: "PcaBasis | None" = None
    ) -> None:
        """Compute the tensors that are not learned. A linear path pools `parent_basis`."""
        shapes = examples.shapes
        batches = shapes.iterate_batches(
            64, subsample_indices(len(shapes), MAX_SAMPLE_SHAPE_COUNT // 4)
        )
        extremes = [
            reduce(reduce(batch, axis=0), axis=0)
            for batch, _ in batches
            for reduce in (np.min, np.max)
        ]
        bounds = BoundingCube.from_points(np.array(extremes))
        self.set_mean(shapes.mean)
        self.center.copy_(torch.tensor(bounds.center))
        self.half_mm.fill_(bounds.half_extent_mm)

    def initialize_protected(
        self, examples: Examples, face_prior: "FacePrior", parent_basis: "PcaBasis | None" = None
    ) -> None:
        """Like `initialize_from_data`, but such that no stored tensor spans the training set."""
        raise NotImplementedError

    def load_parent_weights(
        self, parent: "FaceNetwork", examples: Examples, *, protected: bool = False
    ) -> None:
        """Copy the weights of `parent`, of the same architecture, to fine-tune on `examples`.

        Labels are matched by name, or else by synonym.
        """
        is_small = self.architecture.small_file
        state = parent.state_dict() if is_small else parent.get_full_resolution_state()
        own_state = self.state_dict()
        for name, axis in self.label_axes.items():
            parent_slices = state[name].movedim(axis, 0)
            slices = torch.zeros_like(own_state[name]).movedim(axis, 0)
            label_offset = len(slices) - len(self.labels)
            slices[:label_offset] = parent_slices[:label_offset]
            for index, label in enumerate(self.labels, label_offset):
                if parent_label := match_label(label, parent.labels):
                    slices[index] = parent_slices[label_offset + parent.labels.index(parent_label)]
            state[name] = slices.movedim(0, axis)
        self.load_state_dict(state)

    def get_full_resolution_state(self) -> dict[str, Tensor]:
        """Return the state dict in the shapes of a network without `small_file`."""
        return self.state_dict()

    def get_alignment_weights(self) -> Scalars:
        """Return the (V,) vertex weights with which an input is aligned to `mean`."""
        return self.template.areas

    @property
    def is_growing(self) -> bool:
        """Whether some layers are still inactive. No checkpoint is selected as best until then."""
        return False

    @property
    def unit_mm(self) -> Tensor | float:
        return OFFSET_MM if self.architecture.offsets else self.half_mm

    def normalize_vertices(self, vertices: Tensor) -> Tensor:
        return (vertices - (self.mean if self.architecture.offsets else self.center)) / self.unit_mm

    def denormalize_vertices(self, normalized_vertices: Tensor) -> Tensor:
        return normalized_vertices * self.unit_mm + (
            self.mean if self.architecture.offsets else self.center
        )

    def encode(self, normalized_vertices: Tensor, labels: Tensor) -> Tensor:
        """Return (B, latent) codes. Translation-only methods need not implement this."""
        raise NotImplementedError

    def decode(self, codes: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, normalized_vertices: Tensor, labels: Tensor) -> Tensor:
        return self.decode(self.encode(normalized_vertices, labels))

    def register_constant(self, name: str, values: object) -> None:
        """Register a derived tensor as a buffer that is excluded from the state dict."""
        self.register_buffer(name, torch.as_tensor(values), persistent=False)
