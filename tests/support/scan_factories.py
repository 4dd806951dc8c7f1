"""Simulated scans with known ground truth."""

from dataclasses import dataclass, replace

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from core.mesh.align import Transform
from core.mesh.mesh import Mesh
from core.mesh.normals import compute_vertex_normals
from core.mesh.subdivide import build_catmull_clark_matrix, triangulate_quads
from core.synthetic.population import get_built_in_population
from core.synthetic.scan_simulator import HIGH_QUALITY, ScanConditions, scan_head
from core.template.template import get_built_in_template

COARSE_QUALITY = replace(HIGH_QUALITY, step_mm=1.6)
HAIR_CONDITIONS = ScanConditions(hair_mm=8)
SWELLING_WIDTH_MM = 11


@dataclass
class SimulatedScan:
    mesh: Mesh
    ground_truth: np.ndarray
    """(V, 3) true positions of the template's vertices, in the scan's frame and unit."""
    mm_per_unit: float
    transform: Transform

    def compute_landmark_error_mm(self, landmarks):
        """Return the mean error of (68, 3) `landmarks`, excluding the jaw line and brows."""
        expected = self.ground_truth[get_built_in_template().landmarks]
        return self.mm_per_unit * np.linalg.norm(landmarks - expected, axis=1)[27:].mean()


def _sample_person(rng, age_range_years):
    min_age, max_age = age_range_years
    while True:
        person = get_built_in_population().sample_person(rng)
        if min_age <= person.attributes["age_years"] <= max_age:
            return person


def create_head_with_eyeballs(seed):
    """Return the full head of `simulate_scan(seed)`'s subject, in a non-template topology."""
    population = get_built_in_population()
    template = get_built_in_template()
    head = population.create_head(
        _sample_person(np.random.default_rng([999, seed]), (18, 70)),
        population.get_action_strengths({}),
    )
    subdivision_matrix, quads = build_catmull_clark_matrix(population.quads, 1)
    components = [
        trimesh.Trimesh(subdivision_matrix @ head, triangulate_quads(quads), process=False)
    ]
    for eye_landmarks in (template.subdivision @ head)[template.landmarks[36:48]].reshape(2, 6, 3):
        components.append(
            trimesh.creation.icosphere(2, radius=12).apply_translation(
                eye_landmarks.mean(axis=0) - [0, 0, 11]
            )
        )
    combined = trimesh.util.concatenate(components)
    return Mesh(np.array(combined.vertices), np.array(combined.faces))


def simulate_scan(
    seed,
    label="neutral",
    quality=COARSE_QUALITY,
    conditions=HAIR_CONDITIONS,
    mm_per_unit=1,
    random_pose=False,
    age_range_years=(18, 70),
):
    rng = np.random.default_rng([999, seed])
    population = get_built_in_population()
    person = _sample_person(rng, age_range_years)
    strengths = population.sample_expression(person, label.replace("asleep", "neutral"), rng)
    head = population.create_head(
        person, population.close_eyes(strengths) if label == "asleep" else strengths
    )
    scan = scan_head(head, quality, conditions, rng)
    rotation = Rotation.random(rng=rng).as_matrix() if random_pose else np.eye(3)
    transform = Transform(
        rotation, random_pose * rng.uniform(-500, 500, 3) / mm_per_unit, 1 / mm_per_unit
    )
    ground_truth = transform(get_built_in_template().subdivision @ head)
    return SimulatedScan(
        Mesh(transform(scan.vertices), scan.triangles), ground_truth, mm_per_unit, transform
    )


def create_sphere():
    sphere = trimesh.creation.icosphere(4, radius=90)
    return Mesh(np.array(sphere.vertices), np.array(sphere.faces))


def create_box():
    box = trimesh.creation.box([150, 220, 190]).subdivide_to_size(12)
    return Mesh(np.array(box.vertices), np.array(box.faces))


def add_swelling(mesh, center, height_mm):
    """Return `mesh` (upright, in mm) with a Gaussian bump along the normal at `center`."""
    squared_distances = ((mesh.vertices - center) ** 2).sum(axis=1)
    normal = compute_vertex_normals(mesh.vertices, mesh.triangles)[squared_distances < 25].mean(
        axis=0
    )
    normal *= np.sign(normal[2]) / np.linalg.norm(normal)
    bump = height_mm * np.exp(-squared_distances / (2 * SWELLING_WIDTH_MM**2))
    return replace(mesh, vertices=mesh.vertices + bump[:, None] * normal)
