import gc
import platform
import threading

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QPixmapCache
from PySide6.QtWidgets import QApplication
from vtkmodules.vtkCommonCore import vtkObjectBase

from app.jobs.workers import FILE_WORKER, REGISTRATION_WORKER
from app.launch import wait_for_jobs
from core.mesh.mesh import Mesh
from tests.support.fault_injection import measure_memory_mb
from tests.support.gui_driver import drop_files, open_tab

pytestmark = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc", reason="requires glibc's mallinfo2"
)


def measure_total_memory_mb():
    """Return `(resident, allocated)` in MB, summed over this process and its workers."""
    return np.sum(
        [
            measure_memory_mb(),
            FILE_WORKER.call_function(measure_memory_mb),
            REGISTRATION_WORKER.call_function(measure_memory_mb),
        ],
        axis=0,
    )


def count_live_objects(window):
    QPixmapCache.clear()  # it holds up to 10 MB of thumbnails
    gc.collect()
    object_types = [type(instance) for instance in gc.get_objects()]
    return {
        "threads": threading.active_count(),
        "meshes": object_types.count(Mesh),
        "vtk": sum(issubclass(object_type, vtkObjectBase) for object_type in object_types),
        "qt": len(window.findChildren(QObject)),
    }


def test_opening_and_closing_scans_leaks_no_objects_or_memory(window, scan_files, rounds):
    for name in ("Edit", "Morph", "Translate", "Analyze", "Inspect"):
        open_tab(window, name)

    def open_and_close_scans(cycle_count):
        for index in range(cycle_count):
            drop_files(window, list(scan_files)[index % 2])
            wait_for_jobs(window)
            assert window.session.scan_store.selected.analysis
            window.commands["Close scan"].trigger()
            wait_for_jobs(window)
            QApplication.sendPostedEvents(
                None, QEvent.Type.DeferredDelete
            )  # as the event loop does
        return count_live_objects(window), measure_total_memory_mb()

    counts_before, before_mb = open_and_close_scans(rounds(2, 10))
    counts_after, after_mb = open_and_close_scans(rounds(2, 200))
    print(f"{counts_before}, {before_mb.round()} MB; then {counts_after}, {after_mb.round()} MB")
    assert all(counts_after[name] <= count for name, count in counts_before.items()), (
        counts_before,
        counts_after,
    )
    # One scan and its results take about 40 MB.
    assert (after_mb - before_mb < [150, 20]).all()
