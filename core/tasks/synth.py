"""`synth`: write a dataset of people from the built-in population.

Scanning, registration and the mesh hierarchy import their geometry libraries on first use, so that
a GPU node without those libraries can write a dataset.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from core.datasets.dataset import CANDID_LABEL, Dataset, Entry, store_shape
from core.datasets.split import compute_digest, extend_split, parse_split
from core.errors import NoFaceError, StudioError
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Mesh, Points
from core.parallel import pool
from core.progress import Progress, ProgressGenerator
from core.storage.atomic import create_directory_atomically
from core.synthetic.population import EXPRESSIONS, SyntheticPerson, get_built_in_population
from core.synthetic.relief import Relief, sample_relief
from core.synthetic.subject_names import format_subject_name
from core.template.template import get_built_in_template

LABELS = (*EXPRESSIONS, CANDID_LABEL)


@dataclass(frozen=True)
class _Sampling:
    seed: int
    closed_eye_fraction: float


def synthesize_dataset(
    output_directory: Path,
    subjects: int,
    labels: Sequence[str] = tuple(EXPRESSIONS),
    seed: int = 0,
    low_quality: bool = False,
    *,
    closed_eye_fraction: float = 0.0,
    include_hierarchy: bool = True,
    split: str | None = None,
) -> ProgressGenerator[Dataset]:
    """Write one face per subject and label. `seed` and the subject's index decide the person.

    With `low_quality`, each face is also scanned by a simulated depth camera and registered.
    With a `closed_eye_fraction`, that share of the subjects have closed eyes under every label,
    and the others under none. Without `include_hierarchy`, CoMA cannot train on the dataset.
    `split` is the text that `parse_split` reads.
    """
    if unknown_labels := [label for label in labels if label not in LABELS]:
        raise StudioError(
            f"There is no label {unknown_labels[0]!r}; use any of {', '.join(LABELS)}."
        )
    fractions = parse_split(split)
    labels = list(dict.fromkeys(labels))
    template = get_built_in_template()
    sampling = _Sampling(seed, closed_eye_fraction)
    entries = []
    attributes = {}
    with create_directory_atomically(output_directory) as directory:
        for subject_index in range(subjects):
            yield Progress("Making faces", 0 if low_quality else subject_index / subjects)
            subject = format_subject_name(seed, subject_index)
            person = _sample_person(seed, subject_index)
            attributes[subject] = {
                name: round(value, 3) for name, value in person.attributes.items()
            }
            for label in labels:
                head, relief, _ = _sample_head(sampling, subject_index, label, person)
                shape = relief.displace_points(template.subdivision @ head)
                entries.append(Entry(subject, label, key=f"{subject}_{label}", status="ok"))
                aligned = fit_procrustes(shape, template.vertices, template.areas)(shape)
                store_shape(directory, entries[-1].key, aligned, np.ones(len(shape), bool))
        if low_quality:
            jobs = [(index // len(labels), entry) for index, entry in enumerate(entries)]
            entries += yield from _add_low_quality_faces(directory, sampling, jobs)
        if include_hierarchy:
            from core.template.hierarchy import add_mesh_hierarchy

            template = add_mesh_hierarchy(template)
        template.save(directory / "template.npz")
        digest = compute_digest(repr((labels, low_quality, sampling)))
        dataset_id = f"synth-{seed}-{subjects}-{digest}"
        split_names = extend_split({}, attributes, fractions=fractions)
        dataset = Dataset(
            directory, dataset_id, entries, split_names, None, attributes, split_fractions=fractions
        )
        dataset.save_manifest()
    return replace(dataset, directory=output_directory)


def _add_low_quality_faces(
    directory: Path, sampling: _Sampling, jobs: list[tuple[int, Entry]]
) -> ProgressGenerator[list[Entry]]:
    """Each of `jobs` is a subject's index and one of its high-quality entries."""
    entries: dict[int, Entry] = {}
    scan_and_register = partial(_scan_and_register, directory, sampling)
    with closing(pool.map_unordered(scan_and_register, jobs)) as results:
        for completed in results:
            entries |= completed
            yield Progress("Scanning and registering", len(entries) / len(jobs))
    return [entries[index] for index in sorted(entries)]


def _sample_person(seed: int, subject_index: int) -> SyntheticPerson:
    return get_built_in_population().sample_person(np.random.default_rng([seed, subject_index]))


def _sample_head(
    sampling: _Sampling, subject_index: int, label: str, person: SyntheticPerson
) -> tuple[Points, Relief, np.random.Generator]:
    """Return the coarse head, its relief, and the generator in the state that sampling left."""
    population = get_built_in_population()
    subject_rng = np.random.default_rng([sampling.seed, subject_index, 0, 1])
    relief = sample_relief(subject_rng)
    rng = np.random.default_rng([sampling.seed, subject_index, 1 + LABELS.index(label)])
    if label != CANDID_LABEL:
        strengths = population.sample_expression(person, label, rng)
    elif sampling.closed_eye_fraction:
        strengths = population.sample_random_expression(rng, closed_eye_fraction=0)
    else:
        strengths = population.sample_random_expression(rng)
    if subject_rng.random() < sampling.closed_eye_fraction:
        strengths = population.close_eyes(strengths)
    return population.create_head(person, strengths), relief, rng


def _scan_and_register(directory: Path, sampling: _Sampling, job: tuple[int, Entry]) -> Entry:
    from core.synthetic.scan_simulator import (
        ScanConditions,
        sample_low_quality,
        simulate_scan,
        subdivide_head,
    )

    subject_index, source_entry = job
    person = _sample_person(sampling.seed, subject_index)
    head, relief, rng = _sample_head(sampling, subject_index, source_entry.label, person)
    surface = subdivide_head(head)
    surface = replace(surface, vertices=relief.displace_points(surface.vertices))
    conditions = replace(ScanConditions.sample_random(rng), beard_mm=0, glasses=False)
    scan = simulate_scan(surface, sample_low_quality(rng), conditions, rng)
    entry = replace(source_entry, key=f"{source_entry.key}_lo", quality="lo")
    return store_registered_scan(directory, entry, scan)


def store_registered_scan(directory: Path, entry: Entry, scan: Mesh) -> Entry:
    """Register a simulated `scan` in mm, store its shape, and return `entry` with its status."""
    from core.registration.register import RegistrationOptions, register

    try:
        registration = register(scan, RegistrationOptions(unit="mm"))
    except NoFaceError:
        return replace(entry, status="failed", reason="no face was found in the simulated scan")
    store_shape(directory, entry.key, registration.vertices, registration.scanned)
    return replace(entry, status=registration.status, reason=registration.reason)
