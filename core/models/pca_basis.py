"""A fixed set of principal components inside a network."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor, nn

from core.mesh.mesh import Array
from core.models.network import OFFSET_MM
from core.models.pca import compute_modes
from core.models.surface_metric import SurfaceMetric, scale_tangential_components
from core.template.template import Template

INPUT_GAIN = 6.0


def _update_after_loading(basis: "PcaBasis", _keys: object) -> None:
    basis.update_derived_buffers()


def _add_default_mask(basis: "PcaBasis", state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Checkpoints that were written without `mask` read every vertex."""
    state.setdefault(f"{prefix}mask", torch.ones_like(basis.mask))


class PcaBasis(nn.Module):
    """Coefficients are in standard deviations. `coarse` stores the modes on the coarse mesh.

    Norms and orthogonality are those of `metric`, which is Euclidean by default.
    """

    modes: Tensor
    """(K, V, 3), or (K, C, 3) on the coarse mesh: mm per standard deviation."""
    mask: Tensor
    """(V,) the vertices that are read from an input. The modes are orthogonal over these."""
    rows: Tensor
    """(K, V * 3) the modes in units of OFFSET_MM."""
    squares: Tensor
    """(K,) the squared norm of each of `rows` over `mask`."""
    emphasis: Tensor
    """(K,) scales coefficients for a perceptron.

    With equal scales the perceptron overfits the noise in the low-variance modes.
    """

    def __init__(
        self, mode_count: int, template: Template, coarse: bool, metric: SurfaceMetric | None = None
    ) -> None:
        super().__init__()
        self.metric = metric or SurfaceMetric(1, len(template.vertices))
        self._subdivision = (
            template.subdivision[:, np.unique(template.subdivision.indices)]
            if coarse and template.guide is None
            else None
        )
        stored_vertex_count = (
            len(template.vertices) if self._subdivision is None else self._subdivision.shape[1]
        )
        self.register_buffer("modes", torch.zeros(mode_count, stored_vertex_count, 3))
        self.register_buffer("mask", torch.ones(len(template.vertices), dtype=torch.bool))
        self.register_load_state_dict_pre_hook(_add_default_mask)
        self.register_load_state_dict_post_hook(_update_after_loading)

    def set_modes(self, modes: Array) -> None:
        if self._subdivision is not None:
            subdivision = self._subdivision.astype(float)
            gram = subdivision.T @ subdivision + 1e-6 * sparse.eye_array(subdivision.shape[1])
            solver = splu(gram.tocsc())
            modes = np.stack([solver.solve(subdivision.T @ mode) for mode in modes])
            if self.metric.tangential_weight != 1:
                # The coarse mesh loses detail along the normals, and with it orthogonality.
                fields = np.stack([subdivision @ mode for mode in modes], dtype=np.float32)
                measured = self.metric.transform_array(fields)[:, self.mask.cpu().numpy()]
                modes = compute_modes(modes, len(modes), measured)
            modes = modes.astype(np.float16)
        self.modes.copy_(torch.from_numpy(modes))
        self.update_derived_buffers()

    def get_full_resolution_modes(self) -> Array:
        modes = self.modes.cpu().numpy()
        return (
            modes
            if self._subdivision is None
            else np.stack([self._subdivision @ mode for mode in modes])
        )

    def update_derived_buffers(self) -> None:
        rows = (
            torch.from_numpy(self.get_full_resolution_modes()).flatten(1).to(self.modes) / OFFSET_MM
        )
        # One mode at a time stays in the cache, so a model loads faster.
        mask = self.mask[:, None].to(rows)
        norms = [(self.metric(row.view(-1, 3)) * mask).square().sum() for row in rows]
        squares = torch.stack(norms).clamp(min=1e-12)
        emphasis = INPUT_GAIN * (squares.sqrt() / squares.sqrt().sum()).sqrt()
        for name, values in {"rows": rows, "squares": squares, "emphasis": emphasis}.items():
            self.register_buffer(name, values, persistent=False)

    def get_projection_matrix(self) -> Array:
        """Return the (K, V * 3) matrix that maps offsets in mm to coefficients."""
        masked_rows = self._apply_weights(self.rows.unflatten(1, (-1, 3)))
        return (masked_rows / self.squares[:, None] / OFFSET_MM).cpu().numpy()

    def set_projection_matrix(self, projection: Array) -> None:
        squared_norms = (projection**2).sum(axis=1, keepdims=True).clip(1e-12)
        self.set_modes((projection / squared_norms).reshape(len(projection), -1, 3))

    def compute_coefficients(self, normalized_vertices: Tensor) -> Tensor:
        return self._apply_weights(normalized_vertices) @ self.rows.T / self.squares

    def combine_modes(self, coefficients: Tensor) -> Tensor:
        return (coefficients @ self.rows).unflatten(1, (-1, 3))

    def _apply_weights(self, fields: Tensor) -> Tensor:
        """Return (N, V * 3): the matrix of the masked inner product times (N, V, 3) `fields`."""
        weighted = scale_tangential_components(
            fields, self.metric.normals, self.metric.tangential_weight**2
        )
        return weighted.flatten(1) * self.mask.repeat_interleave(3)
