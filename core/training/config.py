"""The settings of a training run, and how a preset, a parent model and overrides combine."""

import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.datasets.examples import TASKS
from core.errors import BadFileError, StudioError
from core.models.architecture import Architecture
from core.storage.schemas.model import ARCHITECTURE
from core.storage.schemas.run import SETTINGS
from core.training.method_spec import MethodSpec, Overrides
from core.training.methods import get_method, get_methods

PCA_VARIANCE_FRACTION = 0.98
"""The fraction of the variance that `pca` retains, unless `latent` is overridden."""
CHOICES = {
    "task": TASKS,
    "precision": ("auto", "bf16", "fp32"),
    "compile": ("auto", "on", "off"),
}
NONNEGATIVE_SETTINGS = {
    "width",
    "skips",
    "linear_modes",
    "hidden",
    "seed",
    "steps",
    "minutes",
    "bottleneck_steps",
    "adversarial_epochs",
    "beta1",
    "decay",
    "bottleneck_weight_decay",
    "lambda_adv",
    "lambda_rec",
    "lambda_normal",
    "expression_latent",
    "points",
    "features",
    "locality",
    "lambda_edge",
    "synthetic_epochs",
    "mixed_epochs",
}
"""These may be 0. All other numeric settings must be positive."""
MAX_PROTECTED_SIZES = {"width": 8, "map_size": 64, "hidden": 512}
MAX_PROTECTED_UNET_SIZES = {"width": 24, "map_size": 128}
"""At least those of the pretrained `enhance` model, so that fine-tuning it is protected."""
TYPE_DESCRIPTIONS = {int: "an integer", float: "a number", bool: "true or false", str: "a string"}


@dataclass(frozen=True)
class TrainingConfig(Architecture):
    """The defaults are 3DFaceGAN's `compact` preset."""

    seed: int = 0
    steps: int = 0
    minutes: float = 0.0
    """`steps` or `minutes` replaces the epoch counts, and is divided among the stages pro rata."""
    bottleneck_steps: int = 20_000
    bottleneck_batch: int = 64
    bottleneck_rate: float = 3e-3
    bottleneck_weight_decay: float = 0.8
    pretrain_epochs: int = 12
    pretrain_batch: int = 32
    pretrain_rate: float = 1e-4
    pretrain_on_pairs: bool = True
    """For translation. The paper pre-trains on the targets alone, as an autoencoder."""
    adversarial_epochs: int = 2
    adversarial_batch: int = 16
    adversarial_rate: float = 1e-5
    decay: float = 0.11
    """The fraction of the initial learning rate that is subtracted after each tenth of a stage."""
    beta1: float = 0.9
    beta2: float = 0.999
    lambda_adv: float = 1e-3
    lambda_rec: float = 1.0
    lambda_normal: float = 0.0
    lambda_edge: float = 0.0
    synthetic_epochs: int = 0
    mixed_epochs: int = 0
    mixed_rate: float = 5e-4
    """For `rawscan`, which also uses `pretrain_batch`, and `pretrain_rate` on synthetic scans."""
    protect_subjects: bool = True
    """Whether to fit the model through `core.models.protection`, if `supports_protection`."""
    precision: str = "auto"
    compile: str = "auto"

    def __post_init__(self) -> None:
        self._check_values()
        self._check_constraints()
        self.method_spec.check_settings(self)

    def _check_values(self) -> None:
        """Raise StudioError if a setting has the wrong type or is out of range."""
        choices = CHOICES | {"method": tuple(get_methods())}
        defaults = SETTINGS.serialize(TrainingConfig)
        for name, value in SETTINGS.serialize(self).items():
            expected_type = type(defaults[name])
            accepted_types = (float, int) if expected_type is float else (expected_type,)
            if type(value) not in accepted_types:
                raise StudioError(
                    f"The setting {name} must be {TYPE_DESCRIPTIONS[expected_type]}, not {value!r}."
                )
            if expected_type is str and value not in choices[name]:
                raise StudioError(
                    f"There is no {name} {value!r}; use one of {', '.join(choices[name])}."
                )
            if expected_type in (int, float):
                allows_zero = name in NONNEGATIVE_SETTINGS
                if not (0 < value < math.inf or (value == 0 and allows_zero)):
                    expected_sign = "non-negative" if allows_zero else "positive"
                    raise StudioError(
                        f"The setting {name} cannot be {value}; it must be finite and "
                        f"{expected_sign}."
                    )

    def _check_constraints(self) -> None:
        """Raise StudioError if a setting exceeds its limit or conflicts with another."""
        if size_limit_error := self.get_size_limit_error():
            raise StudioError(f"The setting {size_limit_error}")
        if self.task not in self.method_spec.tasks:
            raise StudioError(
                f"{self.method} cannot learn the task {self.task}; "
                f"use {' or '.join(self.method_spec.tasks)}."
            )
        if self.steps and self.minutes:
            raise StudioError(f"Set steps ({self.steps}) or minutes ({self.minutes}), not both.")
        downsampling_factor = 2 ** min(self.levels, 20)
        if self.map_size % downsampling_factor:
            raise StudioError(
                f"With {self.levels} levels, map_size must be a multiple of "
                f"{downsampling_factor}, not {self.map_size}."
            )
        if max(self.beta1, self.beta2) >= 1:
            raise StudioError(
                f"beta1 and beta2 must be below 1, but are {self.beta1} and {self.beta2}."
            )
        if self.decay > 0.11:
            raise StudioError(f"decay must be at most 0.11, not {self.decay}.")
        if not (self.width or self.linear_modes):
            raise StudioError("width and linear_modes cannot both be 0.")
        if self.linear_modes and not self.offsets:
            raise StudioError(f"linear_modes = {self.linear_modes} requires offsets = true.")
        if self.tangential_weight > 1:
            raise StudioError(f"tangential_weight must be at most 1, not {self.tangential_weight}.")

    @property
    def method_spec(self) -> MethodSpec:
        return get_method(self.method)

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURE.deserialize(Architecture, ARCHITECTURE.serialize(self))

    @property
    def supports_protection(self) -> bool:
        """True if the method supports it, with a linear path and at most `compact`'s capacity."""
        limits = MAX_PROTECTED_SIZES | (MAX_PROTECTED_UNET_SIZES if self.displacement else {})
        return (
            self.method_spec.supports_protection
            and self.linear_modes > 0
            and all(getattr(self, name) <= limit for name, limit in limits.items())
        )

    def apply_overrides(self, overrides: Overrides) -> "TrainingConfig":
        """Return a copy with `overrides`. Overriding `steps` or `minutes` resets the other."""
        values = SETTINGS.serialize(self)
        if unknown_names := sorted(overrides.keys() - values.keys()):
            raise StudioError(
                f"There is no setting {unknown_names[0]!r}; there are: {', '.join(values)}."
            )
        if overrides.keys() & {"steps", "minutes"}:
            values |= {"steps": 0, "minutes": 0.0}
        return SETTINGS.deserialize(TrainingConfig, {**values, **overrides})


def get_requested_method(overrides: Overrides) -> MethodSpec:
    return get_method(str(overrides.get("method", TrainingConfig.method)))


def resolve_config(
    preset: str | None, overrides: Overrides, parent: Architecture | None = None
) -> TrainingConfig:
    """Return `preset`, updated with the `parent` model's architecture and then with `overrides`."""
    if parent:
        overrides = {**_get_inherited_settings(parent, overrides), **overrides}
    method = get_requested_method(overrides)
    preset = preset or _get_default_preset(method, parent)
    if preset not in method.presets:
        raise StudioError(
            f"There is no preset {preset!r} for {method.name}; "
            f"use {' or '.join(method.presets)}, and a settings file for other sizes."
        )
    defaults = method.get_defaults(preset, overrides, parent)
    settings = (
        TrainingConfig()
        .apply_overrides({**defaults, **overrides})
        .apply_overrides(method.fixed_settings)
    )
    if parent and parent.task == settings.task:
        # Pre-training as an autoencoder would erase the translation that the parent has learned.
        return settings.apply_overrides({"pretrain_on_pairs": True})
    return settings


def _get_inherited_settings(parent: Architecture, overrides: Overrides) -> Overrides:
    """Return the architecture of `parent`, less the settings whose defaults depend on the task."""
    values = ARCHITECTURE.serialize(parent) | {"small_file": False}
    task = overrides.get("task", parent.task)
    if task == parent.task or not parent.linear_modes:
        return values
    excluded_names = {"displacement", "tangential_weight"}
    if "enhance" in (task, parent.task):
        excluded_names |= {"width", "map_size", "levels"}
    return {name: value for name, value in values.items() if name not in excluded_names}


def _get_default_preset(method: MethodSpec, parent: Architecture | None) -> str:
    paper_width = method.presets.get("paper", {}).get("width", math.inf)
    return "paper" if parent and parent.width >= paper_width else "compact"


def read_config_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise BadFileError(f"{path.name} is not valid TOML: {error}.") from error
