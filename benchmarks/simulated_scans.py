"""Simulated raw scans of ICT-FaceKit heads, with ground truth.

A scan set is a directory of scans/NAME.ply, truth/NAME.npz and mean_head.npz, where NAME is
SUBJECT_LABEL_QUALITY.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from core.io.meshes import write_mesh
from core.mesh.align import Transform, create_scaling, fit_procrustes
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.normals import normalize_vectors
from core.synthetic.scan_simulator import (
    HIGH_QUALITY,
    LOW_QUALITY,
    HeadSurface,
    ScanConditions,
    simulate_scan,
)
from core.template.template import INNER_LANDMARKS, get_built_in_template
from resources.recipes.ict import IctModel, read_ict_model

BLEND_SHAPE_WEIGHTS: dict[str, dict[str, float]] = {
    "neutral": {},
    "happiness": {"mouthSmile": 0.75, "cheekSquint": 0.45, "mouthUpperUp": 0.2, "jawOpen": 0.1},
    "surprise": {"jawOpen": 0.45, "browInnerUp": 0.75, "browOuterUp": 0.75, "eyeWide": 0.65},
}
"""By label. A name selects both the `_L` and the `_R` blend shape."""
LABELS = tuple(BLEND_SHAPE_WEIGHTS)
QUALITIES = {"hi": HIGH_QUALITY, "lo": LOW_QUALITY}
UNITS_PER_MM = (1.0, 0.1, 0.001)
MAX_FRAGMENT_COUNT = 3


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The true head in its scan's frame, but in mm."""

    vertices: Points
    landmarks: Points
    units_per_mm: float


def add_ict_option(parser: ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--ict",
        type=Path,
        required=required,
        metavar="CHECKOUT",
        help="a checkout of https://github.com/ICT-VGL/ICT-FaceKit",
    )


def create_scan_parser(description: str | None, *, subject_count: int, seed: int) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    add_ict_option(parser)
    parser.add_argument("--subjects", type=int, default=subject_count, help="three scans each")
    parser.add_argument("--seed", type=int, default=seed)
    return parser


def write_posed_scans(args: Namespace, directory: Path, quality: str = "hi") -> list[Path]:
    """Write scans of every label in any pose and unit, for the `args` of `create_scan_parser`."""
    return write_scans(
        args.ict, directory, args.subjects, args.seed, qualities=[quality], random_pose=True
    )


def write_scans(
    checkout: Path | None,
    directory: Path,
    subject_count: int,
    seed: int,
    *,
    labels: Sequence[str] = LABELS,
    qualities: Sequence[str] = ("hi",),
    random_pose: bool = False,
) -> list[Path]:
    """Add scans to the scan set in `directory`, and return the paths of all its scans.

    A head depends only on `seed`, the subject's index and the label. Without `random_pose`,
    scans are nearly upright and in mm.
    """
    if checkout is None or not (checkout / "FaceXModel").is_dir():
        raise SystemExit(f"--ict is {checkout}; expected an ICT-FaceKit checkout with FaceXModel/.")
    model, scale = load_aligned_model(checkout)
    canonical_positions = model.mean[model.triangles[:, 0]] / scale
    (directory / "truth").mkdir(parents=True, exist_ok=True)
    np.savez(
        directory / "mean_head.npz",
        vertices=model.mean,
        triangles=model.triangles,
        landmarks=model.mean[model.landmarks],
    )
    for subject in range(subject_count):
        identity = np.random.default_rng([seed, subject]).standard_normal(len(model.identity), "f4")
        for label in labels:
            vertices = create_head(model, identity, label)
            head = HeadSurface(vertices, model.triangles, canonical_positions, scale)
            for quality in qualities:
                name = f"s{seed}-{subject:04d}_{label}_{quality}"
                rng = np.random.default_rng(list(name.encode()))
                conditions = ScanConditions(
                    hair_mm=rng.uniform(4, 16), shoulders=rng.random() < 0.5
                )
                scan = _add_fragments(simulate_scan(head, QUALITIES[quality], conditions, rng), rng)
                pose = _sample_pose(rng, random_pose=random_pose)
                posed_scan = Mesh(pose(scan.vertices), scan.triangles)
                write_mesh(directory / "scans" / f"{name}.ply", posed_scan)
                np.savez(
                    directory / "truth" / f"{name}.npz",
                    vertices=(pose(vertices) / pose.scale).astype(np.float32),
                    landmark_indices=model.landmarks,
                    units_per_mm=pose.scale,
                )
    return list_scans(directory)


def list_scans(directory: Path) -> list[Path]:
    return sorted((directory / "scans").glob("*.ply"))


def read_ground_truth(scan_path: Path) -> GroundTruth:
    with np.load(scan_path.parents[1] / "truth" / f"{scan_path.stem}.npz") as arrays:
        vertices = arrays["vertices"].astype(float)
        landmarks = vertices[arrays["landmark_indices"]]
        return GroundTruth(vertices, landmarks, float(arrays["units_per_mm"]))


def read_mean_head(directory: Path) -> tuple[Mesh, Points]:
    """Return the upright mean head of a scan set in mm, and its (68, 3) landmarks."""
    with np.load(directory / "mean_head.npz") as arrays:
        return Mesh(arrays["vertices"], arrays["triangles"]), arrays["landmarks"]


@cache
def load_aligned_model(checkout: Path) -> tuple[IctModel, float]:
    """Return the model moved rigidly to the simulator's frame, and its size over the template's.

    Only ICT-FaceKit's own landmarks are used, so the ground truth is independent of `register`.
    """
    model = read_ict_model(checkout)
    template = get_built_in_template()
    to_template = fit_procrustes(
        model.mean[model.landmarks[INNER_LANDMARKS]],
        template.vertices[template.landmarks[INNER_LANDMARKS]],
        allow_scaling=True,
    )
    scale = 1 / to_template.scale
    return model.transform_shapes(to_template.compose_with(create_scaling(scale))), scale


def create_head(model: IctModel, identity: Array, label: str) -> Points:
    """Return (V, 3) vertices. Blend shape k is scaled by 0.6 to 1.4, depending on `identity[k]`."""
    actions = [name.partition("_")[0] for name in model.expression_names]
    weights = np.zeros(len(actions), np.float32)
    for index, (action, weight) in enumerate(BLEND_SHAPE_WEIGHTS[label].items()):
        weights[np.isin(actions, action)] = weight * (1 + 0.4 * np.tanh(identity[index]))
    neutral = model.mean + np.tensordot(identity, model.identity, 1)
    return neutral + np.tensordot(weights, model.expressions, 1)


def _add_fragments(scan: Mesh, rng: np.random.Generator) -> Mesh:
    """Return `scan` with disconnected ellipsoids 200 to 300 mm from the face."""
    sphere = trimesh.creation.icosphere(3)
    vertices = scan.vertices
    triangles = scan.triangles
    for _ in range(rng.integers(MAX_FRAGMENT_COUNT + 1)):
        center = rng.uniform(200, 300) * normalize_vectors(rng.normal(size=3))
        triangles = np.concatenate([triangles, sphere.faces + len(vertices)])
        vertices = np.concatenate([vertices, center + rng.uniform(4, 30, 3) * sphere.vertices])
    return Mesh(vertices, triangles)


def _sample_pose(rng: np.random.Generator, *, random_pose: bool) -> Transform:
    """Return the transform from the simulator's frame in mm to the scan file's frame and unit."""
    if not random_pose:
        tilt = Rotation.from_rotvec(rng.normal(0, 0.05, 3))
        return Transform(tilt.as_matrix(), rng.normal(0, 3, 3))
    rotation = Rotation.from_quat(rng.normal(size=4))
    units_per_mm = float(rng.choice(UNITS_PER_MM))
    return Transform(rotation.as_matrix(), units_per_mm * rng.normal(0, 250, 3), units_per_mm)
