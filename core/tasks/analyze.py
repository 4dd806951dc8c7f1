"""`analyze`: test how a column relates to shape in a dataset, a scan directory or a TPS file."""

from pathlib import Path

from core.datasets.columns import Column, find_column
from core.datasets.dataset import Dataset, is_dataset, open_dataset
from core.datasets.filename_parsing import AmbiguousNamesError
from core.datasets.subject_table import read_records
from core.datasets.table_discovery import find_subject_table, select_naming_table
from core.errors import StudioError
from core.io.meshes import write_mesh
from core.io.tps import TPS_SUFFIX, serialize_tps
from core.models.paths import get_scan_dataset_directory
from core.morphometrics.statistics import export
from core.morphometrics.statistics.analysis import GroupAnalysis, analyze_sample
from core.morphometrics.statistics.config import AnalysisConfig
from core.morphometrics.statistics.dataset_sample import load_dataset_sample
from core.morphometrics.statistics.landmark_sample import load_landmark_sample
from core.morphometrics.statistics.sample import ShapeSample
from core.progress import Progress, ProgressGenerator, scale_progress
from core.reporting.report_writer import serialize_report
from core.reporting.tables import serialize_csv
from core.storage.outputs import (
    check_outputs,
    is_recorded,
    remove_output,
    write_output,
    write_output_bytes,
)
from core.storage.versioned_json import write_json

SUMMARY_FILE_NAME = "statistics.json"
REPORT_FILE_NAMES = ("report.pdf", "report.html")
COMMON_FILE_NAMES = (SUMMARY_FILE_NAME, *REPORT_FILE_NAMES, *export.EXCHANGE_FILE_NAMES)
VARIABLE_FILE_PATTERNS = ("mean.ply", "mean_*.ply", "effect.ply", "effect.csv", "means.tps")
"""Which of these an analysis writes depends on its groups and on its source."""
BUILT_IN_COLUMN_NAMES = ("subject", "label", "quality", "status", "centroid_size")


def analyze_group(
    source: Path,
    output_directory: Path,
    config: AnalysisConfig,
    table: Path | None = None,
    overwrite: bool = False,
    dense: bool = False,
) -> ProgressGenerator[GroupAnalysis]:
    """Analyse `source`, and write the results. Raw scans become a dataset beside them."""
    input_paths = [source, *filter(None, [table])]
    check_outputs([output_directory / name for name in COMMON_FILE_NAMES], input_paths, overwrite)
    start = 0.0 if source.is_file() or is_dataset(source) else 0.8
    if start:
        preparation = _prepare_scans(source, output_directory, config, table)
        source = (yield from scale_progress(preparation, 0, start)).directory
    step = (1 - start) / 3
    sample = yield from scale_progress(load_sample(source, config, table), start, start + step)
    analysis = yield from scale_progress(analyze_sample(sample, config), start + step, 1 - step)
    yield from scale_progress(
        write_analysis(analysis, output_directory, overwrite, dense), 1 - step, 1
    )
    return analysis


def load_sample(
    source: Path, config: AnalysisConfig, table: Path | None = None
) -> ProgressGenerator[ShapeSample]:
    """Return the aligned shapes of a dataset directory or a TPS file."""
    if not source.is_file():
        return load_dataset_sample(open_dataset(source), config, table)
    if source.suffix.lower() != TPS_SUFFIX:
        raise StudioError(
            f"{source} is not a dataset, a directory of scans or a {TPS_SUFFIX} file."
        )
    return load_landmark_sample(source, config, table)


def write_analysis(
    analysis: GroupAnalysis, directory: Path, overwrite: bool = False, dense: bool = False
) -> ProgressGenerator[None]:
    """Write every output. With `dense`, the coordinates are all vertices, not the landmarks."""
    from core.morphometrics.reports.group import create_group_report

    sample = analysis.sample
    meshes = {}
    contents = {}
    if sample.template:
        meshes = export.create_mean_meshes(analysis)
        meshes["effect.ply"] = export.create_effect_mesh(analysis)
    else:
        contents["effect.csv"] = serialize_csv(export.create_effect_table(analysis))
        contents["means.tps"] = b"".join(serialize_tps(export.get_mean_landmarks(analysis)))
    paths = [directory / name for name in (*COMMON_FILE_NAMES, *meshes, *contents)]
    check_outputs(paths, [], overwrite)
    yield Progress("Creating the report", 0)
    report = create_group_report(analysis, sample.name)
    for name in REPORT_FILE_NAMES:
        yield Progress("Creating the report", 0.4)
        contents[name] = serialize_report(report, Path(name).suffix)
    if overwrite:
        _remove_stale_outputs(directory, paths)
    exchange_files = export.write_exchange_files(sample, directory, overwrite, dense)
    yield from scale_progress(exchange_files, 0.6, 1)
    for name, mesh in meshes.items():
        with write_output(directory / name) as temporary_path:
            write_mesh(temporary_path, mesh)
    for name, content in contents.items():
        write_output_bytes(directory / name, content)
    with write_output(directory / SUMMARY_FILE_NAME) as temporary_path:
        write_json(temporary_path, export.create_summary(analysis))


def _remove_stale_outputs(directory: Path, current_paths: list[Path]) -> None:
    """Delete results of an earlier analysis that this one does not replace."""
    for pattern in VARIABLE_FILE_PATTERNS:
        for path in list(directory.glob(pattern)):
            if path not in current_paths and is_recorded(path):
                remove_output(path)


def _prepare_scans(
    scan_directory: Path, output_directory: Path, config: AnalysisConfig, table: Path | None
) -> ProgressGenerator[Dataset]:
    from core.tasks.prepare import PrepareOptions, prepare_dataset

    if not scan_directory.is_dir():
        raise StudioError(f"{scan_directory} does not exist.")
    table = table or find_subject_table(scan_directory)
    header = next(iter(read_records(table, ("path", "subject")).values())) if table else {}
    # A mistyped column must fail before the scans are registered.
    columns = {name: Column(name, ()) for name in (*BUILT_IN_COLUMN_NAMES, *header)}
    columns.pop("path", None)
    for name in (config.by, *config.covariates, *config.categorical, *dict(config.filters)):
        find_column(columns, name)
    options = PrepareOptions(table=select_naming_table(table))
    dataset_directory = get_scan_dataset_directory(output_directory)
    try:
        dataset = yield from prepare_dataset(scan_directory, dataset_directory, options)
    except AmbiguousNamesError as error:
        raise StudioError(
            f"{error} Pass that option to `facestudio prepare`, and analyse the dataset that it "
            "writes."
        ) from error
    for entry in dataset.entries:
        if entry.status == "failed":
            yield Progress("Preparing scans", 1, entry.reason)
    return dataset
