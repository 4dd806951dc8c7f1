"""Depth images of simulated scans with ground-truth labels, to train the registration networks.

`python -m resources.recipes.depth_image_dataset ICT_CHECKOUT` writes them to CACHE_DIRECTORY.
"""

from argparse import ArgumentParser
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from core.mesh.align import Transform, fit_procrustes
from core.mesh.mesh import Array, Mesh
from core.mesh.normals import normalize_vectors
from core.mesh.spatial_query import MeshQuery
from core.mesh.submesh import triangulate_grid
from core.registration.depth import render_depth_image
from core.registration.networks import (
    DETECTOR_PIXEL_MM,
    LANDMARK_IMAGE_SIZE,
    LANDMARK_MAX_DEPTH_MM,
    LANDMARK_PIXEL_MM,
)
from core.registration.segmentation import render_radius_image
from core.storage.atomic import write_file_atomically
from core.synthetic.occluders import SurfaceClass
from core.synthetic.scan_simulator import ScanConditions, ScannerQuality, simulate_scan
from core.template.template import INNER_LANDMARKS, get_built_in_template
from resources.recipes.training_heads import IctHeads, align_ict_heads, sample_head

CACHE_DIRECTORY = Path("build/views")
SEED = 0
VIEW_KINDS = ("close", "radial", "wide")
SCANS_PER_FILE = 125
CLOSE_VIEW_JITTERS = (1.0, 0.45, 0.25)
RADIAL_VIEW_JITTERS = (0.5, 0.25)
WIDE_VIEW_COUNT = 10
WIDE_IMAGE_SIZE = 48


def sample_quality(rng: np.random.Generator) -> ScannerQuality:
    degradation = rng.random() ** 2.5
    step_mm = rng.uniform(1.1, 2.0) if rng.random() < 0.6 else rng.uniform(2.0, 4.5)
    return ScannerQuality(
        step_mm=step_mm,
        blur_mm=rng.uniform(0, 1.2) + 2.6 * degradation * rng.uniform(0.5, 1),
        noise_mm=0.7 * degradation * rng.random() + 0.45 * rng.random() ** 8,
        warp_mm=1.0 * degradation,
        hole_fraction=0.05 * rng.random() ** 3,
        depth_step_mm=(rng.random() < 0.25) * 2 * degradation,
        edge_noise=0.15 * rng.random() ** 3,
    )


def sample_scan_conditions(rng: np.random.Generator) -> ScanConditions:
    return replace(
        ScanConditions.sample_random(rng),
        glasses=rng.random() < 0.12,
        headwear=rng.random() < 0.35,
        occluder=rng.random() < 0.22,
        eye_holes=rng.random() < 0.1,
    )


def add_clutter(scan: Mesh, rng: np.random.Generator) -> MeshQuery:
    """Add up to two random blobs around the head, as negative examples for face detection."""
    vertices = scan.vertices
    triangles = scan.triangles
    longitude, latitude = np.meshgrid(np.linspace(0, 2 * np.pi, 40), np.linspace(0, np.pi, 24))
    ring = np.sin(latitude)
    sphere = np.stack(
        [ring * np.cos(longitude), ring * np.sin(longitude), np.cos(latitude)], axis=2
    )
    for _ in range(rng.integers(3)):
        radial_noise = np.sin(sphere @ rng.normal(0, 4, (3, 6)) + rng.uniform(0, 6, 6)).sum(axis=2)
        superellipsoid = np.sign(sphere) * np.abs(sphere) ** rng.choice([1, 1, 0.2])
        blob = (
            superellipsoid
            * rng.uniform(8, 90, 3)
            * (1 + rng.uniform(0, 0.06) * radial_noise[..., None])
        )
        position = rng.uniform(210, 280) * normalize_vectors(rng.normal(size=3))
        blob_mesh = triangulate_grid(
            blob @ Rotation.random(rng=rng).as_matrix() + position, ring, 9
        )
        triangles = np.concatenate([triangles, blob_mesh.triangles + len(vertices)])
        vertices = np.concatenate([vertices, blob_mesh.vertices])
    return MeshQuery(vertices, triangles)


def render_views(ict: IctHeads, kinds: Collection[str], scan_index: int) -> dict[str, list[Array]]:
    """Return `<kind>_depth` and `<kind>_labels` of one scan, for each of `kinds`."""
    rng = np.random.default_rng([SEED, scan_index])
    template = get_built_in_template()
    head, landmarks = sample_head(ict, rng)
    scan = simulate_scan(head, sample_quality(rng), sample_scan_conditions(rng), rng)
    surface = add_clutter(scan, rng)
    classes = np.full(len(surface.vertices), SurfaceClass.COVER, np.uint8)
    classes[: len(scan.vertices)] = scan.values["surface_class"]
    template_landmarks = template.vertices[template.landmarks[INNER_LANDMARKS]]
    pose = fit_procrustes(
        template_landmarks - template_landmarks.mean(axis=0),
        landmarks[INNER_LANDMARKS],
        allow_scaling=True,
    )
    views: dict[str, list[Array]] = {}

    def add_view(kind: str, depth: Array, labels: Array) -> None:
        views.setdefault(f"{kind}_depth", []).append(depth.astype(np.float16))
        views.setdefault(f"{kind}_labels", []).append(labels)

    def render_view(
        kind: str, view: Transform, size: int, pixel_mm: float, max_distance_mm: float
    ) -> None:
        depth = render_depth_image(surface, view, (size, size), pixel_mm, max_distance_mm)
        add_view(kind, depth, view.invert()(landmarks).astype(np.float32))

    def jitter_pose(jitter_scale: float) -> Transform:
        rotation = Rotation.from_rotvec(rng.normal(0, 0.17 * jitter_scale, 3)).as_matrix()
        scale = np.exp(rng.normal(0, 0.08 * jitter_scale))
        return Transform(rotation, rng.normal(0, 7 * jitter_scale, 3), scale).compose_with(pose)

    # The poses range from the error of an initial detection to that of a refined one.
    for jitter_scale in CLOSE_VIEW_JITTERS if "close" in kinds else ():
        render_view(
            "close",
            jitter_pose(jitter_scale),
            LANDMARK_IMAGE_SIZE,
            LANDMARK_PIXEL_MM,
            LANDMARK_MAX_DEPTH_MM,
        )
    for jitter_scale in RADIAL_VIEW_JITTERS if "radial" in kinds else ():
        radii, triangles = render_radius_image(surface, jitter_pose(jitter_scale))
        add_view("radial", radii, classes[surface.triangles[triangles, 0]])
    for index in range(WIDE_VIEW_COUNT if "wide" in kinds else 0):
        rotation = Rotation.random(rng=rng)
        is_frontal = index < WIDE_VIEW_COUNT * 0.6
        while is_frontal and rotation.as_matrix()[2, 2] < np.cos(np.radians(52)):
            rotation = Rotation.random(rng=rng)
        zoom = np.exp(rng.uniform(-0.4, 0.6) if is_frontal else rng.uniform(-1, 1))
        center = rng.normal(0, 25, 3) if is_frontal else rng.normal([0, -20, -50], 70)
        view = Transform(rotation.as_matrix(), center, zoom).compose_with(pose)
        render_view("wide", view, WIDE_IMAGE_SIZE, DETECTOR_PIXEL_MM, 1000)
    return views


def write_views_file(ict: IctHeads, kinds: Collection[str], first_index: int) -> None:
    threadpool_limits(1)
    scans = [render_views(ict, kinds, first_index + offset) for offset in range(SCANS_PER_FILE)]
    arrays = {key: np.concatenate([views[key] for views in scans]) for key in scans[0]}
    with write_file_atomically(CACHE_DIRECTORY / f"{first_index:06d}.npz") as temporary_path:
        np.savez(temporary_path, allow_pickle=False, **arrays)


def load_views(kind: str) -> tuple[Array, Array]:
    """Return the depth images and labels of one `kind` from CACHE_DIRECTORY."""
    files = [np.load(path) for path in sorted(CACHE_DIRECTORY.glob("[0-9]*.npz"))]
    depth = np.concatenate([file[f"{kind}_depth"] for file in files])
    return depth, np.concatenate([file[f"{kind}_labels"] for file in files])


def write_views(ict: IctHeads, kinds: Collection[str], scan_count: int) -> None:
    first_indices = range(0, scan_count, SCANS_PER_FILE)
    with Pool() as pool:
        pool.map(partial(write_views_file, ict, kinds), first_indices, chunksize=1)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of github.com/ICT-VGL/ICT-FaceKit")
    parser.add_argument("--kinds", nargs="+", choices=VIEW_KINDS, default=VIEW_KINDS)
    parser.add_argument("--scans", type=int, default=20_000)
    args = parser.parse_args()
    write_views(align_ict_heads(args.checkout), args.kinds, args.scans)


if __name__ == "__main__":
    main()
