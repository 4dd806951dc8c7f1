import os
import stat
import time

import pytest

from core.errors import get_user_message
from core.parallel.worker_process import WorkerProcess


def test_timeout_kills_worker_and_next_call_restarts_it():
    worker = WorkerProcess()
    process_id = worker.call_function(os.getpid)
    worker.timeout_seconds = 0.2
    with pytest.raises(TimeoutError) as exception_info:
        worker.call_function(time.sleep, 60)
    assert (
        get_user_message(exception_info.value) == "The worker process timed out after 0.2 seconds."
    )
    worker.timeout_seconds = 60
    assert worker.call_function(os.getpid) != process_id


def test_timeout_does_not_kill_idle_worker():
    worker = WorkerProcess()
    process_id = worker.call_function(os.getpid)
    worker.timeout_seconds = 1
    worker.call_function(os.getpid)
    time.sleep(1.2)
    assert worker.call_function(os.getpid) == process_id


def test_worker_does_not_block_on_stdin():
    """On Windows, importing numpy hangs while a thread reads from a pipe on stdin."""
    assert stat.S_ISCHR(WorkerProcess().call_function(os.fstat, 0).st_mode)
