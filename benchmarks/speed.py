"""Time and memory against other libraries, and of each feature by input size (Linux).

Tables: peers, scans, datasets, templates. Needs a display and about 4 GB of disk.
"""

import gc
import json
import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import pyvista
import trimesh
from scipy.spatial import KDTree

from benchmarks.datasets import build_upsampling
from core.datasets.dataset import open_dataset
from core.io.meshes import read_mesh, write_mesh
from core.mesh.decimate import decimate_quadric
from core.mesh.mesh import Mesh
from core.mesh.submesh import extract_submesh
from core.synthetic.sample_scan import create_sample_scan
from core.synthetic.scan_simulator import HIGH_QUALITY

PROJECT_DIRECTORY = Path(__file__).parents[1]
VERTEX_COUNTS = (2_000, 75_000, 750_000, 2_000_000)
DATASET_SIZES = (60, 600, 6_000)
BATCH_SIZE = 120
DISTINCT_SCAN_COUNT = 12
READ_REPEAT_COUNT = 5
START_REPEAT_COUNT = 9
SEED = 90
SCAN_COMMANDS = (
    "register",
    "register --method nicp",
    "register --method rawscan",
    "reconstruct",
    "enhance",
    "translate --label happiness",
)


def run_python(*args: object, cores: Iterable[int] | None = None) -> tuple[float, str]:
    """Return the seconds and the standard output of a Python process, pinned to `cores`."""
    start_time = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, *map(str, args)],
        cwd=PROJECT_DIRECTORY,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},  # An installed program caches bytecode.
        text=True,
        preexec_fn=partial(os.sched_setaffinity, 0, cores or os.sched_getaffinity(0)),
    )
    return time.perf_counter() - start_time, output


def run_measurement(name: str, *args: object) -> dict[str, float]:
    output = run_python("-m", "benchmarks.subprocess_measurements", name, *args)[1]
    return json.loads(output.splitlines()[-1])


def measure_command(*args: object) -> str:
    """Return "seconds (peak MB)" for a command of main.py."""
    return "{seconds:.1f} ({MB:.0f})".format(**run_measurement("command", *args))


def print_row(title: str, cells: Iterable[str]) -> None:
    print("|", " | ".join([title, *cells]), "|", flush=True)


def print_header(title: str, columns: list[str]) -> None:
    print()
    print_row(title, columns)
    print_row("---", ["---"] * len(columns))


def print_metric_rows(prefix: str, columns: list[dict[str, float]]) -> None:
    for name in columns[0]:
        precision = 0 if "MB" in name else 2
        print_row(f"{prefix}: {name}", (f"{column[name]:.{precision}f}" for column in columns))


def print_comparison(title: str, duration_pairs: Iterable[tuple[float, float]]) -> None:
    """Print the medians of (Face Studio, peer) seconds, and their ratio."""
    seconds, peer_seconds = map(median, zip(*duration_pairs, strict=True))
    print_row(title, [f"{seconds:.3g}", f"{peer_seconds:.3g}", f"{seconds / peer_seconds:.2f}"])


def create_scan(vertex_count: int, seed: int = SEED) -> Mesh:
    """Return a head scan of about `vertex_count` vertices; below 10,000, only the face."""
    if vertex_count < 10_000:
        head = create_scan(75_000, seed)
        keep_mask = (head.vertices[:, 2] > -55)[head.triangles].all(axis=1)
        face = extract_submesh(head.vertices, head.triangles[keep_mask])
        fraction = vertex_count / len(face.vertices)
        vertices, triangles = decimate_quadric(face.vertices, face.triangles, fraction)
        return Mesh(vertices, triangles)
    default_count = len(create_sample_scan(seed).vertices)
    step_mm = HIGH_QUALITY.step_mm * (default_count / vertex_count) ** 0.5
    return create_sample_scan(seed, replace(HIGH_QUALITY, step_mm=step_mm))


def measure_peers(directory: Path) -> None:
    print_header("", ["Face Studio, s", "Peer, s", "Ratio"])
    _measure_start_up()
    for vertex_count in VERTEX_COUNTS[:3]:
        _measure_reading(directory, vertex_count)
    _measure_batch(directory)


def _measure_start_up() -> None:
    launches = [
        (run_measurement("start", time.time()), run_measurement("baseline", time.time())["up"])
        for _ in range(START_REPEAT_COUNT)
    ]
    titles = {
        "up": "Window up, beside a minimal pyvistaqt window",
        "shown": "Reconstructed sample shown, beside the same",
    }
    for key, title in titles.items():
        print_comparison(title, ((metrics[key], baseline) for metrics, baseline in launches))
    help_durations = [
        (run_python("main.py", "--help")[0], run_python("-c", "pass")[0])
        for _ in range(START_REPEAT_COUNT)
    ]
    print_comparison("`--help`, beside `python -c pass`", help_durations)


def _measure_reading(directory: Path, vertex_count: int) -> None:
    mesh = create_scan(vertex_count)
    paths = {
        "OBJ": directory / "scan.obj",
        "binary PLY": directory / "scan.ply",
        "text PLY": directory / "text.ply",
    }
    write_mesh(paths["OBJ"], mesh)
    write_mesh(paths["binary PLY"], mesh)
    peer_mesh = trimesh.Trimesh(mesh.vertices, mesh.triangles, process=False)
    peer_mesh.export(paths["text PLY"], encoding="ascii")
    readers = (read_mesh, pyvista.read, partial(trimesh.load, process=False))
    for format_name, path in paths.items():
        # Take the minimum, since the kernel's time to allocate new pages varies tenfold.
        seconds, *peer_seconds = (
            min(repeat(partial(read, path), number=1, repeat=READ_REPEAT_COUNT, setup=gc.collect))
            for read in readers
        )
        fastest_peer = ("pyvista", "trimesh")[int(np.argmin(peer_seconds))]
        title = f"Reading {format_name} of {vertex_count:,} vertices, beside {fastest_peer}"
        print_comparison(title, [(seconds, min(peer_seconds))])


def _measure_batch(directory: Path) -> None:
    batch_directory = directory / "batch"
    for index in range(BATCH_SIZE):
        path = batch_directory / f"{index}.ply"
        if index < DISTINCT_SCAN_COUNT:
            write_mesh(path, create_scan(75_000, SEED + index))
        else:
            path.hardlink_to(batch_directory / f"{index % DISTINCT_SCAN_COUNT}.ply")
    argv = ("main.py", "register", batch_directory, "--out", directory / "results", "--overwrite")
    cores = sorted(os.sched_getaffinity(0))
    parallel_seconds = run_python(*argv, cores=cores[:2])[0]
    serial_seconds = run_python(*argv, cores=cores[:1])[0]
    speedup = serial_seconds / parallel_seconds
    print_row(
        f"Registering {BATCH_SIZE} scans on two cores, beside one",
        [f"{parallel_seconds:.1f}", f"{serial_seconds:.1f}", f"{speedup:.2f} as fast"],
    )


def measure_scan_sizes(directory: Path) -> None:
    paths = [directory / f"{vertex_count}.ply" for vertex_count in VERTEX_COUNTS]
    for path, vertex_count in zip(paths, VERTEX_COUNTS, strict=True):
        mesh = create_scan(vertex_count)
        write_mesh(path, mesh)
        write_mesh(path.with_suffix(".obj"), mesh)
    print_header("Vertices", [f"{vertex_count:,}" for vertex_count in VERTEX_COUNTS])
    output_args = ("--out", directory / "out", "--overwrite")
    print_row(
        "`info` of an OBJ", (measure_command("info", path.with_suffix(".obj")) for path in paths)
    )
    print_row(
        "`convert` to OBJ",
        (measure_command("convert", path, directory / "x.obj", "--overwrite") for path in paths),
    )
    for command in SCAN_COMMANDS:
        cells = (measure_command(*command.split(), path, *output_args) for path in paths)
        print_row(f"`{command}`", cells)
    print_row(
        "`interpolate --steps 10`",
        (measure_command("interpolate", path, path, "--steps", 10, *output_args) for path in paths),
    )
    for interface in ("python", "window"):
        columns = [run_measurement(interface, path, directory) for path in paths]
        print_metric_rows(interface.capitalize(), columns)


def measure_dataset_sizes(directory: Path) -> None:
    print_header("Faces", [f"{size:,}" for size in DATASET_SIZES])
    dataset_paths = [directory / f"set{size}" for size in DATASET_SIZES]
    cells = (
        measure_command("synth", "--subjects", size // 6, "--seed", SEED, "--out", path)
        for size, path in zip(DATASET_SIZES, dataset_paths, strict=True)
    )
    print_row("`synth`", cells)
    _measure_training(directory, dataset_paths)
    print_metric_rows("Window", [run_measurement("dataset", path) for path in dataset_paths])


def measure_template_sizes(directory: Path) -> None:
    print_header("Template's vertices, 120 faces", ["5,000", "54,000"])
    run_python("main.py", "synth", "--subjects", 20, "--seed", SEED, "--out", directory / "faces")
    dataset = open_dataset(directory / "faces")
    template = dataset.template
    upsampling, fine_triangles = build_upsampling(template.triangles, len(template.vertices))
    coarse_vertices, coarse_triangles = decimate_quadric(
        template.vertices, template.triangles, 5_000 / len(template.vertices)
    )
    coarse_indices = KDTree(template.vertices).query(coarse_vertices)[1]
    for entry in dataset.entries:
        shape = dataset.load_shape(entry)[0]
        name = f"{entry.key}.ply"
        write_mesh(directory / "small-meshes" / name, Mesh(shape[coarse_indices], coarse_triangles))
        write_mesh(directory / "large-meshes" / name, Mesh(upsampling @ shape, fine_triangles))
    dataset_paths = [directory / "small", directory / "large"]
    _measure_training(directory, dataset_paths)
    scan_path = directory / "scan.ply"
    write_mesh(scan_path, create_scan(75_000))
    output_args = ("--out", directory / "out", "--overwrite")
    cells = (
        measure_command("reconstruct", scan_path, "--model", f"{path}-represent", *output_args)
        for path in dataset_paths
    )
    print_row("`reconstruct`", cells)


def _measure_preparation(dataset_path: Path) -> str:
    """Prepare a dataset from `dataset_path`-meshes, which an existing dataset is exported to."""
    mesh_directory = Path(f"{dataset_path}-meshes")
    output_directory = dataset_path
    if dataset_path.exists():
        dataset = open_dataset(dataset_path)
        for entry in dataset.entries:
            mesh = Mesh(dataset.load_shape(entry)[0], dataset.template.triangles)
            write_mesh(mesh_directory / f"{entry.key}.ply", mesh)
        output_directory = Path(f"{dataset_path}-again")
    return measure_command("prepare", mesh_directory, "--registered", "--out", output_directory)


def _measure_training(directory: Path, dataset_paths: list[Path]) -> None:
    print_row("`prepare --registered`", map(_measure_preparation, dataset_paths))
    for task in ("represent", "expression"):
        cells = (
            measure_command("train", path, "--task", task, "--steps", 50, "--out", f"{path}-{task}")
            for path in dataset_paths
        )
        print_row(f"`train --task {task} --steps 50`", cells)
    output_args = ("--out", directory / "out", "--overwrite")
    cells = (
        measure_command(
            "evaluate", path, "--model", f"{path}-represent", "--samples", 1000, *output_args
        )
        for path in dataset_paths
    )
    print_row("`evaluate --samples 1000`", cells)
    cells = (
        measure_command("generate", "--count", 100, "--model", f"{path}-represent", *output_args)
        for path in dataset_paths
    )
    print_row("`generate --count 100`", cells)


TABLES = {
    "peers": measure_peers,
    "scans": measure_scan_sizes,
    "datasets": measure_dataset_sizes,
    "templates": measure_template_sizes,
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    for name in parser.parse_args().tables:
        with TemporaryDirectory() as temporary_directory:
            TABLES[name](Path(temporary_directory))


if __name__ == "__main__":
    main()
