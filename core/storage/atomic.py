"""Atomic writes: a reader sees the complete new content, or none of it."""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from core.errors import StudioError

TEMPORARY_PREFIX = ".partial-"
"""The name prefix of a file or directory that is still being written."""
RETRY_DELAYS_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 1, 1, 1)
WINDOWS_OPEN_FILE_ERRORS = (5, 32)
"""ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION."""


@contextmanager
def reserve_temporary_path(path: Path) -> Iterator[Path]:
    """Yield an unused hidden sibling of `path`, and delete it on exit.

    An OSError that names the sibling is raised again with `path` as its filename.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield temporary_path
    except OSError as error:
        if error.filename and TEMPORARY_PREFIX not in str(error.filename):
            raise
        # numpy sets no strerror for a short write.
        reason = error.strerror or "The write was incomplete, and the disk may be full"
        if getattr(error, "winerror", None) in WINDOWS_OPEN_FILE_ERRORS:
            reason = "The file is read-only or open in another program"
        raise OSError(error.errno, reason, str(path)) from error
    finally:
        remove_path(temporary_path)


def retry_while_open(operation: Callable[[], object]) -> None:
    """Call `operation`, a rename or a deletion, and retry while Windows reports an open file.

    Readers, virus scanners and indexers hold files open briefly. The last error propagates.
    """
    for delay_seconds in RETRY_DELAYS_SECONDS:
        try:
            operation()
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in WINDOWS_OPEN_FILE_ERRORS:
                raise
        time.sleep(delay_seconds)
    operation()


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def remove_path(path: Path) -> None:
    """Delete the file or directory tree at `path`, ignoring any OSError."""
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextmanager
def write_file_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block raises no exception."""
    with reserve_temporary_path(path) as temporary_path:
        yield temporary_path
        sync_file(temporary_path)
        retry_while_open(lambda: temporary_path.replace(path))


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary directory, which is renamed to `path`. `path` must be new or empty."""
    check_path_unused(path)
    with reserve_temporary_path(path.resolve()) as temporary_path:
        temporary_path.mkdir()
        yield temporary_path
        check_path_unused(path)  # another process may have created it meanwhile
        if path.exists():
            retry_while_open(path.resolve().rmdir)
        retry_while_open(lambda: temporary_path.rename(path.resolve()))


def write_bytes(path: Path, content: bytes) -> None:
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def check_path_unused(path: Path) -> None:
    """Raise StudioError if `path` is a file or a non-empty directory."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise StudioError(f"{path} already exists; choose another name or remove it.")
