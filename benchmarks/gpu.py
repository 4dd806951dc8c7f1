"""Every GPU figure: the CUDA tests, the `paper` step, and `paper`'s error beside PCA's.

It makes its own synthetic dataset, and needs only what `train` needs, with pytest and pytest-xdist.
"""

import os
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.paper_step import print_step_durations
from core.datasets.dataset import Dataset
from core.datasets.examples import Examples, get_evaluation_pairs
from core.errors import StudioError
from core.models.bundle import read_model
from core.progress import finish
from core.tasks.synth import synthesize_dataset
from core.tasks.train import train_model
from core.training import devices
from core.training.config import read_config_file, resolve_config
from core.training.method_spec import Overrides
from core.training.run_log import read_run_log
from core.training.validation import compute_mean_error_mm

PARTS = ("tests", "step", "accuracy")
LABELS = ("neutral", "happiness", "surprise")
MAX_TEST_WORKERS = 8
TEST_TIME_FRACTION = 0.45
RESERVED_SECONDS = 60
"""For loading the faces before `paper`'s stages, and for saving and scoring it afterwards."""
MIN_TRAINING_SECONDS = 10


def start_tests(device: torch.device) -> subprocess.Popen[bytes]:
    """Start tests/gpu without tests/conftest.py, which imports Qt and geometry libraries."""
    worker_count = min(MAX_TEST_WORKERS, (os.cpu_count() or 1) // 2)
    argv = ["-m", "pytest", "tests/gpu", "--confcutdir=tests/gpu"]
    argv += ["-n", str(worker_count), "--dist=loadgroup"]  # hands out one test at a time
    return subprocess.Popen(
        [sys.executable, *argv, "-q", "--tb=short", "--disable-warnings", "--durations=3"],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"FACESTUDIO_TEST_DEVICE": str(device), "OMP_NUM_THREADS": "1"},
    )


def wait_for_tests(tests: subprocess.Popen[bytes], timeout_seconds: float) -> int:
    """Return pytest's exit code, which is nonzero if it is interrupted after `timeout_seconds`."""
    try:
        return tests.wait(timeout_seconds)
    except subprocess.TimeoutExpired:
        print(f"\nThe tests timed out after {timeout_seconds:.0f} s; raise --minutes.", flush=True)
        tests.send_signal(signal.SIGINT)  # pytest then stops its workers and prints its summary
        return tests.wait()


def compute_test_error_mm(dataset: Dataset, run_directory: Path, device: torch.device) -> float:
    """Return the mean vertex distance of the run's model over the test split of `dataset`."""
    network = read_model(run_directory).network
    pairs = get_evaluation_pairs(dataset, "test", "represent", [])
    examples = Examples.from_pairs(dataset, pairs, [], network.mean.numpy())
    return compute_mean_error_mm(network.to(device), examples)


def print_accuracy(
    dataset: Dataset, overrides: Overrides, device: torch.device, deadline: float
) -> None:
    """Fit PCA, train `paper` until about `deadline` on the monotonic clock, and score both."""
    latent_size = resolve_config("paper", overrides).latent
    pca_directory = dataset.directory.with_name("pca")
    pca_overrides: Overrides = {"method": "pca", "latent": latent_size, "tangential_weight": 1.0}
    finish(train_model(dataset.directory, pca_directory, pca_overrides, device=str(device)))
    pca_error_mm = compute_test_error_mm(dataset, pca_directory, device)
    print(f"PCA, {latent_size} components: {pca_error_mm:.3f} mm on test subjects", flush=True)

    seconds = max(MIN_TRAINING_SECONDS, deadline - time.monotonic() - RESERVED_SECONDS)
    paper_directory = dataset.directory.with_name("paper")
    paper_overrides = {**overrides, "minutes": seconds / 60}
    for progress in train_model(
        dataset.directory, paper_directory, paper_overrides, "paper", device=str(device)
    ):
        if progress.note:
            print(f"  {progress.note}", flush=True)
    records = read_run_log(paper_directory).validation_records
    step_counts = {record["stage"]: record["step"] for record in records[1:]}
    paper_error_mm = compute_test_error_mm(dataset, paper_directory, device)
    print(
        f"paper, after {seconds:.0f} s with the step counts {step_counts}: "
        f"{paper_error_mm:.3f} mm on test subjects, {paper_error_mm / pca_error_mm:.2f}x PCA's"
    )


def main() -> int:
    start_time = time.monotonic()
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=9, help="`paper` trains for what is left")
    parser.add_argument("--subjects", type=int, default=1000, help="each has three faces")
    parser.add_argument("--config", type=Path, help="settings of `paper` to change")
    args = parser.parse_args()
    try:
        device = devices.select_device(args.device)
    except StudioError as error:
        parser.error(str(error))
    overrides = read_config_file(args.config) if args.config else {}

    def print_heading(title: str) -> None:
        print(f"\n[{time.monotonic() - start_time:.0f} s] {title}", flush=True)

    print_heading(f"{devices.get_device_name(device)}, torch {torch.__version__}")
    tests = start_tests(device) if "tests" in args.parts else None
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory) / "dataset"
        if {"step", "accuracy"} & set(args.parts):
            synthesis = synthesize_dataset(
                directory, args.subjects, LABELS, include_hierarchy=False
            )
            dataset = finish(synthesis)
        # Nothing is timed while the tests run.
        timeout_seconds = TEST_TIME_FRACTION * 60 * args.minutes
        exit_code = wait_for_tests(tests, timeout_seconds) if tests else 0
        if "step" in args.parts:
            print_heading("The `paper` step. H100 targets: 2x, and the schedule in 3 hours")
            print_step_durations(dataset, resolve_config("paper", overrides), device)
        if "accuracy" in args.parts:
            print_heading(f"Mean vertex error, on {len(dataset.entries):,} synthetic faces")
            print_accuracy(dataset, overrides, device, start_time + 60 * args.minutes)
    print_heading("Finished, with failed tests" if exit_code else "Finished")
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
