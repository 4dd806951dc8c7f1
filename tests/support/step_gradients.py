"""The gradients of single training steps, for comparing precisions, compilers and devices."""

import torch

from core.datasets.examples import get_task_labels
from core.models.personal_data import PrivacyStatus
from core.training.config import resolve_config
from core.training.distributed import DistributedContext
from core.training.initialization import create_initial_network
from core.training.trainer import Trainer
from tests.support.training_data import build_examples


def compute_step_gradients(dataset, overrides, device):
    """Return the gradient of each stage's first step by stage name, all at the same weights."""
    settings = resolve_config(None, overrides)
    examples = build_examples(dataset, settings.task)
    labels = get_task_labels(dataset, settings.task)
    network = create_initial_network(settings, labels, examples, examples, None)
    with torch.no_grad():
        for weight in network.parameters():
            if weight.ndim > 1 and not weight.any():
                weight.normal_(0, 0.05)  # A zero output layer would block all other gradients.
    trainer = Trainer(network, settings, DistributedContext(torch.device(device)))
    trainer.snapshot_best_weights()
    data_module = settings.method_spec.create_data_module(
        network, settings, examples, examples, PrivacyStatus()
    )
    gradients = {}
    for stage in data_module.stages:
        trainer.state.step = 0
        trainer.begin_stage(stage, data_module.create_batch_factory(stage))
        trainer.run_step(0.5)
        weights = [weight for weight in trainer.objective.parameters() if weight.grad is not None]
        gradients[stage.name] = torch.cat([weight.grad.flatten() for weight in weights]).cpu()
        trainer.restore_best_weights()
    return gradients


def assert_gradients_close(actual, expected, max_relative_error):
    assert actual.keys() == expected.keys()
    assert expected
    for stage_name, gradient in expected.items():
        relative_error = float((actual[stage_name] - gradient).norm() / gradient.norm())
        assert relative_error < max_relative_error, stage_name
