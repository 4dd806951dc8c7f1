"""One step of each slider, handle and brush on a textured scan of over 500,000 vertices.

The reference for sliders and handles is a bare pyvistaqt view of the same size, which redraws an
unchanged, textured copy of that scan with 30,000 vertices. The reference for brushes draws the
whole scan, and receives finished positions. Steps and reference frames alternate in batches.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import numpy as np
import pyvista as pv
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QPushButton, QSlider, QStyle, QStyleOptionSlider, QWidget
from pyvistaqt import QtInteractor

from app.launch import get_application, open_window, wait_for_jobs
from app.state.scan_item import ScanItem
from app.window import MainWindow
from core.editing.document import Document, UndoHistory
from core.mesh.align import Transform
from core.mesh.mesh import Mesh, Texture
from core.mesh.render_buffers import build_render_buffers
from core.mesh.simplify import simplify_mesh
from core.synthetic.sample_scan import create_sample_scan
from core.synthetic.scan_simulator import HIGH_QUALITY

LARGE_SCAN_QUALITY = replace(HIGH_QUALITY, step_mm=0.538)
"""Just over 500,000 vertices."""
REFERENCE_VERTEX_COUNT = 30_000
TEXTURE_SIZE = 2048
BATCH_COUNT = 4
LEFT_BUTTON = Qt.MouseButton.LeftButton


def create_large_scan() -> Mesh:
    """Return the sample scan with a cylindrically projected texture of skin-colored noise."""
    mesh = create_sample_scan(quality=LARGE_SCAN_QUALITY)
    x, y, z = (mesh.vertices - mesh.vertices.mean(axis=0)).T
    uv = np.column_stack([0.5 + np.arctan2(x, z) / (2 * np.pi), (y - y.min()) / np.ptp(y)])
    noise = np.random.default_rng(0).integers(30, size=(TEXTURE_SIZE, TEXTURE_SIZE, 1))
    image = (noise + np.array([190, 140, 115])).astype(np.uint8)
    return replace(mesh, colors=None, texture=Texture(image, uv[mesh.triangles]))


class ReferenceView:
    """A QtInteractor with pyvista's default lights and one textured mesh."""

    def __init__(self, mesh: Mesh, transform: Transform) -> None:
        buffers = build_render_buffers(replace(mesh, vertices=transform(mesh.vertices)))
        self.plotter = QtInteractor(auto_update=False)
        self._poly_data = pv.PolyData.from_regular_faces(
            buffers.vertices.astype(np.float32), buffers.triangles
        )
        self._poly_data.active_texture_coordinates = buffers.uv
        self._poly_data.point_data.active_normals = np.float32(buffers.normals)
        texture = pv.Texture(buffers.image)
        texture.interpolate = True
        self.plotter.add_mesh(self._poly_data, texture=texture).prop.interpolation = "phong"

    def match_view(self, view: Any) -> None:
        self.plotter.resize(view.size())
        self.plotter.show()
        get_application().processEvents()
        # Reading `view.plotter.camera` would make pyvista reset it.
        self.plotter.camera.DeepCopy(view.viewports[0].renderer.GetActiveCamera())
        self.plotter.reset_camera_clipping_range()

    def draw_frame(self, uploads_points: bool) -> None:
        if uploads_points:
            self._poly_data.GetPoints().Modified()
        self.plotter.update()


@dataclass
class DragBenchmark:
    window: MainWindow
    reference: ReferenceView
    read_clock: Callable[[], float]
    name_filter: str
    batch_size: int = 5
    uploads_points: bool = False

    def open_workspace(self, name: str) -> Any:
        self.window.show_workspace(name)
        wait_for_jobs(self.window)
        return self.window.workspace

    def measure_drag(self, name: str, widget: QWidget, start: QPoint, end: QPoint) -> None:
        """Drag the mouse on `widget` from `start` to `end`, and print one row of the table."""
        if self.name_filter not in name:
            return
        wait_for_jobs(self.window)
        self.reference.match_view(self.window.workspace.mesh_view)
        step_count = BATCH_COUNT * self.batch_size
        positions = (start + (end - start) * ((i + 1) / step_count) for i in range(step_count))
        step_durations = []
        reference_durations = []
        QTest.mousePress(widget, LEFT_BUTTON, pos=start)
        for _ in range(BATCH_COUNT):
            step_durations += self._time_batch(
                self.window, lambda: QTest.mouseMove(widget, next(positions))
            )
            reference_durations += self._time_batch(
                self.reference.plotter, lambda: self.reference.draw_frame(self.uploads_points)
            )
        QTest.mouseRelease(widget, LEFT_BUTTON, pos=end)
        step_ms = 1000 * median(step_durations)
        reference_ms = 1000 * median(reference_durations)
        ratio = step_ms / reference_ms
        print(f"| {name} | {step_ms:.0f} | {reference_ms:.0f} | {ratio:.2f} |", flush=True)

    def measure_slider(self, scene_name: str, slider: QSlider) -> None:
        """Drag `slider` towards its farther end, then restore its value."""
        option = QStyleOptionSlider()
        slider.initStyleOption(option)
        handle = slider.style().subControlRect(
            QStyle.ComplexControl.CC_Slider, option, QStyle.SubControl.SC_SliderHandle, slider
        )
        start = handle.center()
        end = QPoint(
            round(slider.width() * (0.9 - 0.8 * (start.x() > slider.width() / 2))), start.y()
        )
        initial_value = slider.value()
        name = f"{scene_name}: {slider.accessibleName()}"
        self.measure_drag(name, slider, start, end)
        assert slider.value() != initial_value or self.name_filter not in name
        slider.setValue(initial_value)

    def measure_visible_sliders(self, scene_name: str) -> None:
        wait_for_jobs(self.window)
        for slider in self.window.workspace.findChildren(QSlider):
            if slider.isVisible() and slider.isEnabled():
                self.measure_slider(scene_name, slider)

    def measure_tool(self, tool_name: str, name: str, **settings: str) -> None:
        """Measure a drag with an Edit tool. `settings` are values for the tool's observables."""
        workspace = self.open_workspace("edit")
        workspace.tool_name.set_value(tool_name)
        for setting, value in settings.items():
            getattr(workspace.tool, setting).set_value(value)
        wait_for_jobs(self.window)
        plotter = workspace.view.plotter
        start = QPoint(round(0.52 * plotter.width()), round(0.58 * plotter.height()))
        self.measure_drag(f"Edit: {name}", plotter, start, start + QPoint(20, 0))

    def _time_batch(self, widget: QWidget, step: Callable[[], object]) -> list[float]:
        """Return the seconds of each `step()`, including the events that it causes."""
        widget.raise_()
        get_application().processEvents()
        durations = []
        for _ in range(self.batch_size):
            start_time = self.read_clock()
            step()
            get_application().processEvents()
            durations.append(self.read_clock() - start_time)
        return durations


def measure_morph(benchmark: DragBenchmark) -> None:
    morph = benchmark.open_workspace("morph")
    morph.state.separates_expression.set_value(True)
    for button in morph.findChildren(QPushButton):
        if button.text() == "Advanced…":
            button.click()
    benchmark.measure_visible_sliders("Morph, blend")
    morph.state.separates_expression.set_value(False)
    morph.slider.setValue(0)
    benchmark.measure_visible_sliders("Morph, scan")
    morph.state.mode.set_value("four")
    wait_for_jobs(benchmark.window)
    center = morph.xy_slider.rect().center()
    benchmark.measure_drag("Morph: four faces", morph.xy_slider, center, center + QPoint(40, 40))


def measure_sliders(benchmark: DragBenchmark) -> None:
    translate = benchmark.open_workspace("translate")
    benchmark.measure_visible_sliders("Translate")
    translate.state.strengths.set_value({"surprise": 0.5})
    translate.state.layout.set_value("wipe")
    benchmark.measure_visible_sliders("Translate, wipe")
    measure_morph(benchmark)
    benchmark.window.show_workspace("present")
    present: Any = benchmark.window.workspace
    present.idle_timer.blockSignals(True)
    wait_for_jobs(benchmark.window)
    for scene in present.sliders:
        present.state.scene.set_value(scene)
        present.state.label.set_value("surprise" if scene == "expression" else "")
        benchmark.measure_visible_sliders(f"Present, {scene}")
    benchmark.measure_tool("Reshape", "handle")


def measure_brushes(benchmark: DragBenchmark) -> None:
    benchmark.measure_tool("Clean", "selection brush", selection_mode="brush")
    for kind in ("smooth", "inflate", "grab"):
        benchmark.measure_tool("Sculpt", kind, kind=kind)


def close_without_saving(window: MainWindow) -> None:
    window.session.scan_store.items.clear()
    window.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="measure the rows whose name contains this")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    arguments = parser.parse_args()
    scan = create_large_scan()
    item = ScanItem("Large scan", history=UndoHistory(Document(scan)))
    window = open_window([], size=(1440, 860))
    window.session.scan_store.replace_scans([item], [])
    wait_for_jobs(window)
    assert item.display_transform
    reference_mesh = simplify_mesh(scan, REFERENCE_VERTEX_COUNT / len(scan.vertices), False)
    print(f"Scan: {len(scan.vertices):,} vertices. Reference: {len(reference_mesh.vertices):,}.")
    print("| Control | Step, ms | Reference, ms | Ratio |")
    read_clock = time.process_time if arguments.cpu_time else time.perf_counter
    reference = ReferenceView(reference_mesh, item.display_transform)
    benchmark = DragBenchmark(window, reference, read_clock, arguments.only)
    measure_sliders(benchmark)
    reference.plotter.close()
    reference = ReferenceView(scan, item.display_transform)
    measure_brushes(replace(benchmark, reference=reference, batch_size=2, uploads_points=True))
    reference.plotter.close()
    close_without_saving(window)


if __name__ == "__main__":
    main()
