"""How well the identity descriptor separates subjects, and its false match rate."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.shared_tools import add_shared_option, run_shared_tool
from core.datasets.dataset import Entry
from core.datasets.same_person import ScanDescriptors, calibrate_threshold, group_subjects
from core.errors import NoFaceError
from core.io.meshes import read_mesh
from core.mesh.mesh import Array, Mesh
from core.registration.custom_template import create_template
from core.registration.register import RegistrationOptions, register
from core.synthetic.population import get_built_in_population
from core.synthetic.scan_simulator import HIGH_QUALITY, LOW_QUALITY, ScanConditions, scan_head
from core.template.identity import (
    SAME_PERSON_THRESHOLD,
    compute_identity_descriptor,
    compute_similarity,
)
from core.template.template import Template, get_built_in_template

SESSIONS = [("neutral", "hi"), ("happiness", "hi"), ("surprise", "hi"), ("neutral", "lo")]
COHORT_SIZE = 2000
ICT_FACE_VERTEX_COUNT = 9409

type Scans = Iterator[tuple[Entry, Mesh]]


def simulate_ict_scans(args: Namespace) -> Scans:
    with TemporaryDirectory() as directory:
        for label, quality in SESSIONS:
            options = ("--subjects", args.subjects, "--seed", args.seed, "--labels", label)
            run_shared_tool(args.shared, "make_scans", directory, *options, "--qualities", quality)
        for path in sorted(Path(directory, "scans").iterdir()):
            yield Entry(*path.stem.split("_"), key=path.stem), read_mesh(path)


def simulate_population_scans(args: Namespace) -> Scans:
    """Every second person is under 12."""
    population = get_built_in_population()
    for index in range(args.subjects):
        rng = np.random.default_rng([args.seed, index])
        person = population.sample_person(rng)
        while index % 2 and person.attributes["age_years"] >= 12:
            person = population.sample_person(rng)
        for label, quality in SESSIONS:
            head = population.create_head(person, population.sample_expression(person, label, rng))
            scan = scan_head(
                head,
                HIGH_QUALITY if quality == "hi" else LOW_QUALITY,
                ScanConditions.sample_random(rng),
                rng,
            )
            yield Entry(str(index), label, quality, key=""), scan


def print_pair_rows(name: str, scans: Scans) -> None:
    entries = []
    descriptors = []
    for entry, mesh in scans:
        with suppress(NoFaceError):
            result = register(mesh, RegistrationOptions(unit="mm"))
            descriptors.append(
                compute_identity_descriptor(result.vertices, result.scanned, result.template)
            )
            entries.append(entry)
    first, second = np.triu_indices(len(entries), 1)
    similarities = compute_similarity(np.array(descriptors), np.array(descriptors))[first, second]
    subjects = np.array([entry.subject for entry in entries])
    is_low = np.array([entry.quality == "lo" for entry in entries])
    is_same = subjects[first] == subjects[second]
    has_low = is_low[first] | is_low[second]
    for kind, mask in {
        "One person, both `hi`": is_same & ~has_low,
        "One person, `lo` and `hi`": is_same & has_low,
        "Two people": ~is_same,
    }.items():
        values = similarities[mask]
        quantile_cells = " | ".join(f"{value:.2f}" for value in np.quantile(values, [0, 0.5, 1]))
        match_count = (values >= SAME_PERSON_THRESHOLD).sum()
        print(
            f"| {name} | {kind} | {len(values):,} | {quantile_cells} | {match_count} |", flush=True
        )


def print_cohort_row(name: str, shapes: Iterator[Array], template: Template) -> None:
    """`shapes` are of different people, so every group is a false match."""
    scanned = np.ones(len(template.vertices), bool)
    descriptors = np.array(
        [compute_identity_descriptor(shape, scanned, template) for shape in shapes]
    )
    scans = ScanDescriptors([Entry(str(n), key="") for n in range(len(descriptors))], descriptors)
    similarities = compute_similarity(descriptors, descriptors)[np.triu_indices(COHORT_SIZE, 1)]
    group_sizes = list(map(len, group_subjects(scans)))
    print(
        f"| {name} | {(similarities >= SAME_PERSON_THRESHOLD).sum()} | "
        f"{calibrate_threshold(scans):.2f} | {sum(group_sizes)} | {max(group_sizes, default=1)} |",
        flush=True,
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_shared_option(parser)
    parser.add_argument("--subjects", type=int, default=20, help="four scans each")
    parser.add_argument("--seed", type=int, default=707)
    args = parser.parse_args()
    print_pair_rows("ICT-FaceKit", simulate_ict_scans(args))
    print_pair_rows("Built-in", simulate_population_scans(args))

    rng = np.random.default_rng(args.seed)
    population = get_built_in_population()
    template = get_built_in_template()
    heads = (
        population.create_head(
            population.sample_person(rng), population.sample_random_expression(rng)
        )
        for _ in range(COHORT_SIZE)
    )
    print_cohort_row("Built-in", (template.subdivision @ head for head in heads), template)

    model = np.load(args.shared / "data/ict-facekit/model.npz")
    mean = model["mean"][:ICT_FACE_VERTEX_COUNT].astype(float)
    modes = model["identity"][:, :ICT_FACE_VERTEX_COUNT].astype(float)
    triangles = model["faces"][(model["faces"] < ICT_FACE_VERTEX_COUNT).all(axis=1)]
    shapes = (
        mean + np.tensordot(rng.normal(size=len(modes)), modes, 1) for _ in range(COHORT_SIZE)
    )
    print_cohort_row("ICT-FaceKit", shapes, create_template(Mesh(mean, triangles.astype(int))))


if __name__ == "__main__":
    main()
