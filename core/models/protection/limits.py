"""How much a protected model may learn from a given number of training subjects."""

from collections.abc import Iterable

from core.datasets.dataset import Entry

MIN_GROUP_SUBJECTS = 5
"""The smallest group that gets its own mean, and the rank at which magnitudes are top-coded."""
MIN_SUBJECTS = 8
"""With fewer subjects even the mean resembles them, so the model takes no face shape from them."""
MIN_GRADIENT_SUBJECTS = 100
"""With fewer subjects the gradient stages are skipped, since the perceptrons memorise them."""
LARGE_SUBJECT_COUNT = 512
"""From here subjects far outnumber the modes, which then keep the full spatial resolution."""


def count_subjects(entries: Iterable[Entry]) -> int:
    return len({entry.subject for entry in entries})


def count_low_rank_components(subject_count: int) -> int:
    """Return how many principal components may be stored where they are not smoothed."""
    return subject_count // MIN_SUBJECTS


def count_components(subject_count: int) -> int:
    """Return how many smoothed principal components of `subject_count` subjects may be stored.

    The quadratic term keeps the test error below that of full-rank PCA (benchmarks/privacy.py).
    """
    component_count = min(subject_count**2 // 256, 7 * subject_count // 10)
    return max(component_count, count_low_rank_components(subject_count))
