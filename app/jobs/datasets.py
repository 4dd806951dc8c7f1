"""Dataset jobs. Slow imports are deferred, so that they run off the GUI thread."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from core.datasets.dataset import Dataset, update_manifest
from core.progress import Progress, ProgressGenerator

if TYPE_CHECKING:
    from core.datasets.scan_discovery import DiscoveredScans


def discover_scans(
    scan_directory: Path, pattern: str | None, table_path: Path | None
) -> "ProgressGenerator[DiscoveredScans]":
    yield Progress(f"Listing {scan_directory.name}", 0)
    from core.datasets.scan_discovery import discover_scans

    return discover_scans(scan_directory, pattern, table_path)


def create_dataset(
    output_directory: Path, source_directory: Path, discovery: "DiscoveredScans", **options: Any
) -> ProgressGenerator[Dataset]:
    from core.tasks import prepare

    return (
        yield from prepare.create_dataset(
            output_directory, source_directory, discovery, prepare.PrepareOptions(**options)
        )
    )


def prepare_dataset(
    source_directory: Path, output_directory: Path, table_path: Path | None
) -> ProgressGenerator[Dataset]:
    yield Progress("Listing the scans", 0)
    from core.datasets.table_discovery import select_naming_table
    from core.tasks import prepare

    options = prepare.PrepareOptions(table=select_naming_table(table_path))
    return (yield from prepare.prepare_dataset(source_directory, output_directory, options))


def process_pending_scans(
    dataset_directory: Path, entry_key: str | None = None
) -> ProgressGenerator[Dataset]:
    yield Progress("Preparing scans", 0)
    from core.tasks import prepare

    return (yield from prepare.process_pending_scans(dataset_directory, entry_key=entry_key))


def refresh_dataset(dataset_directory: Path) -> ProgressGenerator[Dataset]:
    yield Progress("Looking for new scans", 0)
    from core.tasks import prepare

    update_manifest(dataset_directory, prepare.add_new_scans)
    return (yield from process_pending_scans(dataset_directory))
