"""Convert between the keys of a module's state dict and the tensor names in stored files."""

from collections.abc import Mapping
from functools import cache

from torch import Tensor, nn

from core.storage.schemas import model, run


def rename_for_storage(module: nn.Module, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return `state`, which is all or part of the state dict of `module`, by stored name."""
    return {_get_stored_name(module, key): tensor for key, tensor in state.items()}


def rename_for_loading(module: nn.Module, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Invert `rename_for_storage`. An unknown name is kept, for `load_state_dict` to reject."""
    keys = {_get_stored_name(module, key): key for key in module.state_dict()}
    return {keys.get(name, name): tensor for name, tensor in tensors.items()}


@cache
def get_stored_components(module_class: type) -> dict[str, str]:
    """Return the stored name of each attribute that a schema lists for the class or its bases."""
    schema = model.TENSOR_NAMES | run.TENSOR_NAMES
    return {
        attribute: stored_name
        for base in reversed(module_class.__mro__)
        for stored_name, attribute in schema.get(f"{base.__module__}.{base.__name__}", {}).items()
    }


def _get_stored_name(module: nn.Module, key: str) -> str:
    components = []
    owner: object = module
    for attribute in key.split("."):
        owner_class: type = type(owner)
        components.append(get_stored_components(owner_class).get(attribute, attribute))
        owner = getattr(owner, attribute)
    return ".".join(components)
