"""The longest gap in the window's event loop during each operation, excluding repaints."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from app.jobs.scans import decimate_in_worker
from app.jobs.training import TrainingRequest
from app.launch import open_window, wait_for_jobs
from app.workspaces.registry import WORKSPACES
from benchmarks.interaction import LARGE_SCAN_QUALITY, close_without_saving
from benchmarks.window_session import LatencyMonitor
from core.editing import clean
from core.editing.holes import fill_holes
from core.io.meshes import write_mesh
from core.progress import finish
from core.synthetic.sample_scan import create_sample_scan
from core.synthetic.scan_simulator import HIGH_QUALITY
from core.tasks.synth import synthesize_dataset


def main() -> None:
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        scans = {
            directory / "usual.ply": create_sample_scan(1, HIGH_QUALITY),
            directory / "large.ply": create_sample_scan(2, LARGE_SCAN_QUALITY),
        }
        for path, mesh in scans.items():
            write_mesh(path, mesh)
        finish(synthesize_dataset(directory / "data", 60))
        window = open_window([], size=(1440, 860))
        wait_for_jobs(window)
        monitor = LatencyMonitor(window)

        def print_stall(name: str, action: Callable[[], object]) -> None:
            stall_seconds = monitor.measure_action(action).stall_seconds
            print(f"| {name} | {1000 * stall_seconds:.0f} |", flush=True)

        print("| Work | Longest stall, ms |")
        for workspace in list(WORKSPACES)[1:]:
            print_stall(
                f"First visit to {workspace.capitalize()}",
                partial(window.show_workspace, workspace),
            )
        window.show_workspace("train")
        request = TrainingRequest(directory / "data", {"minutes": 0.2}, None, None, None)
        print_stall(
            "Training", partial(window.session.run_store.start_run, directory / "run", request)
        )
        window.show_workspace("edit")
        for path, mesh in scans.items():
            size = f"{len(mesh.vertices):,} vertices"
            print_stall(f"Opening {size}", partial(window.open_paths, [path]))
            tool = window.workspace.tool  # type: ignore[attr-defined]
            edits = {
                "Smoothing": clean.smooth_mesh,
                "Filling": partial(fill_holes, max_diameter=30),
                "Decimating": decimate_in_worker,
            }
            for edit_name, edit_function in edits.items():
                print_stall(
                    f"{edit_name} {size}", partial(tool.submit_mesh_edit, edit_name, edit_function)
                )
            print_stall(f"Undoing {size}", window.session.scan_editor.undo_edit)
        print_stall(f"Binding {size}", partial(window.show_workspace, "translate"))
        print_stall(
            "Saving the project", partial(window.project.save_project, directory / "project")
        )
        close_without_saving(window)


if __name__ == "__main__":
    main()
