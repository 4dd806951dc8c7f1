"""Recovery from kills, full disks, read-only directories and concurrent writers.

`./run soak` runs the full iteration counts.
"""

import os
import shutil
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest

from core.io.meshes import write_mesh
from core.mesh.mesh import Mesh
from tests.support.fault_injection import (
    ChildProcess,
    drop_privileges,
    limit_file_size,
    list_session_processes,
    wait_for_processes_to_exit,
)
from tests.support.paths import PROJECT_DIRECTORY
from tests.support.workloads import WORKLOADS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux rlimits and /proc")
TIMEOUT_SECONDS = 300


@pytest.fixture(scope="module")
def input_directory(dataset, tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    shutil.copytree(dataset.directory, directory / "set")
    for entry in dataset.entries[:15]:
        write_mesh(
            directory / f"meshes/{entry.key}.ply",
            Mesh(dataset.load_shape(entry)[0], dataset.template.triangles),
        )
    return directory


class WorkloadRunner:
    """Runs one workload in child processes and compares its output with a fault-free run's."""

    def __init__(self, name, input_directory, reference_directory):
        self.run_workload, self.read_output = WORKLOADS[name]
        self.input_directory = input_directory
        child = self.start_process(reference_directory)
        assert child.wait_for_outcome() == ("done", None)
        self.duration_seconds = time.monotonic() - child.start_time
        self.expected = self.read_output(reference_directory)
        self.max_file_bytes = max(path.stat().st_size for path in reference_directory.rglob("*"))
        assert self.expected

    def start_process(self, output_directory, inject_fault=None):
        return ChildProcess(
            self.run_workload, self.input_directory, output_directory, inject_fault=inject_fault
        )

    def verify_output(self, output_directory):
        """Assert that every saved array equals its reference, and return the arrays' names."""
        actual = self.read_output(output_directory)
        assert all(np.array_equal(array, self.expected[name]) for name, array in actual.items())
        return set(actual)

    def verify_rerun(self, output_directory):
        """Assert that a rerun completes the output, then delete `output_directory`."""
        self.verify_output(output_directory)
        assert self.start_process(output_directory).wait_for_outcome() == ("done", None)
        assert self.verify_output(output_directory) == set(self.expected)
        shutil.rmtree(output_directory)


@pytest.fixture(scope="module", params=WORKLOADS)
def runner(request, input_directory, tmp_path_factory):
    return WorkloadRunner(
        request.param, input_directory, tmp_path_factory.mktemp("reference") / "out"
    )


def test_kill_at_random_time_leaves_valid_output_and_rerun_succeeds(runner, tmp_path, rounds, rng):
    output_directory = tmp_path / "out"
    remaining_kill_count = rounds(1, 13)
    deadline = time.monotonic() + remaining_kill_count * TIMEOUT_SECONDS
    while remaining_kill_count:
        assert time.monotonic() < deadline, f"Timed out with {remaining_kill_count} kills left."
        timeout_seconds = rng.uniform(0.2, 1) * runner.duration_seconds
        status, _ = runner.start_process(output_directory).wait_for_outcome(timeout_seconds)
        if status == "hung":
            remaining_kill_count -= 1
        runner.verify_rerun(output_directory)


def test_disk_full_reports_error_and_rerun_succeeds(runner, tmp_path, rounds, rng):
    output_directory = tmp_path / "out"
    for fraction in [0.9, *10 ** rng.uniform(-5, 0, rounds(0, 12))]:
        inject_fault = partial(limit_file_size, int(fraction * runner.max_file_bytes))
        status, message = runner.start_process(output_directory, inject_fault).wait_for_outcome()
        assert status == "refused"
        assert ".partial" not in message
        runner.verify_rerun(output_directory)


def test_read_only_directory_reports_error_and_keeps_existing_output(runner, tmp_path):
    output_directory = tmp_path / "out"
    for has_output in (False, True):
        paths = [tmp_path, *tmp_path.rglob("*")]
        for path in paths:
            path.chmod(0o555)
        status, message = runner.start_process(output_directory, drop_privileges).wait_for_outcome()
        for path in paths:
            path.chmod(0o755)
        assert status == "refused"
        assert message.partition(":")[0] == "Permission denied"
        expected_names = set(runner.expected) if has_output else set()
        assert runner.verify_output(output_directory) == expected_names
        if not has_output:
            assert runner.start_process(output_directory).wait_for_outcome() == ("done", None)


def test_concurrent_writers_do_not_corrupt_output(runner, tmp_path, rounds, rng):
    output_directory = tmp_path / "out"
    for delay_seconds in [0, *rng.uniform(0, runner.duration_seconds, rounds(0, 5))]:
        first_child = runner.start_process(output_directory)
        time.sleep(delay_seconds)
        second_child = runner.start_process(output_directory)
        statuses = [child.wait_for_outcome()[0] for child in (second_child, first_child)]
        assert sorted(statuses) in (["done", "done"], ["done", "refused"])
        assert runner.verify_output(output_directory) == set(runner.expected)
        runner.verify_rerun(output_directory)


TRAINING_WINDOW_SCRIPT = """
import sys
from pathlib import Path
from app.launch import get_application, open_window
from app.jobs.training import TrainingRequest
if __name__ == "__main__":
    window = open_window([])
    request = TrainingRequest(Path(sys.argv[1]), {"minutes": 5}, None, None, None)
    window.session.run_store.start_run(Path(sys.argv[2]), request)
    get_application().exec()
"""


@pytest.mark.xdist_group("window")
def test_child_processes_exit_when_window_is_killed(dataset, tmp_path):
    process = subprocess.Popen(
        [sys.executable, "-c", TRAINING_WINDOW_SCRIPT, dataset.directory, tmp_path / "run"],
        cwd=PROJECT_DIRECTORY,
        env=os.environ | {"XDG_DATA_HOME": str(tmp_path)},
        start_new_session=True,
    )
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        while not (tmp_path / "run/log.json").exists():
            assert process.poll() is None
            assert time.monotonic() < deadline, f"No log.json after {TIMEOUT_SECONDS} seconds."
            time.sleep(0.1)
        assert len(list_session_processes(process.pid)) >= 3
    finally:
        process.kill()
        process.wait(TIMEOUT_SECONDS)
    assert wait_for_processes_to_exit(process.pid)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"DISPLAY": ""}, "There is no display"),
        ({"DISPLAY": "not a display"}, "cannot reach the display"),
        ({"QT_XCB_GL_INTEGRATION": "none"}, "needs OpenGL 3.2"),
    ],
)
def test_missing_display_or_opengl_reports_error(overrides, expected_message, tmp_path):
    def run_command(*argv):
        environment = os.environ | {"WAYLAND_DISPLAY": "", "QT_QPA_PLATFORM": "xcb"} | overrides
        command = [sys.executable, PROJECT_DIRECTORY / "main.py", *argv]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    completed_process = run_command()
    assert completed_process.returncode == 1
    assert expected_message in completed_process.stderr.splitlines()[-1]
    if expected_message == "There is no display":
        assert run_command("generate", "--count", "1", "--out", tmp_path).returncode == 0
