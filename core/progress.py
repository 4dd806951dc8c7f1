"""A long-running operation is a generator that yields `Progress` and returns its result."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Progress:
    message: str
    fraction: float
    """The completed fraction of the operation, from 0 to 1."""
    note: str = ""
    """A line for the log. Unlike `message`, it is not replaced by the next record."""


type ProgressGenerator[T] = Generator[Progress, None, T]


class _ProgressIterator[T](Iterator[Progress]):
    """Iterates over `generator` and keeps its return value, which a `for` loop discards."""

    result: T

    def __init__(self, generator: ProgressGenerator[T]) -> None:
        self._generator = generator

    def __next__(self) -> Progress:
        try:
            return next(self._generator)
        except StopIteration as stop:
            self.result = stop.value
            raise


def finish[T](
    work: ProgressGenerator[T], report: Callable[[Progress], object] = lambda _: None
) -> T:
    """Run the generator `work` to completion, and return its result.

    `report` is called with every progress record.
    """
    iterator = _ProgressIterator(work)
    for progress in iterator:
        report(progress)
    return iterator.result


def scale_progress[T](
    generator: ProgressGenerator[T], start: float, end: float
) -> ProgressGenerator[T]:
    """Run `generator`, with its fractions mapped linearly from [0, 1] to [`start`, `end`]."""
    iterator = _ProgressIterator(generator)
    with closing(generator):
        for progress in iterator:
            yield replace(progress, fraction=start + progress.fraction * (end - start))
    return iterator.result
