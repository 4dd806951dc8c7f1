"""A run's log.json: its progress, for other processes to poll. This module imports no torch."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from core.storage.schemas.run import RUN_LOG
from core.storage.versioned_json import wrap_read_errors, write_json

LOG_FILENAME = "log.json"
TIME_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))


@dataclass(frozen=True)
class RunLog:
    state: str = "starting"
    """`starting`, then `running`, and finally `finished`, `paused` or `failed`."""
    message: str = ""
    """The stage name if `state` is `running`, and the error message if it is `failed`."""
    device: str = ""
    fraction: float = 0.0
    remaining_seconds: float | None = None
    best_error_mm: float | None = None
    validation_records: list[dict[str, Any]] = field(default_factory=list)
    """Each has `stage`, `step`, `fraction` of the run and `validation_mm`."""
    loss_records: list[dict[str, Any]] = field(default_factory=list)
    """Each has `stage`, `fraction`, `training_mm`, and the stage's own losses."""

    def write(self, run_directory: Path) -> None:
        write_json(run_directory / LOG_FILENAME, RUN_LOG.serialize(self))


def read_run_log(run_directory: Path) -> RunLog:
    path = run_directory / LOG_FILENAME
    if not path.exists():
        return RunLog()
    with wrap_read_errors(path):
        return RUN_LOG.deserialize(RunLog, json.loads(path.read_bytes()))


def format_duration(seconds: float) -> str:
    """Return an approximate duration, such as "about 3 hours"."""
    for unit_name, unit_seconds in TIME_UNITS:
        if seconds >= 1.5 * unit_seconds:
            return f"about {seconds / unit_seconds:,.0f} {unit_name}"
    return "about a minute" if seconds > 45 else "under a minute"
