import os
import signal
import subprocess
import sys

import psutil
import pytest

from core.errors import StudioError
from core.parallel import pool
from tests.support.fault_injection import wait_for_processes_to_exit
from tests.support.paths import PROJECT_DIRECTORY

UNGUARDED_SCRIPT = """
import sys, time
from core.parallel import pool
assert "torch" not in sys.modules
print("imported", flush=True)
pool.count_available_cores = lambda: 2
for results in pool.map_unordered(time.sleep, [0] + [600] * 15):
    if results:
        print("running", flush=True)
"""


@pytest.fixture(autouse=True)
def use_two_workers(monkeypatch):
    monkeypatch.setattr(pool, "count_available_cores", lambda: 2)


def test_results_include_item_indices_and_workers_exit():
    previous_children = set(psutil.Process().children())
    results = [result for batch in pool.map_unordered(str, range(20)) for result in batch]
    assert sorted(results) == [(index, str(index)) for index in range(20)]
    assert set(psutil.Process().children()) <= previous_children


def test_worker_exit_raises_error_with_exit_code():
    with pytest.raises(StudioError, match=r"worker process stopped \(exit code 3\)"):
        list(pool.map_unordered(os._exit, [3] * 16))


@pytest.mark.skipif(sys.platform != "linux", reason="requires /proc")
def test_workers_do_not_import_the_script_or_outlive_a_killed_parent(tmp_path):
    script_path = tmp_path / "script.py"
    script_path.write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen(
        [sys.executable, script_path],
        env=os.environ | {"PYTHONPATH": str(PROJECT_DIRECTORY), "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        lines = [process.stdout.readline() for _ in range(2)]
        process.send_signal(signal.SIGKILL)
    assert lines == ["imported\n", "running\n"]
    assert wait_for_processes_to_exit(process.pid)
