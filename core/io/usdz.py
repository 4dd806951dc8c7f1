"""Unpack a USDZ package, and read its stage in the reader process."""

from pathlib import Path

from core.io.archives import unpack_archive
from core.io.reader_process import READER_PROCESS
from core.mesh.mesh import Mesh


def read_usdz(path: Path) -> Mesh:
    with unpack_archive(path) as (directory, files):
        return READER_PROCESS.call_function(_read_in_worker, directory, files)


def _read_in_worker(directory: Path, files: list[Path]) -> Mesh:
    from core.io.usd_stage import read_package

    return read_package(directory, files)
