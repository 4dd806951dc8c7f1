"""Time whole commands beside release 0.1.0, on the same inputs and in the same environment.

Needs the git history, and 2 GB of disk in `--work`, where the inputs are cached.
"""

import os
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.speed import PROJECT_DIRECTORY, SEED, create_scan, print_header, print_row
from core.datasets.dataset import open_dataset
from core.io.meshes import write_mesh
from core.mesh.mesh import Mesh
from core.storage.atomic import create_directory_atomically

RELEASE_COMMIT = "0312caf"
FACES_PER_SUBJECT = 6


def run_command(checkout: Path, *args: object) -> tuple[float, float]:
    """Return the elapsed seconds and the CPU seconds of main.py in `checkout`."""
    start_cpu_seconds = sum(os.times()[2:4])
    start_time = time.perf_counter()
    process = subprocess.run(
        [sys.executable, checkout / "main.py", *map(str, args)],
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": str(checkout)},
        capture_output=True,
        text=True,
    )
    if process.returncode:
        sys.exit(f"{process.args} failed:\n{process.stderr}")
    return time.perf_counter() - start_time, sum(os.times()[2:4]) - start_cpu_seconds


class Inputs:
    """Creates each input on first use. The release writes the datasets, so both can read them."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.release = directory / RELEASE_COMMIT
        if not self.release.exists():
            archive_path = directory / "release.tar"
            with create_directory_atomically(self.release) as checkout:
                command = ["git", "archive", "--output", str(archive_path), RELEASE_COMMIT]
                subprocess.run(command, cwd=PROJECT_DIRECTORY, check=True)
                shutil.unpack_archive(archive_path, checkout)
            archive_path.unlink()

    def get_scan(self) -> Path:
        path = self.directory / "scan.ply"
        if not path.exists():
            write_mesh(path, create_scan(75_000))
        return path

    def get_synthetic_dataset(self, face_count: int) -> Path:
        options = ("--subjects", face_count // FACES_PER_SUBJECT, "--seed", SEED)
        return self._get_output(f"synthetic-{face_count}", self.release, "synth", *options)

    def get_meshes(self, face_count: int) -> Path:
        path = self.directory / f"meshes-{face_count}"
        if not path.exists():
            dataset = open_dataset(self.get_synthetic_dataset(face_count))
            with create_directory_atomically(path) as directory:
                for entry in dataset.entries:
                    mesh = Mesh(dataset.load_shape(entry)[0], dataset.template.triangles)
                    write_mesh(directory / f"{entry.key}.ply", mesh)
        return path

    def get_prepared_dataset(self, face_count: int) -> Path:
        args = ("prepare", self.get_meshes(face_count), "--registered")
        return self._get_output(f"prepared-{face_count}", self.release, *args)

    def get_run(self, checkout: Path, face_count: int) -> Path:
        """Return a run of one step: the time to evaluate it does not depend on its training."""
        args = ("train", self.get_synthetic_dataset(face_count), "--steps", 1)
        return self._get_output(f"run-{face_count}-{checkout.name}", checkout, *args)

    def _get_output(self, name: str, checkout: Path, *args: object) -> Path:
        path = self.directory / name
        completion_marker = self.directory / f"{name}.complete"
        if not completion_marker.exists():
            shutil.rmtree(path, ignore_errors=True)
            run_command(checkout, *args, "--out", path)
            completion_marker.touch()
        return path


@dataclass(frozen=True)
class Comparison:
    title: str
    target_ratio: float
    get_arguments: Callable[[Inputs, Path], tuple[object, ...]]
    """From the inputs and a checkout to the command's arguments, without `--out`."""
    repeat_count: int = 1
    current_options: Sequence[str] = ()
    """Options that the release lacks."""


def _get_training_arguments(inputs: Inputs, _: Path) -> tuple[object, ...]:
    return "train", inputs.get_synthetic_dataset(60), "--steps", 50


def _get_evaluation_arguments(inputs: Inputs, checkout: Path) -> tuple[object, ...]:
    options = ("--model", inputs.get_run(checkout, 6_000), "--samples", 1000)
    return "evaluate", inputs.get_synthetic_dataset(6_000), *options


COMPARISONS = {
    "register": Comparison(
        "`register`, 75,000 vertices", 0.6, lambda inputs, _: ("register", inputs.get_scan()), 3
    ),
    "nicp": Comparison(
        "`register --method nicp`",
        0.5,
        lambda inputs, _: ("register", inputs.get_scan(), "--method", "nicp"),
    ),
    "prepare": Comparison(
        "`prepare --registered`, 600 faces",
        0.25,
        lambda inputs, _: ("prepare", inputs.get_meshes(600), "--registered"),
    ),
    "train": Comparison("`train --steps 50`, 60 faces of `synth`", 0.4, _get_training_arguments),
    "train-scratch": Comparison(
        "The same with `--from scratch`",
        0.4,
        _get_training_arguments,
        current_options=("--from", "scratch"),
    ),
    "train-prepared": Comparison(
        "`train --steps 50`, 60 faces of `prepare`, where only the linear path is now fitted",
        0.4,
        lambda inputs, _: ("train", inputs.get_prepared_dataset(60), "--steps", 50),
    ),
    "evaluate": Comparison("`evaluate`, 6,000 faces", 0.4, _get_evaluation_arguments),
}


def print_comparisons(inputs: Inputs, comparisons: Sequence[Comparison]) -> None:
    output_directory = inputs.directory / "output"
    # Comparisons with the same command share its measurement.
    durations: dict[tuple[object, ...], tuple[float, float]] = {}
    print_header("Seconds (CPU seconds)", ["This version", "0.1.0", "Ratio", "Target"])
    for comparison in comparisons:
        versions = {PROJECT_DIRECTORY: comparison.current_options, inputs.release: ()}
        samples: dict[Path, list[tuple[float, float]]] = {checkout: [] for checkout in versions}
        for repetition in range(comparison.repeat_count):
            for checkout, options in versions.items():
                args = (*comparison.get_arguments(inputs, checkout), *options)
                key = (checkout, repetition, *args)
                if key not in durations:
                    shutil.rmtree(output_directory, ignore_errors=True)
                    durations[key] = run_command(checkout, *args, "--out", output_directory)
                samples[checkout].append(durations[key])
        current, release = (list(map(median, zip(*runs, strict=True))) for runs in samples.values())
        cells = [
            f"{seconds:.1f} ({cpu_seconds:.1f})" for seconds, cpu_seconds in (current, release)
        ]
        ratios = f"{current[0] / release[0]:.2f} ({current[1] / release[1]:.2f})"
        print_row(comparison.title, [*cells, ratios, str(comparison.target_ratio)])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", choices=COMPARISONS, help="default: all")
    parser.add_argument("--work", type=Path, default=PROJECT_DIRECTORY / "build" / "release-speed")
    arguments = parser.parse_args()
    inputs = Inputs(arguments.work.resolve())
    # An installed program has its bytecode cached.
    for checkout in (PROJECT_DIRECTORY, inputs.release):
        command = [sys.executable, "-m", "compileall", "-q", "app", "core"]
        subprocess.run(command, cwd=checkout, check=True)
    print_comparisons(inputs, [COMPARISONS[name] for name in arguments.rows or COMPARISONS])


if __name__ == "__main__":
    main()
