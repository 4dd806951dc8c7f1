"""The right side of Present: the faces and the controls of each scene."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QFileDialog, QFrame, QSizePolicy, QVBoxLayout, QWidget

from app.views.controls import (
    create_bound_slider,
    create_button,
    create_button_group,
    create_column,
    create_grid,
    create_label,
    create_pixmap,
    create_row,
    escape_mnemonics,
)
from app.workspaces.present.face_picker import FacePicker
from app.workspaces.present.state import PresentState
from core.io.video_capture import VIDEO_SUFFIXES

SCENE_LABELS = {"blend": "Blend", "expression": "Feelings", "mirror": "Mirror", "clean": "Clean up"}
EXPRESSION_LABELS = {
    "happiness": "Happy",
    "surprise": "Surprised",
    "sadness": "Sad",
    "anger": "Angry",
    "disgust": "Disgusted",
    "fear": "Afraid",
}
MAX_EXPRESSION_COUNT = 5
ENDPOINT_HEIGHT = 84
DROP_HINT = "Or drop a photograph or a scan here"


class PresentPanel(QWidget):
    def __init__(
        self,
        state: PresentState,
        reset_presentation: Callable[[], object],
        leave_presentation: Callable[[], object],
    ) -> None:
        super().__init__()
        self.state = state
        self.face_picker = FacePicker()
        self.sliders = {
            "blend": create_bound_slider("From one person to the other", state.blend_weight, 0, 1),
            "expression": create_bound_slider("How strongly", state.strength, 0, 1),
            "clean": create_bound_slider(
                "From the cheap scan to the clean face", state.wipe_position, 0, 1
            ),
        }
        self.preview_label = create_label(style="aside", centered=True)
        self.preview_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.hint_label = create_label(DROP_HINT, "aside", centered=True)
        self._endpoint_labels = [create_label(), create_label()]
        self._expression_frame = QFrame()
        self._expression_frame.setLayout(QVBoxLayout())
        self._listed_labels: list[str] = []
        source_buttons = create_column(
            None,
            create_button("Camera", state.mirror.start_camera),
            create_button("Video…", self._choose_video),
            None,
        )
        self._scene_controls = {
            "blend": create_row(
                self._endpoint_labels[0], (self.sliders["blend"], 1), self._endpoint_labels[1]
            ),
            "expression": create_column(
                None, self._expression_frame, self.sliders["expression"], None
            ),
            "mirror": create_row((self.preview_label, 3), (source_buttons, 1)),
            "clean": self.sliders["clean"],
        }
        controls = create_column(*self._scene_controls.values())
        controls.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(
            create_column(
                create_button_group(state.scene, SCENE_LABELS),
                (self.face_picker, 4),
                create_grid(
                    create_button("Take a picture", state.take_picture),
                    create_button("Invent a new face", state.face_store.invent_person),
                ),
                self.hint_label,
                (controls, 3),
                create_grid(
                    create_button("Start again", reset_presentation, "primary"),
                    create_button("Leave", leave_presentation, tooltip="Esc"),
                ),
                margin=16,
                spacing=9,
                style="present",
            )
        )
        self.face_picker.entry_clicked.connect(state.select_entry)
        state.scene_changed.connect(self._update_widgets)
        state.mirror.changed.connect(self._update_preview)
        self._update_widgets()

    def _choose_video(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in VIDEO_SUFFIXES)
        filename, _ = QFileDialog.getOpenFileName(self, "Play a video", "", f"Videos ({patterns})")
        if filename:
            self.state.play_video(Path(filename))

    def _update_widgets(self) -> None:
        state = self.state
        for scene, controls in self._scene_controls.items():
            controls.setVisible(scene == state.scene.value)
        self.hint_label.setText(state.get_loading_message() or DROP_HINT)
        self.face_picker.show_entries(
            state.face_store.entries, next(iter(state.selected_entries), None)
        )
        for label, entry in zip(self._endpoint_labels, state.selected_entries, strict=False):
            label.clear()
            if entry.portrait:
                pixmap = create_pixmap(entry.portrait.image)
                label.setPixmap(
                    pixmap.scaledToHeight(
                        ENDPOINT_HEIGHT, Qt.TransformationMode.SmoothTransformation
                    )
                )
        if state.labels != self._listed_labels:
            self._rebuild_expression_buttons()

    def _update_preview(self) -> None:
        mirror = self.state.mirror
        if (rgb := mirror.preview_image) is None:
            status = "Starting…" if mirror.is_running else "Choose the camera or a video"
            self.preview_label.setText(mirror.error_message or status)
            return
        height, width, _ = rgb.shape
        image = QImage(rgb.data, width, height, 3 * width, QImage.Format.Format_RGB888)
        image = image.scaled(self.preview_label.size(), Qt.AspectRatioMode.KeepAspectRatio)
        if mirror.uses_camera:
            image = image.flipped(Qt.Orientation.Horizontal)
        self.preview_label.setPixmap(QPixmap.fromImage(image))

    def _rebuild_expression_buttons(self) -> None:
        self._listed_labels = self.state.labels
        for child in self._expression_frame.findChildren(
            QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly
        ):
            child.deleteLater()
        button_texts = {"": "As it is"} | {
            label: escape_mnemonics(EXPRESSION_LABELS.get(label, label.capitalize()))
            for label in self._listed_labels[:MAX_EXPRESSION_COUNT]
        }
        layout = self._expression_frame.layout()
        assert layout
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_button_group(self.state.label, button_texts, column_count=3))
