"""The window's first visits, memory and stalls, beside a checkout of release 0.1.0 (Linux).

Needs a display. Both versions run `window_session` on the same scans, with this interpreter.
"""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed import PROJECT_DIRECTORY, create_scan, print_header, print_row
from core.io.meshes import write_mesh

USUAL_VERTEX_COUNT = 75_000
LARGE_VERTEX_COUNT = 2_000_000

type SessionResult = dict[str, Any]


def run_session(checkout: Path, scan_path: Path, flags: list[str]) -> SessionResult:
    """Run `window_session` with the packages of `checkout`, and no preferences or caches."""
    script_path = Path(__file__).with_name("window_session.py")
    with TemporaryDirectory() as data_directory:
        environment = os.environ | {
            "PYTHONPATH": str(checkout.resolve()),
            "PYTHONDONTWRITEBYTECODE": "",  # An installed program caches bytecode.
            "XDG_DATA_HOME": data_directory,
            "XDG_CACHE_HOME": data_directory,
        }
        command = [sys.executable, "-P", str(script_path), str(scan_path), *flags]
        output = subprocess.check_output(command, env=environment, text=True)
    return dict(json.loads(output.splitlines()[-1]))


def print_ratio_row(
    title: str, release_value: float, value: float, precision: int, has_ratio: bool = True
) -> None:
    cells = [f"{number:.{precision}f}" for number in (release_value, value)]
    print_row(title, [*cells, f"{value / release_value:.2f}" if has_ratio else ""])


def print_results(title: str, release: SessionResult, current: SessionResult) -> None:
    print_header(title, ["Release", "This version", "Ratio"])
    for name, timing in release["timings"].items():
        seconds = current["timings"][name]["seconds"]
        has_ratio = not name.startswith("preload")
        print_ratio_row(f"{name}, s", timing["seconds"], seconds, 2, has_ratio)
    release_peaks, peaks = (result["peak_megabytes"] for result in (release, current))
    print_ratio_row("Peak memory with workers, MB", sum(release_peaks), sum(peaks), 0)
    print_ratio_row("Of the window's own process, MB", release_peaks[0], peaks[0], 0)
    print_header("Longest stall, ms", ["Release", "This version"])
    for name in current["timings"]:
        timings = (result["timings"].get(name) for result in (release, current))
        print_row(name, (f"{1000 * row['stall_seconds']:.0f}" if row else "" for row in timings))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="a checkout of commit 0312caf")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    parser.add_argument("--no-preloading", action="store_true", help="never let the window idle")
    parser.add_argument(
        "--vertices", type=int, nargs="+", default=[USUAL_VERTEX_COUNT, LARGE_VERTEX_COUNT]
    )
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        scan_path = Path(temporary_directory, "scan.ply")
        for vertex_count in arguments.vertices:
            write_mesh(scan_path, create_scan(vertex_count))
            flags = ["--cpu-time"] if arguments.cpu_time else []
            if arguments.no_preloading:
                flags.append("--no-preloading")
            if vertex_count <= USUAL_VERTEX_COUNT:
                flags.append("--visit-all")
            release = run_session(arguments.release, scan_path, [*flags, "--release"])
            current = run_session(PROJECT_DIRECTORY, scan_path, flags)
            print_results(f"{vertex_count:,} vertices", release, current)


if __name__ == "__main__":
    main()
