"""A 2D embedding of a dataset's latent codes, with named latent directions."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import batched

import numpy as np

from core.datasets.aligned_faces import subsample_indices
from core.datasets.dataset import Dataset
from core.inference.latent_directions import compute_attribute_directions, compute_shape_directions
from core.mesh.mesh import Array, Points
from core.models.encoded_face import EncodedFace
from core.models.model import LatentModel
from core.progress import Progress, ProgressGenerator
from core.synthetic.population import get_built_in_population

MAX_DATASET_FACES = 600
SYNTHETIC_FACE_COUNT = 240
BATCH_SIZE = 8
SEED = 77
ATTRIBUTE_DISPLAY_NAMES = {"age_years": "Age", "female": "Femininity", "weight": "Weight"}


@dataclass(frozen=True, eq=False)
class LatentEmbedding:
    source: str
    names: list[str]
    positions: Array
    """(N, 2) in [0, 1], along the first two principal components."""
    directions: dict[str, Array]
    """Latent steps of about one standard deviation, by display name."""
    load_face: Callable[[int], EncodedFace]


@dataclass(frozen=True, eq=False)
class _FaceCollection:
    source: str
    names: list[str]
    attributes: list[dict[str, float]]
    load_vertices: Callable[[int], Points]


def compute_latent_embedding(
    model: LatentModel, dataset: Dataset | None
) -> ProgressGenerator[LatentEmbedding]:
    """Embed `dataset` if it has the model's topology, and otherwise the built-in population."""
    if dataset and dataset.template.has_same_topology(model.template):
        faces = _collect_dataset_faces(dataset)
    elif model.template.guide is None:
        faces = _collect_synthetic_faces(model)
    else:
        faces = _FaceCollection("", [], [], lambda _: model.mean)
    face_count = len(faces.names)
    codes = np.zeros((face_count, len(model.code_distribution.mean)))
    for indices in batched(range(face_count), BATCH_SIZE, strict=False):
        yield Progress("Mapping the faces", indices[0] / face_count)
        shapes = [
            model.compute_alignment(shape)(shape) for shape in map(faces.load_vertices, indices)
        ]
        codes[list(indices)] = model.encode_batch(np.stack(shapes))
    attribute_names = dict.fromkeys(name for record in faces.attributes for name in record)
    columns = {
        name: np.array([record.get(name, np.nan) for record in faces.attributes])
        for name in attribute_names
    }
    directions = {
        ATTRIBUTE_DISPLAY_NAMES.get(name, name.replace("_", " ").capitalize()): step
        for name, step in compute_attribute_directions(codes, columns).items()
    }
    directions |= compute_shape_directions(model)
    return LatentEmbedding(
        source=faces.source,
        names=faces.names,
        positions=_compute_positions(model, codes),
        directions=directions,
        load_face=lambda index: model.encode_face(faces.load_vertices(index)),
    )


def _collect_dataset_faces(dataset: Dataset) -> _FaceCollection:
    usable = [entry for entry in dataset.entries if entry.is_usable]
    usable = [entry for entry in usable if entry.quality == "hi"] or usable
    entries = [usable[index] for index in subsample_indices(len(usable), MAX_DATASET_FACES)]
    return _FaceCollection(
        source=dataset.directory.resolve().name,
        names=[f"{entry.subject}, {entry.label}" for entry in entries],
        attributes=[dataset.attributes.get(entry.subject, {}) for entry in entries],
        load_vertices=lambda index: dataset.load_shape(entries[index])[0],
    )


def _collect_synthetic_faces(model: LatentModel) -> _FaceCollection:
    population = get_built_in_population()
    rng = np.random.default_rng(SEED)
    people = [population.sample_person(rng, 0.8) for _ in range(SYNTHETIC_FACE_COUNT)]
    neutral = population.get_action_strengths({})
    subdivision = model.template.subdivision
    return _FaceCollection(
        source="Synthetic people",
        names=[f"Person {index + 1}" for index in range(len(people))],
        attributes=[
            {name: person.attributes[name] for name in ATTRIBUTE_DISPLAY_NAMES} for person in people
        ],
        load_vertices=lambda index: subdivision @ population.create_head(people[index], neutral),
    )


def _compute_positions(model: LatentModel, codes: Array) -> Array:
    """Return (N, 2) PCA scores in [0, 1], weighting latent dimensions by vertex displacement."""
    if len(codes) < 3 or codes.shape[1] < 2:
        return np.full((len(codes), 2), 0.5)
    jacobian = model.compute_finite_differences(
        model.code_distribution.mean, np.diag(codes.std(axis=0))
    )
    z_scores = (codes - codes.mean(axis=0)) / codes.std(axis=0).clip(1e-9)
    weighted_codes = z_scores * np.linalg.norm(jacobian, axis=(1, 2))
    positions = np.linalg.svd(weighted_codes, full_matrices=False)[0][:, :2]
    return (positions - positions.min(axis=0)) / np.ptp(positions, axis=0).clip(1e-9)
