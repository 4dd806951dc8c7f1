"""Map a function over items: in this process, in one worker per core, or on a Dask cluster."""

import os
import pickle
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

from core.errors import StudioError
from core.parallel.cores import count_available_cores
from core.parallel.worker_process import WorkerProcess

ITEMS_PER_PROCESS = 8
"""Starting a process takes about as long as processing this many scans."""
PENDING_ITEMS_PER_WORKER = 2
HEARTBEAT_SECONDS = 0.5
CONNECTION_TIMEOUT_SECONDS = 10
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class _Backend:
    submit_item: Callable[[Any], Future[Any]]
    worker_count: int


def map_unordered[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], scheduler: str | None = None
) -> Generator[list[tuple[int, Result]], None, None]:
    """Yield lists of `(index, function(items[index]))` in the order of completion.

    An empty list is yielded after HEARTBEAT_SECONDS without a result, so the caller can cancel.
    `function` must be picklable and importable. `scheduler` is the address of a Dask scheduler.
    """
    process_count = min(count_available_cores(), len(items) // ITEMS_PER_PROCESS)
    if not items or (scheduler is None and process_count < 2):
        for index, item in enumerate(items):
            yield [(index, function(item))]
        return
    pickled_function = pickle.dumps(function)
    if scheduler:
        backend_context = _connect_to_cluster(scheduler, pickled_function)
    else:
        backend_context = _start_workers(process_count, pickled_function)
    unsubmitted = enumerate(items)
    index_by_future: dict[Future[Result], int] = {}
    with backend_context as backend:
        max_pending_count = PENDING_ITEMS_PER_WORKER * backend.worker_count
        while True:
            for index, item in islice(unsubmitted, max_pending_count - len(index_by_future)):
                index_by_future[backend.submit_item(item)] = index
            if not index_by_future:
                return
            completed, _ = wait(index_by_future, HEARTBEAT_SECONDS, FIRST_COMPLETED)
            yield [(index_by_future.pop(future), future.result()) for future in completed]


@contextmanager
def _start_workers(process_count: int, pickled_function: bytes) -> Iterator[_Backend]:
    """On exit, cancel the pending items, wait for the running ones, and stop the workers."""
    with ExitStack() as stack:
        # Through a file, because a model is too large to send with every item.
        function_path = Path(stack.enter_context(TemporaryDirectory()), "function")
        function_path.write_bytes(pickled_function)
        idle_workers = SimpleQueue[WorkerProcess]()
        for _ in range(process_count):
            worker = WorkerProcess(timeout_seconds=threading.TIMEOUT_MAX)
            idle_workers.put(stack.enter_context(closing(worker)))

        def process_item(item: object) -> object:
            worker = idle_workers.get()
            try:
                return worker.call_function(_apply_function, function_path, item)
            finally:
                idle_workers.put(worker)

        executor = ThreadPoolExecutor(process_count)
        stack.callback(executor.shutdown, cancel_futures=True)
        yield _Backend(lambda item: executor.submit(process_item, item), process_count)


@contextmanager
def _connect_to_cluster(address: str, pickled_function: bytes) -> Iterator[_Backend]:
    try:
        from distributed import Client
    except ImportError as error:
        raise StudioError(
            f"The scheduler {address} needs Dask; install Face Studio's `cluster` extra."
        ) from error
    try:
        client = Client(address, timeout=CONNECTION_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StudioError(f"No Dask scheduler answers at {address}.") from error
    with client:
        executor: Executor = client.get_executor(pure=False)
        remote_function = client.scatter([pickled_function], broadcast=True, hash=False)[0]
        yield _Backend(
            lambda item: executor.submit(_apply_function, remote_function, item),
            sum(client.nthreads().values()),
        )


@lru_cache(maxsize=1)
def _load_function(source: bytes | Path) -> Callable[[Any], Any]:
    """Unpickle once per worker, so that the function's caches persist between items."""
    from threadpoolctl import threadpool_limits

    # For the libraries that are loaded later.
    os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"))
    content = source.read_bytes() if isinstance(source, Path) else source
    function: Callable[[Any], Any] = pickle.loads(content)
    # After unpickling, which loads the native libraries whose thread pools are limited here.
    threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    return function


def _apply_function(source: bytes | Path, item: object) -> object:
    return _load_function(source)(item)
