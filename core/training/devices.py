"""Select the training device, and its precision, compilation and microbatch size."""

import os
from importlib.util import find_spec

import torch

from core.errors import StudioError
from core.training.config import TrainingConfig

DEVICE_NAMES = {"cpu": "the CPU", "cuda": "its CUDA GPU", "mps": "the Apple GPU"}
HOST_MEMORY_BUDGET_BYTES = 3 * 2**30
"""The limit for the cached shapes and, separately, for the activations of one microbatch."""
ACTIVATION_MAP_COUNT = 24
"""The approximate number of `width`-channel maps per example saved for the backward pass."""


def _detect_device_type() -> str:
    return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")


def get_default_device_name() -> str:
    """Return the display name of the device that `auto` selects, without allocating GPU memory."""
    device_type = _detect_device_type()
    return DEVICE_NAMES.get(device_type, device_type)


def select_device(name: str = "auto") -> torch.device:
    """Return the device `name` after a test computation. `cuda` means the GPU of LOCAL_RANK."""
    if name == "auto":
        name = _detect_device_type()
    if name == "cuda":
        name = f"cuda:{os.getenv('LOCAL_RANK', '0')}"
    try:
        device = torch.zeros(1, device=name).add(1).cpu().new_zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise StudioError(f"The device {name!r} is not available here; try cpu.") from error
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    return device


def get_device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return DEVICE_NAMES.get(device.type, str(device))


def get_memory_budget_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.empty_cache()  # The driver counts an earlier stage's cached blocks as used.
        free_bytes, _ = torch.cuda.mem_get_info(device)
        return 0.4 * free_bytes
    return HOST_MEMORY_BUDGET_BYTES


def should_use_bf16(settings: TrainingConfig, device: torch.device) -> bool:
    """`auto` requires `settings.offsets`: bf16 is too imprecise for absolute positions."""
    if settings.precision != "auto":
        return settings.precision == "bf16"
    is_supported = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return is_supported and settings.offsets


def should_compile(settings: TrainingConfig, device: torch.device) -> bool:
    if settings.compile != "auto":
        return settings.compile == "on"
    is_supported = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 7
    return is_supported and bool(find_spec("triton"))


def estimate_microbatch_size(
    settings: TrainingConfig, device: torch.device, pass_count: int
) -> int:
    """Return how many examples fit in memory, with `pass_count` forward passes per example."""
    bytes_per_value = 2 if should_use_bf16(settings, device) else 4
    values_per_map = max(settings.width, 1) * settings.map_size**2
    bytes_per_example = pass_count * ACTIVATION_MAP_COUNT * values_per_map * bytes_per_value
    budget_bytes = get_memory_budget_bytes(device) * (2 if device.type == "cuda" else 1)
    return max(1, int(budget_bytes / bytes_per_example))
