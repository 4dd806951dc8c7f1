from types import SimpleNamespace

import numpy as np
import pytest
import torch

from core.models.personal_data import PrivacyStatus
from core.models.registry import build_network
from core.training.batch_loader import Batch
from core.training.config import TrainingConfig, resolve_config
from core.training.distributed import DistributedContext
from core.training.losses import compute_l1_loss, compute_normal_loss
from core.training.objective import AdversarialObjective
from core.training.registered_data_module import RegisteredDataModule
from core.training.trainer import Trainer
from tests.support.training_data import TINY_CONFIG, build_examples


class ScalarGain(torch.nn.Module):
    def __init__(self, value):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(value))
        self.template = SimpleNamespace(triangles=np.zeros((1, 3), int))
        self.metric = torch.nn.Identity()

    def forward(self, normalized_vertices, labels):
        return self.weight * normalized_vertices


def test_adversarial_losses_and_gradients_match_equation_3():
    # G(x) = 2x and D(x) = x / 4, at x = 3 and y = 5: G(x) = 6, L(G(x)) = 4.5 and L(y) = 3.75.
    config = TrainingConfig(width=0, lambda_adv=0.1, lambda_rec=2)
    objective = AdversarialObjective(ScalarGain(2.0), config, freeze_decoder=True)
    objective.discriminator.weight.data.fill_(0.25)
    x = torch.full((1, 1, 3), 3.0)
    y = torch.full((1, 1, 3), 5.0)
    ones = torch.ones(1, 1)
    loss, metrics = objective(Batch(x, y, ones[:, :0], ones[0], ones, ones, ones))
    loss.backward()
    assert metrics["discriminator"].item() == pytest.approx(3.75 - 0.1 * 4.5)
    assert metrics["generator"].item() == pytest.approx(4.5 + 2 * 1)
    assert objective.discriminator.weight.grad.item() == pytest.approx(-5 + 0.1 * 6)
    assert objective.generator.weight.grad.item() == pytest.approx(3 * 0.75 + 2 * 3)


def test_l1_loss_ignores_zero_weight_vertices():
    vertices = torch.tensor([[[1.0, 2, 3], [90, 90, 90]]])
    weights = torch.tensor([[1.0, 0]])
    assert compute_l1_loss(vertices, weights) == 2


def test_normal_loss_equals_one_minus_cosine():
    flat, tilted = (torch.tensor([[[0.0, 0, 0], [1, 0, 0], [0, 1, z]]]) for z in (0, 3**0.5))
    assert compute_normal_loss(
        flat, tilted, torch.tensor([[0, 1, 2]]), torch.full((1, 3), 1 / 3)
    ) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("overrides", "freezes_decoder"),
    [({}, True), ({"linear_modes": 0}, True), ({"method": "v3"}, False)],
)
def test_adversarial_stage_copies_generator_to_discriminator_and_freezes_decoders(
    dataset, overrides, freezes_decoder
):
    config = resolve_config(None, TINY_CONFIG | overrides)
    examples = build_examples(dataset)
    network = build_network(config.architecture, dataset.template)
    network.initialize_from_data(examples)
    trainer = Trainer(network, config, DistributedContext(torch.device("cpu")))
    create_batch_factory = RegisteredDataModule(
        network, config, examples, examples, PrivacyStatus()
    ).create_batch_factory
    *_, pretraining, adversarial = config.method_spec.plan_stages(
        config, len(examples), len(examples)
    )
    trainer.begin_stage(pretraining, create_batch_factory(pretraining))
    for _ in range(3):
        trainer.run_step(0)
    pretrained = {name: weight.clone() for name, weight in network.named_parameters()}
    trainer.state.step = 0
    trainer.begin_stage(adversarial, create_batch_factory(adversarial))
    discriminator = trainer.objective.discriminator
    assert all(
        torch.equal(weight, pretrained[name]) for name, weight in discriminator.named_parameters()
    )
    trainer.run_step(0)
    for module in (network, discriminator):
        for name, weight in module.named_parameters():
            is_frozen = freezes_decoder and name.startswith("decoder")
            assert torch.equal(weight, pretrained[name]) == is_frozen, name
            assert (weight.grad is None) == is_frozen, name
