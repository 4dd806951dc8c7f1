"""The networks and optimizer of a run: single steps, and checkpoints."""

import json
import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from core.errors import is_out_of_memory
from core.models.blocks import MixedPrecisionModule
from core.models.network import FaceNetwork
from core.models.tensor_names import rename_for_loading, rename_for_storage
from core.storage.atomic import write_bytes
from core.storage.schemas.run import TRAINING_STATE
from core.storage.versioned_json import wrap_read_errors
from core.training import devices
from core.training.compilation import CompiledObjective
from core.training.config import TrainingConfig
from core.training.data_module import BatchFactory, BatchSpec
from core.training.distributed import DistributedContext
from core.training.objective import Objective
from core.training.sampling import get_batch_indices
from core.training.schedule import BOTTLENECK, PRETRAINING, Stage, compute_learning_rate


@dataclass
class TrainingState:
    """The progress of a run. `step` and `elapsed_seconds` restart from 0 in each stage."""

    stage_index: int = 0
    step: int = 0
    elapsed_seconds: float = 0.0
    best_error_mm: float | None = None
    """The lowest validation error so far."""
    validation_records: list[dict[str, Any]] = field(default_factory=list)
    loss_records: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    def __init__(
        self, network: FaceNetwork, settings: TrainingConfig, context: DistributedContext
    ) -> None:
        self.settings = settings
        self.context = context
        self.state = TrainingState()
        self.generator = network
        """The autoencoder during pre-training, and G in the adversarial stage."""
        self.objective: Objective | None = None
        self._best_weights: dict[str, Tensor] = {}
        self._pending_tensors: dict[str, Tensor] = {}
        """The loaded checkpoint's optimizer and objective state, until `begin_stage` applies it."""
        self._prepare_module(network)

    def snapshot_best_weights(self) -> None:
        self._best_weights = {
            name: weight.detach().to("cpu", copy=True)
            for name, weight in self._get_learned_tensors().items()
        }

    @torch.no_grad()
    def restore_best_weights(self) -> None:
        for name, weight in self._get_learned_tensors().items():
            weight.copy_(self._best_weights[name])

    def begin_stage(self, stage: Stage, batch_factory: BatchFactory) -> None:
        """Create the objective and optimizer of `stage`, and restore them if `state.step` > 0."""
        settings = self.settings
        device = self.context.device
        self._stage = stage
        self._batch_factory = batch_factory
        torch.manual_seed(settings.seed)
        objective = settings.method_spec.create_objective(self.generator, settings, stage)
        self.objective = objective
        self._prepare_module(objective)
        objective.zero_grad()
        # Adam updates parameters independently, so one optimizer for G and D is equivalent to two.
        self._optimizer = torch.optim.AdamW(
            [weight for weight in objective.parameters() if weight.requires_grad],
            betas=(float(settings.beta1), float(settings.beta2)),
            weight_decay=settings.bottleneck_weight_decay * (stage.kind == BOTTLENECK),
            fused=True,
        )
        if self.state.step:
            self._restore_stage_state(objective)
        self._pending_tensors = {}
        self._ddp_objective: DistributedDataParallel | None = None
        if self.context.world_size > 1:
            self._ddp_objective = DistributedDataParallel(
                objective,
                broadcast_buffers=False,
                find_unused_parameters=not objective.uses_every_weight,
            )
        self._compute_loss: Callable[..., Any] = self._ddp_objective or objective
        if objective.is_compilable and devices.should_compile(settings, device):
            self._compute_loss = CompiledObjective(
                self._compute_loss, is_required=settings.compile == "on"
            )
        pass_count = 1 if stage.kind == PRETRAINING else 3
        microbatch_size = devices.estimate_microbatch_size(settings, device, pass_count)
        self._microbatch_size = int(self.context.broadcast_scalar(microbatch_size))

    def run_step(self, stage_fraction: float) -> dict[str, Tensor]:
        """Train on the stage's next batch, and return this rank's metrics.

        A single process that runs out of memory retries with half the microbatch size.
        """
        while True:
            try:
                metrics = self._accumulate_gradients(stage_fraction)
                break
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self._microbatch_size == 1 or self._ddp_objective:
                    raise
                failed_size = min(self._microbatch_size, self._stage.batch_size)
                self._microbatch_size = max(1, failed_size // 2)
        self._optimizer.param_groups[0]["lr"] = compute_learning_rate(
            self._stage.learning_rate, stage_fraction, self.settings.decay
        )
        self._optimizer.step()
        self.state.step += 1
        return metrics

    def save_checkpoint(self, path: Path) -> None:
        weights = rename_for_storage(self.generator, self.generator.state_dict())
        best_weights = rename_for_storage(self.generator, self._best_weights)
        tensors = {f"generator.{name}": tensor for name, tensor in weights.items()}
        tensors |= {f"best.{name}": tensor for name, tensor in best_weights.items()}
        tensors |= self._pending_tensors
        if self.objective and self.state.step:
            tensors |= rename_for_storage(self.objective, self.objective.state_dict())
            for index, moments in self._optimizer.state_dict()["state"].items():
                tensors |= {f"adam.{index}.{name}": tensor for name, tensor in moments.items()}
        tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        metadata = {"position": json.dumps(TRAINING_STATE.serialize(self.state))}
        write_bytes(path, save(tensors, metadata))

    def load_checkpoint(self, path: Path) -> None:
        with wrap_read_errors(path):
            self._pending_tensors = {
                name: tensor.clone() for name, tensor in load_file(path).items()
            }
            with safe_open(path, "pt") as checkpoint:
                stored_state = json.loads(checkpoint.metadata()["position"])
            self.state = TRAINING_STATE.deserialize(TrainingState, stored_state)
            weights = rename_for_loading(self.generator, self._pop_tensors("generator."))
            self.generator.load_state_dict(weights)
            self._best_weights = rename_for_loading(self.generator, self._pop_tensors("best."))

    def _get_learned_tensors(self) -> dict[str, Tensor]:
        """Return the generator's parameters and its batch normalization statistics."""
        statistics = {
            name: buffer for name, buffer in self.generator.named_buffers() if ".running_" in name
        }
        return dict(self.generator.named_parameters()) | statistics

    def _pop_tensors(self, prefix: str) -> dict[str, Tensor]:
        """Remove the pending tensors whose names have `prefix`, and return them without it."""
        names = [name for name in self._pending_tensors if name.startswith(prefix)]
        return {name.removeprefix(prefix): self._pending_tensors.pop(name) for name in names}

    def _restore_stage_state(self, objective: Objective) -> None:
        optimizer_state = self._optimizer.state_dict()
        weights = self._optimizer.param_groups[0]["params"]
        for key, tensor in self._pop_tensors("adam.").items():
            index, name = key.split(".")
            # Fused Adam ignores strides, so a moment must have the memory format of its weight.
            restored_tensor = (
                tensor if name == "step" else torch.empty_like(weights[int(index)]).copy_(tensor)
            )
            optimizer_state["state"].setdefault(int(index), {})[name] = restored_tensor
        self._optimizer.load_state_dict(optimizer_state)
        objective_weights = rename_for_loading(objective, self._pending_tensors)
        objective.load_state_dict(objective.state_dict() | objective_weights)

    def _prepare_module(self, module: nn.Module) -> None:
        """Set the device, memory format and precision of `module`, and enable training mode."""
        module.to(self.context.device)
        for layer in module.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)
            elif isinstance(layer, MixedPrecisionModule):
                layer.uses_bf16 = devices.should_use_bf16(self.settings, self.context.device)
        module.train()

    def _accumulate_gradients(self, stage_fraction: float) -> dict[str, Tensor]:
        """Backpropagate this rank's shard in microbatches, and return the summed metrics."""
        stage = self._stage
        settings = self.settings
        step = self.state.step
        example_indices = get_batch_indices(stage, step, settings.seed)
        shard_indices, sample_weights = self.context.get_batch_shard(stage.batch_size)
        rng = np.random.default_rng([settings.seed, step])
        noise = rng.standard_normal((stage.batch_size, settings.latent + 1), np.float32)
        self._optimizer.zero_grad()
        totals: dict[str, Tensor] = {}
        microbatch_count = math.ceil(len(shard_indices) / self._microbatch_size)
        microbatches = np.array_split(np.arange(len(shard_indices)), microbatch_count)
        for microbatch in microbatches:
            sample_indices = shard_indices[microbatch]
            batch_spec = BatchSpec(
                indices=example_indices[sample_indices],
                sample_weights=sample_weights[microbatch],
                noise=noise[sample_indices],
                step=step,
                stage_fraction=stage_fraction,
            )
            batch = self._batch_factory(batch_spec)
            with (
                self._ddp_objective.no_sync()
                if self._ddp_objective and microbatch is not microbatches[-1]
                else nullcontext()
            ):
                loss, metrics = self._compute_loss(batch)
                loss.backward()
            totals = {name: totals.get(name, 0) + value for name, value in metrics.items()}
        return totals
