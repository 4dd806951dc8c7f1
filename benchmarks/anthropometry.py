"""Accuracy and repeatability of the measurements, on simulated people with a neutral expression.

Each person is scanned twice, in random poses. The truth is the same landmark rules applied to the
true head, so it shows the error of scanning and registration, and not that of the rules.
"""

from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from core.mesh.align import Transform, transform_mesh
from core.mesh.mesh import Array, Points
from core.morphometrics.anthropometry.definitions import get_built_in_definitions
from core.morphometrics.anthropometry.face_surface import FaceSurface
from core.morphometrics.anthropometry.measure_face import measure_face, measure_surface
from core.morphometrics.anthropometry.result import FaceMeasurements
from core.registration.register import register
from core.registration.result import Registration
from core.synthetic.population import get_built_in_population
from core.synthetic.scan_simulator import HIGH_QUALITY, LOW_QUALITY, ScanConditions, scan_head
from core.template.template import get_built_in_template

BENCHMARK_SEED = 170_017
"""No model was trained, and no rule was developed, on people from this seed."""
QUALITIES = {"high": HIGH_QUALITY, "low": LOW_QUALITY}
WORST_COLUMN_COUNT = 5


def simulate_people(
    person_count: int, quality: str, seed: int
) -> Iterator[tuple[Points, list[Registration]]]:
    """Yield each person's true (V, 3) face, and the registrations of two scans of it."""
    population = get_built_in_population()
    for index in range(person_count):
        rng = np.random.default_rng([seed, index])
        head = population.create_head(
            population.sample_person(rng), population.get_action_strengths({})
        )
        registrations = []
        for _ in range(2):
            conditions = ScanConditions(hair_mm=rng.uniform(0, 20), shoulders=rng.random() < 0.5)
            pose = Transform(Rotation.random(rng=rng).as_matrix(), rng.uniform(-500, 500, 3))
            scan = scan_head(head, QUALITIES[quality], conditions, rng)
            registrations.append(register(transform_mesh(scan, pose)))
        yield get_built_in_template().subdivision @ head, registrations


def get_values(face: FaceMeasurements) -> Array:
    return np.array([item.value for item in face.measurements], float)


def print_errors(true_values: Array, values: Array) -> None:
    """`true_values` is (people, measurements), and `values` is (people, 2, measurements)."""
    definitions = get_built_in_definitions()
    errors = np.abs(values - true_values[:, None])
    differences = np.abs(values[:, 0] - values[:, 1])
    for unit in ("mm", "deg", "ratio"):
        indices = np.flatnonzero([item.unit == unit for item in definitions])
        unit_errors = errors[..., indices]
        print(
            f"{len(indices)} measurements in {unit}: mean error {np.nanmean(unit_errors):.3f}, "
            f"95th percentile {np.nanquantile(unit_errors, 0.95):.3f}, "
            f"between two scans {np.nanmean(differences[:, indices]):.3f}, "
            f"{np.isnan(values[..., indices]).mean():.1%} empty"
        )
        column_errors = np.nanmean(unit_errors, axis=(0, 1))
        for index in indices[np.argsort(-column_errors)[:WORST_COLUMN_COUNT]]:
            print(
                f"  {definitions[index].column}: {np.nanmean(errors[..., index]):.3f}, "
                f"between two scans {np.nanmean(differences[:, index]):.3f}"
            )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=50)
    parser.add_argument("--quality", choices=QUALITIES, default="high")
    parser.add_argument("--seed", type=int, default=BENCHMARK_SEED)
    arguments = parser.parse_args()
    true_values = []
    values = []
    reason_counts = Counter[str]()
    people = simulate_people(arguments.people, arguments.quality, arguments.seed)
    for true_face, registrations in people:
        true_surface = FaceSurface(true_face, np.ones(len(true_face), bool))
        true_values.append(get_values(measure_surface(true_surface)))
        faces = list(map(measure_face, registrations))
        values.append(list(map(get_values, faces)))
        reason_counts.update(face.reason or face.status for face in faces)
    print_errors(np.array(true_values), np.array(values))
    print(dict(reason_counts))


if __name__ == "__main__":
    main()
