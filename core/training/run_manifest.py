"""A run's run.json: what is fixed when the run starts."""

from dataclasses import dataclass
from pathlib import Path

from core.models.model import DatasetProvenance
from core.models.personal_data import PrivacyStatus, parse_privacy
from core.storage.schemas.model import SOURCE
from core.storage.schemas.run import PRIVACY, SETTINGS
from core.storage.versioned_json import read_versioned_json, wrap_read_errors, write_versioned_json
from core.training.config import TrainingConfig


@dataclass(frozen=True)
class RunManifest:
    settings: TrainingConfig
    labels: list[str]
    sources: list[DatasetProvenance]
    """The datasets of the run's ancestors, then its own."""
    dataset_directories: list[Path]
    examples_hash: str
    """Identifies the training and validation scans, to detect a changed dataset."""
    privacy: PrivacyStatus


def write_run_manifest(run_directory: Path, manifest: RunManifest) -> None:
    document = {
        "settings": SETTINGS.serialize(manifest.settings),
        "labels": manifest.labels,
        "sources": [SOURCE.serialize(source) for source in manifest.sources],
        "datasets": [str(directory) for directory in manifest.dataset_directories],
        "faces": manifest.examples_hash,
        **PRIVACY.serialize(manifest.privacy),
    }
    write_versioned_json(run_directory, "run", document)


def read_run_manifest(run_directory: Path) -> RunManifest:
    document = read_versioned_json(run_directory, "run")
    with wrap_read_errors(run_directory):
        return RunManifest(
            settings=SETTINGS.deserialize(TrainingConfig, document["settings"]),
            labels=document["labels"],
            sources=[
                SOURCE.deserialize(DatasetProvenance, source) for source in document["sources"]
            ],
            dataset_directories=[Path(directory) for directory in document["datasets"]],
            examples_hash=document["faces"],
            privacy=parse_privacy(document),
        )
