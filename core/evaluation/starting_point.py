"""A model before its first training step, which shows what the gradient stages add."""

from dataclasses import replace
from pathlib import Path

import torch

from core.models.architecture import Architecture
from core.models.bundle import read_model
from core.models.compact import CompactNetwork
from core.models.model import Model
from core.models.paths import START_BUNDLE_NAME, get_bundle_directory
from core.models.registry import build_network


def load_starting_point(model: Model, model_directory: Path) -> tuple[str, Model] | None:
    """Return `(description, starting_point)`, or None if it is neither stored nor recoverable.

    A bundle or a run of version 0.1.0 stores none. Its linear path is recoverable, since training
    never changes that, and so is the random initialization of a run without a parent.
    """
    run_directory = get_bundle_directory(model_directory).resolve().parent
    is_run = is_run_model(model_directory)
    architecture = model.network.architecture
    has_linear_path = type(model.network) is CompactNetwork
    linear_architecture = replace(architecture, width=0, hidden=0)
    if is_run and (run_directory / START_BUNDLE_NAME / "model.json").exists():
        if has_linear_path and len(model.sources) == 1:
            # Without a parent the nonlinear outputs start at 0, and omitting them is faster.
            return "start", _reset_parameters(model, linear_architecture)
        return "start", read_model(run_directory / START_BUNDLE_NAME)
    if has_linear_path:
        return "linear start", _reset_parameters(model, linear_architecture)
    if is_run and len(model.sources) == 1 and not model.network.reads_point_clouds:
        return "untrained start", _reset_parameters(model, architecture)
    return None


def is_run_model(model_directory: Path) -> bool:
    """Return whether `model_directory` is a run, or the `model` bundle inside one."""
    bundle_directory = get_bundle_directory(model_directory).resolve()
    return bundle_directory.name == "model" and bundle_directory.with_name("run.json").exists()


def have_equal_weights(first: Model, second: Model) -> bool:
    first_state = first.network.state_dict()
    second_state = second.network.state_dict()
    return first_state.keys() == second_state.keys() and all(
        torch.equal(tensor, second_state[name]) for name, tensor in first_state.items()
    )


def _reset_parameters(model: Model, architecture: Architecture) -> Model:
    """Return a new network of `architecture` that has only the buffers of `model`."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = build_network(architecture, model.template, model.labels)
    trained_state = model.network.state_dict()
    buffers = {
        name: trained_state[name] for name, _ in network.named_buffers() if name in trained_state
    }
    network.load_state_dict(network.state_dict() | buffers)
    return Model(network.eval().requires_grad_(False), model.sources)
