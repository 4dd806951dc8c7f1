import threading

import pytest

from app.jobs.scheduler import JobScheduler
from core.errors import StudioError

TIMEOUT_SECONDS = 60


@pytest.fixture
def scheduler(qapp):
    scheduler = JobScheduler()
    yield scheduler
    scheduler.close()


def wait_until_idle(qtbot, scheduler):
    qtbot.waitUntil(lambda: not scheduler.active_jobs, timeout=1000 * TIMEOUT_SECONDS)


def raise_error():
    raise StudioError("test error")


@pytest.mark.parametrize("stale_function", [lambda: "stale", raise_error])
def test_latest_request_supersedes_running_and_queued_jobs(scheduler, qtbot, stale_function):
    started = threading.Event()
    released = threading.Event()
    delivered = []
    executed = []

    def run_after_release():
        started.set()
        released.wait(TIMEOUT_SECONDS)
        return stale_function()

    scheduler.submit_function(
        "views", run_after_release, delivered.append, delivered.append, key="a"
    )
    assert started.wait(TIMEOUT_SECONDS)
    scheduler.submit_function("views", lambda: executed.append("queued"), delivered.append, key="a")
    scheduler.submit_function("views", lambda: "other key", delivered.append, key="b")
    scheduler.submit_function("views", lambda: "latest", delivered.append, key="a")
    released.set()
    wait_until_idle(qtbot, scheduler)
    assert delivered == ["other key", "latest"]
    assert not executed


def test_discard_drops_result_that_awaits_delivery(scheduler, qtbot):
    delivered = []
    job = scheduler.submit_function("views", lambda: "stale", delivered.append, key="a")
    job.future.result(TIMEOUT_SECONDS)
    scheduler.discard_jobs("a")
    wait_until_idle(qtbot, scheduler)
    assert not delivered


def test_jobs_share_a_key_if_supersede_is_false(scheduler, qtbot):
    delivered = []
    scheduler.submit_function("views", lambda: 1, delivered.append, key="a")
    scheduler.submit_function("views", lambda: 2, delivered.append, key="a", supersede=False)
    wait_until_idle(qtbot, scheduler)
    assert delivered == [1, 2]


def test_failed_signal_is_emitted_only_without_error_callback(scheduler, qtbot):
    emitted_messages = []
    handled_messages = []
    scheduler.job_failed.connect(emitted_messages.append)
    scheduler.submit_function("views", raise_error)
    scheduler.submit_function("views", raise_error, on_error=handled_messages.append)
    wait_until_idle(qtbot, scheduler)
    assert emitted_messages == handled_messages == ["test error"]
