"""A training run: the keys of run.json, log.json, resume.safetensors and a `--config` file."""

from core.storage.record_schema import RecordSchema
from core.storage.schemas.model import ARCHITECTURE

SETTINGS = RecordSchema(
    "core.training.config.TrainingConfig",
    {
        **ARCHITECTURE.fields,
        "seed": "seed",
        "steps": "steps",
        "minutes": "minutes",
        "bottleneck_steps": "bottleneck_steps",
        "bottleneck_batch": "bottleneck_batch",
        "bottleneck_rate": "bottleneck_rate",
        "bottleneck_weight_decay": "bottleneck_weight_decay",
        "pretrain_epochs": "pretrain_epochs",
        "pretrain_batch": "pretrain_batch",
        "pretrain_rate": "pretrain_rate",
        "pretrain_on_pairs": "pretrain_on_pairs",
        "adversarial_epochs": "adversarial_epochs",
        "adversarial_batch": "adversarial_batch",
        "adversarial_rate": "adversarial_rate",
        "decay": "decay",
        "beta1": "beta1",
        "beta2": "beta2",
        "lambda_adv": "lambda_adv",
        "lambda_rec": "lambda_rec",
        "lambda_normal": "lambda_normal",
        "lambda_edge": "lambda_edge",
        "synthetic_epochs": "synthetic_epochs",
        "mixed_epochs": "mixed_epochs",
        "mixed_rate": "mixed_rate",
        "protect_subjects": "protect_subjects",
        "precision": "precision",
        "compile": "compile",
    },
)
"""`settings` in run.json, and the keys of a `--config` file."""
PRIVACY = RecordSchema(
    "core.models.personal_data.PrivacyStatus",
    {
        "personal_data": "is_personal_data",
        "protected": "is_protected",
        "linear_only": "is_linear_only",
        "prior_only": "is_prior_only",
    },
)
"""Top-level keys of run.json."""
RUN_LOG = RecordSchema(
    "core.training.run_log.RunLog",
    {
        "state": "state",
        "message": "message",
        "device": "device",
        "fraction": "fraction",
        "seconds_left": "remaining_seconds",
        "best_mm": "best_error_mm",
        "checks": "validation_records",
        "losses": "loss_records",
    },
)
TRAINING_STATE = RecordSchema(
    "core.training.trainer.TrainingState",
    {
        "stage": "stage_index",
        "step": "step",
        "seconds": "elapsed_seconds",
        "best_mm": "best_error_mm",
        "checks": "validation_records",
        "losses": "loss_records",
    },
)
"""The JSON under `position` in the metadata of resume.safetensors."""

TENSOR_NAMES: dict[str, dict[str, str]] = {
    "core.training.objective.Objective": {"generator": "generator"},
    "core.training.objective.AdversarialObjective": {"discriminator": "discriminator"},
    "core.training.displacement_objective.AdversarialDisplacementObjective": {
        "discriminator": "discriminator"
    },
    "core.training.baseline_objectives.ProgressiveGanObjective": {"critic": "critic"},
    "core.training.baseline_objectives.Pix2pixObjective": {"judges": "discriminators"},
    "core.models.baselines.pgan.Critic": {"inputs": "inputs", "blocks": "blocks", "last": "head"},
}
"""Like the model's `TENSOR_NAMES`, for the modules that only resume.safetensors holds.

Its `adam.<index>.*` tensors follow the order in which modules register their parameters.
"""
