"""The stages of a run: their lengths, batch sizes and learning rates."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.training.config import TrainingConfig


@dataclass(frozen=True)
class StageKind:
    name: str
    """Stored in log.json."""
    shuffle_seed: int
    """Seeds the order of the examples. Changing it changes how a stored run resumes."""
    relative_cost: float
    """The approximate time per example, where pre-training takes 1."""


BOTTLENECK = StageKind("bottleneck", shuffle_seed=0, relative_cost=0.02)
PRETRAINING = StageKind("pre-training", shuffle_seed=1, relative_cost=1.0)
ADVERSARIAL = StageKind("adversarial", shuffle_seed=2, relative_cost=2.8)
TRAINING = StageKind("training", shuffle_seed=3, relative_cost=1.5)
"""The single stage of a baseline."""
SYNTHETIC = StageKind("synthetic faces", shuffle_seed=4, relative_cost=0.5)
MIXED = StageKind("with raw scans", shuffle_seed=5, relative_cost=1.0)


@dataclass(frozen=True)
class Stage:
    kind: StageKind
    on_pairs: bool
    """False if a translation model is pre-trained as an autoencoder of its targets."""
    example_count: int
    batch_size: int
    learning_rate: float
    step_count: int
    duration_seconds: float = 0.0
    """If positive, the stage's duration, which replaces its step count."""

    @property
    def name(self) -> str:
        return self.kind.name

    @property
    def cost(self) -> float:
        """The cost of the stage, in pre-training examples."""
        return self.step_count * self.batch_size * self.kind.relative_cost

    def get_completed_fraction(self, step: int, seconds: float) -> float:
        """Return the completed fraction of the stage, from 0 to 1."""
        if self.duration_seconds:
            return min(seconds / self.duration_seconds, 1)
        return step / self.step_count


def plan_epoch_stage(
    kind: StageKind,
    *,
    on_pairs: bool,
    example_count: int,
    epoch_size: int,
    epoch_count: int,
    batch_size: int,
    learning_rate: float,
) -> Stage:
    """Return a stage that draws `epoch_count * epoch_size` samples of `example_count` examples."""
    step_count = math.ceil(epoch_count * epoch_size / batch_size)
    return Stage(kind, on_pairs, example_count, batch_size, learning_rate, step_count)


def apply_run_limit(
    stages: list[Stage], settings: TrainingConfig, reserved_seconds: float = 0
) -> list[Stage]:
    """Divide `settings.minutes`, less `reserved_seconds`, or `settings.steps` among `stages`."""
    if settings.minutes:
        seconds = 60 * settings.minutes - reserved_seconds
        total_cost = sum(stage.cost for stage in stages)
        return [
            replace(stage, duration_seconds=seconds * stage.cost / total_cost) for stage in stages
        ]
    if settings.steps:
        ends = list(accumulate((stage.step_count for stage in stages), initial=0))
        scaled_ends = [round(end * settings.steps / ends[-1]) for end in ends]
        return [
            replace(stage, step_count=end - start)
            for stage, (start, end) in zip(stages, pairwise(scaled_ends), strict=True)
            if end > start
        ]
    return stages


def compute_time_fractions(stages: list[Stage]) -> list[float]:
    """Return each stage's approximate fraction of the run's duration."""
    durations = [stage.duration_seconds or stage.cost for stage in stages]
    return [duration / sum(durations) for duration in durations]


def compute_learning_rate(initial_rate: float, stage_fraction: float, decay: float) -> float:
    """Section 4.3 lowers the learning rate by 5% every 30 of 300 epochs."""
    return initial_rate * (1 - decay * math.floor(10 * stage_fraction))
