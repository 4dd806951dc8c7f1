"""The duration of a `paper` training step in Face Studio, and in plain eager PyTorch."""

import copy
import time
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from core.datasets.aligned_faces import compute_mean_shape
from core.datasets.dataset import Dataset, open_dataset
from core.datasets.examples import Examples, get_training_pairs
from core.models.convolutional import ConvolutionalNetwork
from core.models.personal_data import PrivacyStatus
from core.training import devices
from core.training.config import TrainingConfig, read_config_file, resolve_config
from core.training.distributed import DistributedContext
from core.training.registered_data_module import RegisteredDataModule
from core.training.run_log import format_duration
from core.training.schedule import ADVERSARIAL, Stage
from core.training.trainer import Trainer

PAPER_SHAPE_COUNT = 2550
MAX_EXAMPLE_COUNT = 256


def create_baseline_step(
    network: ConvolutionalNetwork, settings: TrainingConfig, stage: Stage, maps: Tensor
) -> Callable[[], object]:
    """Return a step with fp32, default Adam, precomputed `maps` in CPU memory, and D before G."""
    device = network.mean.device
    decoder = copy.deepcopy(network.decoder)
    layers = [network.encoder, network.expansion, decoder.trunk, decoder.output, nn.Tanh()]
    generator = copy.deepcopy(nn.Sequential(*layers))
    discriminator = copy.deepcopy(generator)
    for module in (generator, discriminator):
        module[2:].requires_grad_(stage.kind != ADVERSARIAL)
    generator_optimizer, discriminator_optimizer = (
        torch.optim.Adam(module.parameters(), stage.learning_rate, (0.5, 0.999))
        for module in (generator, discriminator)
    )

    def minimize_loss(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def run_step() -> None:
        real = maps[torch.randperm(len(maps))[: stage.batch_size]].to(device)
        if stage.kind != ADVERSARIAL:
            minimize_loss(discriminator_optimizer, l1_loss(discriminator(real), real))
            return
        fake = generator(real)
        minimize_loss(
            discriminator_optimizer,
            l1_loss(discriminator(real), real)
            - settings.lambda_adv * l1_loss(discriminator(fake.detach()), fake.detach()),
        )
        minimize_loss(
            generator_optimizer,
            l1_loss(discriminator(fake), fake) + settings.lambda_rec * l1_loss(fake, real),
        )

    return run_step


def time_step(step: Callable[[], object], device: torch.device) -> float:
    """Return the median seconds of `step`, after a warm-up."""
    warm_up_count = 1 if device.type == "cpu" else 5
    timed_count = 2 if device.type == "cpu" else 20
    durations = []
    for _ in range(warm_up_count + timed_count):
        start_time = time.perf_counter()
        step()
        if device.type != "cpu":
            torch.accelerator.synchronize()
        durations.append(time.perf_counter() - start_time)
    return float(np.median(durations[warm_up_count:]))


def print_step_durations(
    dataset: Dataset, settings: TrainingConfig, device: torch.device, batch_size: int | None = None
) -> None:
    """Print both durations of each stage's step, and those of the paper's whole schedule."""
    on_cpu = device.type == "cpu"
    total_seconds = np.zeros(2)
    print(
        f"{devices.get_device_name(device)}; bf16 {devices.should_use_bf16(settings, device)}; "
        f"compiled {devices.should_compile(settings, device)}"
    )
    mean = compute_mean_shape(dataset, dataset.get_split_entries("train")[:MAX_EXAMPLE_COUNT])
    pairs = get_training_pairs(dataset, "represent", [])[:MAX_EXAMPLE_COUNT]
    examples = Examples.from_pairs(dataset, pairs, [], mean)
    for full_stage in settings.method_spec.plan_stages(
        settings, PAPER_SHAPE_COUNT, PAPER_SHAPE_COUNT
    ):
        stage = replace(
            full_stage,
            example_count=len(examples),
            batch_size=batch_size or (1 if on_cpu else full_stage.batch_size),
        )
        network = ConvolutionalNetwork(settings.architecture, dataset.template, [])
        network.initialize_from_data(examples)
        normalized_vertices = network.normalize_vertices(
            torch.from_numpy(examples.shapes.load_batch(examples.sources)[0])
        )
        maps = network.uv_sampler.render_image(normalized_vertices).contiguous()
        baseline_seconds = time_step(
            create_baseline_step(network.to(device), settings, stage, maps), device
        )
        trainer = Trainer(network, settings, DistributedContext(device))
        data_module = RegisteredDataModule(network, settings, examples, examples, PrivacyStatus())
        trainer.begin_stage(stage, data_module.create_batch_factory(stage))
        seconds = time_step(partial(trainer.run_step, 0), device)
        del trainer, data_module  # frees the device's memory for the next stage
        print(
            f"{stage.name}, batch {stage.batch_size}: tuned {seconds:.3f} s, "
            f"plain {baseline_seconds:.3f} s, {baseline_seconds / seconds:.2f}x",
            flush=True,
        )
        total_seconds += (
            np.array([seconds, baseline_seconds])
            * full_stage.step_count
            * full_stage.batch_size
            / stage.batch_size
        )
    print(
        f"The full schedule on {PAPER_SHAPE_COUNT} faces: tuned {total_seconds[0] / 3600:.1f} "
        f"hours ({format_duration(total_seconds[0])}), {total_seconds[1] / total_seconds[0]:.2f}x",
        flush=True,
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="any with 32 training faces or more")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--config", type=Path, help="settings to change, such as compile")
    parser.add_argument("--batch", type=int, help="(default: the paper's, or 1 on a CPU)")
    args = parser.parse_args()
    settings = resolve_config("paper", read_config_file(args.config) if args.config else {})
    device = devices.select_device(args.device)
    print_step_durations(open_dataset(args.dataset), settings, device, args.batch)


if __name__ == "__main__":
    main()
