"""Mesh-to-mesh distance against trimesh, and specificity against a plain numpy loop."""

import time
from argparse import ArgumentParser
from dataclasses import replace

import numpy as np
import trimesh

from core.evaluation.specificity import NearestShapeSearch
from core.mesh.spatial_query import MeshQuery
from core.models.bundle import load_model
from core.synthetic.population import get_built_in_population
from core.synthetic.scan_simulator import HIGH_QUALITY, ScanConditions, scan_head

QUERY_POINT_COUNT = 75_000
SAMPLE_COUNT = 10_000
TEST_SHAPE_COUNT = 450
BATCH_SIZE = 50


def measure_mesh_distance() -> None:
    population = get_built_in_population()
    rng = np.random.default_rng(0)
    person = population.sample_person(rng)
    head = population.create_head(person, population.get_action_strengths({}))
    quality = replace(HIGH_QUALITY, step_mm=1.25)
    conditions = ScanConditions(hair_mm=5, full_head=True)
    source = scan_head(head, quality, conditions, rng)
    target = scan_head(head, quality, conditions, rng)
    points = source.vertices[rng.permutation(len(source.vertices))[:QUERY_POINT_COUNT]]

    start_time = time.perf_counter()
    distances = MeshQuery(target.vertices, target.triangles).find_closest_points(points).distances
    seconds = time.perf_counter() - start_time

    start_time = time.perf_counter()
    mesh = trimesh.Trimesh(target.vertices, target.triangles, process=False)
    peer_distances = np.concatenate(
        [trimesh.proximity.closest_point(mesh, chunk)[1] for chunk in np.array_split(points, 15)]
    )
    peer_seconds = time.perf_counter() - start_time
    print(
        f"{len(points)} vertices to a mesh of {len(target.vertices)}: "
        f"{seconds:.2f} s, trimesh {peer_seconds:.1f} s, {peer_seconds / seconds:.0f}x; "
        f"maximum difference {np.abs(distances - peer_distances).max():.1g} mm"
    )


def measure_specificity(loop_sample_count: int) -> None:
    """Time the loop on `loop_sample_count` samples, and extrapolate to SAMPLE_COUNT."""
    model = load_model()
    population = get_built_in_population()
    rng = np.random.default_rng(1)
    heads = (
        population.create_head(
            population.sample_person(rng), population.sample_random_expression(rng)
        )
        for _ in range(TEST_SHAPE_COUNT)
    )
    shapes = (model.template.subdivision @ head for head in heads)
    test_shapes = np.stack([model.compute_alignment(shape)(shape) for shape in shapes], dtype="f4")

    start_time = time.perf_counter()
    search = NearestShapeSearch(test_shapes, np.ones(test_shapes.shape[:2], bool), model.template)
    seconds = time.perf_counter() - start_time
    loop_seconds = 0.0
    distances: list[float] = []
    loop_distances: list[float] = []
    for _ in range(SAMPLE_COUNT // BATCH_SIZE):
        samples = model.decode_batch(np.stack([model.sample_code(rng) for _ in range(BATCH_SIZE)]))
        start_time = time.perf_counter()
        distances.extend(search.compute_distances(samples))
        seconds += time.perf_counter() - start_time
        start_time = time.perf_counter()
        for sample in samples[: loop_sample_count - len(loop_distances)]:
            loop_distances.append(
                min(np.linalg.norm(sample - shape, axis=1).mean() for shape in test_shapes)
            )
        loop_seconds += time.perf_counter() - start_time
    loop_seconds *= SAMPLE_COUNT / loop_sample_count
    differences = np.subtract(distances[:loop_sample_count], loop_distances)
    print(
        f"{SAMPLE_COUNT} samples against {TEST_SHAPE_COUNT} faces: {seconds:.1f} s, "
        f"the loop {loop_seconds:.0f} s (from {loop_sample_count} samples), "
        f"{loop_seconds / seconds:.0f}x; maximum difference {np.abs(differences).max():.1g} mm"
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--looped", type=int, default=200, help="samples on which to time the loop")
    args = parser.parse_args()
    measure_mesh_distance()
    measure_specificity(args.looped)


if __name__ == "__main__":
    main()
