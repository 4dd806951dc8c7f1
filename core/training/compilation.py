"""Compile an objective on a machine that may lack the compiler's toolchain."""

from collections.abc import Callable
from typing import Any

import torch

from core.errors import StudioError


class CompiledObjective:
    """Calls `objective` through `torch.compile`, which compiles at the first call.

    Compilation needs a C or C++ compiler and Python's headers. If it fails, the objective runs
    eagerly, or raises StudioError if `is_required`.
    """

    def __init__(self, objective: Callable[..., Any], is_required: bool) -> None:
        self._eager_objective = objective
        self._active_objective: Callable[..., Any] = torch.compile(objective)
        self._is_required = is_required

    def __call__(self, batch: object) -> Any:
        try:
            return self._active_objective(batch)
        except torch._dynamo.exc.ShortenTraceback as error:  # the base of all backend failures
            if self._is_required:
                reason = str(error).strip().splitlines()[0].rstrip(".")
                raise StudioError(
                    f'compile = "on", but torch.compile failed ({reason}). Install a C++ compiler '
                    'and Python\'s headers and resume, or start again with compile = "off".'
                ) from error
        self._active_objective = self._eager_objective
        return self._eager_objective(batch)
