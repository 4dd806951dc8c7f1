"""`compare`: register scans with known landmarks by every method, and compare the errors."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from core.datasets.dataset import open_dataset
from core.errors import BadFileError, NoFaceError, StudioError
from core.evaluation.landmark_errors import LandmarkErrors, draw_landmark_errors
from core.evaluation.report import FIGURE_FORMATS
from core.io.meshes import find_meshes, read_mesh
from core.mesh.mesh import Mesh, Points
from core.models.paths import get_model_name, read_dataset_directories
from core.progress import Progress, ProgressGenerator
from core.registration.rawscan_inference import load_rawscan_network
from core.registration.register import RegistrationOptions, register
from core.registration.user_landmarks import find_landmark_files, read_user_landmarks
from core.reporting import tables
from core.reporting.figure_export import serialize_figure
from core.storage.outputs import check_outputs, write_output_bytes
from core.synthetic.population import get_built_in_population
from core.synthetic.sample_scan import create_sample_scan
from core.synthetic.scan_simulator import HIGH_QUALITY, ScanConditions, scan_head
from core.template.template import get_built_in_template

SIMULATED_SCAN_COUNT = 8
SEED = 2019
OUTPUT_NAMES = [
    "metrics.json",
    *(f"landmarks.{suffix}" for suffix in ("csv", "tex", *FIGURE_FORMATS)),
    "captions.txt",
]


def run_comparison(
    output_directory: Path,
    scan_directory: Path | None,
    landmarks_path: Path | None,
    model_paths: Sequence[Path],
    overwrite: bool,
) -> ProgressGenerator[LandmarkErrors]:
    if landmarks_path and not scan_directory:
        raise StudioError(
            f"Give the directory of scans that the landmarks in {landmarks_path} belong to."
        )
    check_comparison_outputs(output_directory, overwrite, scan_directory, landmarks_path)
    errors = yield from compare_registrations(scan_directory, landmarks_path, model_paths)
    yield from write_comparison(errors, output_directory, overwrite)
    return errors


def compare_registrations(
    scan_directory: Path | None = None,
    landmarks_path: Path | None = None,
    model_paths: Sequence[Path] = (),
) -> ProgressGenerator[LandmarkErrors]:
    """Score each method on the scans that have a landmark file, or by default on simulated scans.

    `model_paths` are further `rawscan` models. Scans run one at a time, so that times compare.
    """
    yield Progress("Loading the methods", 0)
    landmarks_by_scan = {}
    if scan_directory:
        landmarks_by_scan = _read_true_landmarks(scan_directory, landmarks_path or scan_directory)
    methods = _load_methods(model_paths, {path.resolve() for path in landmarks_by_scan})
    warm_up_scan = create_sample_scan()
    for options in methods.values():
        yield Progress("Loading the methods", 0)
        with suppress(NoFaceError):
            register(warm_up_scan, options)

    scan_count = len(landmarks_by_scan) or SIMULATED_SCAN_COUNT
    errors_mm = np.full((len(methods), scan_count, 68), np.nan)
    seconds = np.full((len(methods), scan_count), np.nan)
    scans = _read_scans(landmarks_by_scan) if landmarks_by_scan else _simulate_scans()
    for scan_index, (mesh, true_landmarks) in enumerate(scans):
        if mesh is None:
            continue
        for method_index, options in enumerate(methods.values()):
            yield Progress(
                f"Registering scan {scan_index + 1} of {scan_count}", scan_index / scan_count
            )
            with suppress(NoFaceError):
                registration = register(mesh, options)
                residuals = registration.landmarks - registration.to_scan.invert()(true_landmarks)
                errors_mm[method_index, scan_index] = np.linalg.norm(residuals, axis=1)
                seconds[method_index, scan_index] = registration.seconds
    data_description = "simulated scans of synthetic people"
    if scan_directory:
        data_description = f"scans in {scan_directory.resolve().name}"
    result = LandmarkErrors(list(methods), errors_mm, seconds, data_description)
    if not result.common_scan_mask.any():
        raise StudioError("No scan could be registered by every method.")
    return result


def check_comparison_outputs(
    output_directory: Path,
    overwrite: bool,
    scan_directory: Path | None = None,
    landmarks_path: Path | None = None,
) -> None:
    """Raise StudioError if an output may not be written, or is one of the landmark files."""
    input_paths = []
    if scan_directory:
        scan_paths = find_meshes([scan_directory])
        input_paths = find_landmark_files(scan_paths, landmarks_path or scan_directory)
    output_paths = [output_directory / name for name in OUTPUT_NAMES]
    check_outputs(output_paths, filter(None, input_paths), overwrite)


def write_comparison(
    errors: LandmarkErrors, output_directory: Path, overwrite: bool = False
) -> ProgressGenerator[None]:
    check_comparison_outputs(output_directory, overwrite)
    yield Progress("Drawing the figure", 0)
    contents = [
        json.dumps(errors.compute_metrics(), indent=1).encode(),
        tables.serialize_csv(errors.build_table()),
        tables.serialize_latex(errors.build_table(), errors.caption).encode(errors="replace"),
        *serialize_figure(partial(draw_landmark_errors, errors), *FIGURE_FORMATS),
        f"landmarks: Mean landmark error by region. {errors.caption}\n".encode(errors="replace"),
    ]
    for name, content in zip(OUTPUT_NAMES, contents, strict=True):
        write_output_bytes(output_directory / name, content)


def _load_methods(
    model_paths: Sequence[Path], scan_paths: set[Path]
) -> dict[str, RegistrationOptions]:
    methods = {
        "basis (default)": RegistrationOptions(),
        "nicp": RegistrationOptions(method="nicp"),
        "rawscan": RegistrationOptions(method="rawscan", unrefined=True),
        "rawscan, refined": RegistrationOptions(method="rawscan"),
    }
    for model_path in model_paths:
        name = get_model_name(model_path)
        if overlap_count := len(_list_training_scans(model_path) & scan_paths):
            name += f" (trained on {overlap_count} of these scans)"
        if name in methods:
            raise StudioError(f"Two methods are named {name}; rename one of them.")
        methods[name] = RegistrationOptions(
            method="rawscan", network=load_rawscan_network(model_path), unrefined=True
        )
    return methods


def _read_true_landmarks(scan_directory: Path, landmarks_path: Path) -> dict[Path, Points]:
    scan_paths = find_meshes([scan_directory])
    pairs = zip(scan_paths, find_landmark_files(scan_paths, landmarks_path), strict=True)
    return {scan_path: read_user_landmarks(path, scan_path) for scan_path, path in pairs if path}


def _read_scans(landmarks_by_scan: dict[Path, Points]) -> Iterator[tuple[Mesh | None, Points]]:
    """Yield None for an unreadable file, which counts as a failure of every method."""
    for path, landmarks in landmarks_by_scan.items():
        try:
            yield read_mesh(path), landmarks
        except BadFileError:
            yield None, landmarks


def _simulate_scans() -> Iterator[tuple[Mesh | None, Points]]:
    population = get_built_in_population()
    template = get_built_in_template()
    for index in range(SIMULATED_SCAN_COUNT):
        rng = np.random.default_rng([SEED, index])
        head = population.create_head(
            population.sample_person(rng), population.sample_random_expression(rng)
        )
        scan = scan_head(head, HIGH_QUALITY, ScanConditions(hair_mm=8, shoulders=True), rng)
        yield scan, template.subdivision[template.landmarks] @ head


def _list_training_scans(run_directory: Path) -> set[Path]:
    scan_paths = set()
    for directory in read_dataset_directories(run_directory):
        with suppress(StudioError):
            dataset = open_dataset(directory)
            if dataset.preprocessing:
                source = dataset.preprocessing.source
                scan_paths |= {
                    Path(source, entry.file).resolve()
                    for entry in dataset.get_split_entries("train")
                }
    return scan_paths
