"""Run a progress generator in a spawned process, and forward its progress."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from core.parallel.child_process import (
    POLL_INTERVAL_SECONDS,
    ChildProcess,
    ChildResult,
    ProgressCallback,
)
from core.progress import Progress, ProgressGenerator, finish

GRACE_SECONDS = 20
NICE_INCREMENT = 10
"""Gives the GUI process scheduling priority over the child."""


def run_in_subprocess[T](
    function: Callable[..., ProgressGenerator[T]], *args: Any
) -> ProgressGenerator[T]:
    """Yield the progress of `function(*args)` from a child process, and return its result.

    The latest progress is repeated while the child is silent, so the caller can cancel at any time.
    Closing this generator closes the child's at its next yield, or kills it after GRACE_SECONDS.
    """
    progress = Progress("Starting", 0)
    yield progress
    child: ChildProcess[T] = ChildProcess(
        partial(_run_generator, function, args),
        start_method="spawn",
        name="background process",
        advice="Its saved files are intact: close other programs and resume.",
    )
    try:
        while not isinstance(message := child.receive_message(), ChildResult):
            progress = message or progress
            yield progress
        return message.value
    finally:
        child.close(GRACE_SECONDS)


def _run_generator[T](
    function: Callable[..., ProgressGenerator[T]],
    args: tuple[Any, ...],
    send_progress: ProgressCallback,
) -> T:
    if hasattr(os, "nice"):
        os.nice(NICE_INCREMENT)
    last_send_time = 0.0

    def send_throttled_progress(progress: Progress) -> None:
        nonlocal last_send_time
        if time.monotonic() - last_send_time > POLL_INTERVAL_SECONDS:
            send_progress(progress)
            last_send_time = time.monotonic()

    with closing(function(*args)) as generator:
        return finish(generator, send_throttled_progress)
