"""Select the model that a new run is fine-tuned from."""

from collections.abc import Sequence
from pathlib import Path

from core.datasets.dataset import Dataset
from core.evaluation.data_leakage import check_test_leakage
from core.models.bundle import read_sources
from core.models.paths import (
    PRETRAINED_MODEL_DIRECTORY,
    is_model_directory,
    resolve_model_directory,
)
from core.models.protection.limits import MIN_GRADIENT_SUBJECTS, count_subjects
from core.storage.schemas.model import ARCHITECTURE
from core.template.template import load_template
from core.training.config import TrainingConfig, get_requested_method, resolve_config
from core.training.method_spec import Overrides

NO_PARENT = "scratch"
"""The value of `--from` that selects no parent model."""
STARTER_COMPATIBLE_SETTINGS = {"task", "method", "latent"}
"""Overriding any other architecture setting requests a network other than the starter's."""


def select_parent(
    parent: Path | str | None, preset: str | None, overrides: Overrides, splits: Sequence[Dataset]
) -> tuple[Path | None, Overrides]:
    """Return `(parent_directory, overrides)` for the value `parent` of `--from`.

    `splits` holds the training dataset, or one copy of it per cross-validation fold. A `parent` of
    None selects the starter if it suits all of them, and if there is at least one.
    """
    method = get_requested_method(overrides)
    if parent == NO_PARENT and not is_model_directory(Path(NO_PARENT)):
        return None, {**method.get_from_scratch_overrides(preset or "compact"), **overrides}
    if isinstance(parent, str):
        model_name = method.starter_name if parent == "starter" else parent
        return resolve_model_directory(model_name, overrides.get("task")), overrides
    if parent or not splits:
        return parent, overrides
    return _find_suitable_starter(preset, overrides, splits), overrides


def _find_suitable_starter(
    preset: str | None, overrides: Overrides, splits: Sequence[Dataset]
) -> Path | None:
    """Return the starter if the run is a default one on few subjects, or else None."""
    architecture_overrides = overrides.keys() & ARCHITECTURE.fields.keys()
    if preset == "paper" or architecture_overrides - STARTER_COMPATIBLE_SETTINGS:
        return None
    settings = resolve_config(preset, overrides)
    subject_count = min(count_subjects(split.get_split_entries("train")) for split in splits)
    if settings.method != TrainingConfig.method or subject_count >= MIN_GRADIENT_SUBJECTS:
        return None
    directory = PRETRAINED_MODEL_DIRECTORY / settings.task
    sources = read_sources(directory)
    if any(check_test_leakage(sources, directory, split) != "held out" for split in splits):
        return None
    template = load_template(directory / "template.npz")
    return directory if template.has_same_topology(splits[0].template) else None
