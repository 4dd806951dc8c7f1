"""Parse the command line and run one command. Commands import their work only when they run."""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

from app.cli import (
    analyze,
    compare,
    convert,
    cross_validate,
    difference,
    enhance,
    evaluate,
    generate,
    info,
    interpolate,
    measure,
    prepare,
    reconstruct,
    register,
    screenshot,
    synth,
    tables,
    train,
    translate,
    window,
)
from core.errors import get_user_message
from core.parallel.supervisor import run_supervised

MODULES = (
    info,
    convert,
    register,
    reconstruct,
    enhance,
    translate,
    interpolate,
    generate,
    measure,
    difference,
    synth,
    prepare,
    analyze,
    train,
    evaluate,
    cross_validate,
    compare,
    tables,
    screenshot,
)
COMMANDS = {module.__name__.rpartition(".")[2].replace("_", "-"): module for module in MODULES}


class ShortErrorParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help).\n")


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    if argv and argv[0] in COMMANDS:
        command = COMMANDS[argv[0]]
        parser = ShortErrorParser(f"facestudio {argv[0]}", description=command.__doc__)
        argv = argv[1:]
    else:
        command = window
        listing = "\n".join(f"  {name:<16}{module.__doc__}" for name, module in COMMANDS.items())
        parser = ShortErrorParser(
            "facestudio",
            usage="facestudio [FILE ...]\n       facestudio COMMAND ...",
            description="View, register and morph 3D face scans. With no command, open the window.",
            epilog=f"commands (each has its own --help):\n{listing}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
    command.add_arguments(parser)
    parser.set_defaults(run=command.run)
    return parser.parse_intermixed_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` in this process, or by default the one in `sys.argv`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's code
    if argv is None:
        # A last collection would take 0.3 s to go through torch. Without one, triton prints a leak
        # report, but only a supervised child imports triton, and it exits without finalizing.
        atexit.register(gc.freeze)
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)

    def run_command() -> int:
        return int(arguments.run(arguments) or 0)

    # The window reads and registers in worker processes, and reports their failures itself.
    opens_window = arguments.run in (window.run, screenshot.run)
    is_supervised = argv is None and sys.platform == "linux" and not opens_window
    try:
        return run_supervised(run_command) if is_supervised else run_command()
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    except Exception as error:
        if (message := get_user_message(error)) is None:
            raise
        print(message, file=sys.stderr)
        return 1
