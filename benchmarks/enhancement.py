"""Enhancement of real meshes that are rescanned at low quality, against the originals.

Each mesh is in its own subdirectory of `--scans`; point clouds are skipped. Errors are weighted
by area, over the scanned vertices within 70 mm of the nose tip, without any further alignment.
"""

from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import igl
import numpy as np
import torch
from scipy.linalg import solve
from scipy.stats import wasserstein_distance

from benchmarks.range_scanner import rescan_surface
from core.datasets.dataset import open_dataset
from core.datasets.examples import Examples, get_training_pairs
from core.evaluation.surface_error import NOSE_TIP_LANDMARK, compute_angles_degrees
from core.io.meshes import find_meshes, read_mesh
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import compute_vertex_areas, compute_vertex_normals, normalize_vectors
from core.mesh.spatial_query import MeshQuery
from core.models.bundle import load_for
from core.models.displacement import DisplacementNetwork
from core.models.model import Model
from core.models.registry import build_network
from core.models.surface_metric import scale_tangential_components
from core.registration.register import RegistrationOptions, register
from core.registration.result import Registration
from core.tasks.translate import enhance
from core.training.config import resolve_config
from core.training.devices import select_device
from core.training.displacement_augmentation import AugmentedPairs
from core.training.distributed import DistributedContext
from core.training.surface_pairs import SurfacePairs
from core.training.trainer import Trainer

RADIUS_MM = 70
RIDGE_PENALTIES = np.logspace(-4, 0, 9)
"""As fractions of the inputs' total variance."""
RIDGE_TANGENTIAL_WEIGHTS = (1.0, 0.1)


class Errors(NamedTuple):
    surface_mm: float
    normal_degrees: float
    curvature_per_m: float
    """The Wasserstein distance between the distributions of mean curvature."""


@dataclass(frozen=True, eq=False)
class Original:
    name: str
    registration: Registration
    surface: MeshQuery
    """The mesh in the frame of `registration`."""
    normals: Points
    rescans: list[Registration]
    """Their `to_scan` leads to that frame too."""


def load_original(path: Path, seed_count: int) -> Original | None:
    mesh = read_mesh(path)
    if not len(mesh.triangles):
        return None
    registration = register(mesh)
    surface = MeshQuery(registration.to_scan.invert()(mesh.vertices), mesh.triangles)
    nose_tip = registration.landmarks[NOSE_TIP_LANDMARK]
    scans = [
        rescan_surface(surface, nose_tip, np.random.default_rng([seed, len(mesh.vertices)]))
        for seed in range(seed_count)
    ]
    rescans = [register(scan, RegistrationOptions(unit="mm")) for scan in scans]
    # Texture seams split vertices, and with them the normals.
    positions, vertex_indices = np.unique(surface.vertices, axis=0, return_inverse=True)
    normals = compute_vertex_normals(positions, vertex_indices[mesh.triangles])[vertex_indices]
    return Original(path.parent.name, registration, surface, normals, rescans)


def compute_central_weights(registration: Registration) -> Scalars:
    offsets = registration.vertices - registration.landmarks[NOSE_TIP_LANDMARK]
    return registration.weights * (np.linalg.norm(offsets, axis=1) < RADIUS_MM)


def compute_mean_curvatures(vertices: Points, triangles: Triangles) -> Scalars:
    """Return (V,) signed mean curvatures in 1/m."""
    laplacians = igl.cotmatrix(vertices, triangles) @ vertices
    heights = np.sum(laplacians * compute_vertex_normals(vertices, triangles), axis=1)
    return -500 * heights / compute_vertex_areas(vertices, triangles)


def measure_errors(original: Original, rescan: Registration, vertices: Points) -> Errors:
    """Return the errors of `vertices`, which are in the frame of `rescan`."""
    triangles = rescan.template.triangles
    weights = compute_central_weights(rescan)
    is_used = weights > 0
    vertices = rescan.to_scan(vertices)
    closest = original.surface.find_closest_points(vertices[is_used])
    corner_normals = original.normals[original.surface.triangles[closest.triangle_indices]]
    true_normals = np.einsum("nc,ncd->nd", closest.barycentric_weights, corner_normals)
    normals = compute_vertex_normals(vertices, triangles)[is_used]
    true_normals = normalize_vectors(true_normals * np.sign(np.sum(true_normals * normals)))
    return Errors(
        np.average(closest.distances, weights=weights[is_used]),
        np.average(compute_angles_degrees(normals, true_normals), weights=weights[is_used]),
        wasserstein_distance(
            compute_mean_curvatures(vertices, triangles),
            compute_mean_curvatures(original.registration.vertices, triangles),
            weights,
            compute_central_weights(original.registration),
        ),
    )


def measure_results(originals: list[Original], results: Sequence[Points]) -> Array:
    """Return (len(originals), 3) mean `Errors` of `results`, one for each rescan."""
    cases = [(original, rescan) for original in originals for rescan in original.rescans]
    errors = [measure_errors(*case, result) for case, result in zip(cases, results, strict=True)]
    return np.reshape(errors, (len(originals), -1, 3)).mean(axis=1)


def measure_clean_movement_mm(original: Original, model: Model) -> float:
    registration = original.registration
    distances = np.linalg.norm(enhance(registration, model) - registration.vertices, axis=1)
    return float(np.average(distances, weights=compute_central_weights(registration)))


def load_pairs(model: Model, dataset_directory: Path, max_count: int) -> SurfacePairs:
    """Return the training pairs and their mirror images, aligned to `model`."""
    dataset = open_dataset(dataset_directory)
    pairs = get_training_pairs(dataset, "enhance", [])
    examples = Examples.from_pairs(dataset, pairs, [], model.network.mean.numpy())
    assert isinstance(model.network, DisplacementNetwork), "--dataset needs displacement = true"
    return SurfacePairs(model.network, examples.add_mirror_images().limit_count(max_count))


def iterate_ridge_results(
    model: Model, pairs: SurfacePairs, rescans: list[Registration]
) -> Iterator[list[Points]]:
    """Yield the results of each ridge regression from a face to its heights in `pairs`."""
    network = pairs.network
    sources, heights, weights = (
        values.numpy() for values in pairs.read_examples(np.arange(len(pairs.examples)))
    )
    heights = heights * (weights > 0)
    mean_heights = heights.mean(axis=0)
    faces = torch.tensor(np.stack([rescan.vertices for rescan in rescans], axis=1)).float()
    directions = network.compute_directions(faces).transpose(0, 1).numpy()
    aligned = [model.compute_alignment(rescan.vertices)(rescan.vertices) for rescan in rescans]
    queries = network.normalize_vertices(torch.tensor(np.stack(aligned)).float()).numpy()
    normals = compute_vertex_normals(model.mean, model.template.triangles).astype(np.float32)
    for tangential_weight in RIDGE_TANGENTIAL_WEIGHTS:
        inputs, query_inputs = (
            scale_tangential_components(
                values - sources.mean(axis=0), normals, tangential_weight
            ).reshape(len(values), -1)
            for values in (sources, queries)
        )
        gram = (inputs @ inputs.T).astype(float)
        query_products = inputs @ query_inputs.T
        for penalty in RIDGE_PENALTIES:
            regularized = gram + penalty * np.trace(gram) * np.eye(len(gram))
            factors = solve(regularized, query_products, assume_a="pos").astype(np.float32)
            predictions = (
                mean_heights + factors.T @ heights - np.outer(factors.sum(0), mean_heights)
            )
            steps = predictions[..., None] * directions
            yield [rescan.vertices + step for rescan, step in zip(rescans, steps, strict=True)]


def continue_training(
    model: Model, pairs: SurfacePairs, step_count: int, overrides: dict[str, float]
) -> Model:
    """Return the last weights of an adversarial stage; `train` would keep the most accurate."""
    architecture = model.network.architecture
    settings = resolve_config(None, {"adversarial_epochs": 1} | overrides, architecture)
    network = build_network(architecture, model.template)
    network.load_state_dict(model.network.state_dict())
    trainer = Trainer(network, settings, DistributedContext(select_device("cpu")))
    pair_count = len(pairs.examples)
    stage = settings.method_spec.plan_stages(settings, pair_count, pair_count)[-1]
    trainer.begin_stage(stage, AugmentedPairs(pairs).load_batch)
    for step in range(step_count):
        trainer.run_step(step / step_count)
    return replace(model, network=network.eval())


def print_errors(name: str, errors: Array, baseline_errors: Array) -> None:
    surface_mm, degrees, curvature = errors
    surface_ratio, normal_ratio, curvature_ratio = errors / baseline_errors
    print(
        f"{name:34} surface {surface_mm:.3f} mm ({surface_ratio:.3f}x), "
        f"normals {degrees:.2f} degrees ({normal_ratio:.3f}x), "
        f"curvature {curvature:.1f} /m ({curvature_ratio:.2f}x)",
        flush=True,
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--model", type=Path, help="the default is the starter")
    parser.add_argument("--dataset", type=Path, help="the model's pairs, for ridge regression")
    parser.add_argument("--max-pairs", type=int, default=10_000, help="with mirror images")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument(
        "--adversarial-steps", type=int, default=0, help="also score that stage; needs --dataset"
    )
    args = parser.parse_args()
    model = load_for("enhance", args.model)
    loaded = (load_original(path, args.seeds) for path in find_meshes([args.scans]))
    originals = [original for original in loaded if original]
    rescans = [rescan for original in originals for rescan in original.rescans]

    def measure_model(model: Model) -> Array:
        return measure_results(originals, [enhance(rescan, model) for rescan in rescans])

    registered = measure_results(originals, [rescan.vertices for rescan in rescans])
    enhanced = measure_model(model)
    for original, errors, baseline_errors in zip(originals, enhanced, registered, strict=True):
        print_errors(original.name, errors, baseline_errors)
        print(f"  the clean scan moves {measure_clean_movement_mm(original, model):.3f} mm")
    baseline = registered.mean(axis=0)
    print_errors("Registration alone", baseline, baseline)
    print_errors("Enhanced", enhanced.mean(axis=0), baseline)
    if not args.dataset:
        return
    pairs = load_pairs(model, args.dataset, args.max_pairs)
    # Selecting the penalty on the test scans, for each measure, can only favor this baseline.
    ridge_results = iterate_ridge_results(model, pairs, rescans)
    ridge = np.min([measure_results(originals, each).mean(axis=0) for each in ridge_results], 0)
    print_errors("Best ridge regression", ridge, baseline)
    print_errors("Enhanced, against ridge", enhanced.mean(axis=0), ridge)
    for lambda_rec in (1, 10) if args.adversarial_steps else ():
        trained = continue_training(
            model, pairs, args.adversarial_steps, {"lambda_rec": lambda_rec}
        )
        name = f"Adversarial, lambda_rec = {lambda_rec}"
        print_errors(name, measure_model(trained).mean(axis=0), baseline)


if __name__ == "__main__":
    main()
