"""The commands of the Export menu, which export the visible workspace's content."""

import queue
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QRect, Qt, QTimer
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QFileDialog, QInputDialog, QProgressDialog, QWidget

from app.jobs import exports
from app.jobs.exports import ExportableFace
from app.jobs.scheduler import JobScheduler
from app.state.error_reporter import ErrorReporter
from app.state.file_export import submit_file_export
from app.state.model_store import ModelStore
from app.state.scan_store import ScanStore
from app.views.color_bar import ColorBar
from app.views.video_dialog import VideoDialog, VideoSettings
from app.workspaces.workspace import Animation, MeshExport, Workspace
from core.errors import StudioError
from core.io.meshes import WRITERS
from core.io.video import FRAMES_PER_SECOND, write_video
from core.mesh.mesh import Array
from core.storage.atomic import write_file_atomically

IMAGE_SIZES = ("1920 x 1080", "3840 x 2160", "1200 x 1200", "1280 x 720")
MIN_IMAGE_SIDE_PIXELS = 200
MAX_IMAGE_SIDE_PIXELS = 8192
DEFAULT_VIDEO_SIZES = {".mp4": (1280, 720), ".gif": (640, 480)}
MAX_QUEUED_FRAMES = 8
REFERENCE_HEIGHT = 600
"""The footer's pixel sizes apply to an image with this shorter side, and scale with it."""
CAPTION_HEIGHT = 26
COLOR_BAR_WIDTH = 340


def render_workspace_image(workspace: Workspace, width: int, height: int) -> QImage:
    """Render the 3D view of `workspace` above a footer with its captions and color bars."""
    view = workspace.mesh_view
    assert view
    scale = min(height, width) / REFERENCE_HEIGHT
    color_bars = [
        bar for bar in workspace.findChildren(ColorBar) if bar.isVisible() and not bar.is_empty
    ]
    color_bar_height = max((bar.height() + 4 for bar in color_bars), default=0)
    footer_height = round(scale * (CAPTION_HEIGHT + color_bar_height))
    footer_width = round(width / scale)  # before scaling
    palette = workspace.palette()
    image = QImage(width, height, QImage.Format.Format_RGB888)
    image.fill(palette.alternateBase().color())
    with QPainter(image) as painter:
        painter.drawImage(0, 0, view.render_image(width, height - footer_height))
        painter.translate(0, height - footer_height)
        painter.scale(scale, scale)
        painter.setPen(palette.text().color())
        font = workspace.font()
        font.setPixelSize(12)
        painter.setFont(font)
        captions = workspace.get_captions()
        for index, text in enumerate(captions):
            x = index * footer_width // len(captions)
            rect = QRect(x, 0, footer_width // len(captions), CAPTION_HEIGHT)
            painter.drawText(rect, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, text)
        # Several color bars belong to the last viewports, and lie below them.
        has_several_bars = len(color_bars) > 1
        bar_width = footer_width // len(captions) if has_several_bars else COLOR_BAR_WIDTH
        free_width = footer_width - bar_width * len(color_bars)
        painter.translate(free_width if has_several_bars else free_width / 2, CAPTION_HEIGHT)
        for color_bar in color_bars:
            painter.save()
            color_bar.paint_scale(painter, bar_width)
            painter.restore()
            painter.translate(bar_width, 0)
    return image


def convert_to_rgb_array(image: QImage) -> Array:
    """Return an (H, W, 3) uint8 copy of the RGB888 `image`, without its scanline padding."""
    scanlines = np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), -1)
    return scanlines[:, : 3 * image.width()].reshape(image.height(), -1, 3).copy()


def _save_png(image: QImage, path: Path) -> None:
    with write_file_atomically(path) as temporary_path:
        if not image.save(str(temporary_path), "PNG"):  # type: ignore[call-overload]
            raise StudioError(f"Cannot write the PNG image {path}.")


class ExportCommands:
    """Each command prompts for an output path, then writes the file in a background job."""

    def __init__(
        self,
        parent: QWidget,
        jobs: JobScheduler,
        error_reporter: ErrorReporter,
        scan_store: ScanStore,
        model_store: ModelStore,
        get_workspace: Callable[[], Workspace],
    ) -> None:
        self.parent = parent
        self.jobs = jobs
        self.error_reporter = error_reporter
        self.scan_store = scan_store
        self.model_store = model_store
        self._get_workspace = get_workspace

    def export_mesh(self) -> None:
        if export := self._require_mesh_export():
            default_suffix = ".glb" if export.face and export.face.head else ".ply"
            path = self._choose_output_path("mesh", export.file_stem, (default_suffix, *WRITERS))
            self._submit_export(path, export.write_file)

    def export_position_map(self) -> None:
        self._export_face("position map", ".npy", exports.export_position_map)

    def export_latent_code(self) -> None:
        self._export_face(
            "latent code", ".json", partial(exports.export_latent_code, self.model_store.model)
        )

    def export_expressions(self) -> None:
        translator = self.model_store.translators.get("expression")
        self._export_face(
            "expressions",
            ".glb",
            partial(exports.export_expressions, translator.model if translator else None),
        )

    def export_image(self) -> None:
        if not self._require_mesh_view():
            return
        text, is_accepted = QInputDialog.getItem(
            self.parent, "Export picture", "Width x height, in pixels", IMAGE_SIZES
        )
        if not is_accepted:
            return
        sides = [int(side) for side in text.lower().replace("x", " ").split() if side.isdecimal()]
        is_in_range = all(MIN_IMAGE_SIDE_PIXELS <= side <= MAX_IMAGE_SIDE_PIXELS for side in sides)
        if len(sides) != 2 or not is_in_range:
            self.error_reporter.report_error(
                f"Invalid image size {text!r}: expected a size such as {IMAGE_SIZES[0]}, "
                f"with sides from {MIN_IMAGE_SIDE_PIXELS} to {MAX_IMAGE_SIDE_PIXELS} pixels."
            )
        elif path := self._choose_output_path("picture", "picture", (".png",)):
            width, height = sides
            image = render_workspace_image(self._get_workspace(), width, height)
            self._submit_export(path, partial(_save_png, image))

    def export_video(self) -> None:
        if self._require_mesh_view() and (
            path := self._choose_output_path("video", "video", tuple(DEFAULT_VIDEO_SIZES))
        ):
            workspace = self._get_workspace()
            animation = workspace.create_animation()
            size = DEFAULT_VIDEO_SIZES[path.suffix.lower()]
            defaults = VideoSettings(size, animation.duration_seconds, FRAMES_PER_SECOND)
            dialog = VideoDialog(self.parent, defaults)
            dialog.accepted.connect(
                lambda: self._record_video(workspace, animation, path, dialog.get_settings())
            )
            dialog.finished.connect(dialog.deleteLater)
            dialog.open()

    def _record_video(
        self, workspace: Workspace, animation: Animation, path: Path, settings: VideoSettings
    ) -> None:
        """Render one frame per event loop iteration, while a worker thread encodes them."""
        width, height = settings.size
        frame_queue = queue.Queue[Array]()
        frame_count = round(settings.duration_seconds * settings.frames_per_second)
        rendered_count = 0
        dialog = QProgressDialog(
            "Recording…", "Cancel", 0, frame_count + 1, self.parent, minimumDuration=0
        )
        dialog.setModal(True)
        timer = QTimer(dialog)
        is_stopped = False

        def dequeue_frames() -> Iterator[Array]:
            remaining_count = frame_count
            while remaining_count:
                if is_stopped or self.jobs.is_closing:
                    raise StudioError(f"The export of {path} was cancelled.")
                try:
                    yield frame_queue.get(timeout=0.1)
                except queue.Empty:
                    continue
                remaining_count -= 1

        def render_next_frame() -> None:
            nonlocal rendered_count
            if rendered_count < frame_count and frame_queue.qsize() < MAX_QUEUED_FRAMES:
                animation.show_frame(rendered_count / frame_count)
                frame_queue.put(
                    convert_to_rgb_array(render_workspace_image(workspace, width, height))
                )
                rendered_count += 1
                dialog.setValue(rendered_count)

        def stop_recording() -> None:
            nonlocal is_stopped
            is_stopped = True
            timer.stop()

        def finish_recording() -> None:
            stop_recording()
            animation.show_frame(1)
            dialog.hide()
            dialog.deleteLater()

        def handle_error(message: str) -> None:
            if not is_stopped:
                self.error_reporter.report_error(message)
            finish_recording()

        timer.timeout.connect(render_next_frame)
        dialog.canceled.connect(stop_recording)
        timer.start(1)
        self.jobs.submit_function(
            "evaluation",
            partial(write_video, path, dequeue_frames(), width, height, settings.frames_per_second),
            lambda _: finish_recording(),
            handle_error,
        )

    def _require_mesh_view(self) -> bool:
        """Return True if the workspace has a visible 3D view; otherwise report an error."""
        if (view := self._get_workspace().mesh_view) is None or not view.isVisible():
            self.error_reporter.report_error("This workspace has no visible 3D view to export.")
            return False
        return True

    def _require_mesh_export(self) -> MeshExport | None:
        if (export := self._get_workspace().get_mesh_export()) is None:
            self.error_reporter.report_error("This workspace has no mesh to export.")
        return export

    def _export_face(
        self, description: str, suffix: str, write_file: Callable[[ExportableFace, Path], None]
    ) -> None:
        if (export := self._require_mesh_export()) and export.face:
            path = self._choose_output_path(description, export.file_stem, (suffix,))
            self._submit_export(path, partial(write_file, export.face))
        elif export:
            self.error_reporter.report_error(
                f"Exporting the {description} requires a registered face, as in Inspect; "
                f"{export.file_stem!r} is not one."
            )

    def _choose_output_path(
        self, description: str, file_stem: str, suffixes: tuple[str, ...]
    ) -> Path | None:
        """Return the path from a save dialog; None if it is cancelled or has an invalid suffix."""
        unique_suffixes = dict.fromkeys(suffixes)
        patterns = " ".join("*" + suffix for suffix in unique_suffixes)
        name_filter = f"{description.capitalize()} ({patterns})"
        filename, _ = QFileDialog.getSaveFileName(
            self.parent, f"Export {description}", file_stem + suffixes[0], name_filter
        )
        if not filename:
            return None
        path = Path(filename)
        if path.suffix.lower() not in suffixes:
            self.error_reporter.report_error(
                f"The filename {path.name!r} must end in one of {', '.join(unique_suffixes)}."
            )
            return None
        return path

    def _submit_export(self, path: Path | None, write_file: Callable[[Path], object]) -> None:
        if path:
            submit_file_export(self.jobs, self.scan_store, path, write_file)
