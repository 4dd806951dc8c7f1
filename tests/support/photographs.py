"""Photographs for tests: matplotlib's sample, and renders of simulated people."""

from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data

from core.io.photographs import read_photograph
from core.synthetic.population import EXPRESSIONS, get_built_in_population
from core.template.template import get_built_in_template
from resources.recipes.portraits import PortraitRenderer, create_camera, create_textured_head

SAMPLE_PATH = Path(get_sample_data("grace_hopper.jpg", asfileobj=False))
IMAGE_SIZE = 320


@cache
def _create_subject(seed, label):
    population = get_built_in_population()
    rng = np.random.default_rng(seed)
    person = population.sample_person(rng)
    neutral, posed = (
        population.create_head(person, population.get_action_strengths(EXPRESSIONS[name]))
        for name in ("neutral", label)
    )
    renderer = PortraitRenderer(create_textured_head(neutral, posed, rng), rng)
    return renderer, get_built_in_template().subdivision @ posed


def simulate_photograph(seed, label="neutral", **camera_options):
    """Return an image and its true (V, 3) face. Seeds below 1,000 calibrated the point model."""
    renderer, vertices = _create_subject(seed, label)
    return renderer.render_image(create_camera(IMAGE_SIZE, **camera_options), IMAGE_SIZE), vertices


def create_group_photograph():
    """Return the sample at the left of a wide image, and a small simulated face at the right."""
    image = np.full((600, 1600, 3), 90, np.uint8)
    image[:, :512] = read_photograph(SAMPLE_PATH)
    image[200:307, 1300:1407] = simulate_photograph(1001)[0][::3, ::3]
    return image
