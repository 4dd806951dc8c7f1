"""Persistent worker processes, for calls that would block the GUI even from another thread.

Embree, libigl and the parsers hold the GIL while they run. A worker that crashes or runs out
of memory also does not lose the window's unsaved edits.
"""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from core.parallel.worker_process import WorkerProcess


@contextmanager
def freeze_gc_after() -> Iterator[None]:
    """Disable garbage collection in the block, then exclude all live objects from later passes.

    Use it sparingly: objects that are alive at the end of the block are never collected.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        atexit.register(gc.unfreeze)  # otherwise nanobind extensions print a leak report
        gc.enable()


def is_torch_loaded() -> bool:
    return "torch" in sys.modules


@cache
def load_torch() -> None:
    """Import torch in this process, which then replaces STARTER_WORKER."""
    STARTER_WORKER.close(interrupt=True)
    with freeze_gc_after():
        import core.models.bundle  # noqa: F401


def load_starter() -> None:
    load_torch()
    from core.models.bundle import load_model

    load_model()


@cache
def load_registration() -> None:
    with freeze_gc_after():
        from core.registration.register import preload_resources
    preload_resources()


# Separate processes, so that reading a file and registering a scan can run concurrently.
FILE_WORKER = WorkerProcess()
REGISTRATION_WORKER = WorkerProcess()
STARTER_WORKER = WorkerProcess()
"""Runs the pretrained model until the window has loaded torch, which takes 600 MB a process."""
