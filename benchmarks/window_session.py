"""One scripted session in the window, which prints its measurements as one line of JSON (Linux).

`window_comparison` runs this file with either this checkout or release 0.1.0 on PYTHONPATH, so it
imports only names that both have.
"""

import json
import os
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import shiboken6
from PySide6.QtCore import QEvent, QObject, Qt, QTimer

from app.launch import start_window, wait_for_event, wait_for_jobs
from core.editing import clean

type NamedAction = tuple[str, Callable[[], object]]


@dataclass(frozen=True)
class ActionTiming:
    seconds: float
    """Until the action's jobs have ended and the window has been repainted."""
    stall_seconds: float


class LatencyMonitor(QObject):
    """Records the longest interval between the ticks of a 2 ms timer, excluding repaints.

    With `uses_cpu_time`, durations are the CPU time of all the window's processes, and stalls are
    that of the GUI thread, which omits its waits for the GIL.
    """

    def __init__(self, window: Any, uses_cpu_time: bool = False) -> None:
        super().__init__()
        self._window = window
        self._read_duration_clock = _read_cpu_seconds if uses_cpu_time else time.perf_counter
        self._read_stall_clock = time.thread_time if uses_cpu_time else time.perf_counter
        self._last_tick_time = 0.0
        self._max_gap_seconds = 0.0
        # On a busy machine, frequent ticks would add to the CPU time of a long wait.
        interval_ms = 20 if uses_cpu_time else 2
        self._timer = QTimer(self, interval=interval_ms, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._record_tick)
        self._timer.start()
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.UpdateRequest:
            return False
        self._record_tick()
        watched.event(event)
        self._last_tick_time = self._read_stall_clock()
        return True

    def measure_action(self, action: Callable[[], object]) -> ActionTiming:
        start_time = self._read_duration_clock()
        self._last_tick_time = self._read_stall_clock()
        self._max_gap_seconds = 0.0
        action()
        self._record_tick()
        wait_for_jobs(self._window)
        self._record_tick()
        self._window.repaint()
        return ActionTiming(self._read_duration_clock() - start_time, self._max_gap_seconds)

    def _record_tick(self) -> None:
        now = self._read_stall_clock()
        self._max_gap_seconds = max(self._max_gap_seconds, now - self._last_tick_time)
        self._last_tick_time = now


def _list_processes() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def _read_cpu_seconds() -> float:
    return sum(sum(process.cpu_times()[:4]) for process in _list_processes())


def read_peak_megabytes() -> list[float]:
    """Return the peak resident size of this process, then that of each worker process."""
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in _list_processes())
    return [int(status.partition("VmHWM:")[2].split()[0]) / 1024 for status in statuses]


def find_preloader(window: Any) -> Any:
    """Return the window's IdlePreloader, or None in the release."""
    return next((child for child in window.children() if hasattr(child, "is_pending")), None)


def wait_for_preloading(window: Any) -> None:
    preloader = find_preloader(window)
    while preloader and (preloader.is_pending or window.jobs.active_jobs):
        wait_for_event()


def iterate_scan_actions(window: Any, scan_path: Path, is_release: bool) -> Iterator[NamedAction]:
    """Yield the actions whose peak memory is reported. Each must run before the next is read."""
    open_paths = window.open if is_release else window.open_paths
    yield "preload after start-up", partial(wait_for_preloading, window)
    yield "open, to the heatmap", partial(open_paths, [scan_path])
    yield "preload after opening", partial(wait_for_preloading, window)
    for name in ("morph", "translate", "edit"):
        yield f"go to {name.capitalize()}", partial(window.show_workspace, name)
    tool = window.workspace.tool
    submit_edit = tool.change_mesh if is_release else tool.submit_mesh_edit
    smooth_mesh = getattr(clean, "smoothed" if is_release else "smooth_mesh")
    yield "smooth and register again", partial(submit_edit, "smooth", smooth_mesh)
    save_project = window.project.save if is_release else window.project.save_project
    yield "save the project", partial(save_project, Path(os.environ["XDG_DATA_HOME"], "project"))


def iterate_remaining_visits(window: Any, is_release: bool) -> Iterator[NamedAction]:
    """Yield the first visit to each Edit tool, then to each workspace that was not yet shown."""
    edit = window.workspace
    select_tool = edit.chosen.set if is_release else edit.tool_name.set_value
    for name in ("Landmarks", "Sculpt", "Reshape", "Measure", "Compare"):
        yield f"go to the {name} tool", partial(select_tool, name)
    for name in ("data", "train", "evaluate", "analyze", "present"):
        if not (is_release and name == "analyze"):
            yield f"go to {name.capitalize()}", partial(window.show_workspace, name)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--release", action="store_true", help="use the names of release 0.1.0")
    parser.add_argument("--visit-all", action="store_true", help="also visit all other views")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    parser.add_argument("--no-preloading", action="store_true", help="never let the window idle")
    arguments = parser.parse_args()
    window: Any = start_window([], None)
    window.resize(1440, 860)
    wait_for_jobs(window)
    monitor = LatencyMonitor(window, arguments.cpu_time)
    if arguments.no_preloading and (preloader := find_preloader(window)):
        shiboken6.delete(preloader)

    def measure_actions(actions: Iterator[NamedAction]) -> dict[str, dict[str, float]]:
        return {name: asdict(monitor.measure_action(action)) for name, action in actions}

    timings = measure_actions(iterate_scan_actions(window, arguments.scan, arguments.release))
    peak_megabytes = read_peak_megabytes()
    if arguments.visit_all:
        timings |= measure_actions(iterate_remaining_visits(window, arguments.release))
    if messages := window.banner.sentences if arguments.release else window.banner.messages:
        raise RuntimeError(f"The window reported errors: {messages}")
    print(json.dumps({"timings": timings, "peak_megabytes": peak_megabytes}), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
