"""Rebuild population.npz: `python -m resources.recipes.population ICT_CHECKOUT`.

Age, sex and ancestry come from anny. The adult mean, most individual variation, the facial actions
and the teeth come from ICT-FaceKit.
"""

import sys
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Points, Scalars
from core.mesh.normals import compute_vertex_areas, compute_vertex_normals, normalize_vectors
from core.mesh.subdivide import triangulate_quads
from core.storage.atomic import write_file_atomically
from core.synthetic.population import POPULATION_PATH, QUANTIZATION_STEP_MM
from core.template.template import get_built_in_template
from resources.recipes.actions import compute_fold_heights, create_actions
from resources.recipes.head import HeadCage, compute_face_depth
from resources.recipes.ict import extract_teeth, read_ict_model
from resources.recipes.ict_transfer import transfer_ict_model
from resources.recipes.regularization import regularize_mean

SEED = 0
PERSON_COUNT = 4096
MODE_COUNT = 256
DEMOGRAPHIC_MODE_COUNT = 40
FEATURES = ("cheek", "chin", "ear", "eye", "eyebrows", "forehead", "head", "mouth", "neck", "nose")
FEATURE_STD = 0.09
# Smooth random deformation: kernel width in mm, size in mm, and whether along the normal only.
DEFORMATION_FIELDS = [(50, 0.5, False), (20, 0.15, False), (20, 0.45, True), (9, 0.22, True)]
ASYMMETRY = 0.35
ADULT_AGE_YEARS = 18
ICT_STD = 0.8
"""ICT-FaceKit's weights are unit normal in its documentation, but such faces look caricatured."""
MIN_ICT_VARIANCE = 0.2
"""The fraction of ICT-FaceKit's variance in any direction that stays individual."""
AGE_ANCHORS = np.linspace(-1 / 3, 1, 5)
AGE_YEARS = [0, 1, 11, 25, 90]


def sample_phenotypes(rng: np.random.Generator) -> tuple[dict[str, Array], Array]:
    """Return anny's phenotype parameters, and the same people as rows of ATTRIBUTES."""
    age_group = rng.choice(3, PERSON_COUNT, p=[0.04, 0.11, 0.85])
    age = rng.uniform(
        np.array([-0.05, 0.15, 0.55])[age_group], np.array([0.15, 0.55, 0.95])[age_group]
    )
    gender = rng.beta(0.25, 0.25, PERSON_COUNT)
    weight, muscle = rng.beta(2, 2, (2, PERSON_COUNT))
    african, asian, european = rng.dirichlet([0.3, 0.3, 0.4], PERSON_COUNT).T
    phenotypes = {
        "age": age,
        "gender": gender,
        "weight": weight,
        "muscle": muscle,
        "height": rng.normal(0.42, 0.08, PERSON_COUNT).clip(0, 1),
        "african": african,
        "asian": asian,
        "caucasian": european,
    }
    years = np.interp(age, AGE_ANCHORS, AGE_YEARS)
    return phenotypes, np.stack([years, gender, weight, muscle, african, asian, european], axis=1)


def sample_features(labels: list[str], rng: np.random.Generator) -> dict[str, Array]:
    """Return (PERSON_COUNT,) values of anny's face modifiers, nearly equal left and right."""
    symmetric_values: dict[str, Array] = {}
    features = {}
    for label in labels:
        name = label.removeprefix("l-").removeprefix("r-")
        if name.split("-")[0] not in FEATURES or name.startswith(("head-trans", "head-angle")):
            continue
        is_lateral_shift = name == label and name.endswith("trans-out")
        is_global = ("-scale-" in name and name.startswith("head")) or "-trans-" in name
        std = FEATURE_STD * (0.15 if is_lateral_shift else 0.6 if is_global else 1)
        symmetric = symmetric_values.setdefault(name, rng.normal(0, std, PERSON_COUNT))
        features[label] = (symmetric + rng.normal(0, 0.15 * std, PERSON_COUNT)).clip(-1, 1)
    return features


def sample_deformations(head: HeadCage, rng: np.random.Generator) -> Array:
    """Return (PERSON_COUNT, C, 3) nearly symmetric Gaussian random fields in mm.

    They add variation that neither model can express.
    """
    triangles = triangulate_quads(head.quads)
    squared_distances = cdist(head.rest_vertices, head.rest_vertices, "sqeuclidean")
    areas = compute_vertex_areas(head.rest_vertices, triangles)
    # Blurred normals, so that the two lips, and an eyelid and its eye, move together.
    normal_weights = np.exp(-squared_distances / 8**2) * areas
    normals = normalize_vectors(
        normal_weights @ compute_vertex_normals(head.rest_vertices, triangles)
    )
    total = np.zeros((PERSON_COUNT, len(areas), 3), np.float32)
    for width_mm, amplitude_mm, along_normal in DEFORMATION_FIELDS:
        kernel = np.exp(-2 * squared_distances / width_mm**2) * np.sqrt(areas)
        kernel = normalize_vectors(kernel).astype(np.float32)
        channel_count = 1 if along_normal else 3
        noise = rng.standard_normal((len(areas), PERSON_COUNT * channel_count), np.float32)
        field = (kernel @ noise).reshape(len(areas), PERSON_COUNT, -1).swapaxes(0, 1)
        total += amplitude_mm * field * (normals if along_normal else 1)
    mirrored = total[:, head.mirror_indices] * np.array([-1, 1, 1], np.float32)
    return ((total + mirrored) + ASYMMETRY * (total - mirrored)) / np.sqrt(2)


def sample_folds(rest_vertices: Points, rng: np.random.Generator) -> Array:
    """Return (PERSON_COUNT, C, 3) nasolabial folds, eyebrows, eyelids and eye bags in mm."""
    x, y, z = rest_vertices.T
    x = np.abs(x)

    def sample_ridges(center_x: float, width: float, center_y: float, height: float) -> Array:
        centers_y = rng.normal(center_y, 1.5, (PERSON_COUNT, 1))
        return np.exp(-(((x - center_x) / width) ** 4) - ((y - centers_y) / height) ** 2)

    shapes = [
        compute_fold_heights(rest_vertices, rng.normal(0, 2, (PERSON_COUNT, 1))),
        sample_ridges(30, 22, 37, 5),
        sample_ridges(33, 14, 28, 4),
        sample_ridges(31, 14, 9, 4),
    ]
    amplitudes_mm = rng.normal([0.2, 0.4, 0, 0], [0.5, 0.6, 0.6, 0.4], (PERSON_COUNT, 4))
    heights = (z > -15) * np.einsum("ns,snc->nc", amplitudes_mm, shapes)
    return heights[..., None] * np.array([0, 0, 1], np.float32)


def sample_ict_offsets(
    modes: Array, adult_offsets: Array, metric: Scalars, rng: np.random.Generator
) -> Array:
    """Return (PERSON_COUNT, C, 3) draws of `modes`, less the variance of `adult_offsets`.

    ICT-FaceKit's people differ in sex, age and ancestry too, which must not count twice.
    """
    rows = modes.reshape(len(modes), -1)
    gram = (rows * metric) @ rows.T + 0.25 * metric.sum() / 100 * np.eye(len(rows))
    weights = np.linalg.solve(gram, (rows * metric) @ adult_offsets.reshape(-1, rows.shape[1]).T)
    variances, axes = np.linalg.eigh(np.cov(weights))
    factor = (axes * np.sqrt((ICT_STD**2 - variances).clip(MIN_ICT_VARIANCE))).T
    draws = rng.standard_normal((PERSON_COUNT, len(rows))) @ factor
    return np.tensordot(draws.astype(np.float32), modes.astype(np.float32), 1)


def main() -> None:
    rng = np.random.default_rng(SEED)
    head = HeadCage()
    ict = transfer_ict_model(head, read_ict_model(Path(sys.argv[1])))
    phenotypes, attributes = sample_phenotypes(rng)
    features = sample_features(head.model.local_change_labels, rng)

    def compute_shapes(parameter_name: str, columns: dict[str, Array]) -> Array:
        batches = []
        for indices in np.split(np.arange(PERSON_COUNT), 16):
            tensors = {name: torch.tensor(column[indices]) for name, column in columns.items()}
            batches.append(head.compute_shapes(**{parameter_name: tensors}))
        return np.concatenate(batches)

    demographic_shapes = compute_shapes("phenotype_kwargs", phenotypes)
    feature_offsets = compute_shapes("local_changes_kwargs", features) - head.rest_vertices
    detail = feature_offsets + sample_deformations(head, rng)
    scales = np.sqrt(
        demographic_shapes.var(axis=1).sum(axis=1) / head.rest_vertices.var(axis=0).sum()
    )
    shapes = head.close_lips(demographic_shapes + scales[:, None, None] * detail)
    demographic_shapes = head.close_lips(demographic_shapes)

    # Alignment and PCA are weighted to the face, and PCA also to its dense regions (eyes, lips).
    is_on_face = compute_face_depth(head.rest_vertices) > -5
    areas = compute_vertex_areas(head.rest_vertices, triangulate_quads(head.quads))
    metric = np.repeat((areas + 5) * np.where(is_on_face, 1, 0.01), 3)

    def align_shapes(*groups: Array) -> None:
        for shape in chain(*groups):
            shape[:] = fit_procrustes(shape, ict.mean, areas * is_on_face)(shape)

    align_shapes(demographic_shapes, shapes)
    ages = attributes[:, 0]
    is_adult = ages >= ADULT_AGE_YEARS
    adult_mean = demographic_shapes[is_adult].mean(axis=0)
    scales = (scales / scales[is_adult].mean())[:, None, None]
    # ICT-FaceKit has adults only, so an infant takes half of its difference from anny.
    maturity = np.interp(ages, [0, ADULT_AGE_YEARS], [0.5, 1])[:, None, None]
    mean_offsets = maturity * scales * (ict.mean - adult_mean)
    individual_offsets = sample_ict_offsets(
        ict.identity, demographic_shapes[is_adult] - adult_mean, metric, rng
    )
    individual_offsets += sample_folds(head.rest_vertices, rng)
    shapes = head.close_lips(shapes + mean_offsets + scales * individual_offsets)
    demographic_shapes = head.close_lips(demographic_shapes + mean_offsets)
    align_shapes(demographic_shapes, shapes)
    mean = shapes.mean(axis=0)
    mean = (mean + mean[head.mirror_indices] * [-1, 1, 1]) / 2
    offsets = (shapes - mean).reshape(PERSON_COUNT, -1)
    gram = (offsets * metric) @ offsets.T
    eigenvectors = eigh(gram, subset_by_index=[PERSON_COUNT - MODE_COUNT, PERSON_COUNT - 1])[1]
    weights = eigenvectors[:, ::-1] * PERSON_COUNT**0.5
    modes = weights.T @ offsets / PERSON_COUNT
    dual = modes * metric / (modes**2 @ metric)[:, None]
    demographic_offsets = (demographic_shapes - mean).reshape(PERSON_COUNT, -1)
    demographic_weights = demographic_offsets @ dual[:DEMOGRAPHIC_MODE_COUNT].T
    weights[:, :DEMOGRAPHIC_MODE_COUNT] -= demographic_weights

    ict_to_mean = fit_procrustes(ict.mean, mean, areas * is_on_face, allow_scaling=True)
    actions = create_actions(head, ict)
    action_offsets = ict_to_mean.scale * np.array(list(actions.values()))
    teeth = extract_teeth(ict.model.transform_shapes(ict_to_mean))
    with write_file_atomically(POPULATION_PATH) as temporary_path:
        np.savez_compressed(
            temporary_path,
            mean=regularize_mean(mean, head.mirror_indices, get_built_in_template()),
            quads=head.quads,
            mouth=head.mouth_indices,
            identity=np.round(modes.reshape(MODE_COUNT, -1, 3) / QUANTIZATION_STEP_MM).astype(
                np.int32
            ),
            actions=np.round(action_offsets / QUANTIZATION_STEP_MM).astype(np.int32),
            action_names=list(actions),
            teeth=teeth.vertices.astype(np.float32),
            teeth_triangles=teeth.triangles.astype(np.int32),
            teeth_is_lower=teeth.is_lower,
            builds=demographic_weights.astype(np.float16),
            attributes=attributes.astype(np.float16),
            spread=np.linalg.cholesky(weights.T @ weights / PERSON_COUNT).astype(np.float32),
        )


if __name__ == "__main__":
    main()
