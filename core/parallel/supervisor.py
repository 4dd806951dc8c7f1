"""Run a command in a forked process, so that a crash in native code becomes an error message."""

import os
import signal
import sys
from collections.abc import Callable

from core.parallel.child_process import (
    POLL_INTERVAL_SECONDS,
    ChildProcess,
    ChildResult,
    ProgressCallback,
)


def run_supervised(command: Callable[[], int]) -> int:
    """Return the exit status that `command` returns. Linux only; call it before any thread starts.

    Raises StudioError if `command` raises an exception or its process exits without a status.
    """
    handles_interrupts = signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def run_command(_: ProgressCallback) -> int:
        # OpenBLAS also raises SIGINT, if it cannot start a thread. The child then sends no result.
        if handles_interrupts:
            signal.signal(signal.SIGINT, _raise_interrupt_once)
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)
        exit_status = command()
        sys.stdout.flush()
        return exit_status

    # SIGINT stays pending during the fork, until both processes are ready to handle it.
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    child = ChildProcess(run_command, start_method="fork", name="command")
    assert child.process.pid
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)
        return _wait_for_exit_status(child)
    except KeyboardInterrupt:
        # Only a terminal signals both processes, and a child discards SIGINT while it starts.
        while child.process.is_alive():
            os.kill(child.process.pid, signal.SIGINT)
            child.process.join(POLL_INTERVAL_SECONDS)
        raise
    finally:
        child.close(timeout_seconds=0)  # it is still running only after a second Ctrl+C


def _wait_for_exit_status(child: ChildProcess[int]) -> int:
    """Return or raise only after `child` has exited, so that its output is complete."""
    try:
        while not isinstance(message := child.receive_message(), ChildResult):
            pass
    except Exception:
        child.process.join()
        raise
    child.process.join()
    return message.value


def _raise_interrupt_once(*_: object) -> None:
    """Raise KeyboardInterrupt, and ignore the copies of the signal that the parent forwards."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt
