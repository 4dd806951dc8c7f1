"""Prevent two processes from writing to one directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from core.errors import StudioError
from core.storage.atomic import TEMPORARY_PREFIX, remove_path

LOCK_NAME = ".lock"
MANAGED_SUBDIRECTORIES = ("faces", "model", "start", "parts")
"""Those that a dataset, a run and a project write to."""


@contextmanager
def acquire_write_lock(directory: Path) -> Iterator[None]:
    """Hold the write lock of `directory`, or raise StudioError if another process holds it.

    The operating system releases a killed process's lock. Its temporary files are deleted here.
    """
    # A symbolic link in an untrusted directory could redirect writes to any path.
    for name in (*MANAGED_SUBDIRECTORIES, LOCK_NAME):
        if (path := directory / name).is_symlink():
            raise StudioError(f"{path} is a link; replace it with a copy of its target.")
    try:
        lock = FileLock(directory / LOCK_NAME, timeout=0, thread_local=False).acquire()
    except Timeout as error:
        raise StudioError(
            f"Another process is writing to {directory}; wait for it to finish."
        ) from error
    with lock:
        _remove_temporary_files(directory)
        yield


def _remove_temporary_files(directory: Path) -> None:
    for path in filter(Path.is_file, directory.glob(f"{TEMPORARY_PREFIX}*")):
        remove_path(path)
    for name in MANAGED_SUBDIRECTORIES:
        for path in directory.glob(f"{name}/{TEMPORARY_PREFIX}*"):
            remove_path(path)
