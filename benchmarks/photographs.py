"""Faces from photographs: surface error on renders of textured scans, and speed.

Each scan is drawn at each of YAWS_DEGREES. The error is the mean distance from the result to the
scan after similarity alignment, by area, over all the skin that the scan's registration covers.
The built-in template, aligned in the same way, is the mean face.
"""

import time
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from matplotlib.cbook import get_sample_data

from core.inference.heads.whole_head import create_whole_head
from core.io.meshes import find_meshes, read_mesh
from core.io.photographs import read_photograph
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Points
from core.registration.photograph.register import register_photograph
from core.registration.photograph.tracker import FaceTracker
from core.registration.register import register
from core.registration.result import Registration
from resources.recipes.portraits import PortraitRenderer, create_camera

YAWS_DEGREES = (0, 20, -20)
IMAGE_SIZE = 640
ALIGNMENT_ITERATION_COUNT = 30
FRAME_COUNT = 100


def measure_surface_error(vertices: Points, scan: Registration) -> float:
    """Return the mean mm from (V, 3) `vertices` to `scan`, after ICP with scaling."""
    weights = scan.weights[scan.scanned]
    source = vertices[scan.scanned]
    targets = scan.vertices[scan.scanned]
    for _ in range(ALIGNMENT_ITERATION_COUNT):
        aligned = fit_procrustes(source, targets, weights, allow_scaling=True)(vertices)
        closest = scan.scan.find_closest_points(aligned)
        targets = closest.points
    return float(np.average(closest.distances, weights=weights))


def measure_accuracy(directory: Path) -> None:
    errors_mm = []
    for path in find_meshes([directory]):
        mesh = read_mesh(path)
        if mesh.texture is None:
            continue
        scan = register(mesh)
        upright = replace(mesh, vertices=scan.to_scan.invert()(mesh.vertices))
        renderer = PortraitRenderer(upright, np.random.default_rng(0))
        mean_face_mm = measure_surface_error(scan.template.vertices, scan)
        for yaw in YAWS_DEGREES:
            image = renderer.render_image(create_camera(IMAGE_SIZE, yaw), IMAGE_SIZE)
            error_mm = measure_surface_error(register_photograph(image).vertices, scan)
            errors_mm.append((yaw, error_mm, mean_face_mm))
            print(f"{path.parent.name}, yaw {yaw}: {error_mm:.2f} mm, mean face {mean_face_mm:.2f}")
    table = np.array(errors_mm)
    for yaw in np.unique(np.abs(table[:, 0])):
        _, error_mm, mean_face_mm = table[np.abs(table[:, 0]) == yaw].mean(axis=0)
        print(f"Yaw {yaw:.0f}: {error_mm:.2f} mm, {error_mm / mean_face_mm:.2f}x the mean face's")


def measure_speed() -> None:
    path = get_sample_data("grace_hopper.jpg", asfileobj=False)
    durations = []
    for _ in range(6):
        start_time = time.perf_counter()
        image = read_photograph(str(path))
        registration = register_photograph(image)
        create_whole_head(registration.template, registration.vertices, registration.face_image)
        durations.append(time.perf_counter() - start_time)
    print(f"File to whole head: {durations[0]:.2f} s at first, then {median(durations[1:]):.2f} s")

    tracker = FaceTracker()
    frame = np.pad(image, [(60, 60), (384, 384), (0, 0)])
    durations = []
    for index in range(FRAME_COUNT):
        moved = np.roll(frame, round(60 * np.sin(index / 10)), axis=1)
        start_time = time.perf_counter()
        assert tracker.track(moved)
        durations.append(1e3 * (time.perf_counter() - start_time))
    middle_ms, slow_ms = np.percentile(durations, [50, 95])
    print(f"Tracking at 1280 x 720: median {middle_ms:.1f} ms, 95th percentile {slow_ms:.1f} ms")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scans", type=Path, metavar="DIRECTORY", help="default: measure speed only"
    )
    if directory := parser.parse_args().scans:
        measure_accuracy(directory)
    measure_speed()


if __name__ == "__main__":
    main()
