"""Run VTK's readers in a worker process, because they segfault on some damaged files."""

from pathlib import Path

from core.io.reader_process import READER_PROCESS
from core.mesh.mesh import Mesh


def read_vtk(path: Path) -> Mesh:
    return READER_PROCESS.call_function(_read_in_worker, path.absolute())


def _read_in_worker(path: Path) -> Mesh:
    from core.io import vtk

    return vtk.read_vtk(path)
