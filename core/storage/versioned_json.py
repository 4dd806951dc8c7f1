"""Read and write `<kind>.json` files, whose `format_version` key identifies the schema."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from core.errors import BadFileError, StudioError, is_out_of_memory
from core.storage.atomic import write_bytes
from core.storage.limits import MAX_FILE_BYTES, check_file_size

FORMAT_VERSIONS = {
    "dataset": 1,
    "run": 1,
    "model": 1,
    "project": 1,
    "tables": 1,
    "regions": 1,
    "cross-validation": 1,
}
MAX_JSON_BYTES = MAX_FILE_BYTES // 4


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_bytes(path, json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")


def write_versioned_json(directory: Path, kind: str, content: dict[str, Any]) -> None:
    write_json(directory / f"{kind}.json", {"format_version": FORMAT_VERSIONS[kind], **content})


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert an exception in the block to a BadFileError that reports `path` as damaged.

    StudioError, PermissionError and failed allocations propagate unchanged.
    """
    try:
        yield
    except (StudioError, PermissionError):
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise BadFileError(f"{path} is damaged or incomplete.") from error


def read_versioned_json(directory: Path, kind: str) -> dict[str, Any]:
    """Return the content of `<directory>/<kind>.json` without its `format_version`."""
    path = directory / f"{kind}.json"
    if not path.is_file():
        reason = f"it has no {path.name}" if directory.exists() else "there is no such directory"
        raise BadFileError(f"{directory} is not a {kind}: {reason}.")
    with wrap_read_errors(path):
        check_file_size(path, MAX_JSON_BYTES)
        return parse_document(path.read_bytes(), directory, kind)


def parse_document(data: bytes, directory: Path, kind: str) -> dict[str, Any]:
    """Parse `data`, the content of `<kind>.json`, and check its format version."""
    with wrap_read_errors(directory / f"{kind}.json"):
        content: dict[str, Any] = json.loads(data)
        version = content.pop("format_version")
        if version > FORMAT_VERSIONS[kind]:
            raise BadFileError(
                f"{directory} was written by a newer Face Studio (format_version is {version}, "
                f"expected at most {FORMAT_VERSIONS[kind]}); upgrade to open it."
            )
    return content
