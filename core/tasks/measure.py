"""`measure`: write the landmarks, the measurements and a report of each scan."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from core.errors import BadFileError, NoFaceError, StudioError, is_out_of_memory
from core.io.meshes import read_mesh
from core.io.photographs import has_photograph_suffix
from core.mesh.mesh import Points, is_marked
from core.morphometrics.anthropometry.definitions import MeasurementDefinition, load_definitions
from core.morphometrics.anthropometry.demographics import Demographics, read_demographics
from core.morphometrics.anthropometry.exports import (
    MeasuredScan,
    create_landmark_table,
    create_measurement_table,
)
from core.morphometrics.anthropometry.measure_face import find_sculpted_points, measure_face
from core.morphometrics.anthropometry.reference import (
    Reference,
    compute_z_score_map,
    compute_z_scores,
    describe_adjustment,
    load_reference,
)
from core.morphometrics.anthropometry.result import list_columns
from core.morphometrics.reports.scan import create_scan_report
from core.parallel import pool
from core.progress import Progress, ProgressGenerator
from core.registration.register import RegistrationOptions, register
from core.registration.user_landmarks import find_landmark_files, read_user_landmarks
from core.reporting.report_writer import serialize_report
from core.reporting.tables import serialize_csv
from core.storage.outputs import check_outputs, remove_output, write_output_bytes
from core.tasks.batch import ScanBatch, choose_output_names, find_scans
from core.tasks.register import load_registration_options

MEASUREMENTS_FILE_NAME = "measurements.csv"
LANDMARKS_FILE_NAME = "landmarks.csv"
REPORT_FORMATS = {"both": (".pdf", ".html"), "pdf": (".pdf",), "html": (".html",), "none": ()}


@dataclass(frozen=True)
class MeasureOptions:
    definitions_path: Path | None = None
    reference_path: Path | None = None
    demographics: Demographics = field(default_factory=Demographics)
    """Of every scan, unless `table_path` gives each its own."""
    table_path: Path | None = None
    report_format: str = "both"

    def __post_init__(self) -> None:
        has_demographics = self.demographics != Demographics()
        if self.report_format not in REPORT_FORMATS:
            raise StudioError(
                f"The report format is {self.report_format!r}; "
                f"expected one of {', '.join(REPORT_FORMATS)}."
            )
        if has_demographics and self.table_path:
            raise StudioError("Give either --table or --age and --sex, not both.")
        if (has_demographics or self.table_path) and not self.reference_path:
            raise StudioError("--age, --sex and --table adjust z-scores, and need --reference.")


@dataclass(frozen=True, eq=False)
class _MeasureJob:
    scan_path: Path
    name: str
    landmarks: Points | None
    demographics: Demographics
    report_paths: list[Path]


@dataclass(frozen=True, eq=False)
class _MeasureContext:
    registration_options: RegistrationOptions
    definitions: Sequence[MeasurementDefinition]
    reference: Reference | None


def measure_scans(
    batch: ScanBatch, options: MeasureOptions
) -> ProgressGenerator[list[MeasuredScan]]:
    """Write the outputs to `batch.output_directory`. A scan that fails gets a row too."""
    definitions = load_definitions(options.definitions_path)
    jobs = _plan_jobs(batch, options)
    reference = None
    if options.reference_path:
        reference = yield from load_reference(options.reference_path, definitions)
    registration_options = load_registration_options(batch.method, batch.unit, None, None, True)
    context = _MeasureContext(registration_options, definitions, reference)
    by_index: dict[int, MeasuredScan] = {}
    with closing(pool.map_unordered(partial(_run_job, context), jobs)) as results:
        for completed in results:
            by_index |= completed
            yield Progress(f"Done {len(by_index)} of {len(jobs)} scans", len(by_index) / len(jobs))
    scans = [by_index[index] for index in range(len(jobs))]
    tables = {
        MEASUREMENTS_FILE_NAME: create_measurement_table(scans, list_columns(definitions)),
        LANDMARKS_FILE_NAME: create_landmark_table(scans),
    }
    for file_name, table in tables.items():
        write_output_bytes(batch.output_directory / file_name, serialize_csv(table))
    return scans


def _plan_jobs(batch: ScanBatch, options: MeasureOptions) -> list[_MeasureJob]:
    """Return one job per scan, or raise StudioError if an output may not be written."""
    output_directory = batch.output_directory
    scan_paths = find_scans(batch.input_paths, output_directory)
    if not scan_paths:
        raise StudioError("No scan was given; expected at least one file or directory.")
    landmark_paths = find_landmark_files(scan_paths, batch.landmarks_path)
    demographics = [options.demographics] * len(scan_paths)
    if options.table_path:
        demographics = read_demographics(options.table_path, scan_paths)
    common_directory = os.path.commonpath([path.absolute().parent for path in scan_paths])
    suffixes = REPORT_FORMATS[options.report_format]
    jobs = [
        _MeasureJob(
            scan_path=scan_path,
            name=scan_path.absolute().relative_to(common_directory).as_posix(),
            landmarks=read_user_landmarks(landmark_path, scan_path) if landmark_path else None,
            demographics=scan_demographics,
            report_paths=[output_directory / f"{stem}{suffix}" for suffix in suffixes],
        )
        for scan_path, landmark_path, scan_demographics, stem in zip(
            scan_paths, landmark_paths, demographics, choose_output_names(scan_paths), strict=True
        )
    ]
    output_paths = [
        output_directory / MEASUREMENTS_FILE_NAME,
        output_directory / LANDMARKS_FILE_NAME,
    ]
    output_paths += [path for job in jobs for path in job.report_paths]
    table_paths = [options.definitions_path, options.reference_path, options.table_path]
    input_paths = filter(None, [*scan_paths, *landmark_paths, *table_paths])
    check_outputs(output_paths, input_paths, batch.overwrite)
    return jobs


def _run_job(context: _MeasureContext, job: _MeasureJob) -> MeasuredScan:
    try:
        return _measure_scan(context, job)
    except Exception as error:
        if is_out_of_memory(error):
            return MeasuredScan(job.name, "failed", f"There is not enough memory for {job.name}.")
        if not isinstance(error, BadFileError | NoFaceError):
            raise
        if job.scan_path.exists():
            for path in job.report_paths:
                remove_output(path)  # an earlier report would contradict the table
        return MeasuredScan(job.name, "failed", str(error))


def _measure_scan(context: _MeasureContext, job: _MeasureJob) -> MeasuredScan:
    if has_photograph_suffix(job.scan_path):
        raise BadFileError(f"{job.name} is a photograph, and only a scan can be measured.")
    mesh = read_mesh(job.scan_path)
    if is_marked(mesh, "generated"):
        raise BadFileError(f"{job.name} is marked as generated, and only a scan can be measured.")
    registration = register(mesh, context.registration_options, job.landmarks, job.name)
    edited_points = find_sculpted_points(mesh, registration)
    face = measure_face(registration, context.definitions, edited_points=edited_points)
    z_scores = {}
    z_score_map = None
    reference_note = ""
    if reference := context.reference:
        z_scores = compute_z_scores(reference, face, job.demographics)
        z_score_map = compute_z_score_map(reference, registration, job.demographics, face.surface)
        adjustment = describe_adjustment(reference, job.demographics)
        reference_note = f"{reference.description} {adjustment}"
    if job.report_paths:
        report = create_scan_report(
            job.name,
            registration,
            face,
            mesh,
            z_scores=z_scores,
            z_score_map=z_score_map,
            reference_name=reference_note,
        )
        for path in job.report_paths:
            write_output_bytes(path, serialize_report(report, path.suffix))
    return MeasuredScan.from_face(job.name, registration, face, z_scores, reference_note)
