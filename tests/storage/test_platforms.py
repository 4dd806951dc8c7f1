"""Behaviour of Windows and Apple GPUs, simulated on any platform."""

import errno
from pathlib import Path

import pytest
import torch

from core.errors import get_user_message
from core.storage.atomic import create_directory_atomically, write_bytes
from core.storage.outputs import write_output_bytes
from core.training.distributed import DistributedContext


def simulate_open_file(monkeypatch, method_name, failure_count):
    """Make the first `failure_count` calls of Path's `method_name` fail as they do on Windows."""
    method = getattr(Path, method_name)
    attempts = iter(range(failure_count))

    def fail_initial_calls(path, target):
        if next(attempts, None) is None:
            return method(path, target)
        error = PermissionError(errno.EACCES, "Access is denied", str(path))
        error.winerror = 5
        raise error

    monkeypatch.setattr(Path, method_name, fail_initial_calls)
    monkeypatch.setattr("core.storage.atomic.RETRY_DELAYS_SECONDS", [0] * 3)


@pytest.mark.parametrize("write", [write_bytes, write_output_bytes])
def test_replacing_an_open_file_is_retried(write, tmp_path, monkeypatch):
    path = tmp_path / "log.json"
    simulate_open_file(monkeypatch, "replace", 6)
    with pytest.raises(PermissionError) as exception_info:
        write(path, b"first")
    assert (
        get_user_message(exception_info.value)
        == f"The file is read-only or open in another program: {path}."
    )
    write(path, b"second")
    assert path.read_bytes() == b"second"


def test_renaming_a_directory_with_an_open_file_is_retried(tmp_path, monkeypatch):
    simulate_open_file(monkeypatch, "rename", 2)
    with create_directory_atomically(tmp_path / "run") as directory:
        (directory / "run.json").touch()
    assert (tmp_path / "run/run.json").exists()


def test_ranks_on_mps_broadcast_float64_from_the_cpu(monkeypatch):
    devices = []
    monkeypatch.setattr(
        torch.distributed, "broadcast", lambda tensor, _: devices.append(tensor.device.type)
    )
    assert DistributedContext(torch.device("mps"), world_size=2).broadcast_scalar(0.1) == 0.1
    assert devices == ["cpu"]
