"""Write an exported file without overwriting an open scan."""

from collections.abc import Callable
from pathlib import Path

from app.jobs.scheduler import JobScheduler
from app.state.scan_store import ScanStore
from core.storage.outputs import check_outputs_are_not_inputs


def submit_file_export(
    jobs: JobScheduler, scan_store: ScanStore, path: Path, write_file: Callable[[Path], object]
) -> None:
    """Run `write_file(path)` in the background. The job fails if `path` is an open scan."""
    scan_paths = [item.path for item in scan_store.items if item.path]

    def check_and_write_file() -> None:
        check_outputs_are_not_inputs([path], scan_paths)
        write_file(path)

    jobs.submit_function("saving", check_and_write_file)
