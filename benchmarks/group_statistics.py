"""False positives and power of `analyze`, on simulated studies of the built-in population.

`null` counts the studies without an effect in which any vertex is significant. Its faces are
decimated to about 750 vertices, which keeps their spatial correlation. `bump` adds a Gaussian
bump to one of two groups of 60 different people, on the full template.
"""

from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from core.datasets.columns import Column
from core.datasets.dataset import Entry
from core.mesh.mesh import Array, Points, Scalars
from core.mesh.normals import compute_vertex_normals
from core.morphometrics.statistics.analysis import GroupAnalysis, analyze_sample
from core.morphometrics.statistics.config import SIGNIFICANCE_LEVEL, AnalysisConfig
from core.morphometrics.statistics.sample import SampleMetadata, ShapeSample, create_sample
from core.progress import finish
from core.synthetic.population import get_built_in_population
from core.synthetic.relief import sample_relief
from core.template.hierarchy import add_mesh_hierarchy
from core.template.template import Template, get_built_in_template

POOL_SIZE = 1000
SUBJECT_COUNT = 40
PERMUTATION_COUNT = 199
VISIT_VARIATION = 0.1
"""A visit changes a face by this fraction of another person's deviation from the mean."""
NOISE_MM = 0.1
BUMP_HEIGHT_MM = 1.5
BUMP_WIDTH_MM = 10.0
BUMP_GROUP_SIZE = 60
BUMP_SITES = {
    "Cheek": ([45, 54], (10, 0, 0)),
    "Forehead": ([27], (0, 35, 0)),
    "Nose": ([29], (0, 0, 0)),
    "Chin": ([8], (0, 12, 8)),
}
"""The mean of these landmarks, plus an offset in mm."""


@dataclass
class Study:
    shapes: Array
    subjects: Array
    columns: dict[str, Array]
    """`tested` is the tested column, and any other is a covariate."""
    scanned: Array | None = None


@dataclass(frozen=True)
class FacePool:
    template: Template
    faces: Array
    rng: np.random.Generator

    def draw_people(self, count: int) -> Array:
        return self.faces[self.rng.choice(len(self.faces), count, replace=False)]

    def draw_changes(self, count: int) -> Array:
        """Return (count, V, 3) zero-mean, spatially correlated changes between visits."""
        return VISIT_VARIATION * (self.draw_people(count) - self.faces.mean(axis=0))

    def scan_people(self, people: Array) -> Array:
        return people + self.draw_changes(len(people)) + self.rng.normal(0, NOISE_MM, people.shape)


def sample_faces(count: int, rng: np.random.Generator, indices: Array | None = None) -> Array:
    """Return (count, V, 3) neutral faces of all ages, at the template's vertices `indices`."""
    population = get_built_in_population()
    subdivision = get_built_in_template().subdivision
    if indices is not None:
        subdivision = subdivision[indices]
    neutral = population.get_action_strengths({})
    faces = np.empty((count, subdivision.shape[0], 3), np.float32)
    for face in faces:
        head = population.create_head(population.sample_person(rng), neutral)
        face[:] = sample_relief(rng).displace_points(subdivision @ head)
    return faces


def create_coarse_pool(size: int, rng: np.random.Generator) -> FacePool:
    template = add_mesh_hierarchy(get_built_in_template())
    first, second = template.levels[:2]
    indices = first.source_indices[second.source_indices]
    coarse = replace(template, vertices=template.vertices[indices], triangles=second.triangles)
    return FacePool(coarse, sample_faces(size, rng, indices), rng)


def create_study_sample(study: Study, template: Template, config: AnalysisConfig) -> ShapeSample:
    metadata = SampleMetadata(
        name="simulated",
        config=config.sample_config,
        template=template,
        entries=[Entry(str(name), key=str(index)) for index, name in enumerate(study.subjects)],
        columns={
            name: Column(name, tuple(values.tolist())) for name, values in study.columns.items()
        },
    )
    scanned = np.ones(study.shapes.shape[:2], bool) if study.scanned is None else study.scanned
    return finish(create_sample(metadata, study.shapes.astype(np.float32, copy=False), scanned))


def analyze_study(study: Study, template: Template, config: AnalysisConfig) -> GroupAnalysis:
    covariates = tuple(name for name in study.columns if name != "tested")
    config = replace(config, by="tested", covariates=covariates)
    return finish(analyze_sample(create_study_sample(study, template, config), config))


def simulate_two_groups(pool: FacePool) -> Study:
    subjects = np.arange(SUBJECT_COUNT)
    shapes = pool.scan_people(pool.draw_people(SUBJECT_COUNT))
    return Study(shapes, subjects, {"tested": subjects % 2.0})


def simulate_confounder(pool: FacePool) -> Study:
    """A covariate changes shape by as much as people differ, and differs between the groups."""
    study = simulate_two_groups(pool)
    covariate = study.columns["tested"] + pool.rng.normal(size=SUBJECT_COUNT)
    study.shapes += covariate[:, None, None] * pool.draw_changes(1) / VISIT_VARIATION
    study.columns["covariate"] = covariate
    return study


def simulate_repeated_scans(pool: FacePool) -> Study:
    """One group has one or two scans per subject, and the other two to four."""
    study = simulate_confounder(pool)
    counts = np.where(
        study.columns["tested"],
        pool.rng.integers(2, 5, SUBJECT_COUNT),
        pool.rng.integers(1, 3, SUBJECT_COUNT),
    )
    rows = np.repeat(study.subjects, counts)
    columns = {name: values[rows] for name, values in study.columns.items()}
    return Study(pool.scan_people(study.shapes[rows]), rows, columns)


def simulate_visits(pool: FacePool) -> Study:
    """Each face drifts at random over three visits, and is scanned once or twice at each."""
    subject_count = SUBJECT_COUNT // 2
    drift = pool.draw_changes(3 * subject_count).reshape(subject_count, 3, -1, 3).cumsum(axis=1)
    faces = (pool.draw_people(subject_count)[:, None] + drift).reshape(3 * subject_count, -1, 3)
    visits = np.arange(len(faces)) % 3.0
    covariate = visits / 2 + pool.rng.normal(size=len(faces))
    faces += covariate[:, None, None] * pool.draw_changes(1)
    rows = np.repeat(np.arange(len(faces)), pool.rng.integers(1, 3, len(faces)))
    columns = {"tested": visits[rows], "covariate": covariate[rows]}
    return Study(pool.scan_people(faces[rows]), rows // 3, columns)


def simulate_holes(pool: FacePool) -> Study:
    """One group lacks the forehead in 40% of its scans, and every scan has a random hole."""
    study = simulate_confounder(pool)
    vertices = pool.template.vertices
    centers = vertices[pool.rng.integers(len(vertices), size=SUBJECT_COUNT)]
    study.scanned = np.linalg.norm(vertices - centers[:, None], axis=2) > 20
    is_cropped = pool.rng.random(SUBJECT_COUNT) < 0.4 * study.columns["tested"]
    study.scanned[is_cropped] &= vertices[:, 1] < np.percentile(vertices[:, 1], 85)
    study.shapes[~study.scanned] += 5
    return study


NULL_SCENARIOS: dict[str, Callable[[FacePool], Study]] = {
    "Two groups of 20": simulate_two_groups,
    "With a confounding covariate": simulate_confounder,
    "With that and 1 to 4 scans per subject": simulate_repeated_scans,
    "With that and holes that depend on the group": simulate_holes,
    "Three visits of 20 subjects, with a covariate": simulate_visits,
}


def measure_false_positives(study_count: int) -> None:
    pool = create_coarse_pool(POOL_SIZE, np.random.default_rng(0))
    print("| Null studies | Any vertex significant | Overall test significant |\n|---|---|---|")
    for name, simulate_study in NULL_SCENARIOS.items():
        outcomes = []
        for seed in range(study_count):
            config = AnalysisConfig(permutation_count=PERMUTATION_COUNT, seed=seed)
            result = analyze_study(simulate_study(pool), pool.template, config)
            outcomes.append((result.significant_mask.any(), result.p_value <= SIGNIFICANCE_LEVEL))
        local_rate, overall_rate = np.array(outcomes).mean(axis=0)
        print(f"| {name} | {local_rate:.1%} | {overall_rate:.1%} |", flush=True)


def create_bump(template: Template, site: str) -> tuple[Points, Scalars]:
    """Return the (V, 3) displacement of a bump, and (V,) distances from its centre in mm."""
    landmark_indices, offset = BUMP_SITES[site]
    vertices = template.vertices
    target = get_built_in_template().vertices[template.landmarks[landmark_indices]].mean(axis=0)
    center = vertices[np.linalg.norm(vertices - (target + offset), axis=1).argmin()]
    distances = np.linalg.norm(vertices - center, axis=1)
    heights = BUMP_HEIGHT_MM * np.exp(-0.5 * (distances / BUMP_WIDTH_MM) ** 2)
    return heights[:, None] * compute_vertex_normals(vertices, template.triangles), distances


def measure_power(study_count: int) -> None:
    rng = np.random.default_rng(1)
    template = get_built_in_template()
    pool = FacePool(template, sample_faces(POOL_SIZE, rng), rng)
    subjects = np.arange(2 * BUMP_GROUP_SIZE)
    groups = subjects % 2.0
    print("| Bump | Found | Significant vertices within 20 mm | Effect at the centre, mm |")
    print("|---|---|---|---|")
    for site in BUMP_SITES:
        bump, distances = create_bump(template, site)
        is_near = distances < 2 * BUMP_WIDTH_MM
        masks = []
        effects = []
        for seed in range(study_count):
            shapes = pool.scan_people(pool.draw_people(len(subjects)))
            study = Study(shapes + groups[:, None, None] * bump, subjects, {"tested": groups})
            result = analyze_study(
                study, template, AnalysisConfig(permutation_count=PERMUTATION_COUNT, seed=seed)
            )
            masks.append(result.significant_mask)
            effects.append(result.effect_mm[distances.argmin()])
        significant = np.array(masks)
        found_count = significant[:, distances < BUMP_WIDTH_MM].any(axis=1).sum()
        precision = significant[:, is_near].sum() / max(significant.sum(), 1)
        print(
            f"| {site} | {found_count} of {study_count} | {precision:.0%} | "
            f"{np.mean(effects):.2f} ± {np.std(effects):.2f} |",
            flush=True,
        )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["null", "bump"])
    parser.add_argument("--studies", type=int, help="per row (default: 500 null, 10 bump)")
    arguments = parser.parse_args()
    if arguments.experiment == "null":
        measure_false_positives(arguments.studies or 500)
    else:
        measure_power(arguments.studies or 10)


if __name__ == "__main__":
    main()
