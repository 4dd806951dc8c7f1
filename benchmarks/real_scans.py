"""Registration of real scans in 24 orientations each, and of shapes that are not faces.

Each scan is in its own subdirectory of `--scans`. An optional landmarks68.csv beside a scan
holds its true landmarks, in the scan's frame and in mm.
"""

from argparse import ArgumentParser
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from benchmarks.registration_scores import SCORED_LANDMARKS
from core.errors import NoFaceError
from core.io.meshes import find_meshes, read_mesh
from core.mesh.mesh import Mesh
from core.mesh.submesh import extract_submesh
from core.models.bundle import load_model
from core.registration.register import register
from core.registration.result import Registration
from core.tasks.reconstruct import reconstruct

ROTATIONS = (Rotation.create_group("O") * Rotation.from_rotvec([0.3, 0.5, -0.2])).as_matrix()
"""The 24 rotations of a cube, each after one oblique rotation so that none is axis-aligned."""
BACK_OF_HEAD_Z_MM = -45


def try_register(mesh: Mesh) -> Registration | None:
    try:
        return register(mesh)
    except NoFaceError:
        return None


def get_status(registration: Registration | None) -> str:
    return registration.status if registration else "failed"


def measure_scan(path: Path) -> None:
    mesh = read_mesh(path)
    original = register(mesh)
    status_counts = Counter[str]()
    durations = []
    landmark_sets = []
    for rotation in ROTATIONS:
        registration = try_register(Mesh(mesh.vertices @ rotation.T, mesh.triangles))
        status_counts[get_status(registration)] += 1
        if registration:
            durations.append(registration.seconds)
            landmark_sets.append(registration.to_scan(registration.landmarks) @ rotation)
    landmarks = np.array(landmark_sets) * original.unit.mm
    spread_mm = np.linalg.norm(landmarks[:, None] - landmarks, axis=3).mean(axis=2).max()
    print(
        f"{path.parent.name}: {dict(status_counts)}, {median(durations):.2f} s, "
        f"unit {original.unit.name}; landmark spread {spread_mm:.2f} mm; "
        f"registration {original.surface_mm:.3f} mm, "
        f"reconstruction {reconstruct(original, load_model()).summary().mean_mm:.3f} mm",
        flush=True,
    )
    if (landmark_path := path.with_name("landmarks68.csv")).exists():
        landmarks = np.concatenate([[original.to_scan(original.landmarks)], landmarks])
        residuals = landmarks - np.loadtxt(landmark_path, delimiter=",")
        errors = np.linalg.norm(residuals[:, SCORED_LANDMARKS], axis=2).mean(axis=1)
        print(
            f"  landmarks 27-67: {errors[0]:.2f} mm; without colour {errors[1:].mean():.2f} mm, "
            f"{errors[1:].max():.2f} at worst"
        )
    if len(mesh.triangles):
        is_behind = original.to_scan.invert()(mesh.vertices)[:, 2] < BACK_OF_HEAD_Z_MM
        back = extract_submesh(mesh.vertices, mesh.triangles[is_behind[mesh.triangles].all(axis=1)])
        print(f"  with the face removed: {get_status(try_register(back))}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=Path, required=True, metavar="DIRECTORY")
    for path in find_meshes([parser.parse_args().scans]):
        measure_scan(path)
    primitives = {
        "sphere": trimesh.creation.icosphere(5, radius=90),
        "box": trimesh.creation.box([150, 220, 190]).subdivide_to_size(6),
    }
    for name, primitive in primitives.items():
        mesh = Mesh(np.array(primitive.vertices), np.array(primitive.faces))
        print(f"{name}: {get_status(try_register(mesh))}")


if __name__ == "__main__":
    main()
