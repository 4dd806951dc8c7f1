"""The dialog that asks for the size, length and frame rate of a video."""

from typing import NamedTuple

from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QDoubleSpinBox,
    QFormLayout,
    QSpinBox,
    QWidget,
)

VIDEO_SIZES = ((640, 480), (1280, 720), (1920, 1080), (3840, 2160), (1080, 1080), (1080, 1920))
MAX_DURATION_SECONDS = 300
MAX_FRAMES_PER_SECOND = 60


class VideoSettings(NamedTuple):
    size: tuple[int, int]
    duration_seconds: float
    frames_per_second: int


class VideoDialog(QDialog):
    def __init__(self, parent: QWidget, defaults: VideoSettings) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export video")
        self.size_box = QComboBox()
        self.size_box.addItems([f"{width} x {height}" for width, height in VIDEO_SIZES])
        self.size_box.setCurrentIndex(VIDEO_SIZES.index(defaults.size))
        self.duration_box = QDoubleSpinBox(
            suffix=" s", decimals=1, minimum=0.2, maximum=MAX_DURATION_SECONDS
        )
        self.duration_box.setValue(defaults.duration_seconds)
        self.frame_rate_box = QSpinBox(
            suffix=" per second", minimum=5, maximum=MAX_FRAMES_PER_SECOND
        )
        self.frame_rate_box.setValue(defaults.frames_per_second)
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        layout = QFormLayout(self)
        layout.addRow("Size", self.size_box)
        layout.addRow("Length", self.duration_box)
        layout.addRow("Frames", self.frame_rate_box)
        layout.addRow(buttons)

    def get_settings(self) -> VideoSettings:
        return VideoSettings(
            VIDEO_SIZES[self.size_box.currentIndex()],
            self.duration_box.value(),
            self.frame_rate_box.value(),
        )
