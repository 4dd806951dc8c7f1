"""The training methods. Each module of this package defines one `MethodSpec`, named `METHOD`.

The window and `--help` import every module, so none may import torch or numpy at module level.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from core.errors import StudioError
from core.training.method_spec import MethodSpec


@cache
def get_methods() -> dict[str, MethodSpec]:
    """Return every method by name, in display order."""
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    methods: list[MethodSpec] = [module.METHOD for module in modules]
    methods.sort(key=lambda method: (method.display_order, method.name))
    return {method.name: method for method in methods}


def get_method(name: str) -> MethodSpec:
    methods = get_methods()
    if name not in methods:
        raise StudioError(f"There is no method {name!r}; use one of {', '.join(methods)}.")
    return methods[name]


def get_raw_scan_method() -> MethodSpec:
    """Return the default method for a directory of unregistered scans."""
    return next(method for method in get_methods().values() if method.learns_from_raw_scans)
