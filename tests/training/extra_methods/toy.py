"""A complete method in one file: a linear autoencoder."""

from functools import cache

from core.training.method_spec import MethodSpec


@cache
def _define_network_class():
    # A method's module is imported at start-up, so it must not import torch at module level.
    from torch import nn

    from core.models.network import FaceNetwork

    class LinearAutoencoder(FaceNetwork):
        def __init__(self, architecture, template, labels):
            super().__init__(architecture, template, labels)
            self.encoder = nn.Linear(template.vertices.size, architecture.latent)
            self.decoder = nn.Linear(architecture.latent, template.vertices.size)
            nn.init.zeros_(self.decoder.weight)
            nn.init.zeros_(self.decoder.bias)

        def encode(self, normalized_vertices, labels):
            values = normalized_vertices.flatten(1)
            return self.encoder(values) / values.shape[1] ** 0.5

        def decode(self, codes):
            return self.decoder(codes).unflatten(1, (-1, 3))

    return LinearAutoencoder


class ToySpec(MethodSpec):
    name = "toy"
    tasks = ("represent",)

    def get_network_class(self, architecture):
        return _define_network_class()


METHOD = ToySpec()
