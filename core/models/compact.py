"""3DFaceGAN for a CPU: narrow convolutions beside a linear path that starts as PCA."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from core.datasets.examples import Examples
from core.mesh.mesh import Scalars
from core.models.architecture import Architecture
from core.models.blocks import zero_parameters
from core.models.convolutional import ConvolutionalNetwork
from core.models.denoising_regression import fit_wiener_filter, refit_filter
from core.models.network import FaceNetwork
from core.models.pca import compute_principal_modes
from core.models.pca_basis import PcaBasis
from core.models.protection.face_prior import FacePrior
from core.models.protection.limits import (
    LARGE_SUBJECT_COUNT,
    MIN_SUBJECTS,
    count_subjects,
)
from core.models.protection.regression import fit_low_rank_ridge
from core.models.protection.statistics import compute_protected_modes
from core.models.ridge import fit_ridge
from core.template.position_map import BoundingCube
from core.template.template import Template

DETAIL_SCALE = 0.25
"""Scales the convolutions' output, so that their first updates do not degrade the linear path."""
EXPRESSION_INPUT_GAIN = 4
"""Ridge's expression residual is small and very nonlinear. SiLU needs large inputs to fit it."""
MAX_REGRESSION_EXAMPLES = 8192


class Perceptron(nn.Sequential):
    """An MLP whose initial output is zero. With `hidden_size` 0 it always outputs zero."""

    def __init__(self, input_size: int, hidden_size: int, depth: int, output_size: int) -> None:
        super().__init__()
        if hidden_size:
            for width in [input_size] + [hidden_size] * (depth - 1):
                self.extend([nn.Linear(width, hidden_size), nn.SiLU()])
            self.append(nn.Linear(hidden_size, output_size))
            zero_parameters(self[-1])

    def forward(self, values: Tensor) -> Tensor:
        return super().forward(values) if len(self) else values.new_zeros(())


class CompactNetwork(ConvolutionalNetwork):
    """Every nonlinear output starts at zero, so before training it is PCA, or ridge regression."""

    regression: Tensor
    """(1 + L, K + 1, latent) affine maps from coefficients to codes: one shared, one per label."""

    def __init__(
        self, architecture: Architecture, template: Template, labels: Sequence[str]
    ) -> None:
        super().__init__(architecture, template, labels)
        mode_count = max(architecture.linear_modes, architecture.latent)
        self.basis = PcaBasis(mode_count, template, architecture.small_file, self.metric)
        # Estimates the clean face's coefficients on `basis` from a low-quality face.
        self.noisy_basis = (
            PcaBasis(mode_count, template, architecture.small_file)
            if architecture.task == "enhance"
            else None
        )
        self.coefficient_encoder = Perceptron(
            mode_count + len(labels), architecture.hidden, 1, architecture.latent
        )
        self.coefficient_decoder = Perceptron(
            architecture.latent, architecture.hidden, 2, mode_count
        )
        self.register_buffer(
            "regression", torch.zeros(1 + len(labels), mode_count + 1, architecture.latent)
        )
        self.label_axes["regression"] = 0
        if architecture.hidden:
            self.label_axes["coefficient_encoder.0.weight"] = 1
        if architecture.width:
            zero_parameters(self.encoder[-1])

    @property
    def input_basis(self) -> PcaBasis:
        return self.noisy_basis or self.basis

    @property
    def linear_basis(self) -> PcaBasis:
        return self.basis

    def initialize_from_data(
        self, examples: Examples, parent_basis: PcaBasis | None = None
    ) -> None:
        super().initialize_from_data(examples)
        mode_count = len(self.basis.modes)
        parent_modes = parent_basis.get_full_resolution_modes() if parent_basis else None
        # Mirror images only extend the basis here, so they do not bias the model towards symmetry.
        basis_examples = (
            examples.add_mirror_images() if parent_basis and not self.noisy_basis else examples
        )
        self.basis.set_modes(
            compute_principal_modes(
                basis_examples.shapes, basis_examples.targets, mode_count, self.metric, parent_modes
            )
        )
        self._reset_regression()
        self._fit_regression(examples)

    def initialize_protected(
        self, examples: Examples, face_prior: FacePrior, parent_basis: PcaBasis | None = None
    ) -> None:
        shapes = examples.shapes
        # Use the mean's bounds, since the extreme coordinates belong to single subjects.
        bounds = BoundingCube.from_points(shapes.mean)
        self.set_mean(shapes.mean)
        self.center.copy_(torch.tensor(bounds.center))
        self.half_mm.fill_(bounds.half_extent_mm)
        pooled_modes = (
            parent_basis.get_full_resolution_modes() if parent_basis else face_prior.modes
        )
        self.basis.mask.copy_(torch.from_numpy(face_prior.vertex_mask))
        self.basis.set_modes(
            compute_protected_modes(
                examples, face_prior, pooled_modes, len(self.basis.modes), self.metric
            )
        )
        self._reset_regression()
        if self.noisy_basis:
            self.noisy_basis.set_projection_matrix(
                fit_wiener_filter(
                    examples,
                    self.basis.get_full_resolution_modes(),
                    self.basis.get_projection_matrix(),
                )
            )
        self._fit_regression(examples, protected=True)

    def load_parent_weights(
        self, parent: FaceNetwork, examples: Examples, *, protected: bool = False
    ) -> None:
        super().load_parent_weights(parent, examples)
        self._fit_regression(examples, protected=protected)

    def get_alignment_weights(self) -> Scalars:
        return self.template.areas * self.basis.mask.cpu().numpy()

    def get_full_resolution_state(self) -> dict[str, Tensor]:
        full_resolution_modes = {
            f"{name}.modes": torch.from_numpy(child.get_full_resolution_modes())
            for name, child in self.named_children()
            if isinstance(child, PcaBasis)
        }
        return self.state_dict() | full_resolution_modes

    def reset_to_autoencoder(self) -> None:
        self._reset_regression()
        if self.architecture.hidden:
            zero_parameters(self.coefficient_encoder[-1])
        if self.architecture.width:
            zero_parameters(self.encoder[-1])

    def encode_coefficients(self, coefficients: Tensor, labels: Tensor) -> Tensor:
        """Return the linear path's (B, latent) term of the code, from (B, K) `coefficients`."""
        padded_coefficients = functional.pad(coefficients, (0, 1), value=1.0)
        gates = functional.pad(labels, (1, 0), value=1.0)
        linear = (gates.T[..., None] * (padded_coefficients @ self.regression)).sum(dim=0)
        return linear + self.coefficient_encoder(
            torch.cat([coefficients * self.basis.emphasis, labels], dim=1)
        )

    def decode_coefficients(self, codes: Tensor) -> Tensor:
        """Return the (B, K) basis coefficients of (B, latent) `codes`."""
        emphasis = self.basis.emphasis[: codes.shape[1]] * (
            EXPRESSION_INPUT_GAIN if self.labels else 1
        )
        linear = functional.pad(codes, (0, len(self.basis.modes) - codes.shape[1]))
        return linear + self.coefficient_decoder(codes * emphasis)

    def encode(self, normalized_vertices: Tensor, labels: Tensor) -> Tensor:
        codes = self.encode_coefficients(
            self.input_basis.compute_coefficients(normalized_vertices), labels
        )
        if not self.architecture.width:
            return codes
        return codes + DETAIL_SCALE * super().encode(
            normalized_vertices * self.basis.mask[:, None], labels
        )

    def decode(self, codes: Tensor) -> Tensor:
        normalized_vertices = self.basis.combine_modes(self.decode_coefficients(codes))
        if not self.architecture.width:
            return normalized_vertices
        return normalized_vertices.add(super().decode(codes), alpha=DETAIL_SCALE)

    @torch.no_grad()
    def _reset_regression(self) -> None:
        self.regression.zero_()
        self.regression[0, :-1] = torch.eye(len(self.basis.modes), self.architecture.latent)
        if self.noisy_basis:
            self.noisy_basis.mask.copy_(self.basis.mask)
            self.noisy_basis.set_projection_matrix(self.basis.get_projection_matrix())

    @torch.no_grad()
    def _fit_regression(self, examples: Examples, *, protected: bool = False) -> None:
        """Add a ridge fit of the linear path's residual to `regression`, for each label.

        Full-rank coefficients span the training inputs, so with `protected` their rank is limited.
        """
        subject_count = count_subjects(examples.shapes.entries)
        if self.architecture.task == "represent":
            return
        if self.noisy_basis and protected and subject_count < MIN_SUBJECTS:
            return
        # With a partial mask, the faces inherit the fine detail of the user's template mesh.
        allows_detail = subject_count >= LARGE_SUBJECT_COUNT and bool(self.basis.mask.all())
        if self.noisy_basis and (allows_detail or not protected):
            self.noisy_basis.set_projection_matrix(
                refit_filter(
                    examples,
                    self.noisy_basis.get_projection_matrix(),
                    self.basis.get_projection_matrix(),
                )
            )
        shapes = examples.shapes
        normalized_batches = (
            self.normalize_vertices(torch.from_numpy(batch))
            for batch, _ in shapes.iterate_batches(64)
        )
        coefficient_pairs = [
            (self.input_basis.compute_coefficients(batch), self.basis.compute_coefficients(batch))
            for batch in normalized_batches
        ]
        input_coefficients, target_coefficients = (
            torch.cat(batches) for batches in zip(*coefficient_pairs, strict=True)
        )
        subjects = np.array([entry.subject for entry in shapes.entries])
        mode_norms = self.basis.squares.sqrt()
        label_masks = examples.labels.T if self.labels else [np.ones(len(examples))]
        for label_index, label_mask in enumerate(label_masks):
            if not label_mask.any():
                continue
            subset = examples.select_indices(np.flatnonzero(label_mask)).limit_count(
                MAX_REGRESSION_EXAMPLES
            )
            inputs = input_coefficients[subset.sources]
            predictions = self.decode_coefficients(
                self.encode_coefficients(inputs, torch.from_numpy(subset.labels))
            )
            residuals = (target_coefficients[subset.targets] - predictions)[
                :, : self.architecture.latent
            ]
            features = (inputs * mode_norms).numpy()
            if protected:
                entries = [shapes.entries[index] for index in subset.sources]
                solution = torch.tensor(
                    fit_low_rank_ridge(features, residuals.numpy(), entries, mode_norms.numpy())
                )
            else:
                solution = torch.tensor(
                    fit_ridge(features, residuals.numpy(), subjects[subset.sources])
                )
            solution[:-1] *= mode_norms[:, None]
            self.regression[label_index + bool(self.labels)] += solution
