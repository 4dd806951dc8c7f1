"""The inputs and options of an evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

DEFAULT_SAMPLE_COUNT = 10_000


@dataclass(frozen=True)
class EvaluationConfig:
    dataset_directory: Path
    model_directories: tuple[Path, ...] = ()
    external_results: tuple[tuple[str, Path], ...] = ()
    """`(method_name, directory)` for the results of each external tool."""
    task: str | None = None
    """None selects the first model's task."""
    sample_count: int = DEFAULT_SAMPLE_COUNT
    """The number of shapes to sample for specificity; 0 disables sampling."""
    include_surface_errors: bool = False
    """Whether to compute surface distances. Enhancement and external results always do."""
    split: dict[str, str] | None = None
    """A cross-validation fold's split, which replaces the dataset's."""


@dataclass(frozen=True)
class CrossValidationConfig:
    """`overrides`, `config_path`, `preset`, `parent` and `device` are as for `run_training`."""

    dataset_directory: Path
    fold_count: int
    output_directory: Path | None = None
    """None selects a directory in `runs`, beside the dataset."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    config_path: Path | None = None
    preset: str | None = None
    parent: Path | str | None = None
    device: str = "auto"
    include_surface_errors: bool = False


def needs_surface_errors(measure: str | None) -> bool:
    return measure in ("surface", "3drmse")
