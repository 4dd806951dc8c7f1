"""Running out of memory gives a one-line error and a non-zero exit status, never a signal."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
import torch

from app.cli.main import main
from core.errors import get_user_message
from core.mesh.spatial_query import MeshQuery
from core.storage.versioned_json import wrap_read_errors
from tests.support.fault_injection import ChildProcess, wait_for_processes_to_exit
from tests.support.paths import PROJECT_DIRECTORY

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux rlimits")
OUT_OF_MEMORY_MESSAGE = "There is not enough memory for this."


def query_mesh_with_memory_limit(method_name, free_memory_mb):
    vertices = np.random.default_rng(0).random((600_000, 3))
    query = MeshQuery(vertices, np.arange(len(vertices)).reshape(-1, 3))
    limit_bytes = psutil.Process().memory_info().vms + free_memory_mb * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, limit_bytes))
    if method_name == "cast":
        query.cast_rays(vertices[:1], np.ones(3))
    else:
        query.find_closest_points(vertices[:1])


@pytest.mark.parametrize(
    ("method_name", "free_memory_mb"), [("cast", 12), ("cast", 24), ("cast", 48), ("closest", 12)]
)
def test_spatial_index_allocation_failure_raises_memory_error(method_name, free_memory_mb):
    outcome = ChildProcess(
        query_mesh_with_memory_limit, method_name, free_memory_mb
    ).wait_for_outcome()
    assert outcome == ("refused", OUT_OF_MEMORY_MESSAGE)


def test_torch_allocation_failure_is_not_reported_as_a_damaged_file():
    with pytest.raises(RuntimeError) as exception_info, wrap_read_errors(Path("model")):
        torch.empty(2**60, dtype=torch.uint8)
    assert get_user_message(exception_info.value) == OUT_OF_MEMORY_MESSAGE


def test_opencv_allocation_failure_maps_to_out_of_memory_message():
    with pytest.raises(cv2.error) as exception_info:
        cv2.resize(np.zeros((1, 1), np.uint8), (2**30, 2**30))
    assert get_user_message(exception_info.value) == OUT_OF_MEMORY_MESSAGE


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (RuntimeError("can't start new thread"), OUT_OF_MEMORY_MESSAGE),
        (RuntimeError("SUPERLU_MALLOC fails for buf in intCalloc()"), OUT_OF_MEMORY_MESSAGE),
        (
            ImportError("libtorch_cpu.so: failed to map segment from shared object"),
            OUT_OF_MEMORY_MESSAGE,
        ),
        (FileNotFoundError(2, "No such file", "out of memory"), "No such file: out of memory."),
        (RuntimeError("shape mismatch"), None),
    ],
)
def test_library_allocation_errors_map_to_out_of_memory_message(error, expected):
    assert get_user_message(error) == expected


def test_out_of_memory_keeps_existing_results(scan_files, tmp_path, monkeypatch, capsys):
    arguments = ["register", str(next(iter(scan_files))), "--out", str(tmp_path), "--overwrite"]
    assert main(arguments) == 0
    expected = {path: path.read_bytes() for path in tmp_path.glob("anna.*")}
    monkeypatch.setattr("core.io.ply.read_ply", lambda _: np.empty(2**60, np.uint8))
    assert main(arguments) == 1
    assert capsys.readouterr().err.startswith("There is not enough memory for")
    assert {path: path.read_bytes() for path in tmp_path.glob("anna.*")} == expected


def start_command(statement, setup=""):
    """Execute `setup`, and start `facestudio info` with `statement` as the body of the command."""
    program = (
        "import ctypes, os, resource, signal, sys, time\n"
        "from app.cli import info, main\n"
        f"def run(arguments):\n {statement}\n"
        f"info.run = run\n{setup}\n"
        "sys.exit(main.main())"
    )
    return subprocess.Popen(
        [sys.executable, "-c", program, "info", "a.ply"],
        cwd=PROJECT_DIRECTORY,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.parametrize(
    "statement",
    [
        "ctypes.string_at(0)",  # Embree
        "os.abort()",  # an uncaught std::bad_alloc
        "os.kill(os.getpid(), signal.SIGKILL)",  # the OOM killer
        "os._exit(127)",  # glibc, OpenMP
        "signal.raise_signal(signal.SIGINT)",  # OpenBLAS
    ],
)
def test_native_crash_prints_one_error_line(statement):
    process = start_command(f"resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); {statement}")
    (line,) = process.communicate(timeout=60)[1].splitlines()
    assert "not enough memory" in line
    assert process.returncode == 1


@pytest.mark.parametrize("fork_delay_seconds", [0, 1])
@pytest.mark.parametrize("send_signal", [os.kill, os.killpg])
def test_interrupted_command_runs_cleanup(send_signal, fork_delay_seconds):
    process = start_command(
        "try: print('started', flush=True); time.sleep(60)\n"
        " finally: time.sleep(0.2); print('cleaned up')",
        setup=f"os.register_at_fork(after_in_parent=lambda: time.sleep({fork_delay_seconds}))",
    )
    assert process.stdout.readline() == "started\n"
    send_signal(process.pid, signal.SIGINT)
    assert process.communicate(timeout=30) == ("cleaned up\n", "Stopped.\n")
    assert process.returncode == 130


def test_child_processes_exit_when_command_is_killed():
    with start_command("print('started', flush=True); time.sleep(60)") as process:
        assert process.stdout.readline() == "started\n"
        process.kill()
    assert wait_for_processes_to_exit(process.pid)


def test_importing_triton_prints_no_leak_report():
    process = start_command("import torch._dynamo")
    assert process.communicate(timeout=120) == ("", "")
    assert process.returncode == 0
