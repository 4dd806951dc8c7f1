"""Statuses of damaged scans, and volumes of swellings under noise, against the expected values."""

import json
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.shared_tools import add_shared_option, run_shared_tool
from core.errors import StudioError
from core.io.meshes import read_mesh
from core.morphometrics.difference.surface_difference import compare_scans
from core.registration.register import RegistrationOptions, register
from core.registration.user_landmarks import read_user_landmarks

JAMES_PROGRAM = """
import sys, numpy, pathlib, trimesh, make_fault_cases
mesh = trimesh.load(sys.argv[1], process=False, force="mesh", maintain_order=True)
mesh = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
landmarks = numpy.loadtxt(pathlib.Path(sys.argv[1]).with_name("landmarks68.csv"), delimiter=",")
rng = numpy.random.default_rng(int(sys.argv[3]))
make_fault_cases.write_cases(mesh, landmarks, pathlib.Path(sys.argv[2]), rng)
"""


def get_status(directory: Path, case: dict[str, Any]) -> str:
    try:
        scan_path = directory / case["scan"]
        landmarks = None
        if "landmarks" in case:
            landmarks = read_user_landmarks(directory / case["landmarks"], scan_path)
        return register(
            read_mesh(scan_path), RegistrationOptions(unit=case.get("unit")), landmarks
        ).status
    except StudioError:
        return "failed"


def report_cases(name: str, directory: Path) -> None:
    cases = json.loads((directory / "expected.json").read_text())
    before = register(read_mesh(directory / "intact.ply"))
    unexpected = []
    volumes = []
    for case_name, case in cases.items():
        if "volume_ml" in case:
            change = compare_scans(before, register(read_mesh(directory / case["after"])))
            volumes.append(f"{change.volume_ml / case['volume_ml'] - 1:+.1%} {change.status}")
        elif (status := get_status(directory, case)) not in case["status_in"]:
            unexpected.append(f"{case_name} is {status}")
    print(f"{name}: unexpected statuses {unexpected}; volume errors {volumes}", flush=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_shared_option(parser)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103, 104, 105])
    args = parser.parse_args()
    james_path = (args.shared / "data/real-scans/james/james.obj").resolve()
    for seed in args.seeds:
        with TemporaryDirectory() as directory:
            run_shared_tool(args.shared, "make_fault_cases", directory, "--seed", seed)
            report_cases(f"seed {seed}", Path(directory))
        with TemporaryDirectory() as directory:
            command = [sys.executable, "-c", JAMES_PROGRAM, str(james_path), directory, str(seed)]
            subprocess.run(command, check=True, cwd=args.shared / "tools")
            report_cases(f"james, noise seed {seed}", Path(directory))


if __name__ == "__main__":
    main()
