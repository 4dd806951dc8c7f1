"""Build the network of any method."""

from collections.abc import Sequence
from pkgutil import resolve_name

from core.models.architecture import Architecture
from core.models.network import FaceNetwork
from core.template.template import Template

METHOD_LOOKUP = "core.training.methods.get_method"
"""Resolved at run time: methods are plug-ins in a higher layer, which this one cannot import."""


def get_network_class(architecture: Architecture) -> type[FaceNetwork]:
    method = resolve_name(METHOD_LOOKUP)(architecture.method)
    return method.get_network_class(architecture)


def build_network(
    architecture: Architecture, template: Template, labels: Sequence[str] = ()
) -> FaceNetwork:
    return get_network_class(architecture)(architecture, template, labels)
