"""Render each expression label at several strengths, from the front and at 45 degrees.

Run it as `python -m resources.recipes.contact_sheets SOURCE... --out DIRECTORY`.
"""

from argparse import ArgumentParser
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from core.inference.heads.scan_rig import bind_scan
from core.inference.heads.whole_head import create_whole_head
from core.io.meshes import read_mesh
from core.mesh.mesh import Points
from core.models.bundle import load_for
from core.registration.register import RegistrationOptions
from core.synthetic.population import get_built_in_population
from core.tasks.inputs import register_input
from core.tasks.translate import Expressions
from core.template.template import get_built_in_template
from resources.recipes.head_renderer import HeadRenderer

TILE_SIZE = (320, 380)
YAWS_DEGREES = (0, 45)
CENTER_MM = np.array([0, 2, -30])
DISTANCE_MM = 800


def sample_neutral_face(seed: int) -> Points:
    population = get_built_in_population()
    person = population.sample_person(np.random.default_rng(seed))
    cage = population.create_head(person, population.get_action_strengths({}))
    return get_built_in_template().subdivision @ cage


def load_source(renderer: HeadRenderer, source: str) -> Points:
    """Give `renderer` the rig of a seed, a scan or a photograph, and return its (V, 3) face."""
    template = get_built_in_template()
    if source.isdecimal():
        face_vertices = sample_neutral_face(int(source))
        renderer.set_rig(create_whole_head(template, face_vertices, seed=int(source)))
        return face_vertices
    registration = register_input(Path(source), RegistrationOptions())
    if registration.source == "photo":
        rig = create_whole_head(template, registration.vertices, registration.face_image)
    else:
        rig = bind_scan(read_mesh(Path(source)), registration)
    renderer.set_rig(rig, flatness=1)
    return registration.vertices


def render_contact_sheet(
    renderer: HeadRenderer, face_vertices: Points, strengths: list[float]
) -> Image.Image:
    """Return a column per label of the starter model, and a row per yaw and strength."""
    expressions = Expressions(load_for("expression"), face_vertices)
    labels = expressions.model.labels
    views = list(product(YAWS_DEGREES, strengths))
    width, height = TILE_SIZE
    sheet = Image.new("RGB", (width * len(labels), height * len(views)))
    for (column, label), (row, (yaw, strength)) in product(enumerate(labels), enumerate(views)):
        tile = renderer.render_head(expressions.mix({label: strength}), yaw, CENTER_MM, DISTANCE_MM)
        ImageDraw.Draw(tile).text((6, 4), f"{label} {strength:g}")
        sheet.paste(tile, (column * width, row * height))
    return sheet


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="scans, photographs or seeds of built-in people")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--strengths", type=float, nargs="+", default=[0.5, 1])
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    with closing(HeadRenderer(TILE_SIZE)) as renderer:
        for index, source in enumerate(args.sources):
            sheet = render_contact_sheet(renderer, load_source(renderer, source), args.strengths)
            sheet.save(args.out / f"{index + 1}-{Path(source).stem}.png")


if __name__ == "__main__":
    main()
