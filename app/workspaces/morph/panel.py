"""The controls of the Morph workspace."""

from functools import partial

from PySide6.QtWidgets import QPushButton, QVBoxLayout, QWidget

from app.views.controls import (
    create_advanced_section,
    create_button,
    create_button_group,
    create_check_box,
    create_grid,
    create_label,
    create_labeled_slider,
    create_row,
    create_side_panel,
)
from app.views.slider_group import SliderGroup
from app.workspaces.face_display import create_head_controls
from app.workspaces.morph.state import MorphState

LATENT_DIRECTION_COUNT = 8
MAX_OFFSET_STD = 2.5
MAX_STD_SCALE = 1.6


class MorphPanel(QWidget):
    def __init__(self, state: MorphState) -> None:
        super().__init__()
        self.state = state
        self.attribute_sliders = SliderGroup(
            state.direction_offsets, -MAX_OFFSET_STD, MAX_OFFSET_STD
        )
        latent_sliders = SliderGroup(state.direction_offsets, -MAX_OFFSET_STD, MAX_OFFSET_STD)
        latent_sliders.set_labels(
            {f"latent {index}": f"Direction {index + 1}" for index in range(LATENT_DIRECTION_COUNT)}
        )
        self._keyframe_count_label = create_label(style="quiet")
        self._play_button = QPushButton("Play")
        self._play_button.setObjectName("choice")
        self._play_button.setCheckable(True)
        self._play_button.toggled.connect(state.is_playing.set_value)
        self.separate_expression_box = create_check_box(
            "Blend the expression apart", state.separates_expression
        )
        panel = create_side_panel(
            create_label("Faces", "heading"),
            create_row(
                (create_button_group(state.mode, {"two": "Two", "four": "Four"}), 1),
                create_button(
                    "New faces", state.resample_random_sources, tooltip="Draw new random faces"
                ),
            ),
            self.separate_expression_box,
            create_labeled_slider("How unusual", state.std_scale, 0, MAX_STD_SCALE),
            create_label("Change", "heading"),
            self.attribute_sliders,
            create_button("Reset sliders", partial(state.direction_offsets.set_value, {})),
            create_label("Loop", "heading"),
            create_grid(
                create_button("Add keyframe", state.add_keyframe, tooltip="The face as it is now"),
                self._play_button,
            ),
            create_row(
                (self._keyframe_count_label, 1),
                create_button("Clear", state.clear_keyframes, "plain"),
            ),
            create_label("Show", "heading"),
            create_head_controls(state.head_options),
            create_advanced_section(
                create_check_box("Colours of the scans", state.show_colors),
                create_label("The main ways in which faces differ:", "quiet"),
                latent_sliders,
            ),
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(panel)
        state.embedding_changed.connect(self._update_controls)
        state.keyframes_changed.connect(self._update_controls)
        state.is_playing.changed.connect(self._update_controls)
        state.mode.changed.connect(self._update_controls)
        self._update_controls()

    def _update_controls(self) -> None:
        state = self.state
        keyframe_count = len(state.keyframes)
        can_play = keyframe_count > 1
        self.attribute_sliders.set_labels(
            {name: name for name in state.embedding.directions} if state.embedding else {}
        )
        self._keyframe_count_label.setText(
            f"{keyframe_count} keyframes" if can_play else "A loop needs two keyframes"
        )
        self.separate_expression_box.setEnabled(state.mode.value == "two")
        self._play_button.setEnabled(can_play)
        self._play_button.setChecked(state.is_playing.value)
