"""Redraw the README's animation: `python -m resources.recipes.readme_animation`."""

from contextlib import closing
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from core.inference.heads.head_texture import compute_smoothstep
from core.inference.heads.skin import generate_face_image
from core.inference.heads.whole_head import create_whole_head
from core.mesh.mesh import Array
from core.models.bundle import load_for
from core.synthetic.population import get_built_in_population
from core.tasks.translate import Expressions
from core.template.template import get_built_in_template
from resources.recipes.contact_sheets import sample_neutral_face
from resources.recipes.head_renderer import HeadRenderer

ANIMATION_PATH = Path(__file__).parents[2] / "docs" / "images" / "head.webp"
SIZE = (400, 440)
FRAME_RATE = 20
QUALITY = 86
CENTER_MM = np.array([0, 6, -35])
DISTANCE_MM = 940
MAX_YAW_DEGREES = 24
KEYFRAMES: list[tuple[float, int, dict[str, float]]] = [
    (0.0, 21, {"happiness": 1.3}),
    (0.6, 21, {"happiness": 1.3}),
    (1.2, 21, {}),
    (1.8, 21, {"surprise": 1.0}),
    (2.1, 21, {"surprise": 1.0}),
    (3.1, 12, {}),
    (3.7, 12, {"happiness": 1.5}),
    (4.2, 12, {"happiness": 1.5}),
    (5.2, 2, {"happiness": 0.3}),
    (5.7, 2, {"anger": 1.0}),
    (6.0, 2, {"anger": 1.0}),
    (7.2, 21, {"happiness": 1.3}),
]
"""Seconds, the seed of a built-in person, and label strengths. The last equals the first."""
BLINK_TIMES_SECONDS = np.array([1.1, 3.2, 5.15])
BLINK_HALF_WIDTH_SECONDS = 0.08


def create_keyframe(seed: int, strengths: dict[str, float]) -> tuple[Array, Array]:
    """Return the (V, 3) face and the face image."""
    expressions = Expressions(load_for("expression"), sample_neutral_face(seed))
    return expressions.mix(strengths), generate_face_image(get_built_in_template(), seed)


def main() -> None:
    template = get_built_in_template()
    population = get_built_in_population()
    blink_strengths = population.get_action_strengths({"eyeBlink": 1.0})
    blink = template.subdivision @ np.tensordot(blink_strengths, population.actions, 1)
    lids = template.landmarks[[43, 47]]
    keyframes = [(seconds, *create_keyframe(seed, labels)) for seconds, seed, labels in KEYFRAMES]
    frames = []
    with closing(HeadRenderer(SIZE)) as renderer:
        for (start, start_face, start_image), (end, end_face, end_image) in pairwise(keyframes):
            times = np.arange(round(start * FRAME_RATE), round(end * FRAME_RATE)) / FRAME_RATE
            for seconds, weight in zip(times, compute_smoothstep(times, start, end), strict=True):
                blink_phases = (seconds - BLINK_TIMES_SECONDS) / BLINK_HALF_WIDTH_SECONDS
                face = start_face + weight * (end_face - start_face)
                closing_strength = np.diff(face[lids, 1]) / -np.diff(blink[lids, 1])
                face += np.exp(-(blink_phases**2)).max() * closing_strength * blink
                image = cv2.addWeighted(start_image, 1 - weight, end_image, weight, 0)
                renderer.set_rig(create_whole_head(template, face, image))
                yaw = MAX_YAW_DEGREES * np.sin(2 * np.pi * seconds / KEYFRAMES[-1][0] + 0.5)
                frames.append(renderer.render_head(face, yaw, CENTER_MM, DISTANCE_MM))
    frames[0].save(
        ANIMATION_PATH,
        append_images=frames[1:],
        duration=1000 // FRAME_RATE,
        loop=0,
        quality=QUALITY,
        method=5,
    )


if __name__ == "__main__":
    main()
