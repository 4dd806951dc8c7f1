"""The order in which a stage visits its examples."""

from functools import lru_cache

import numpy as np

from core.mesh.mesh import Array
from core.training.schedule import Stage


def get_batch_indices(stage: Stage, step: int, seed: int) -> Array:
    """Return the example indices of `step`. They depend on no state, so a resumed run is exact.

    A batch may span two epochs, so that all batches have one size and are compiled only once.
    """
    epoch, start = divmod(step * stage.batch_size, stage.example_count)
    current_order = _shuffle_examples(seed, stage.kind.shuffle_seed, epoch, stage.example_count)
    next_order = _shuffle_examples(seed, stage.kind.shuffle_seed, epoch + 1, stage.example_count)
    indices = current_order[start : start + stage.batch_size]
    return np.concatenate([indices, next_order[: stage.batch_size - len(indices)]])


@lru_cache(maxsize=2)
def _shuffle_examples(seed: int, stage_seed: int, epoch: int, example_count: int) -> Array:
    return np.random.default_rng([seed, stage_seed, epoch]).permutation(example_count)
