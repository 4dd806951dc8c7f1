"""Multiply by a fixed sparse matrix, on any device."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from core.mesh.mesh import Array


def _multiply_csr(
    values: Tensor, column_indices: Tensor, row_offsets: Tensor, data: Tensor
) -> Tensor:
    """Multiply `values` by the CSR matrix with `column_indices`, `row_offsets` and `data`."""
    return functional.embedding_bag(
        column_indices, values.contiguous(), row_offsets, mode="sum", per_sample_weights=data
    )


class _Product(torch.autograd.Function):
    """Takes the CSR arrays of a matrix and of its transpose.

    Torch's own backward pass would sort the matrix again at every step.
    """

    @staticmethod
    def forward(context: Any, values: Tensor, *csr_arrays: Tensor) -> Tensor:
        context.save_for_backward(*csr_arrays[3:])
        return _multiply_csr(values.detach(), *csr_arrays[:3])

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return _multiply_csr(gradients[0], *context.saved_tensors), *[None] * 6


class SparseProduct(nn.Module):
    """Maps (N, ...) to (M, ...) by a constant matrix of shape (M, N)."""

    def __init__(self, matrix: sparse.sparray) -> None:
        super().__init__()
        for direction, csr_matrix in (
            ("forward", sparse.csr_array(matrix)),
            ("backward", sparse.csr_array(matrix.T)),
        ):
            csr_arrays = (
                csr_matrix.indices.astype(np.int64),
                csr_matrix.indptr[:-1].astype(np.int64),
                csr_matrix.data.astype(np.float32),
            )
            for name, array in zip(
                ("column_indices", "row_offsets", "data"), csr_arrays, strict=True
            ):
                self.register_buffer(
                    f"{direction}_{name}", torch.as_tensor(array), persistent=False
                )

    def forward(self, values: Tensor) -> Tensor:
        return _Product.apply(values.flatten(1), *self._buffers.values()).unflatten(
            1, values.shape[1:]
        )


def build_interpolation_matrix(
    column_indices: Array, weights: Array, column_count: int
) -> sparse.csr_array:
    """Return the (M, column_count) matrix with (M, k) `weights` at (M, k) `column_indices`."""
    row_offsets = np.arange(len(column_indices) + 1) * column_indices.shape[1]
    matrix = sparse.csr_array(
        (weights.ravel(), column_indices.ravel(), row_offsets), (len(column_indices), column_count)
    )
    matrix.check_format()
    return matrix
