"""Register many files, and pass them through a model. One bad file does not stop the others."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from core.errors import BadFileError, NoFaceError, StudioError, is_out_of_memory
from core.inference.heads.rig import HeadRig
from core.io.input_files import find_inputs
from core.io.meshes import get_mesh_stem, read_mesh
from core.io.photographs import has_photograph_suffix
from core.mesh.mesh import Points, is_marked
from core.parallel import pool
from core.progress import Progress, ProgressGenerator
from core.registration.register import RegistrationOptions, register
from core.registration.result import Registration
from core.registration.user_landmarks import find_landmark_files, read_user_landmarks
from core.storage.outputs import check_outputs, is_result, remove_output, write_output
from core.storage.versioned_json import write_json
from core.tasks import export
from core.tasks.inputs import register_input
from core.tasks.mesh_kinds import MeshKind, create_rig, get_output_suffix
from core.template.template import Template

type ResultWriter = Callable[[Registration, Path, HeadRig | None], dict[str, Any]]
"""Writes the rig, or else the template, to the path. Returns the keys to add to the report."""


@dataclass(frozen=True)
class ScanBatch:
    """The arguments that `register`, `reconstruct`, `enhance` and `translate` share."""

    input_paths: Sequence[Path]
    """Scan files, and directories to search."""
    output_directory: Path
    method: str | None = None
    unit: str | None = None
    landmarks_path: Path | None = None
    overwrite: bool = False
    accepts_photographs: bool = False
    face_number: int | None = None
    """Of the face to take from each photograph, from 1 at the left."""
    mesh_kind: MeshKind = "template"

    def create_options(self, template: Template) -> RegistrationOptions:
        return RegistrationOptions(template, self.method or RegistrationOptions.method, self.unit)


@dataclass(frozen=True)
class ScanOutcome:
    scan_path: Path
    report: dict[str, Any]
    """The content of the .json beside the result."""


@dataclass(frozen=True, eq=False)
class ScanJob:
    scan_path: Path
    landmarks: Points | None
    mesh_path: Path
    report_path: Path
    is_photograph: bool
    face_number: int | None
    mesh_kind: MeshKind


def plan_jobs(batch: ScanBatch, other_input_path: Path | None = None) -> list[ScanJob]:
    """Return one job per scan, or raise StudioError if an output may not be written.

    Call this before loading any model. `other_input_path` is a further input, such as a template.
    """
    output_directory = batch.output_directory
    suffix = get_output_suffix(batch.mesh_kind)
    scan_paths = find_scans(batch.input_paths, output_directory)
    landmark_paths = find_landmark_files(scan_paths, batch.landmarks_path)
    jobs = [
        ScanJob(
            scan_path,
            read_user_landmarks(landmark_path, scan_path) if landmark_path else None,
            output_directory / f"{name}{suffix}",
            output_directory / f"{name}.json",
            is_photograph=batch.accepts_photographs and has_photograph_suffix(scan_path),
            face_number=batch.face_number,
            mesh_kind=batch.mesh_kind,
        )
        for scan_path, landmark_path, name in zip(
            scan_paths, landmark_paths, choose_output_names(scan_paths), strict=True
        )
    ]
    output_paths = (path for job in jobs for path in (job.mesh_path, job.report_path))
    input_paths = [*scan_paths, *filter(None, [*landmark_paths, other_input_path])]
    check_outputs(output_paths, input_paths, batch.overwrite)
    return jobs


def run_jobs(
    jobs: Sequence[ScanJob], options: RegistrationOptions, write_result: ResultWriter
) -> ProgressGenerator[list[ScanOutcome]]:
    """Write a mesh and a report for each scan."""
    reports: dict[int, dict[str, Any]] = {}
    with closing(pool.map_unordered(partial(_run_job, options, write_result), jobs)) as results:
        for completed in results:
            reports |= completed
            yield Progress(f"Done {len(reports)} of {len(jobs)} scans", len(reports) / len(jobs))
    return [ScanOutcome(job.scan_path, reports[index]) for index, job in enumerate(jobs)]


def choose_output_names(scan_paths: Sequence[Path]) -> list[str]:
    """Return each file's stem. Equal stems get their directories, and if need be their suffixes."""
    parents_by_stem: dict[str, list[Path]] = {}
    for path in scan_paths:
        parents_by_stem.setdefault(get_mesh_stem(path).casefold(), []).append(
            path.absolute().parent
        )
    names = []
    for path in scan_paths:
        name = get_mesh_stem(path)
        parents = parents_by_stem[name.casefold()]
        if len(parents) > 1:
            parent = path.absolute().parent
            if parents.count(parent) > 1:
                name = path.name.replace(".", "_")
            name = "_".join([*parent.relative_to(os.path.commonpath(parents)).parts, name])
        names.append(name)
    for name, name_count in Counter(map(str.casefold, names)).items():
        if name_count > 1:
            raise StudioError(f"Two scans would both be written as {name}; rename one of them.")
    return names


def find_scans(paths: Sequence[Path], output_directory: Path) -> list[Path]:
    """Return the meshes in `paths`, except earlier results in `output_directory`.

    A result is still an input if `paths` names it, or names a directory that holds only results.
    """
    mesh_paths = find_inputs(paths)
    if not output_directory.is_dir():
        return mesh_paths
    result_paths = {
        path
        for path in set(mesh_paths) - set(paths)
        if path.parent.samefile(output_directory) and is_result(path)
    }
    for directory in filter(Path.is_dir, paths):
        contained_paths = {path for path in mesh_paths if path.is_relative_to(directory)}
        if contained_paths <= result_paths:
            result_paths -= contained_paths
    return [path for path in mesh_paths if path not in result_paths]


def _run_job(
    options: RegistrationOptions, write_result: ResultWriter, job: ScanJob
) -> dict[str, Any]:
    try:
        report = _write_result_mesh(options, write_result, job)
    except Exception as error:
        # Neither this nor a missing file is a fault of the scan, so its earlier results stay.
        if is_out_of_memory(error):
            return {
                "status": "failed",
                "reason": f"There is not enough memory for {job.scan_path}.",
            }
        if not isinstance(error, BadFileError | NoFaceError):
            raise
        report = {"status": "failed", "reason": str(error)}
        if not job.scan_path.exists():
            return report
        remove_output(job.mesh_path)  # an earlier result would contradict the report
    with write_output(job.report_path) as temporary_path:
        write_json(temporary_path, report)
    return report


def _write_result_mesh(
    options: RegistrationOptions, write_result: ResultWriter, job: ScanJob
) -> dict[str, Any]:
    """Write `job.mesh_path`, and return its report."""
    if job.is_photograph:
        registration = register_input(job.scan_path, options, job.face_number)
        mesh = None
    else:
        mesh = read_mesh(job.scan_path)
        registration = register(mesh, options, job.landmarks, job.scan_path.name)
    report = export.build_registration_report(registration)
    report["generated_input"] = mesh is not None and is_marked(mesh, "generated")
    rig = create_rig(job.mesh_kind, registration, mesh)
    with write_output(job.mesh_path) as temporary_path:
        return report | write_result(registration, temporary_path, rig)
