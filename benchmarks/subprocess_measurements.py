"""Measurements that `speed` runs in a new process. Each prints its metrics as one line of JSON.

Imports are lazy, since some of them are being timed.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from app.window import MainWindow

Metrics = dict[str, float]


def time_call[T](metrics: Metrics, name: str, function: Callable[[], T]) -> T:
    """Return `function()`, and store its duration in seconds as `metrics[name]`."""
    start_time = time.perf_counter()
    result = function()
    metrics[name] = time.perf_counter() - start_time
    return result


def read_peak_memory() -> Metrics:
    """Return the sum of the peak resident sizes of this process and its children."""
    import psutil

    processes = [psutil.Process(), *psutil.Process().children()]
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    kilobytes = sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses)
    return {"peak MB": kilobytes / 1024}


def measure_command(*argv: str) -> Metrics:
    """Run main.py from this small process, since a child's peak memory starts at its parent's."""
    import resource
    import subprocess

    metrics: Metrics = {}
    command = [sys.executable, "main.py", *argv]
    run_command = partial(subprocess.run, command, capture_output=True, text=True)
    process = time_call(metrics, "seconds", run_command)
    if process.returncode:
        sys.exit(process.stderr)
    return metrics | {"MB": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024}


def measure_baseline_start_up(launch_time: str) -> Metrics:
    """Time an empty pyvistaqt window from `launch_time`, in seconds since the epoch."""
    os.environ["QT_API"] = "pyside6"
    from PySide6.QtWidgets import QApplication
    from pyvistaqt import QtInteractor

    application = QApplication([])
    view = QtInteractor(auto_update=False)
    view.resize(1440, 860)
    view.show()
    application.processEvents()
    return {"up": time.time() - float(launch_time)}


def measure_start_up(launch_time: str) -> Metrics:
    """Time the window as `facestudio` starts it, with no saved preferences."""
    from app import launch

    os.environ["XDG_DATA_HOME"] = os.environ["XDG_CONFIG_HOME"] = mkdtemp()
    window = launch.start_window([], None)
    metrics = {"up": time.time() - float(launch_time)}
    scan_store = window.session.scan_store
    while not (scan_store.selected and scan_store.selected.analysis):
        launch.wait_for_event()
    window.repaint()
    return metrics | {"shown": time.time() - float(launch_time)}


def measure_python_api(scan_path: str, directory: str) -> Metrics:
    from core.editing import clean
    from core.editing.holes import fill_holes
    from core.io.meshes import read_mesh
    from core.models.bundle import load_model
    from core.registration.register import register
    from core.synthetic.sample_scan import create_sample_scan
    from core.tasks.reconstruct import reconstruct

    # Warm-up.
    reconstruct(register(create_sample_scan()), load_model())
    read_mesh(Path(directory, "2000.ply"))

    metrics: Metrics = {}
    mesh = time_call(metrics, "read a PLY", partial(read_mesh, Path(scan_path)))
    registration = time_call(metrics, "register", partial(register, mesh))
    time_call(metrics, "reconstruct", partial(reconstruct, registration, load_model()))
    time_call(metrics, "smooth", partial(clean.smooth_mesh, mesh))
    time_call(metrics, "fill holes", partial(fill_holes, mesh, max_diameter=30))
    time_call(metrics, "decimate", partial(clean.decimate_mesh, mesh))
    return metrics | read_peak_memory()


def _open_idle_window() -> "MainWindow":
    from app.launch import open_window, wait_for_jobs

    os.environ["XDG_DATA_HOME"] = os.environ["XDG_CACHE_HOME"] = mkdtemp()
    window = open_window([], size=(1440, 860))
    wait_for_jobs(window)
    return window


def _time_action(window: "MainWindow", action: Callable[[], object]) -> float:
    """Return the seconds that `action`, its jobs and one repaint take."""
    from app.launch import wait_for_jobs

    start_time = time.perf_counter()
    action()
    wait_for_jobs(window)
    window.repaint()
    seconds = time.perf_counter() - start_time
    if window.banner.messages:
        raise RuntimeError(window.banner.messages)
    return seconds


def measure_scan_in_window(scan_path: str, _directory: str) -> Metrics:
    from benchmarks.window_session import iterate_scan_actions

    window = _open_idle_window()
    metrics = {
        name: _time_action(window, action)
        for name, action in iterate_scan_actions(window, Path(scan_path), is_release=False)
        if not name.startswith("preload")
    }
    return metrics | read_peak_memory()


def measure_dataset_in_window(directory: str) -> Metrics:
    window = _open_idle_window()
    metrics = {
        "open in Data": _time_action(window, partial(window.open_paths, [Path(directory)])),
        "map in Morph": _time_action(window, partial(window.show_workspace, "morph")),
    }
    window.show_workspace("evaluate")
    workspace: Any = window.workspace
    evaluate = partial(workspace.state.start_evaluation, window.session.dataset_store.dataset)
    metrics["evaluate"] = _time_action(window, evaluate)
    return metrics | read_peak_memory()


MEASUREMENTS: dict[str, Callable[..., Metrics]] = {
    "command": measure_command,
    "baseline": measure_baseline_start_up,
    "start": measure_start_up,
    "python": measure_python_api,
    "window": measure_scan_in_window,
    "dataset": measure_dataset_in_window,
}

if __name__ == "__main__":
    print(json.dumps(MEASUREMENTS[sys.argv[1]](*sys.argv[2:])), flush=True)
    os._exit(0)
