"""Write the output files of a command, and replace or delete only those that Face Studio wrote.

    check_outputs([mesh_path, report_path], input_paths, overwrite)  # before any work
    with write_output(mesh_path) as temporary_path:
        write_mesh(temporary_path, mesh)

Each write stores the file's SHA-256 in `RECORD_DIRECTORY` beside it. A file whose content has no
record is the user's, whether another program created it or modified it.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from core.errors import StudioError
from core.storage.atomic import reserve_temporary_path, retry_while_open, sync_file
from core.storage.legacy_outputs import find_legacy_outputs, has_result_header

RECORD_DIRECTORY = ".facestudio-outputs"

type OutputKind = Literal["result", "conversion"]
"""A conversion may be the only copy of a raw scan, so only another conversion replaces it."""


def check_outputs(
    output_paths: Iterable[Path],
    input_paths: Iterable[Path],
    overwrite: bool,
    kind: OutputKind = "result",
) -> None:
    """Raise StudioError unless every one of `output_paths` is new or may be replaced.

    Results of version 0.1.0 get their records here, since they are recognised only as a group.
    """
    output_paths = list(output_paths)
    check_outputs_are_not_inputs(output_paths, input_paths)
    legacy_paths: set[Path] = set()
    for path in output_paths:
        record_path = _get_record_path(path)
        if not os.path.lexists(path):
            continue
        if path not in legacy_paths and not record_path.exists():
            legacy_paths.update(find_legacy_outputs(path))
        if path not in legacy_paths or record_path.exists():
            _require_replaceable(path, kind)
        if not overwrite:
            raise StudioError(f"{path} already exists; write elsewhere or add --overwrite.")
    for path in legacy_paths:
        if not _get_record_path(path).exists():
            _append_record(path, "result", _compute_digest(path))


def check_outputs_are_not_inputs(output_paths: Iterable[Path], input_paths: Iterable[Path]) -> None:
    """Raise StudioError if an output and an input are one file, under whatever names."""
    input_ids = set(map(_get_file_id, input_paths))
    for path in output_paths:
        if _get_file_id(path) in input_ids:
            raise StudioError(f"{path} is one of the inputs; write to another directory.")


@contextmanager
def write_output(path: Path, kind: OutputKind = "result") -> Iterator[Path]:
    """Yield a temporary path with the same file name, which atomically replaces `path` on success.

    `path` is checked again, because it may have changed since `check_outputs`.
    """
    with reserve_temporary_path(path) as temporary_directory:
        temporary_directory.mkdir()
        temporary_path = temporary_directory / path.name
        yield temporary_path
        sync_file(temporary_path)
        _require_replaceable(path, kind)
        # Before the rename, so that a killed process leaves no output without a record.
        _append_record(path, kind, _compute_digest(temporary_path))
        retry_while_open(lambda: temporary_path.replace(path))


def write_output_bytes(path: Path, content: bytes) -> None:
    with write_output(path) as temporary_path:
        temporary_path.write_bytes(content)


def remove_output(path: Path) -> None:
    """Delete the earlier result at `path`, if any. Raise StudioError for any other file."""
    _require_replaceable(path, "result")
    retry_while_open(lambda: path.unlink(missing_ok=True))


def is_result(path: Path) -> bool:
    """Return whether `path` is a result and not a scan. It need not be replaceable."""
    return has_result_header(path) or _get_recorded_kind(path) == "result"


def is_recorded(path: Path) -> bool:
    """Return whether Face Studio wrote the current content of `path`."""
    return _get_recorded_kind(path) is not None


def _require_replaceable(path: Path, kind: OutputKind) -> None:
    if not os.path.lexists(path):
        return
    recorded_kind = _get_recorded_kind(path)
    if recorded_kind in ("result", kind):
        return
    if recorded_kind:
        reason = "is a converted file, which may be the only copy of a scan"
    elif _get_record_path(path).exists():
        reason = "has changed since Face Studio wrote it"
    else:
        reason = "Face Studio has no record of writing it"
    raise StudioError(f"{path} already exists and {reason}; move or delete it, or write elsewhere.")


def _get_file_id(path: Path) -> tuple[int, int] | str:
    """Return (device, inode), or the real path if the file is missing or has no inode number."""
    with suppress(OSError):
        if (stat_result := path.stat()).st_ino:
            return stat_result.st_dev, stat_result.st_ino
    return os.path.normcase(os.path.realpath(path))


def _get_record_path(path: Path) -> Path:
    """Return the record file of `path`. Each output has its own, so processes need no lock.

    Its name is a hash, so that a subject's name does not outlast the deleted results.
    """
    name_digest = hashlib.sha256(os.fsencode(path.name.casefold())).hexdigest()[:32]
    record_path = path.parent / RECORD_DIRECTORY / name_digest
    if link := next(filter(Path.is_symlink, (record_path.parent, record_path)), None):
        raise StudioError(f"{link} is a symbolic link; delete it, or write elsewhere.")
    return record_path


def _get_recorded_kind(path: Path) -> str | None:
    record_path = _get_record_path(path)
    if path.is_symlink() or not (path.is_file() and record_path.is_file()):
        return None
    lines = record_path.read_text("ascii", "replace").splitlines()
    records = (line.partition(" ") for line in lines)
    return {digest: kind for digest, _, kind in records}.get(_compute_digest(path))


def _append_record(path: Path, kind: OutputKind, digest: str) -> None:
    record_path = _get_record_path(path)
    record_path.parent.mkdir(exist_ok=True)
    with record_path.open("a", encoding="ascii") as file:
        file.write(f"\n{digest} {kind}")  # the newline ends a line that a full disk truncated


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
