"""Rebuild the pretrained models: `python -m resources.recipes.pretrained_models ICT [NAME ...]`."""

import shutil
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from safetensors.numpy import load_file, save_file

from core.models.paths import PRETRAINED_MODEL_DIRECTORY
from core.progress import Progress, finish
from core.tasks.synth import LABELS, synthesize_dataset
from core.tasks.train import train_model
from resources.recipes.enhancement_pairs import write_enhancement_pairs
from resources.recipes.rawscan_start import write_rebased_model
from resources.recipes.training_heads import align_ict_heads

CLOSED_EYES: dict[str, Any] = {"closed_eye_fraction": 0.15}
"""Eyes that are closed under every label teach a model to leave them closed."""
ALL_LABELS_DATASET = {"subjects": 1500, "labels": LABELS} | CLOSED_EYES
RECIPES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "represent": (ALL_LABELS_DATASET, {"hidden": 256, "steps": 40, "bottleneck_steps": 400}),
    "expression": (ALL_LABELS_DATASET, {"hidden": 256, "steps": 300}),
    "enhance": (
        {"subject_count": 1500},
        {"linear_modes": 128, "lambda_normal": 12.0, "steps": 12_000},
    ),
    # It trains on simulated points; the dataset only selects the checkpoint and defines the labels.
    "rawscan": (
        {"subjects": 200},
        {
            "task": "represent",
            "method": "rawscan",
            "synthetic_epochs": 80,
            "mixed_epochs": 0,
            "pretrain_rate": 1e-3,
        },
    ),
}
"""By model name: the arguments of its dataset, and the overrides of the compact preset."""
ENHANCEMENT_GAIN = 1.2
"""Against the true surfaces of simulated heads, the trained displacements are too short."""


def print_progress(progress: Progress) -> None:
    """Print each log line to stderr, and update a status line there if it is a terminal."""
    if sys.stderr.isatty():
        status = "" if progress.note else f"{progress.fraction:4.0%} {progress.message}"
        print(f"\r{status:79.79}\r", end="", file=sys.stderr, flush=True)
    if progress.note:
        print(progress.note, file=sys.stderr)


def write_dataset(name: str, ict_checkout: Path, output_directory: Path) -> None:
    arguments, _ = RECIPES[name]
    if name == "enhance":
        write_enhancement_pairs(align_ict_heads(ict_checkout), output_directory, **arguments)
    else:
        finish(synthesize_dataset(output_directory, **arguments), print_progress)


def scale_displacements(model_directory: Path, gain: float) -> None:
    """Multiply the output of the stored `DisplacementNetwork`, which is linear in its gates."""
    weights_path = model_directory / "weights.safetensors"
    weights = load_file(weights_path)
    scaled_gates = {name: gain * weights[name] for name in ("gates.weight", "gates.bias")}
    save_file(weights | scaled_gates, weights_path)


def train_pretrained_model(name: str, dataset_directory: Path, output_directory: Path) -> None:
    config = {"task": name, "small_file": True} | RECIPES[name][1]
    with TemporaryDirectory() as temporary_directory:
        run_directory = Path(temporary_directory, "run")
        parent_directory = None
        if name == "rawscan":
            parent_directory = Path(temporary_directory, "parent")
            write_rebased_model(parent_directory)
        training = train_model(dataset_directory, run_directory, config, None, parent_directory)
        finish(training, print_progress)
        shutil.rmtree(output_directory, ignore_errors=True)
        shutil.copytree(run_directory / "model", output_directory)
    if name == "enhance":
        scale_displacements(output_directory, ENHANCEMENT_GAIN)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of github.com/ICT-VGL/ICT-FaceKit")
    parser.add_argument("names", nargs="*", choices=RECIPES)
    arguments = parser.parse_args()
    for name in arguments.names or RECIPES:
        with TemporaryDirectory() as temporary_directory:
            dataset_directory = Path(temporary_directory, "data")
            write_dataset(name, arguments.checkout, dataset_directory)
            train_pretrained_model(name, dataset_directory, PRETRAINED_MODEL_DIRECTORY / name)


if __name__ == "__main__":
    main()
