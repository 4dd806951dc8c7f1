"""Runs the external scripts of a `--shared` directory, which is not part of this project."""

import json
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any


def add_shared_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--shared", type=Path, default=Path("../shared"), help="a directory with tools/ and data/"
    )


def run_shared_tool(shared_directory: Path, name: str, *args: object) -> Any:
    """Run tools/`name`.py, and return its last output line parsed as JSON, or None."""
    command = [sys.executable, str(shared_directory / "tools" / f"{name}.py"), *map(str, args)]
    lines = subprocess.check_output(command, text=True).splitlines()
    return json.loads(lines[-1]) if lines else None
