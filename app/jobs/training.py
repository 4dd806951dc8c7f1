"""Training jobs. Slow imports are deferred, so that they run off the GUI thread."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from core.models.personal_data import read_privacy
from core.parallel.subprocess_task import run_in_subprocess
from core.progress import Progress, ProgressGenerator
from core.training.run_log import LOG_FILENAME, RunLog, read_run_log

if TYPE_CHECKING:
    from core.inference.run_preview import RunPreview


@dataclass(frozen=True)
class TrainingRequest:
    input_directory: Path
    """A dataset directory, or a directory of raw scans for the `rawscan` method."""
    overrides: dict[str, Any]
    preset: str | None
    parent: Path | str | None
    """The value of `--from`."""
    config_path: Path | None


@dataclass(frozen=True)
class RunSnapshot:
    """The state of a run directory at the time it was polled."""

    run_log: RunLog
    log_age_seconds: float = 0.0
    model_mtime_ns: int = 0
    """Changes whenever a better model is saved; 0 before the first."""
    privacy_notice: str = ""


def run_training_job(
    run_directory: Path, request: TrainingRequest | None
) -> ProgressGenerator[None]:
    """Start a run, or resume it if it exists. Never call this in the window's process."""
    from core.tasks.train import run_training

    if request is None or (run_directory / "run.json").exists():
        yield from run_training(None, run_directory)
        return
    yield from run_training(
        request.input_directory,
        run_directory,
        overrides=request.overrides,
        config_path=request.config_path,
        preset=request.preset,
        parent=request.parent,
    )


def train_in_subprocess(
    run_directory: Path, request: TrainingRequest | None
) -> ProgressGenerator[None]:
    """Run `run_training_job` in a child process. Closing this generator pauses the run."""
    try:
        yield from run_in_subprocess(run_training_job, run_directory, request)
    except GeneratorExit:
        # A child that is killed after the grace period has not logged its own pause.
        if (run_log := read_run_log(run_directory)).state == "running":
            replace(run_log, state="paused").write(run_directory)
        raise


def poll_runs(run_directories: list[Path]) -> dict[Path, RunSnapshot]:
    return {directory: _read_run_snapshot(directory) for directory in run_directories}


def _read_run_snapshot(run_directory: Path) -> RunSnapshot:
    log_path = run_directory / LOG_FILENAME
    log_age_seconds = time.time() - log_path.stat().st_mtime if log_path.exists() else 0
    model_directory = run_directory / "model"
    model_mtime_ns = 0
    if (model_directory / "model.json").exists():
        model_mtime_ns = (model_directory / "weights.safetensors").stat().st_mtime_ns
    privacy_notice = ""
    if (run_directory / "run.json").exists():
        privacy_notice = read_privacy(run_directory).get_notice()
    return RunSnapshot(read_run_log(run_directory), log_age_seconds, model_mtime_ns, privacy_notice)


def load_run_preview(run_directory: Path) -> "RunPreview":
    from core.inference.run_preview import preview_run

    return preview_run(run_directory)


def detect_training_device() -> str:
    from core.training.devices import get_default_device_name

    return get_default_device_name()


def create_practice_dataset(output_directory: Path, subject_count: int) -> ProgressGenerator[Path]:
    yield Progress("Making faces", 0)
    from core.tasks.synth import synthesize_dataset

    return (yield from synthesize_dataset(output_directory, subject_count)).directory
