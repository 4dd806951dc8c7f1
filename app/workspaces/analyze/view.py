"""The Analyze workspace: from a directory of scans and a table to a significance map."""

import math
from functools import partial
from pathlib import Path
from typing import cast

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QBoxLayout

from app.jobs.exports import ExportableFace
from app.views.controls import create_column
from app.workspaces.analyze import jobs as analyze_jobs
from app.workspaces.analyze.panel import AnalyzePanel
from app.workspaces.analyze.results import ResultPages
from app.workspaces.analyze.start_page import StartPage
from app.workspaces.analyze.state import AnalyzeState
from app.workspaces.workspace import ANIMATION_SECONDS, Animation, MeshExport, Workspace
from core.io.delimited_text import TABLE_SUFFIXES
from core.io.tps import TPS_SUFFIX
from core.models.paths import is_model_directory


class AnalyzeWorkspace(Workspace):
    status_hint = "Drop a folder of scans, a dataset or a table here. Drag a face to turn it."
    shows_scans = False

    def __init__(self, state: AnalyzeState) -> None:
        super().__init__()
        self.state = state
        self.start_page = StartPage(state)
        self._results: ResultPages | None = None
        self.panel = AnalyzePanel(state)
        self._stage = create_column((self.start_page, 1), margin=8, style="stage")
        self.create_layout(self._stage, self.panel)
        state.changed.connect(self._select_page)
        self._select_page()

    @property
    def results(self) -> ResultPages:
        """Created on first use, since its four viewports would delay the first visit."""
        if self._results is None:
            self._results = ResultPages(self.state)
            cast(QBoxLayout, self._stage.layout()).addWidget(self._results, 1)
            self.state.changed.emit()  # The new widgets have not seen the current state.
        return self._results

    def showEvent(self, event: QShowEvent) -> None:
        self.state.set_active(True)

    def hideEvent(self, event: QHideEvent) -> None:
        self.state.set_active(False)

    def open_paths(self, paths: list[Path]) -> bool:
        """Accept one directory or TPS file, one table, or one of each."""
        state = self.state
        tables = [
            path for path in paths if path.suffix.lower() in TABLE_SUFFIXES and path.is_file()
        ]
        sources = [path for path in paths if _is_source(path)]
        if not paths or len(tables) + len(sources) < len(paths):
            return False
        if len(tables) > 1 or len(sources) > 1:
            state.error_reporter.report_error(
                f"Cannot analyse {len(sources)} sources and {len(tables)} tables at once; "
                "expected one directory or TPS file, and one table."
            )
        elif not state.can_open_source:
            state.error_reporter.report_error(
                f"Cannot open {paths[0].name} while scans are being registered; stop that first."
            )
        elif sources:
            state.open_source(sources[0], tables[0] if tables else None)
        elif state.source or state.scan_directory:
            state.set_table(tables[0])
        else:
            state.error_reporter.report_error(
                f"There are no scans for the table {tables[0].name}; open their directory first."
            )
        return True

    def get_captions(self) -> list[str]:
        return [f"{scene.title}. {scene.caption}" for scene in self.results.faces.scenes]

    def get_mesh_export(self) -> MeshExport | None:
        """Return the effect with its per-vertex values, or the first face of another page."""
        sample = self.state.sample
        analysis = self.state.analysis
        if sample is None or sample.template is None:
            return None
        if analysis and self.results.shows_effect:
            return MeshExport("effect", partial(analyze_jobs.export_effect_mesh, analysis))
        face = ExportableFace(sample.template, self.results.faces.scenes[0].vertices)
        return MeshExport.from_generated_face("face", face)

    def create_animation(self) -> Animation:
        """Return a sweep of the effect between both signs of the slider's value."""
        if not self.results.shows_effect:
            return super().create_animation()
        exaggeration = self.results.exaggeration
        amplitude = exaggeration.value

        def show_frame(fraction: float) -> None:
            exaggeration.set_value(amplitude * math.cos(2 * math.pi * fraction))

        return Animation(ANIMATION_SECONDS, show_frame)

    def _select_page(self) -> None:
        self.start_page.setVisible(self.state.sample is None)
        if self._results or self.state.sample is not None:
            self.results.setVisible(self.state.sample is not None)


def _is_source(path: Path) -> bool:
    return not is_model_directory(path) if path.is_dir() else path.suffix.lower() == TPS_SUFFIX
