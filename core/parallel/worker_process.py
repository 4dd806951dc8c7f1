"""A persistent process for calls that may crash, or that hold the GIL for a long time.

Unlike a `multiprocessing` child, it does not import the caller's script again. loky avoids that
too, but its first call takes five times as long, and its workers outlive a killed parent.
"""

import errno
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from core.errors import is_out_of_memory
from core.parallel.allocator import release_free_memory
from core.parallel.exit_errors import create_exit_error
from core.parallel.parent_watchdog import start_parent_watchdog

TIMEOUT_SECONDS = 900.0
"""For one call. The slowest, reconstructing 1,570,000 vertices, took 19 s on one shared core."""
PICKLE_PROTOCOL = 5

type Message = tuple[bytes, list[pickle.PickleBuffer]]
"""A pickle and its out-of-band buffers. Arrays pass through a pipe without being copied."""


def _pack_message(value: object) -> Message:
    buffers: list[pickle.PickleBuffer] = []
    return pickle.dumps(value, PICKLE_PROTOCOL, buffer_callback=buffers.append), buffers


def _unpack_message(message: Message) -> Any:
    return pickle.loads(message[0], buffers=message[1])


class WorkerProcess:
    """Starts at the first call, serves one call at a time, and exits with this process.

    With `quiet`, the worker's output is discarded.
    """

    def __init__(self, quiet: bool = False, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
        self.timeout_seconds = timeout_seconds
        self._lock = threading.Lock()
        self._stderr = subprocess.DEVNULL if quiet else None
        self._process: subprocess.Popen[bytes] | None = None
        self._sent_context: object = None

    def call_function[T](
        self, function: Callable[..., T], *args: object, context: object = None
    ) -> T:
        """Run `function(context, *args)` in the worker process; omit `context` if it is None.

        `context` is pickled only when its identity changes or the worker restarts, so its cached
        properties persist between calls. Raises what `function` raises, StudioError if the worker
        exits, and TimeoutError if it is killed after `timeout_seconds`.
        """
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = self._start_process()
                self._sent_context = None
            uses_context = context is not None
            updated_context = None if context is self._sent_context else context
            request = _pack_message((function, args, uses_context, updated_context))
            if uses_context:
                self._sent_context = context
            has_failed, result = _unpack_message(self._send_request(self._process, request))
            if has_failed and is_out_of_memory(result):
                self._sent_context = None  # the worker may have failed to unpickle it
        if has_failed:
            raise result
        return result

    def call_in_background(self, function: Callable[[], object]) -> None:
        """Call `function` without waiting. Errors are ignored, since the next call repeats them."""

        def call_ignoring_errors() -> None:
            with suppress(Exception):
                self.call_function(function)

        threading.Thread(target=call_ignoring_errors, daemon=True).start()

    def close(self, interrupt: bool = False) -> None:
        """Stop the worker after its current call, or at once with `interrupt`.

        A later call starts a new one.
        """
        if interrupt and (running_process := self._process):
            running_process.kill()
        with self._lock:
            if self._process is not None:
                # Leaving the block closes the pipes and waits for the exit.
                with suppress(OSError), self._process as process:
                    process.kill()
                self._process = None

    def _start_process(self) -> "subprocess.Popen[bytes]":
        program = (
            "import sys; sys.path[:] = sys.argv[1:]; "
            f"from {__name__} import {serve_requests.__name__} as main; main()"
        )
        return subprocess.Popen(
            [sys.executable, "-c", program, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
        )

    def _send_request(self, process: "subprocess.Popen[bytes]", request: Message) -> Message:
        """Return the response of `process`."""
        assert process.stdin
        assert process.stdout
        timed_out = threading.Event()

        def kill_worker() -> None:
            timed_out.set()
            process.kill()  # this unblocks the pipes, which have no timeout on Windows

        timer = threading.Timer(self.timeout_seconds, kill_worker)
        timer.daemon = True
        timer.start()
        try:
            pickle.dump(request, process.stdin, PICKLE_PROTOCOL)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except BaseException as error:
            process.kill()  # after Ctrl+C too, or the next call would get this one's response
            exit_code = process.wait()
            if not isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise
            if timed_out.is_set():
                message = f"The worker process timed out after {self.timeout_seconds:g} seconds"
                raise TimeoutError(errno.ETIMEDOUT, message) from None
            raise create_exit_error("worker process", exit_code) from None
        finally:
            timer.cancel()


def serve_requests() -> None:
    """The worker's entry point: read requests from stdin and write responses to stdout."""
    response_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not corrupt a response
    # On Windows, loading a DLL of numpy or scipy hangs while another thread blocks on stdin
    # (numpy issue 24290), so requests are read from a private descriptor.
    request_stream = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests = SimpleQueue[Message]()

    def read_requests() -> None:
        """Raises EOFError when the parent exits."""
        while True:
            requests.put(pickle.load(request_stream))

    start_parent_watchdog(read_requests)
    handler = _RequestHandler()
    with suppress(OSError):
        while True:
            pickle.dump(handler.handle_request(requests.get()), response_stream, PICKLE_PROTOCOL)
            response_stream.flush()
            release_free_memory()
    os._exit(0)


class _RequestHandler:
    def __init__(self) -> None:
        self._context: object = None

    def handle_request(self, request: Message) -> Message:
        """Return the packed `(has_failed, result or exception)`."""
        try:
            function, args, uses_context, updated_context = _unpack_message(request)
            if updated_context is not None:
                self._context = updated_context
            result = function(self._context, *args) if uses_context else function(*args)
            return _pack_message((False, result))
        except Exception as error:
            error.add_note(traceback.format_exc())
            return _pack_message((True, error))
