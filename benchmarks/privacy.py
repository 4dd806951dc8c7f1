"""What a default model reveals of its training faces, and its test error."""

import subprocess
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import attacks
from benchmarks.shared_tools import add_shared_option, run_shared_tool
from core.datasets.dataset import Dataset, Entry, open_dataset, store_shape
from core.datasets.split import extend_split
from core.io.meshes import write_mesh
from core.mesh.mesh import Array, Mesh
from core.models.bundle import read_model
from core.models.compact import CompactNetwork
from core.models.model import Model
from core.progress import finish
from core.tasks.prepare import PrepareOptions, prepare_dataset

POOL_SUBJECT_COUNT = 260
SUBJECT_RANGES = {16: slice(0, 16), 40: slice(16, 56), 200: slice(56, 256)}
UNSEEN_COUNT = 60
PROJECT_DIRECTORY = Path(__file__).parents[1]


def prepare_pool(args: Namespace) -> Dataset:
    """Return the scanned subjects, with random relief added if `args.relief`."""
    directory = args.work / "pool"
    if not directory.exists():
        options = ("--subjects", POOL_SUBJECT_COUNT, "--seed", args.seed)
        run_shared_tool(args.shared, "make_scans", args.work / "raw", *options)
        finish(prepare_dataset(args.work / "raw" / "scans", directory, PrepareOptions()))
    pool = open_dataset(directory)
    if not args.relief:
        return pool
    return copy_subjects(pool, pool.entries, args.work / "pool-relief", add_relief=True)


def copy_subjects(
    pool: Dataset, entries: list[Entry], directory: Path, *, add_relief: bool = False
) -> Dataset:
    """Return a dataset of `entries`, split as `prepare` would split them."""
    if not directory.exists():
        rng = np.random.default_rng(0)
        entries = [entry for entry in entries if entry.is_usable]
        pool.template.save(directory / "template.npz")
        for entry in entries:
            vertices, scanned = pool.load_shape(entry)
            relief = attacks.make_relief(pool.template, rng) if add_relief else 0
            store_shape(directory, entry.key, vertices + relief, scanned)
        split = extend_split({}, (entry.subject for entry in entries))
        replace(pool, directory=directory, entries=entries, split=split).save_manifest()
    return open_dataset(directory)


def read_aligned_shapes(model: Model, pool: Dataset, entries: list[Entry]) -> tuple[Array, Array]:
    """Return (N, V, 3) shapes in the model's frame, and (N, V) whether each vertex was scanned."""
    shapes, scanned = zip(*map(pool.load_shape, entries), strict=True)
    aligned_shapes = [model.compute_alignment(shape)(shape) for shape in shapes]
    return np.stack(aligned_shapes, dtype="f4"), np.stack(scanned)


def measure_model(args: Namespace, run: Path, pool: Dataset, groups: dict[str, list[Entry]]) -> str:
    """Return one line of results. `groups` has the `training` and the `unseen` entries."""
    model = read_model(run)
    assert isinstance(model.network, CompactNetwork)
    candidates = attacks.unmix_modes(
        model.network.basis.get_full_resolution_modes(), pool.template.triangles
    )
    errors_mm = {}
    recovery_mm = {}
    for name, entries in groups.items():
        shapes, scanned = read_aligned_shapes(model, pool, entries)
        errors_mm[name] = attacks.measure_reconstruction_errors(model, shapes, scanned)
        offsets = shapes - model.mean.astype(np.float32)
        recovery_mm[name] = attacks.measure_recovery_errors(offsets, candidates).min()
    mesh_directories = (run.parent / name for name in groups)
    leakage = run_shared_tool(args.shared, "check_model_leakage", run / "model", *mesh_directories)
    return (
        f"test {errors_mm['unseen'].mean():.3f} mm, "
        f"training {errors_mm['training'].mean():.3f} mm, "
        f"check_model_leakage {leakage}, "
        f"whitened ICA ratio {recovery_mm['training'] / recovery_mm['unseen']:.2f}, "
        f"membership AUC {attacks.compute_membership_auc(*errors_mm.values()):.2f}"
    )


def measure_subject_count(args: Namespace, pool: Dataset, subject_count: int) -> None:
    directory = args.work / f"{subject_count}{'-relief' * args.relief}"
    entries = pool.entries[SUBJECT_RANGES[subject_count]]
    dataset = copy_subjects(pool, entries, directory / "dataset")
    other_entries = [entry for entry in pool.entries if entry.is_usable and entry not in entries]
    groups = {
        "training": dataset.get_split_entries("train"),
        "unseen": (dataset.get_split_entries("test") + other_entries)[:UNSEEN_COUNT],
    }
    for name, members in groups.items():
        for entry in members:
            mesh = Mesh(pool.load_shape(entry)[0], pool.template.triangles)
            write_mesh(directory / name / f"{entry.key}.ply", mesh)
    config = directory / "unprotected.toml"
    config.write_text("protect_subjects = false\n")
    commands = {
        "default": [PROJECT_DIRECTORY / "main.py", "train"],
        "unprotected": [PROJECT_DIRECTORY / "main.py", "train", "--config", config],
    }
    if args.baseline:
        commands["unprotected"] = [args.baseline / "main.py", "train"]
    limit = ["--steps", str(args.steps)] if args.steps else []
    for name, command in commands.items():
        run = directory / name
        if not run.exists():
            subprocess.run(
                [sys.executable, *command, dataset.directory, "--out", run, *limit],
                check=True,
                capture_output=True,
            )
        print(f"{directory.name}, {name}:", measure_model(args, run, pool, groups), flush=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("subject_counts", nargs="*", type=int, default=list(SUBJECT_RANGES))
    add_shared_option(parser)
    parser.add_argument("--work", type=Path, default=Path("build/privacy"))
    parser.add_argument("--seed", type=int, default=71)
    parser.add_argument("--relief", action="store_true", help="add random bumps to each subject")
    parser.add_argument("--steps", type=int, help="limit the gradient stages")
    parser.add_argument("--baseline", type=Path, help="a checkout that trains the unprotected run")
    args = parser.parse_args()
    pool = prepare_pool(args)
    for subject_count in args.subject_counts:
        measure_subject_count(args, pool, subject_count)


if __name__ == "__main__":
    main()
