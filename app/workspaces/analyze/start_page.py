"""The page that is shown until there are faces to analyze, and the dialogs that choose them."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QVBoxLayout, QWidget

from app.views.controls import create_button, create_column, create_grid, create_label, create_row
from app.views.name_filters import TABLE_FILTER
from app.workspaces.analyze import jobs as analyze_jobs
from app.workspaces.analyze.job_progress import JobProgress
from app.workspaces.analyze.state import AnalyzeState, get_dataset_directory

WELCOME_TEXT = (
    "Drop a folder of raw scans here, with a table in it that has one row per scan. "
    "You get the mean faces, the effect in mm and a map of where it is significant. "
    "A dataset or a TPS file works too."
)
TABLE_EXAMPLE = (
    ("path", "subject", "group", "age"),
    ("ann.obj", "ann", "control", "34"),
    ("bob/visit1.ply", "bob", "case", "41"),
    ("bob/visit2.ply", "bob", "case", "42"),
)
TABLE_TEXT = (
    "The table is a CSV or XLSX file with the columns path and subject, and any others that "
    "you want to test. Scans with the same subject are one person."
)
PAGE_WIDTH = 560


def prompt_for_directory(parent: QWidget, state: AnalyzeState) -> None:
    if name := QFileDialog.getExistingDirectory(parent, "Choose a folder of scans, or a dataset"):
        state.open_source(Path(name))


def prompt_for_table(parent: QWidget, state: AnalyzeState) -> None:
    directory = str(state.scan_directory or "")
    name, _ = QFileDialog.getOpenFileName(
        parent, "Choose a table with one row per scan", directory, TABLE_FILTER
    )
    if name:
        state.set_table(Path(name))


class StartPage(QWidget):
    def __init__(self, state: AnalyzeState) -> None:
        super().__init__()
        self.state = state
        self._blank_tables: dict[Path, Path] = {}
        """The tables that were written to be filled in, by scan directory."""
        self.title_label = create_label(style="figure", centered=True)
        self.text_label = create_label(centered=True)
        example_cells = [
            create_label(text, "quiet" if index else "")
            for index, row in enumerate(TABLE_EXAMPLE)
            for text in row
        ]
        example_grid = create_grid(*example_cells, column_count=len(TABLE_EXAMPLE[0]))
        self._example_row = create_row(
            None, (create_column(example_grid, margin=12, style="panel"), 6), None
        )
        self._welcome_buttons = create_row(
            None,
            create_button(
                "Choose a folder…", partial(prompt_for_directory, self, state), "primary"
            ),
            create_button("Open a TPS file…", self._prompt_for_landmark_file),
            create_button("Try an example", state.open_example, tooltip="Synthetic people"),
            None,
        )
        self._table_buttons = create_row(
            None,
            create_button("Choose the table…", partial(prompt_for_table, self, state), "primary"),
            create_button("Write one to fill in…", self._prompt_for_blank_table),
            create_button(
                "Use the file names",
                state.prepare_scans,
                tooltip="A name such as ann_happiness.ply gives a subject and a label",
            ),
            None,
        )
        self._retry_button = create_button("Continue", state.reload_source, "primary")
        content = create_column(
            self.title_label,
            self.text_label,
            self._example_row,
            self._welcome_buttons,
            self._table_buttons,
            JobProgress(state),
            create_row(None, self._retry_button, None),
            spacing=16,
        )
        content.setMaximumWidth(PAGE_WIDTH)
        layout = QVBoxLayout(self)
        layout.addStretch(1)
        layout.addWidget(create_row(None, (content, 100), None))
        layout.addStretch(1)
        state.changed.connect(self._update_page)
        self._update_page()

    def _update_page(self) -> None:
        state = self.state
        is_idle = state.job is None
        is_empty = is_idle and not state.source and not state.scan_directory
        needs_table = is_idle and bool(state.scan_directory) and not state.table_path
        title, text = self._get_texts()
        self.title_label.setText(title)
        self.text_label.setText(text)
        self._example_row.setVisible(is_empty or needs_table)
        self._welcome_buttons.setVisible(is_empty)
        self._table_buttons.setVisible(needs_table)
        self._retry_button.setText("Try again" if state.error_message else "Continue")
        self._retry_button.setVisible(is_idle and not is_empty and not needs_table)

    def _get_texts(self) -> tuple[str, str]:
        """Return the page's title and text."""
        state = self.state
        if directory := state.scan_directory:
            name = directory.resolve().name
            if state.job:
                return f"Registering {name}", f"Saving to {get_dataset_directory(directory)}"
            if state.table_path:
                return f"{name} is not registered yet", "Scans that are done are not repeated."
            if path := self._blank_tables.get(directory):
                return f"Fill in {path.name}", f"Check its subjects, save it, and choose it: {path}"
            return f"Which table describes {name}?", TABLE_TEXT
        if state.job:
            return "Reading the faces", ""
        if state.source:
            title = "These faces cannot be analysed" if state.error_message else "Stopped"
            return title, state.error_message
        return "Where do your groups differ?", WELCOME_TEXT

    def _prompt_for_landmark_file(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "Open landmarks", "", "TPS (*.tps *.TPS)")
        if name:
            self.state.open_source(Path(name))

    def _prompt_for_blank_table(self) -> None:
        directory = self.state.scan_directory
        assert directory
        default_name = str(directory / "table.csv")
        name, _ = QFileDialog.getSaveFileName(self, "Name the table", default_name, "CSV (*.csv)")
        if not name:
            return

        def on_success(_: None) -> None:
            self._blank_tables[directory] = Path(name)
            self._update_page()

        write_table = partial(analyze_jobs.write_blank_table, directory, Path(name))
        self.state.jobs.submit_function("saving", write_table, on_success)
