"""Errors of volume, height and area in a painted region, between independent simulated scans."""

from argparse import ArgumentParser
from collections import defaultdict

import numpy as np

from core.mesh.mesh import Array, Points
from core.mesh.normals import compute_area_vectors, compute_vertex_areas, compute_vertex_normals
from core.mesh.pick import find_nearest_vertex
from core.morphometrics.difference.regions import CHANGE_THRESHOLD_MM, measure_region
from core.morphometrics.difference.surface_difference import compare_scans
from core.registration.register import RegistrationOptions, register
from core.registration.result import Registration
from core.synthetic.population import get_built_in_population
from core.synthetic.scan_simulator import HIGH_QUALITY, ScanConditions, scan_head
from core.template.template import get_built_in_template

HEIGHTS_MM = (0, 1, 3, 6)
SITE_LANDMARKS = ([14, 35, 46], [2, 4, 48], [8, 57])
"""The landmarks around the left cheek, the right lower cheek and the chin, used in turn."""
WIDTH_MM = 11
REGION_RADIUS_MM = 36
QUANTITIES = ("volume_ml", "peak_change_mm", "area_change_mm2", "changed_area_mm2")


def register_scan(head: Points, rng: np.random.Generator) -> Registration:
    scan = scan_head(head, HIGH_QUALITY, ScanConditions(hair_mm=6), rng)
    return register(scan, RegistrationOptions(unit="mm"))


def compute_expected_values(before: Points, after: Points, mask: Array) -> Array:
    """Return QUANTITIES within `mask`, from the true (V, 3) faces."""
    triangles = get_built_in_template().triangles
    displacements = after - before
    inner_triangles = triangles[mask[triangles].all(axis=1)]
    area_vectors = compute_area_vectors((before + after) / 2, inner_triangles)
    volume_ml = np.sum(area_vectors * displacements[inner_triangles].mean(axis=1)) / 1000
    heights_mm = np.vecdot(displacements, compute_vertex_normals(before, triangles))[mask]
    areas_mm2 = compute_vertex_areas(before, triangles)[mask]
    area_change_mm2 = compute_vertex_areas(after, triangles)[mask].sum() - areas_mm2.sum()
    changed_area_mm2 = areas_mm2[np.abs(heights_mm) > CHANGE_THRESHOLD_MM].sum()
    return np.array([volume_ml, heights_mm.max(), area_change_mm2, changed_area_mm2])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=9)
    person_count = parser.parse_args().people
    population = get_built_in_population()
    template = get_built_in_template()
    rows = defaultdict(list)
    review_counts = dict.fromkeys(HEIGHTS_MM, 0)
    for index in range(person_count):
        rng = np.random.default_rng([1717, index])
        person = population.sample_person(rng)
        head = population.create_head(person, population.get_action_strengths({}))
        face = template.subdivision @ head
        site_landmarks = template.landmarks[SITE_LANDMARKS[index % len(SITE_LANDMARKS)]]
        center_index = find_nearest_vertex(face, face[site_landmarks].mean(axis=0))
        normal = compute_vertex_normals(face, template.triangles)[center_index]
        bump = np.exp(-np.sum((head - face[center_index]) ** 2, axis=1) / (2 * WIDTH_MM**2))
        mask = np.linalg.norm(face - face[center_index], axis=1) < REGION_RADIUS_MM
        before = register_scan(head, rng)
        for height_mm in HEIGHTS_MM:
            swollen_head = head + height_mm * np.outer(bump, normal)
            difference = compare_scans(before, register_scan(swollen_head, rng))
            region = measure_region(difference, "swelling", mask)
            actual = np.array([getattr(region, name) for name in QUANTITIES])
            expected = compute_expected_values(face, template.subdivision @ swollen_head, mask)
            rows[height_mm].append([expected, np.abs(actual - expected)])
            review_counts[height_mm] += bool(difference.reason or region.reason)
    for height_mm, values in rows.items():
        expected, errors = np.array(values).transpose(1, 2, 0)
        print(f"{height_mm} mm: {review_counts[height_mm]} of {person_count} need review")
        for name, mean, error in zip(QUANTITIES, expected.mean(axis=1), errors, strict=True):
            print(f"  {name}: {mean:.2f}, error {error.mean():.2f}, at most {error.max():.2f}")


if __name__ == "__main__":
    main()
