"""Run jobs on background threads, and deliver their results on the GUI thread."""

import threading
import traceback
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from PySide6.QtCore import QObject, Qt, Signal

from core.errors import format_error, get_user_message
from core.progress import Progress, ProgressGenerator, finish

QueueName = Literal[
    "files",
    "faces",
    "heads",
    "datasets",
    "training",
    "evaluation",
    "analysis",
    "measurements",
    "views",
    "saving",
]
"""Each queue has one thread and runs its jobs in order. Different queues run concurrently."""
_CANCELLED = object()


@dataclass(eq=False)
class Job:
    on_success: Callable[[Any], object] | None
    on_error: Callable[[str], object]
    key: Hashable = None
    is_discarded: bool = False
    """If True, neither callback runs."""
    progress: Progress | None = None
    future: Future[None] | None = None
    cancel_event: threading.Event = field(default_factory=threading.Event)


class JobScheduler(QObject):
    changed = Signal()
    job_failed = Signal(str)
    """The error message of a job that has no `on_error` callback."""
    exception_raised = Signal(str)
    """The traceback of an unexpected exception, which indicates a bug."""
    _progressed = Signal(object, object)
    _ended = Signal(object, object, str)

    def __init__(self) -> None:
        super().__init__()
        self.active_jobs: list[Job] = []
        self._executors = {
            name: ThreadPoolExecutor(1, f"jobs-{name}") for name in get_args(QueueName)
        }
        self._closing = threading.Event()
        self._progressed.connect(self._store_progress, Qt.ConnectionType.QueuedConnection)
        self._ended.connect(self._deliver_result, Qt.ConnectionType.QueuedConnection)

    @property
    def is_closing(self) -> bool:
        return self._closing.is_set()

    def submit_generator[T](
        self,
        queue_name: QueueName,
        generator: ProgressGenerator[T],
        on_success: Callable[[T], object] | None = None,
        on_error: Callable[[str], object] | None = None,
        *,
        key: Hashable = None,
        supersede: bool = True,
    ) -> Job:
        """Run `generator` on the thread of `queue_name`, and one callback on the GUI thread.

        `on_error` receives the error message; by default it emits `job_failed`. Earlier jobs with
        an equal `key` are discarded, unless `supersede` is False.
        """
        job = Job(on_success, on_error or self.job_failed.emit, key)
        if self.is_closing:
            return job
        if key is not None and supersede:
            self.discard_jobs(key)
        self.active_jobs.append(job)
        job.future = self._executors[queue_name].submit(self._run_job, job, generator)
        self.changed.emit()
        return job

    def submit_function[T](
        self,
        queue_name: QueueName,
        function: Callable[[], T],
        on_success: Callable[[T], object] | None = None,
        on_error: Callable[[str], object] | None = None,
        *,
        key: Hashable = None,
        supersede: bool = True,
    ) -> Job:
        """Like `submit_generator`, for an uninterruptible `function` that reports no progress."""

        def call_function() -> ProgressGenerator[T]:
            yield from ()
            return function()

        return self.submit_generator(
            queue_name, call_function(), on_success, on_error, key=key, supersede=supersede
        )

    def cancel_job(self, job: Job) -> None:
        """Dequeue `job`, or stop it at its next progress step.

        A job that has no further step still runs its callback; `discard_jobs` prevents that.
        """
        job.cancel_event.set()
        if job.future and not job.future.cancelled() and job.future.cancel():
            self._ended.emit(job, _CANCELLED, "")

    def discard_jobs(self, key: Hashable) -> None:
        """Cancel the jobs submitted with `key`, and drop their results and errors."""
        for job in self.active_jobs:
            if job.key == key:
                job.is_discarded = True
                self.cancel_job(job)

    def close(self) -> None:
        """Drain the `saving` queue. Drop other queued jobs; stop running ones at the next step."""
        self._closing.set()
        for name, executor in self._executors.items():
            executor.shutdown(cancel_futures=name != "saving")

    def _run_job[T](self, job: Job, generator: ProgressGenerator[T]) -> None:
        def report_progress(progress: Progress) -> None:
            if self.is_closing or job.cancel_event.is_set():
                raise CancelledError
            self._progressed.emit(job, progress)

        try:
            self._ended.emit(job, finish(generator, report_progress), "")
        except CancelledError:
            generator.close()
            self._ended.emit(job, _CANCELLED, "")
        except Exception as error:
            if get_user_message(error) is None:
                self.exception_raised.emit("".join(traceback.format_exception(error)))
            self._ended.emit(job, None, format_error(error))

    def _store_progress(self, job: Job, progress: Progress) -> None:
        job.progress = progress
        self.changed.emit()

    def _deliver_result(self, job: Job, result: object, error_message: str) -> None:
        if self.is_closing:
            return
        try:
            if job.is_discarded or result is _CANCELLED:
                return
            if error_message:
                job.on_error(error_message)
            elif job.on_success:
                job.on_success(result)
        finally:
            self.active_jobs.remove(job)
            self.changed.emit()
