"""Jobs of the Analyze workspace. They import slow libraries lazily, off the GUI thread."""

from pathlib import Path
from typing import TYPE_CHECKING

from core.datasets.dataset import Dataset, is_dataset, open_dataset
from core.morphometrics.statistics.config import AnalysisConfig
from core.progress import Progress, ProgressGenerator
from core.reporting.tables import Table, serialize_csv
from core.storage.atomic import check_path_unused, write_bytes

if TYPE_CHECKING:
    from core.datasets.columns import Column
    from core.morphometrics.statistics.analysis import GroupAnalysis
    from core.morphometrics.statistics.sample import ShapeSample

EXAMPLE_SUBJECT_COUNT = 80
EXAMPLE_SEED = 17


def find_table(scan_directory: Path, dataset_directory: Path) -> Path | None:
    """Return the table that `dataset_directory` was made with, or else the one beside the scans."""
    from core.datasets.table_discovery import find_subject_table

    config = (
        open_dataset(dataset_directory).preprocessing if is_dataset(dataset_directory) else None
    )
    if config and config.table and Path(config.table).is_file():
        return Path(config.table)
    return find_subject_table(scan_directory)


def write_blank_table(scan_directory: Path, path: Path) -> None:
    """Write one row per scan, with the subject that its name suggests and an empty `group`."""
    from core.datasets.scan_discovery import discover_scans

    check_path_unused(path)
    entries = discover_scans(scan_directory).entries
    header = ["path", "subject", "group"]
    table = Table("Scans", header, [[entry.file, entry.subject, None] for entry in entries])
    write_bytes(path, serialize_csv(table))


def create_example_dataset(directory: Path) -> ProgressGenerator[Path]:
    yield Progress("Making faces", 0)
    from core.tasks.synth import synthesize_dataset

    if not is_dataset(directory):
        yield from synthesize_dataset(directory, EXAMPLE_SUBJECT_COUNT, ["neutral"], EXAMPLE_SEED)
    return directory


def load_columns(
    source: Dataset | Path, table_path: Path | None
) -> "ProgressGenerator[dict[str, Column]]":
    """Return the columns of all usable scans of `source`."""
    yield Progress("Reading the table", 0)
    from core.datasets.columns import load_columns

    if isinstance(source, Path):
        sample = yield from load_sample(source, AnalysisConfig(), table_path)
        return sample.columns
    indices = [index for index, entry in enumerate(source.entries) if entry.is_usable]
    columns = load_columns(source, table_path)
    return {name: column.select_rows(indices) for name, column in columns.items()}


def load_sample(
    source: Dataset | Path, config: AnalysisConfig, table_path: Path | None
) -> "ProgressGenerator[ShapeSample]":
    """`source` is a dataset, or the path of a TPS file."""
    yield Progress("Reading the faces", 0)
    from core.morphometrics.statistics.dataset_sample import load_dataset_sample
    from core.morphometrics.statistics.landmark_sample import load_landmark_sample

    if isinstance(source, Path):
        return (yield from load_landmark_sample(source, config, table_path))
    return (yield from load_dataset_sample(source, config, table_path))


def analyze_sample(
    sample: "ShapeSample", config: AnalysisConfig
) -> "ProgressGenerator[GroupAnalysis]":
    yield Progress("Testing", 0)
    from core.morphometrics.statistics.analysis import analyze_sample

    return (yield from analyze_sample(sample, config))


def export_report(analysis: "GroupAnalysis", path: Path) -> None:
    from core.morphometrics.reports.group import create_group_report
    from core.reporting.report_writer import write_report

    write_report(create_group_report(analysis, analysis.sample.name), path)


def export_effect_mesh(analysis: "GroupAnalysis", path: Path) -> None:
    from core.io.meshes import write_mesh
    from core.morphometrics.statistics.export import create_effect_mesh

    write_mesh(path, create_effect_mesh(analysis))


def export_data(
    sample: "ShapeSample", analysis: "GroupAnalysis | None", directory: Path, is_dense: bool
) -> ProgressGenerator[None]:
    """Write what `facestudio analyze` writes; without `analysis`, only the TPS and CSV files."""
    yield Progress("Writing the files", 0)
    from core.morphometrics.statistics.export import write_exchange_files
    from core.tasks.analyze import write_analysis

    if analysis:
        yield from write_analysis(analysis, directory, dense=is_dense)
    else:
        yield from write_exchange_files(sample, directory, dense=is_dense)
