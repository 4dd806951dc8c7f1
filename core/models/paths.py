"""Locations of models. This does not import torch, so the window can use it at start-up."""

from pathlib import Path

import resources
from core.errors import BadFileError
from core.storage.limits import MAX_FILE_BYTES, check_file_size
from core.storage.versioned_json import read_versioned_json, wrap_read_errors
from core.template.template import MAX_TEMPLATE_BYTES

PRETRAINED_MODEL_DIRECTORY = resources.RESOURCE_DIRECTORY / "models"
"""Holds one bundle for each task, under that task's name, and `rawscan`'s."""
PRETRAINED_RAWSCAN_DIRECTORY = PRETRAINED_MODEL_DIRECTORY / "rawscan"
START_BUNDLE_NAME = "start"
"""In a run directory: the bundle of the model before the first training step."""
TASK_DESCRIPTIONS = {
    "represent": "represent faces",
    "enhance": "clean up scans",
    "expression": "change expressions",
}


def is_model_directory(directory: Path) -> bool:
    return (directory / "run.json").exists() or (directory / "model.json").exists()


def resolve_model_directory(name: str, task: str | None) -> Path:
    """Return `name` as a path. If none exists, `starter` and `rawscan` name pretrained models."""
    pretrained_directories = {
        "starter": PRETRAINED_MODEL_DIRECTORY / (task or "represent"),
        "rawscan": PRETRAINED_RAWSCAN_DIRECTORY,
    }
    return Path(name) if Path(name).exists() else pretrained_directories.get(name, Path(name))


def get_model_name(directory: Path) -> str:
    """Return the display name of a model. A run's bundle has the name of the run."""
    directory = directory.resolve()
    if directory.parent == PRETRAINED_MODEL_DIRECTORY.resolve():
        return "rawscan" if directory.name == "rawscan" else "starter"
    if directory.name == "model" and is_model_directory(directory.parent):
        return directory.parent.name
    return directory.name


def get_bundle_directory(directory: Path) -> Path:
    """Return the bundle inside `directory` if that is a run, or else `directory`."""
    if not (directory / "run.json").exists():
        return directory
    if not (directory / "model" / "model.json").exists():
        raise BadFileError(f"The run {directory} has not saved a model yet.")
    return directory / "model"


def read_bundle_files(directory: Path) -> dict[str, bytes]:
    """Return the contents of a bundle's files by name, after checking their sizes."""
    directory = get_bundle_directory(directory)
    if not (directory / "model.json").exists():
        raise BadFileError(f"{directory} is not a model: it has no model.json.")
    size_limits = {
        "weights.safetensors": MAX_FILE_BYTES,
        "model.json": MAX_FILE_BYTES // 4,
        "template.npz": MAX_TEMPLATE_BYTES,
    }
    with wrap_read_errors(directory):
        for name, max_bytes in size_limits.items():
            check_file_size(directory / name, max_bytes)
    return {name: (directory / name).read_bytes() for name in size_limits}


def read_task_and_method(directory: Path) -> tuple[str, str]:
    """Return `(task, method)` from the model.json of a bundle or a run."""
    document = read_versioned_json(get_bundle_directory(directory), "model")
    with wrap_read_errors(directory):
        return str(document["architecture"]["task"]), str(document["architecture"]["method"])


def read_dataset_directories(directory: Path) -> list[Path]:
    """Return the training dataset directories of a run's ancestors, then of the run.

    A bundle stores no paths, so its list is empty.
    """
    if not (directory / "run.json").exists():
        return []
    document = read_versioned_json(directory, "run")
    with wrap_read_errors(directory):
        return list(map(Path, document["datasets"]))


def get_scan_dataset_directory(run_directory: Path) -> Path:
    """Return the point dataset of a `rawscan` run: a sibling, since a run must store no scans."""
    return run_directory.resolve().with_name(f"{run_directory.resolve().name}-scans")
