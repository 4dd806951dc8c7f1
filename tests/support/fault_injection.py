"""Run a function in a forkserver child process, which tests can kill or resource-limit."""

import ctypes
import gc
import multiprocessing
import os
import resource
import time
from pathlib import Path

import psutil

from core.errors import get_user_message

PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
PROCESS_CONTEXT.set_forkserver_preload(["tests.support.workloads"])
TIMEOUT_SECONDS = 300


def _run_child(connection, inject_fault, function, arguments):
    if inject_fault:
        inject_fault()
    connection.send("started")
    try:
        connection.send(("done", function(*arguments)))
    except Exception as error:
        if get_user_message(error) is None:
            raise
        connection.send(("refused", get_user_message(error)))


class ChildProcess:
    def __init__(self, function, *arguments, inject_fault=None):
        self._connection, child_connection = PROCESS_CONTEXT.Pipe()
        self.process = PROCESS_CONTEXT.Process(
            target=_run_child, args=(child_connection, inject_fault, function, arguments)
        )
        self.process.start()
        child_connection.close()
        assert self._connection.recv() == "started"
        self.start_time = time.monotonic()

    def wait_for_outcome(self, timeout_seconds=TIMEOUT_SECONDS):
        """Return `(status, value)`, then kill the process.

        The value is the result for "done", the user message for "refused", and None for
        "crashed" and for "hung" (no reply within `timeout_seconds`).
        """
        try:
            return (
                self._connection.recv()
                if self._connection.poll(timeout_seconds)
                else ("hung", None)
            )
        except EOFError:
            return "crashed", None
        finally:
            self.process.kill()
            self.process.join()


def limit_file_size(max_bytes):
    """Simulate a full disk: writes beyond `max_bytes` of any file fail."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))


def drop_privileges():
    """Clear this process's capabilities, so that file permissions also apply to root."""
    if os.geteuid() == 0:
        version_3_header = (ctypes.c_uint32 * 2)(0x20080522, 0)
        empty_capabilities = (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(version_3_header, empty_capabilities) == 0


def list_session_processes(leader_pid):
    """Return the PIDs of the non-zombie processes in the session of `leader_pid`."""
    process_ids = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, session_id = path.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        if int(session_id) == leader_pid and state != "Z":
            process_ids.append(int(path.parent.name))
    return process_ids


def wait_for_processes_to_exit(leader_pid, timeout_seconds=30):
    """Return True if the session of `leader_pid` empties within `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while list_session_processes(leader_pid) and time.monotonic() < deadline:
        time.sleep(0.1)
    return not list_session_processes(leader_pid)


def measure_memory_mb():
    """Return `(resident, allocated)` in MB: RSS after malloc_trim, and malloc's bytes in use."""
    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = type(
        "Info", (ctypes.Structure,), {"_fields_": [("counts", ctypes.c_size_t * 10)]}
    )
    gc.collect()
    libc.malloc_trim(0)
    *_, mmap_bytes, _, _, heap_bytes, _, _ = libc.mallinfo2().counts
    return psutil.Process().memory_info().rss / 2**20, (mmap_bytes + heap_bytes) / 2**20
