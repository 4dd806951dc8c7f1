"""Redraw the manual's images, of built-in faces: `python -m resources.recipes.screenshots`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image
from PySide6.QtWidgets import QLineEdit

from app.launch import open_window, wait_for_jobs
from app.window import MainWindow
from core.io.meshes import write_mesh
from core.mesh.mesh import Mesh
from core.progress import finish
from core.synthetic.population import get_built_in_population
from core.synthetic.sample_scan import create_sample_scan
from core.synthetic.scan_simulator import HIGH_QUALITY, LOW_QUALITY, ScanConditions, scan_head
from core.tasks.prepare import PrepareOptions, prepare_dataset
from core.tasks.synth import synthesize_dataset
from core.tasks.train import train_model

IMAGE_DIRECTORY = Path(__file__).parents[2] / "docs" / "images"
WINDOW_SIZE = (1280, 720)
SWELLING_CENTER_MM = (38.0, -22.0)
SWELLING_HEIGHT_MM = 3.0
SWELLING_SIGMA_MM = 11.0
VISIT_SUBJECT_COUNT = 12


def add_swelling(scan: Mesh, height_mm: float) -> Mesh:
    squared_distances = ((scan.vertices[:, :2] - SWELLING_CENTER_MM) ** 2).sum(axis=1)
    heights_mm = (
        height_mm
        * np.exp(-squared_distances / (2 * SWELLING_SIGMA_MM**2))
        * (scan.vertices[:, 2] > -40)
    )
    return replace(scan, vertices=scan.vertices + np.outer(heights_mm, [0.6, 0, 0.8]))


def write_visits(directory: Path) -> None:
    """Write a table, and scans of adults before and after a swelling, with slight expressions."""
    rng = np.random.default_rng(4)
    population = get_built_in_population()
    people = (population.sample_person(rng, std_scale=0.8) for _ in count())
    adults = (person for person in people if person.attributes["age_years"] >= 20)
    rows = ["path,subject,visit,age,sex"]
    for index, person in enumerate(islice(adults, VISIT_SUBJECT_COUNT)):
        sex = "F" if person.attributes["female"] > 0.5 else "M"
        age = round(person.attributes["age_years"])
        for visit, height_mm in (("before", 0), ("after", rng.normal(SWELLING_HEIGHT_MM, 0.5))):
            actions = {name: rng.uniform(0, 0.08) for name in ("mouthSmile", "cheekSquint")}
            head = population.create_head(person, population.get_action_strengths(actions))
            scan = scan_head(head, HIGH_QUALITY, ScanConditions(), rng)
            file_name = f"p{index:02d}_{visit}.ply"
            write_mesh(directory / file_name, add_swelling(scan, height_mm))
            rows.append(f"{file_name},p{index:02d},{visit},{age},{sex}")
    (directory / "table.csv").write_text("\n".join(rows), "utf-8")


def write_inputs(directory: Path) -> None:
    for index in range(12):
        write_mesh(
            directory / "scans" / f"p{index:02d}_neutral.ply",
            create_sample_scan(20 + index, LOW_QUALITY),
        )
    finish(prepare_dataset(directory / "scans", directory / "study", PrepareOptions()))
    finish(synthesize_dataset(directory / "practice", 900, ["candid"], seed=3))
    finish(
        train_model(
            directory / "practice",
            directory / "first run",
            {"latent": 8, "steps": 100, "hidden": 64, "bottleneck_rate": 3e-4},
        )
    )
    before = create_sample_scan(8)
    write_mesh(directory / "before.ply", before)
    write_mesh(directory / "after.ply", add_swelling(before, SWELLING_HEIGHT_MM))
    write_visits(directory / "simulated visits")


def set_up_scenes(window: MainWindow, directory: Path) -> Iterator[str]:
    """Put `window` in the state for the next screenshot, and yield the image's name."""

    def open_workspace(name: str, *file_names: str) -> Any:
        window.show_workspace(name)
        window.open_paths([directory / file_name for file_name in file_names])
        wait_for_jobs(window)
        return window.workspace

    open_workspace("inspect")
    yield "inspect"
    open_workspace("morph").state.direction_offsets.set_value({"Age": 1.0})
    yield "morph"
    open_workspace("translate").state.strengths.set_value({"happiness": 0.9})
    yield "translate"
    present = open_workspace("present").state
    present.scene.set_value("expression")
    present.label.set_value("surprise")
    yield "present"
    present.scene.set_value("clean")
    yield "present-clean"
    open_workspace("data", "study")
    yield "data"
    open_workspace("train", "practice")
    open_workspace("train", "first run")
    yield "train"
    open_workspace("evaluate", "first run").state.start_evaluation(
        window.session.dataset_store.dataset
    )
    yield "evaluate"
    open_workspace("analyze", "simulated visits").results.exaggeration.set_value(3.0)
    yield "analyze"
    edit = open_workspace("edit", "before.ply", "after.ply")
    window.session.scan_store.remove_scan(window.session.scan_store.items[0])
    edit.tool_name.set_value("Measure")
    wait_for_jobs(window)
    edit.tool.show_standard_view("frontal")
    yield "measure"
    edit.view.reset_camera()
    edit.tool_name.set_value("Compare")
    wait_for_jobs(window)
    edit.tool.add_note(int(edit.tool.difference.signed_mm.argmax()))
    yield "compare"


def main() -> None:
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_inputs(directory)
        window = open_window([], size=WINDOW_SIZE, theme="dark")
        for name in set_up_scenes(window, directory):
            wait_for_jobs(window)
            # Hide the temporary directory's path.
            for field in window.findChildren(QLineEdit):
                field.setText(field.text().replace(temporary_directory, "~"))
            window.grab().save(str(directory / "shot.png"))
            Image.open(directory / "shot.png").convert("RGB").save(
                IMAGE_DIRECTORY / f"{name}.webp", quality=88
            )
        window.session.scan_store.items.clear()
        window.close()


if __name__ == "__main__":
    main()
