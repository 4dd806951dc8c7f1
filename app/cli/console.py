"""Progress and results on the terminal."""

import sys
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar

from core.progress import Progress, ProgressGenerator, finish

if TYPE_CHECKING:
    from core.reporting.tables import Table
    from core.tasks.batch import ScanOutcome


def run_with_progress[T](steps: ProgressGenerator[T]) -> T:
    console = Console(stderr=True)
    text = TextColumn("{task.description}", markup=False)  # file names are not markup
    columns = (text, BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)

        def show_progress(step: Progress) -> None:
            bar.update(task, description=step.message, completed=step.fraction)
            if step.note:
                console.print(step.note, markup=False, highlight=False, soft_wrap=True)

        return finish(steps, show_progress)


def print_table(table: "Table", caption: str, *notes: str) -> None:
    from core.reporting.tables import format_cell

    rows = [list(map(format_cell, row)) for row in table.rows_with_header]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    print(f"{table.title}.", caption, *lines, *notes, sep="\n")


def run_batch(steps: ProgressGenerator[list["ScanOutcome"]]) -> int:
    """Run a command on scans, print a line for each, and return the exit status."""
    outcomes = run_with_progress(steps)
    for outcome in outcomes:
        if outcome.report["status"] == "failed":
            print(outcome.report["reason"], file=sys.stderr)
        else:
            print(f"{outcome.scan_path}: {_format_report(outcome.report)}")
    return int(any(outcome.report["status"] == "failed" for outcome in outcomes))


def _format_report(report: dict[str, Any]) -> str:
    reason = f" ({report['reason']})" if report["reason"] else ""
    if report["source"] == "photo":
        return f"{report['status']}, a likeness from a photograph, not a measurement{reason}"
    qualifier = "about " if report["unit"] == "unknown" else ""
    line = f"{report['status']}, registered within {qualifier}{report['surface_mm']:.3f} mm"
    if "mean_mm" in report:
        line += f", reconstructed within {qualifier}{report['mean_mm']:.3f} mm"
    if "moved_mm" in report:
        line += f", then moved by {qualifier}{report['moved_mm']:.2f} mm on average"
    if report["generated_input"]:
        line += "; the input is a generated surface, not a scan"
    return line + reason
