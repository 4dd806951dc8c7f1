"""Run one function in a child process, and receive its progress and its result or error."""

import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from core.errors import StudioError, format_error
from core.parallel.exit_errors import create_exit_error
from core.parallel.parent_watchdog import start_parent_watchdog
from core.progress import Progress

POLL_INTERVAL_SECONDS = 0.25

type ProgressCallback = Callable[[Progress], None]


@dataclass(frozen=True)
class ChildResult[T]:
    value: T


class ChildProcess[T]:
    """Starts `target(send_progress)` in a process that exits when this one does.

    `send_progress` raises ConnectionError once a spawned child's parent has called `close`.
    `name` and `advice` appear in the error message for an unexpected exit.
    """

    def __init__(
        self,
        target: Callable[[ProgressCallback], T],
        start_method: Literal["spawn", "fork"],
        name: str,
        advice: str = "",
    ) -> None:
        self._advice = advice
        context: Any = multiprocessing.get_context(start_method)
        self._connection, child_connection = context.Pipe()
        self.process: multiprocessing.Process = context.Process(
            target=_run_target, args=(target, child_connection), name=name
        )
        self.process.start()
        child_connection.close()

    def receive_message(self) -> Progress | ChildResult[T] | None:
        """Return the next message, or None if none arrives in POLL_INTERVAL_SECONDS.

        Raises StudioError if `target` raised an exception or the child exited without a result.
        """
        # Read before polling, so that a message sent just before the exit is not missed.
        is_alive = self.process.is_alive()
        with suppress(EOFError, ConnectionError):
            if self._connection.poll(POLL_INTERVAL_SECONDS):
                message: Progress | ChildResult[T] | StudioError = self._connection.recv()
                if isinstance(message, StudioError):
                    raise message
                return message
            if is_alive:
                return None
        self.process.join()
        assert self.process.exitcode is not None
        raise create_exit_error(self.process.name, self.process.exitcode, self._advice)

    def close(self, timeout_seconds: float) -> None:
        """Disconnect, and kill the child unless it exits within `timeout_seconds`."""
        self._connection.close()
        self.process.join(timeout_seconds)
        self.process.kill()
        self.process.join()


def _run_target(target: Callable[[ProgressCallback], object], connection: Any) -> None:
    parent = multiprocessing.parent_process()
    assert parent
    with suppress(ConnectionError, KeyboardInterrupt):
        try:
            start_parent_watchdog(parent.join)
            connection.send(ChildResult(target(connection.send)))
        except Exception as error:
            # Only the message is sent: unpickling the exception could import torch in the parent.
            connection.send(StudioError(format_error(error)))
