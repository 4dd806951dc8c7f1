"""`rawscan` against trimesh's `nricp_amberg`, before and after training on 200 raw scans.

Steps: peer (slow; its results are cached in the work directory), accuracy, expression, speed.
Needs: pip install rtree
"""

import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np
import trimesh

from benchmarks.registration_scores import register_scans, score_registrations
from benchmarks.simulated_scans import (
    LABELS,
    add_ict_option,
    list_scans,
    read_ground_truth,
    write_scans,
)
from core.datasets.point_clouds import POINT_COUNT
from core.inference.expression_transfer import transfer_expression
from core.io.meshes import read_mesh
from core.mesh.align import align_point_to_plane, fit_procrustes
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.normals import compute_area_vectors, compute_vertex_normals
from core.mesh.spatial_query import MeshQuery
from core.mesh.submesh import extract_submesh
from core.models.bundle import load_rawscan_model
from core.models.rawscan import RawScanNetwork
from core.progress import finish
from core.registration.rawscan_inference import load_rawscan_network
from core.registration.register import RegistrationOptions, register
from core.registration.result import Registration
from core.registration.template_masks import get_inner_face_mask
from core.tasks.train import train_on_scans
from core.template.point_sampling import (
    fit_coarse_alignment,
    get_sampling_density,
    sample_face_points,
)
from core.template.template import INNER_LANDMARKS, get_built_in_template

TRAINING_SCAN_COUNT = 200
TIMED_SCAN_COUNT = 3


def get_scan_paths(args: Namespace, name: str, subject_count: int, seed: int) -> list[Path]:
    """Return the upright scans, in mm, of scan set `name`, which is simulated on first use."""
    directory = args.work / name
    return list_scans(directory) or write_scans(args.ict, directory, subject_count, seed)


def get_model_directories(args: Namespace) -> dict[str, Path | None]:
    """Return the pretrained model (None) and the run, which is trained on first use."""
    run = args.work / "run"
    if not run.exists():
        paths = get_scan_paths(args, "training", TRAINING_SCAN_COUNT // len(LABELS) + 1, seed=61)
        for path in paths[TRAINING_SCAN_COUNT:]:
            path.unlink()
        finish(train_on_scans(paths[0].parent, run))
    return {"starter": None, "trained": run}


def read_aligned_scan(path: Path) -> tuple[Mesh, Points]:
    """Return the scan and its true landmarks, aligned rigidly to the template's landmarks."""
    landmarks = read_ground_truth(path).landmarks
    mesh = read_mesh(path)
    transform = fit_coarse_alignment(landmarks)
    return Mesh(transform(mesh.vertices), mesh.triangles), transform(landmarks)


def register_with_network(network: RawScanNetwork, scan: Mesh) -> Points:
    areas = np.linalg.norm(compute_area_vectors(scan.vertices, scan.triangles), axis=1)
    rng = np.random.default_rng(0)
    points = sample_face_points(scan.vertices, scan.triangles, areas, POINT_COUNT, rng)
    return network.predict_vertices(points)


def register_with_trimesh(scan: Mesh) -> Points:
    """Register the region of `scan` that the network samples."""
    template = get_built_in_template()
    keep_mask = (get_sampling_density(scan.vertices) > 0)[scan.triangles].all(axis=1)
    crop = extract_submesh(scan.vertices, scan.triangles[keep_mask])
    return trimesh.registration.nricp_amberg(
        trimesh.Trimesh(template.vertices, template.triangles, process=False),
        trimesh.Trimesh(crop.vertices, crop.triangles, process=False),
    )


def compute_landmark_error_mm(vertices: Points, true_landmarks: Points) -> float:
    residuals = vertices[get_built_in_template().landmarks] - true_landmarks
    return float(np.linalg.norm(residuals[INNER_LANDMARKS], axis=1).mean())


def measure_peer(args: Namespace, scan_paths: list[Path]) -> float:
    errors = []
    for path in scan_paths:
        scan, landmarks = read_aligned_scan(path)
        cache_path = args.work / f"{path.stem}-nicp.npy"
        if not cache_path.exists():
            np.save(cache_path, register_with_trimesh(scan))
        errors.append(compute_landmark_error_mm(np.load(cache_path), landmarks))
    print(f"nricp_amberg: landmarks {np.mean(errors):.2f} mm on {len(errors)} scans", flush=True)
    return float(np.mean(errors))


def measure_accuracy(args: Namespace, scan_paths: list[Path]) -> None:
    scan_set = scan_paths[0].parents[1]
    aligned_scans = [read_aligned_scan(path) for path in scan_paths]
    peer_mm = measure_peer(args, scan_paths)
    for name, model_directory in get_model_directories(args).items():
        network = load_rawscan_network(model_directory)
        errors = [
            compute_landmark_error_mm(register_with_network(network, scan), landmarks)
            for scan, landmarks in aligned_scans
        ]
        output_directory = args.work / f"registered-{name}"
        options = RegistrationOptions(method="rawscan", network=network, unrefined=True)
        register_scans(scan_paths, output_directory, options)
        print(
            f"{name}: landmarks {np.mean(errors):.2f} mm, {np.mean(errors) / peer_mm:.2f}x;",
            score_registrations(scan_set, output_directory),
        )
    variants = {
        "default": RegistrationOptions(),
        "starter, refined": RegistrationOptions(method="rawscan"),
    }
    for name, options in variants.items():
        register_scans(scan_paths, args.work / name, options)
        print(f"{name}:", score_registrations(scan_set, args.work / name), flush=True)


def compute_distances_mm(vertices: Points, scanned: Array, neutral: Registration) -> list[float]:
    """Return the mean vertex and surface distances on the inner face, after rigid alignment."""
    triangles = neutral.template.triangles
    weights = neutral.weights * scanned * get_inner_face_mask()
    vertices = fit_procrustes(vertices, neutral.vertices, weights)(vertices)
    vertex_distances = np.linalg.norm(vertices - neutral.vertices, axis=1)
    surface = MeshQuery(neutral.vertices, triangles)
    normals = compute_vertex_normals(neutral.vertices, triangles)
    for _ in range(5):
        closest = surface.find_closest_points(vertices)
        closest_normals = normals[triangles[closest.triangle_indices, 0]]
        transform = align_point_to_plane(vertices, closest.points, closest_normals, weights)
        vertices = transform(vertices)
    surface_distances = surface.find_closest_points(vertices).distances
    return [np.average(values, weights=weights) for values in (vertex_distances, surface_distances)]


def measure_expression(args: Namespace, scan_paths: list[Path]) -> None:
    registrations = {path.name: register(read_mesh(path)) for path in scan_paths}
    for name, model_directory in get_model_directories(args).items():
        model = load_rawscan_model(model_directory)
        distances_by_label = defaultdict(list)
        for file_name, registration in registrations.items():
            label = file_name.split("_")[1]
            if label == "neutral":
                continue
            neutral = registrations[file_name.replace(label, "neutral")]
            neutralized = transfer_expression(model, registration.vertices, None)
            distances = [
                compute_distances_mm(shape, registration.scanned, neutral)
                for shape in (registration.vertices, neutralized)
            ]
            distances_by_label[label].append(distances)
            distances_by_label["both"].append(distances)
        for label, values in distances_by_label.items():
            vertex_text, surface_text = (
                f"{before:.2f} to {after:.2f} mm, {after / before:.2f}x"
                for before, after in np.mean(values, axis=0).T
            )
            print(f"{name}, {label}: vertices {vertex_text}; surfaces {surface_text}", flush=True)


def measure_speed(args: Namespace, scan_paths: list[Path]) -> None:
    network = load_rawscan_network()
    durations = []
    for path in scan_paths[:TIMED_SCAN_COUNT]:
        scan = read_aligned_scan(path)[0]
        register_with_network(network, scan)  # Warm-up.
        start_time = time.perf_counter()
        register_with_network(network, scan)
        peer_start_time = time.perf_counter()
        register_with_trimesh(scan)
        durations.append([peer_start_time - start_time, time.perf_counter() - peer_start_time])
    seconds, peer_seconds = np.median(durations, axis=0)
    print(
        f"forward pass {seconds:.3f} s, nricp_amberg {peer_seconds:.1f} s, "
        f"{peer_seconds / seconds:.0f}x"
    )
    variants = {
        "rawscan": RegistrationOptions(method="rawscan", unrefined=True),
        "refined": RegistrationOptions(method="rawscan"),
        "default": RegistrationOptions(),
    }
    for name, options in variants.items():
        reports = register_scans(scan_paths[:12], args.work / "timed", options)
        seconds = median(report["seconds"] for report in reports if "seconds" in report)
        print(f"{name}, including face detection: {seconds:.2f} s")


STEPS = {
    "peer": measure_peer,
    "accuracy": measure_accuracy,
    "expression": measure_expression,
    "speed": measure_speed,
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the directory that caches scans and results")
    parser.add_argument("steps", nargs="*", default=["accuracy", "expression", "speed"])
    add_ict_option(parser)
    parser.add_argument("--subjects", type=int, default=10, help="three test scans each")
    parser.add_argument("--seed", type=int, default=81)
    args = parser.parse_args()
    for name in args.steps:
        STEPS[name](args, get_scan_paths(args, "test", args.subjects, args.seed))


if __name__ == "__main__":
    main()
