"""The face model of Liu, Tran and Liu (ICCV 2019): from a scan's points to identity and expression.

A code is the identity code followed by the expression code.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from core.datasets.examples import Examples
from core.errors import StudioError
from core.mesh.mesh import Array, Points
from core.mesh.normals import compute_area_vectors, compute_vertex_normals
from core.models.architecture import Architecture
from core.models.network import FaceNetwork
from core.models.pca import compute_modes
from core.models.pca_basis import PcaBasis
from core.models.pointnet import PointNet
from core.models.sparse_product import SparseProduct
from core.synthetic.simulated_points import sample_subject
from core.template.point_sampling import get_sampling_density, sample_weighted_indices
from core.template.template import INNER_LANDMARKS, Template

POINT_SAMPLE_COUNT = 4
"""A scan's code is the mean over this many samples of its points."""
EXPRESSION_MODE_FRACTION = 0.2
SUBJECTS_PER_MODE = 6
POSE_UNITS = (0.02, 0.02, 0.02, 1.0, 1.0, 1.0)
"""Radians and mm for one unit of the pose head."""


class ShapeDecoder(nn.Module):
    """One hidden layer that outputs coefficients of `mode_count` modes, or vertices if it is 0."""

    def __init__(
        self, code_size: int, architecture: Architecture, mode_count: int, template: Template
    ) -> None:
        super().__init__()
        self.basis = PcaBasis(mode_count, template, architecture.small_file) if mode_count else None
        self.hidden = nn.Linear(code_size, architecture.hidden)
        self.output = nn.Linear(architecture.hidden, mode_count or template.vertices.size)
        self.shortcut = nn.Linear(code_size, mode_count, bias=False) if mode_count else None
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, codes: Tensor) -> Tensor:
        values = self.output(self.hidden(codes).relu())
        if self.basis is None or self.shortcut is None:
            return values.unflatten(1, (-1, 3))
        return self.basis.combine_modes(
            (values + self.shortcut(codes)) / 8 / self.basis.emphasis.clamp(0.1)
        )


class EncoderOutput(NamedTuple):
    codes: Tensor
    pose: Tensor
    """(B, 6) a small rotation vector and a translation, from the model frame to the point frame."""


class RawScanNetwork(FaceNetwork):
    template_normals: Tensor
    corner_indices: Tensor
    barycentric_weights: Tensor
    """(N, 3), like `corner_indices`: the surface points at which a shape is sampled."""
    reads_point_clouds = True

    def __init__(
        self, architecture: Architecture, template: Template, labels: Sequence[str]
    ) -> None:
        super().__init__(architecture, template, labels)
        if template.subdivision is None or template.guide is not None:
            raise StudioError("rawscan learns from the built-in faces, so it needs their template.")
        expression_mode_count = int(np.ceil(EXPRESSION_MODE_FRACTION * architecture.linear_modes))
        self.encoder = PointNet(architecture)
        self.heads = nn.Linear(architecture.features, architecture.code_size + len(POSE_UNITS))
        self.identity = ShapeDecoder(
            architecture.latent,
            architecture,
            architecture.linear_modes - expression_mode_count,
            template,
        )
        self.expression = ShapeDecoder(
            architecture.expression_latent, architecture, expression_mode_count, template
        )
        self.relief = nn.Parameter(torch.zeros(template.subdivision.shape[1]))
        """Normal offsets on the coarse mesh: detail in raw scans that synthetic faces lack."""
        self.subdivision = SparseProduct(template.subdivision)
        self.register_constant(
            "template_normals",
            compute_vertex_normals(template.vertices, template.triangles).astype("f4"),
        )
        rng = np.random.default_rng(0)
        triangles = template.triangles
        areas = np.linalg.norm(compute_area_vectors(template.vertices, triangles), axis=1)
        triangle_indices = sample_weighted_indices(
            areas * get_sampling_density(template.vertices)[triangles[:, 0]],
            self.input_point_count,
            rng,
        )
        self.register_constant("corner_indices", triangles[rng.permutation(triangle_indices)])
        self.register_constant(
            "barycentric_weights",
            rng.dirichlet(np.ones(3), len(triangle_indices)).astype(np.float32),
        )

    @property
    def input_point_count(self) -> int:
        return POINT_SAMPLE_COUNT * self.architecture.points

    def initialize_from_data(
        self, examples: Examples, parent_basis: PcaBasis | None = None
    ) -> None:
        """Initialise from the built-in population, so `examples` need not be registered."""
        self.fit_population()

    def fit_population(self) -> None:
        """Set the mean, the modes and the encoder's anchors from the built-in population."""
        template = self.template
        rng = np.random.default_rng(0)
        subject_count = SUBJECTS_PER_MODE * max(self.architecture.linear_modes, 8)
        subjects = [sample_subject(rng) for _ in range(subject_count)]
        neutral = np.stack(
            [template.subdivision @ subject.neutral for subject in subjects], dtype="f4"
        )
        expression_offsets = np.stack(
            [template.subdivision @ (subject.posed - subject.neutral) for subject in subjects],
            dtype="f4",
        )
        mean = neutral.mean(axis=0)
        self.mean.copy_(torch.from_numpy(mean))
        for decoder, offsets in (
            (self.identity, neutral - mean),
            (self.expression, expression_offsets),
        ):
            if decoder.basis:
                scaled = offsets.reshape(subject_count, -1) / subject_count**0.5
                decoder.basis.set_modes(compute_modes(scaled, len(decoder.basis.modes)))
        anchors = self._sample_points(self.mean[None])[0, :, :3]
        self.encoder.anchors.copy_(anchors[torch.arange(self.architecture.features) % len(anchors)])

    def get_full_resolution_state(self) -> dict[str, Tensor]:
        return self.state_dict() | {
            f"{name}.modes": torch.from_numpy(module.get_full_resolution_modes())
            for name, module in self.named_modules()
            if isinstance(module, PcaBasis)
        }

    def encode_points(self, points: Tensor) -> EncoderOutput:
        """Encode (B, N, 6) coarsely aligned `points`; N is a multiple of `architecture.points`."""
        sample_outputs = self.heads(self.encoder(points.reshape(-1, self.architecture.points, 6)))
        codes, pose = (
            sample_outputs.unflatten(0, (len(points), -1)).mean(dim=1).tensor_split([-6], dim=1)
        )
        return EncoderOutput(codes, pose * pose.new_tensor(POSE_UNITS))

    def decode_branches(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the normalised (B, V, 3) neutral shape without relief, and expression offset."""
        identity, expression = codes.tensor_split([self.architecture.latent], dim=1)
        return self.identity(identity), self.expression(expression)

    def compute_relief_offsets(self) -> Tensor:
        return self.subdivision(self.relief[:, None]) * self.template_normals

    def decode(self, codes: Tensor) -> Tensor:
        identity, expression = self.decode_branches(codes)
        return identity + expression + self.compute_relief_offsets()

    def encode(self, normalized_vertices: Tensor, labels: Tensor) -> Tensor:
        return self.encode_points(
            self._sample_points(self.denormalize_vertices(normalized_vertices))
        ).codes

    @torch.no_grad()
    def predict_vertices(self, points: Array) -> Points:
        """Return (V, 3) template vertices fitted to one scan's (N, 6) `points`, in their frame."""
        codes, pose = self.encode_points(
            torch.from_numpy(points[None, : self.input_point_count]).to(self.mean)
        )
        vertices = apply_pose(self.denormalize_vertices(self.decode(codes)), pose)[0]
        return vertices.cpu().numpy().astype(float)

    @torch.no_grad()
    def decode_neutral_shape(self, code: Array) -> Points:
        """Return the (V, 3) vertices in mm of `code` without its expression."""
        identity = self.decode_branches(self.mean.new_tensor(code[None]))[0][0]
        return self.denormalize_vertices(identity + self.compute_relief_offsets()).cpu().numpy()

    def _sample_points(self, shapes: Tensor) -> Tensor:
        """Return (B, N, 6) positions and normals on aligned (B, V, 3) `shapes`.

        A translation suffices to move them to the frame of coarsely aligned scans.
        """
        landmark_indices = self.template.landmarks[INNER_LANDMARKS]
        target_centroid = shapes.new_tensor(self.template.vertices[landmark_indices].mean(axis=0))
        corners = (
            shapes - shapes[:, landmark_indices].mean(dim=1, keepdim=True) + target_centroid
        )[:, self.corner_indices]
        a, b, c = corners.unbind(dim=2)
        normals = functional.normalize(torch.linalg.cross(b - a, c - a), dim=2)
        return torch.cat(
            [(self.barycentric_weights[..., None] * corners).sum(dim=2), normals], dim=2
        )


def apply_pose(vertices: Tensor, pose: Tensor) -> Tensor:
    """Return (B, V, 3) `vertices` rotated, to second order in the angle, and translated."""
    identity = torch.eye(3, device=pose.device)
    skew_matrix = torch.linalg.cross(pose[:, None, :3], identity[None])
    return torch.baddbmm(
        pose[:, None, 3:], vertices, identity + skew_matrix + skew_matrix @ skew_matrix / 2
    )
