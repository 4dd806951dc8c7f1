"""Find the table that describes a directory of scans."""

from pathlib import Path

from core.datasets.subject_table import read_records
from core.errors import BadFileError
from core.io.delimited_text import TABLE_SUFFIXES


def find_subject_table(scan_directory: Path) -> Path | None:
    """Return the only file directly in `scan_directory` that `read_records` accepts, or None."""
    tables = [
        path
        for path in scan_directory.iterdir()
        if path.suffix.lower() in TABLE_SUFFIXES and not path.name.startswith(".")
        if _is_subject_table(path)
    ]
    return tables[0] if len(tables) == 1 else None


def select_naming_table(table: Path | None) -> Path | None:
    """Return `table` if it gives each scan's subject, and None if it lacks `path` or `subject`."""
    if table is None:
        return None
    header = next(iter(read_records(table, ("path", "subject")).values()))
    return table if {"path", "subject"} <= header.keys() else None


def _is_subject_table(path: Path) -> bool:
    try:
        read_records(path)
    except BadFileError:
        return False
    return True
