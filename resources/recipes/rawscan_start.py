"""Carry the pretrained `rawscan` model over to the current population, to train it further."""

from dataclasses import replace
from pathlib import Path

import torch

from core.models.bundle import load_rawscan_model, save_model
from core.models.rawscan import RawScanNetwork
from core.template.template import get_built_in_template


@torch.no_grad()
def write_rebased_model(output_directory: Path) -> None:
    """Write the pretrained model with the population's mean and modes in place of its own.

    Each decoder's output layers are projected onto the new modes.
    """
    model = load_rawscan_model()
    source = model.network
    assert isinstance(source, RawScanNetwork)
    network = RawScanNetwork(source.architecture, get_built_in_template(), [])
    network.load_state_dict(source.state_dict())
    network.fit_population()
    network.encoder.load_state_dict(source.encoder.state_dict())
    for old, new in ((source.identity, network.identity), (source.expression, network.expression)):
        assert old.basis and new.basis and new.shortcut  # noqa: PT018
        projection = new.basis.compute_coefficients(old.basis.rows.unflatten(1, (-1, 3))).T
        projection *= new.basis.emphasis.clamp(0.1)[:, None] / old.basis.emphasis.clamp(0.1)
        for weight in (new.output.weight, new.output.bias, new.shortcut.weight):
            weight.copy_(projection @ weight)
    save_model(replace(model, network=network), output_directory)
