"""`cross-validation.json`: the folds, and the inputs that must be unchanged to resume."""

from dataclasses import dataclass
from typing import Any

from core.storage.record_schema import RecordSchema


@dataclass(frozen=True)
class CrossValidationManifest:
    dataset_id: str
    entries_hash: str
    """Identifies the usable scans with their subjects, labels and registrations."""
    overrides: dict[str, Any]
    """By the keys of a `--config` file."""
    preset: str | None
    parent: str | None
    """The name of the model that every fold is fine-tuned from."""
    parent_hash: str | None
    splits: list[dict[str, str]]
    """For each fold, the split name of each subject."""


CROSS_VALIDATION_SCHEMA = RecordSchema(
    "core.storage.schemas.cross_validation.CrossValidationManifest",
    {
        "dataset": "dataset_id",
        "scans": "entries_hash",
        "settings": "overrides",
        "preset": "preset",
        "parent": "parent",
        "parent_weights": "parent_hash",
        "folds": "splits",
    },
)
