import gc
import threading

from PySide6.QtCore import Qt

from app.jobs.scheduler import JobScheduler
from app.state.dataset_store import DatasetStore
from app.state.error_reporter import ErrorReporter


def test_watcher_is_destroyed_on_gui_thread_when_another_thread_releases_store(qtbot):
    stores = [DatasetStore(JobScheduler(), ErrorReporter())]
    destroying_threads = []
    stores[0]._directory_watcher.destroyed.connect(
        lambda: destroying_threads.append(threading.current_thread()),
        Qt.ConnectionType.DirectConnection,
    )
    thread = threading.Thread(target=lambda: (stores.clear(), gc.collect()))
    thread.start()
    thread.join()
    qtbot.waitUntil(lambda: bool(destroying_threads))
    assert destroying_threads == [threading.main_thread()]
