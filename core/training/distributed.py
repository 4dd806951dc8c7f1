"""Data-parallel training under torchrun. Without torchrun, the world size is 1."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import torch
from torch import Tensor, distributed

from core.mesh.mesh import Array


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        """Only rank 0 writes files."""
        return self.rank == 0

    def get_batch_shard(self, batch_size: int) -> tuple[Array, Array]:
        """Return this rank's `(sample_indices, sample_weights)`, padded to one length on all ranks.

        Padding samples have weight 0. The others have weight world_size / batch_size, so that
        DDP's gradient average equals the mean over the global batch.
        """
        padded_size = math.ceil(batch_size / self.world_size) * self.world_size
        indices = np.arange(self.rank, padded_size, self.world_size)
        sample_weights = (indices < batch_size) * self.world_size / batch_size
        return indices % batch_size, sample_weights.astype(np.float32)

    def reduce_mean(self, values: Tensor) -> Tensor:
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values / self.world_size

    def broadcast_scalar(self, value: float) -> float:
        """Return rank 0's `value`, so that all ranks take the same branch."""
        if self.world_size == 1:
            return value
        # NCCL needs a CUDA tensor. Gloo takes a CPU tensor, and MPS has no float64.
        device = self.device if self.device.type == "cuda" else "cpu"
        tensor = torch.tensor(value, dtype=torch.float64, device=device)
        distributed.broadcast(tensor, 0)
        return tensor.item()


@contextmanager
def init_distributed(device: torch.device) -> Iterator[DistributedContext]:
    if int(os.getenv("WORLD_SIZE", "1")) == 1:
        yield DistributedContext(device)
        return
    backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=1))
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
