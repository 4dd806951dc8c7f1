"""The training loop: steps, validation, logging and checkpoints."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from core.errors import StudioError, get_user_message, is_out_of_memory
from core.progress import Progress, ProgressGenerator
from core.training.data_module import DataModule
from core.training.devices import get_device_name
from core.training.run_log import RunLog, format_duration
from core.training.schedule import BOTTLENECK, Stage, compute_time_fractions
from core.training.trainer import Trainer

CHECKPOINT_FILENAME = "resume.safetensors"
VALIDATIONS_PER_STAGE = 10
LOSS_RECORDS_PER_STAGE = 60
MIN_CHECKPOINT_INTERVAL_SECONDS = 5
MAX_CHECKPOINT_INTERVAL_SECONDS = 300
LOG_INTERVAL_SECONDS = 1.0
CLOCK_SYNC_INTERVAL_STEPS = 16
EARLY_STOPPING_RATIO = 1.03


class TrainingLoop:
    """Runs the stages of `data_module`. `save_model(is_final)` exports the current generator."""

    def __init__(
        self,
        trainer: Trainer,
        data_module: DataModule,
        run_directory: Path,
        save_model: Callable[[bool], None],
    ) -> None:
        self.trainer = trainer
        self.data_module = data_module
        self.run_directory = run_directory
        self._save_model = save_model
        self._stages = data_module.stages
        self._time_fractions = compute_time_fractions(self._stages)
        self._device_name = get_device_name(trainer.context.device)
        if trainer.context.world_size > 1:
            self._device_name += f" x {trainer.context.world_size}"
        self._stage_fraction = 0.0
        self._seconds_per_example = 0.0
        self._last_log_time = 0.0
        self._last_checkpoint_time = -math.inf
        self._pending_metrics: list[dict[str, Tensor]] = []

    def fit(self) -> ProgressGenerator[float]:
        """Run the remaining stages, and return the saved model's validation error in mm."""
        try:
            yield from self._run_stages()
        except GeneratorExit:
            self._save_checkpoint()
            self._write_log("paused")
            raise
        except BaseException as error:
            message = self._format_error_message(error)
            status = "paused" if isinstance(error, KeyboardInterrupt) else "failed"
            with suppress(OSError):
                self._write_log(status, message or "")
            if message is None:
                raise
            raise StudioError(message) from error
        self._write_log("finished")
        assert self.trainer.state.best_error_mm is not None
        return self.trainer.state.best_error_mm

    def _run_stages(self) -> ProgressGenerator[None]:
        trainer = self.trainer
        state = trainer.state
        if state.stage_index < len(self._stages):
            stage = self._stages[state.stage_index]
            self._stage_fraction = stage.get_completed_fraction(state.step, state.elapsed_seconds)
            if not stage.duration_seconds:
                self._measure_initial_speed()
            self._write_log("running")
            duration = format_duration(self._estimate_remaining_seconds())
            note = f"Training on {self._device_name} will take {duration}."
            yield Progress("Loading the faces", self._get_run_fraction(), note)
        while state.stage_index < len(self._stages):
            stage = self._stages[state.stage_index]
            if state.best_error_mm is None:
                self._validate_and_save("start", on_pairs=stage.on_pairs)
            trainer.begin_stage(stage, self.data_module.create_batch_factory(stage))
            yield from self._run_steps(stage)
            trainer.restore_best_weights()
            state.stage_index += 1
            state.step = 0
            state.elapsed_seconds = 0.0
            self._stage_fraction = 0.0
            if not stage.on_pairs and state.stage_index < len(self._stages):
                # An autoencoder's error is not comparable with the next stage's error on pairs.
                state.best_error_mm = None
        if state.best_error_mm is None:  # a method without stages, such as PCA
            self._validate_and_save("start", on_pairs=True)
        yield Progress("Saving the model", 1)
        if trainer.context.is_rank_zero:
            self._save_model(True)
        self._save_checkpoint()

    def _run_steps(self, stage: Stage) -> ProgressGenerator[None]:
        state = self.trainer.state
        start_time = time.perf_counter() - state.elapsed_seconds
        last_checkpoint_seconds = state.elapsed_seconds
        can_stop_early = stage.kind == BOTTLENECK and not stage.duration_seconds
        while self._stage_fraction < 1 and not (can_stop_early and self._is_overfitting()):
            self._pending_metrics.append(self.trainer.run_step(self._stage_fraction))
            state.elapsed_seconds = time.perf_counter() - start_time
            is_clock_synchronized = self._synchronize_clock(stage)
            previous_fraction = self._stage_fraction
            self._stage_fraction = stage.get_completed_fraction(state.step, state.elapsed_seconds)
            if stage.kind != BOTTLENECK and state.step > 2:
                self._seconds_per_example = (
                    state.elapsed_seconds * stage.step_count / (state.step * stage.cost)
                )
            unsaved_seconds = state.elapsed_seconds - last_checkpoint_seconds
            is_overdue = is_clock_synchronized and unsaved_seconds > MAX_CHECKPOINT_INTERVAL_SECONDS
            if is_overdue or self._has_crossed_interval(previous_fraction, LOSS_RECORDS_PER_STAGE):
                self._record_losses(stage)
            note = ""
            if is_overdue or self._has_crossed_interval(previous_fraction, VALIDATIONS_PER_STAGE):
                error_mm = self._validate_and_save(stage.name, on_pairs=stage.on_pairs)
                last_checkpoint_seconds = state.elapsed_seconds
                run_fraction = self._get_run_fraction()
                note = f"{run_fraction:4.0%}, {stage.name}: {error_mm:.3f} mm on validation"
            if time.monotonic() - self._last_log_time > LOG_INTERVAL_SECONDS:
                self._write_log("running", stage.name)
            duration = format_duration(self._estimate_remaining_seconds())
            title = stage.name.capitalize()
            message = f"{title}: best {state.best_error_mm:.3f} mm, {duration} left"
            yield Progress(message, self._get_run_fraction(), note)

    def _synchronize_clock(self, stage: Stage) -> bool:
        """Broadcast rank 0's elapsed time if due. Return True if all ranks have the same value."""
        context = self.trainer.context
        state = self.trainer.state
        if context.world_size == 1:
            return True
        if stage.duration_seconds or state.step % CLOCK_SYNC_INTERVAL_STEPS == 0:
            state.elapsed_seconds = context.broadcast_scalar(state.elapsed_seconds)
            return True
        return False

    def _has_crossed_interval(self, previous_fraction: float, interval_count: int) -> bool:
        """Return True if the last step completed one of the stage's `interval_count` intervals."""
        return int(self._stage_fraction * interval_count) > int(previous_fraction * interval_count)

    def _is_overfitting(self) -> bool:
        """Return True if the last 3 validation errors exceed EARLY_STOPPING_RATIO times the best.

        The bottleneck MLP overfits when PCA already explains the data.
        """
        errors = [record["validation_mm"] for record in self.trainer.state.validation_records]
        return len(errors) > 3 and min(errors[-3:]) > EARLY_STOPPING_RATIO * min(errors)

    def _record_losses(self, stage: Stage) -> None:
        """Record the mean of the pending metrics over steps and ranks."""
        names = list(self._pending_metrics[0])
        step_values = torch.stack(
            [torch.stack(list(metrics.values())) for metrics in self._pending_metrics]
        )
        mean_values = self.trainer.context.reduce_mean(step_values.mean(dim=0))
        means = dict(zip(names, mean_values.tolist(), strict=True))
        self._pending_metrics.clear()
        self._check_finite("the sum of the losses", sum(means.values()))
        if "error" in means:
            means["training_mm"] = means.pop("error") * float(self.trainer.generator.unit_mm)
        self.trainer.state.loss_records.append(
            {"stage": stage.name, "fraction": self._get_run_fraction()} | means
        )

    def _validate_and_save(self, stage_name: str, *, on_pairs: bool) -> float:
        """Return the validation error in mm. Save the best model, and a checkpoint if due."""
        trainer = self.trainer
        state = trainer.state
        is_rank_zero = trainer.context.is_rank_zero
        error_mm = trainer.context.broadcast_scalar(
            self.data_module.compute_validation_error_mm(on_pairs) if is_rank_zero else 0
        )
        self._check_finite("the validation error", error_mm)
        is_best = state.best_error_mm is None or error_mm < state.best_error_mm
        if is_best or trainer.generator.is_growing:
            if is_rank_zero:
                self._save_model(False)
            state.best_error_mm = error_mm
            trainer.snapshot_best_weights()
        state.validation_records.append(
            {
                "stage": stage_name,
                "step": state.step,
                "fraction": self._get_run_fraction(),
                "validation_mm": error_mm,
            }
        )
        if time.monotonic() - self._last_checkpoint_time > MIN_CHECKPOINT_INTERVAL_SECONDS:
            self._save_checkpoint()
        return error_mm

    def _save_checkpoint(self) -> None:
        # Weights that have diverged since the last validation must not overwrite the checkpoint.
        weights = self.trainer.generator.parameters()
        if self.trainer.context.is_rank_zero and all(weight.isfinite().all() for weight in weights):
            self.trainer.save_checkpoint(self.run_directory / CHECKPOINT_FILENAME)
        self._last_checkpoint_time = time.monotonic()

    def _check_finite(self, description: str, value: float) -> None:
        if not math.isfinite(value):
            raise StudioError(
                f"Training diverged: {description} is {value}. The best model is saved in "
                f"{self.run_directory}; start a new run from it with a lower learning rate."
            )

    def _format_error_message(self, error: BaseException) -> str | None:
        """Return the message for the user, or None if `error` should propagate unchanged."""
        checkpoint_status = f"The last checkpoint in {self.run_directory} is intact"
        if is_out_of_memory(error):
            return (
                f"Training ran out of memory. {checkpoint_status}: close other programs and "
                "resume, or start a new run with a smaller width or map_size."
            )
        if isinstance(error, OSError) and (reason := get_user_message(error)):
            return f"{reason} {checkpoint_status}: free disk space or fix the error, and resume."
        return get_user_message(error)

    def _measure_initial_speed(self) -> None:
        """Estimate the time per example before the first step, which can take minutes on a CPU.

        The first pass is a warm-up. A training step costs about 3 forward passes.
        """
        for _ in range(2):
            start_time = time.perf_counter()
            example_count = self.data_module.run_timing_pass()
            seconds = time.perf_counter() - start_time
            self._seconds_per_example = (
                3 * seconds / example_count / self.trainer.context.world_size
            )

    def _get_run_fraction(self) -> float:
        index = self.trainer.state.stage_index
        completed_fraction = sum(self._time_fractions[:index])
        current_fraction = sum(self._time_fractions[index : index + 1])  # 0 after the last stage
        return min(1, completed_fraction + self._stage_fraction * current_fraction)

    def _estimate_remaining_seconds(self) -> float:
        state = self.trainer.state
        durations = [
            stage.duration_seconds or stage.cost * self._seconds_per_example
            for stage in self._stages[state.stage_index :]
        ]
        if state.step > 2 and self._stage_fraction:
            # The initial estimate is too high if the machine was under load.
            durations[0] = state.elapsed_seconds / self._stage_fraction
        return sum(durations) - self._stage_fraction * sum(durations[:1])

    def _write_log(self, status: str, message: str = "") -> None:
        self._last_log_time = time.monotonic()
        if not self.trainer.context.is_rank_zero:
            return
        state = self.trainer.state
        run_log = RunLog(
            state=status,
            message=message,
            device=self._device_name,
            fraction=self._get_run_fraction(),
            remaining_seconds=self._estimate_remaining_seconds(),
            best_error_mm=state.best_error_mm,
            validation_records=state.validation_records,
            loss_records=state.loss_records,
        )
        run_log.write(self.run_directory)
