"""Rebuild photo_landmarks.npz: `python -m resources.recipes.photo_landmarks ICT_FACEKIT_CHECKOUT`.

Each of ICT-FaceKit's 68 landmarks is regressed on the nearest points of the face mesh, over renders
of random textured heads. The weights sum to 1, so they hold in any frame and at any size.
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from core.mesh.align import Transform, fit_procrustes
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.normals import normalize_vectors
from core.registration.color_image import compute_image_normals, render_color_image
from core.registration.color_landmarks import (
    CALIBRATION_PATH,
    compute_landmarks,
    mirror_landmarks,
    predict_mesh_pair,
)
from core.registration.eyelids import LOWER_LIDS, UPPER_LIDS
from core.registration.landmarks import (
    LOWER_LIP,
    UPPER_LIP,
    get_canonical_landmarks,
    get_mirror_indices,
)
from core.registration.scan_surface import ScanSurface, build_scan_surface
from core.storage.atomic import write_file_atomically
from core.template.template import INNER_LANDMARKS
from resources.recipes.face_texture import Material, create_face_texture
from resources.recipes.ict import EYEBALL_START, SKIN_VERTEX_COUNT, IctModel, read_ict_model

TEETH_START = 17_039
EXPRESSIONS: list[dict[str, float]] = [
    {},
    {},
    {},
    {"mouthSmile": 0.7, "cheekSquint": 0.3, "eyeSquint": 0.2},
    {"mouthSmile": 0.8, "cheekSquint": 0.4, "mouthUpperUp": 0.3, "mouthLowerDown": 0.4},
    {"mouthSmile": 0.6, "mouthUpperUp": 0.2, "mouthLowerDown": 0.2, "jawOpen": 0.15},
    {"jawOpen": 0.4, "browInnerUp": 0.7, "browOuterUp": 0.7, "eyeWide": 0.6},
    {"eyeBlink": 0.4, "eyeSquint": 0.3},
    {"browDown": 0.7, "eyeSquint": 0.4, "mouthPress": 0.5, "mouthFrown": 0.4},
]
"""Blend shape weights. A name applies to both sides."""
SHUT_EYES_FRACTION = 0.2
SHUT_LIPS_FRACTION = 0.8
HEAD_COUNT = 700
HOLDOUT_COUNT = 150
NEIGHBOR_COUNT = 16
RIDGE_MM2 = 0.3
"""The variance of the noise that each mesh point is assumed to gain on a real face."""


def sample_textured_head(model: IctModel, rng: np.random.Generator) -> tuple[Mesh, Points]:
    """Return a head with a random identity, expression and texture, and its (68, 3) landmarks."""
    weights = rng.standard_normal(len(model.identity), np.float32)
    neutral = model.mean + np.tensordot(weights, model.identity, 1)
    intensity = rng.uniform(0.4, 1.15)
    expression = EXPRESSIONS[rng.integers(len(EXPRESSIONS))]
    expression = {name: intensity * weight for name, weight in expression.items()}
    vertices = neutral + _compute_expression_offsets(model, expression)
    if rng.random() < SHUT_EYES_FRACTION:
        vertices = _close_gap(
            model, vertices, "eyeBlink", np.ravel(UPPER_LIDS), np.ravel(LOWER_LIDS)
        )
    # ICT-FaceKit's lips are slightly parted at rest.
    if not expression.keys() & {"jawOpen", "mouthLowerDown"} and rng.random() < SHUT_LIPS_FRACTION:
        vertices = _close_gap(
            model, vertices, "mouthClose", np.array(UPPER_LIP), np.array(LOWER_LIP)
        )
    materials = np.array([Material.SKIN, Material.MUCOSA, Material.TEETH, Material.EYEBALL])[
        np.digitize(model.triangles.max(axis=1), [SKIN_VERTEX_COUNT, TEETH_START, EYEBALL_START])
    ]
    landmarks = neutral[model.landmarks]
    texture = create_face_texture(neutral, model.triangles, materials, landmarks, rng)
    return Mesh(vertices, model.triangles, texture=texture), vertices[model.landmarks]


def _compute_expression_offsets(model: IctModel, expression: dict[str, float]) -> Points:
    weights = [expression.get(name.split("_")[0], 0) for name in model.expression_names]
    return np.tensordot(np.array(weights, np.float32), model.expressions, 1)


def _close_gap(
    model: IctModel, vertices: Points, blend_shape: str, upper: Array, lower: Array
) -> Points:
    """Add as much of `blend_shape` as brings landmarks `upper` and `lower` to the same mean y."""
    offsets = _compute_expression_offsets(model, {blend_shape: 1})
    gap_mm, change_mm = (
        np.mean(points[model.landmarks[upper], 1] - points[model.landmarks[lower], 1])
        for points in (vertices, offsets)
    )
    return vertices - gap_mm / change_mm * offsets


def sample_pose(scan: ScanSurface, landmarks: Points, rng: np.random.Generator) -> Transform:
    """Return the pose of (68, 3) `landmarks` in the file's frame, with a detector's errors."""
    pose = fit_procrustes(
        get_canonical_landmarks()[INNER_LANDMARKS],
        scan.to_file.invert()(landmarks[INNER_LANDMARKS]),
        allow_scaling=True,
    )
    rotation = Rotation.from_rotvec(rng.normal(0, [3, 1.5, 1]), degrees=True).as_matrix()
    return Transform(rotation, rng.normal(0, 2, 3), rng.normal(1, 0.04)).compose_with(pose)


def apply_random_lighting(image: Array, depths: Array, rng: np.random.Generator) -> Array:
    """Return uint8 `image` with the shading and ambient occlusion that a scanner would capture."""
    light = normalize_vectors(rng.normal([0, 0.3, 1], [0.35, 0.25, 0]))
    diffuse = (compute_image_normals(depths) @ light).clip(0)
    heights = np.nan_to_num(depths, nan=np.nanmin(depths))
    cavity_depths_mm = (gaussian_filter(heights, 3) - heights).clip(0)
    shading = (0.3 + 0.8 * diffuse) / (1 + 0.15 * cavity_depths_mm)
    shaded = image * shading[..., None] ** rng.random() * rng.uniform(0.75, 1.1)
    blur_pixels = rng.uniform(0, 0.7)
    return gaussian_filter(shaded, (blur_pixels, blur_pixels, 0)).clip(0, 255).astype(np.uint8)


def sample_observation(model: IctModel, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a random head's (2, 468, 2) mesh pair and its true (68, 2) landmarks."""
    mesh, landmarks = sample_textured_head(model, rng)
    scan = build_scan_surface(mesh)
    pose = sample_pose(scan, landmarks, rng)
    image, depths = render_color_image(scan, pose)
    mesh_pair = predict_mesh_pair(apply_random_lighting(image, depths, rng), depths)
    return mesh_pair, pose.compose_with(scan.to_file).invert()(landmarks)[:, :2]


def fit_weights(mesh_pairs: Array, landmarks: Array) -> Array:
    """Return (68, 468) weights from (N, 2, 468, 2) `mesh_pairs` to (N, 68, 2) `landmarks`."""
    meshes = np.concatenate([mesh_pairs[:, 0], mesh_pairs[:, 1]])
    targets = np.concatenate([landmarks, mirror_landmarks(landmarks)])
    weights = np.zeros((targets.shape[1], meshes.shape[1]))
    for index, row in enumerate(weights):
        offsets = meshes - targets[:, index, None]
        neighbors = (offsets**2).sum(axis=(0, 2)).argsort()[:NEIGHBOR_COUNT]
        samples = offsets[:, neighbors].mT.reshape(-1, NEIGHBOR_COUNT)
        moments = samples.T @ samples / len(samples) + RIDGE_MM2 * np.eye(NEIGHBOR_COUNT)
        solution = np.linalg.solve(moments, np.ones(NEIGHBOR_COUNT))
        row[neighbors] = solution / solution.sum()
    return weights


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of github.com/ICT-VGL/ICT-FaceKit")
    model = read_ict_model(parser.parse_args().checkout)
    rng = np.random.default_rng(0)
    observations = [sample_observation(model, rng) for _ in range(HEAD_COUNT)]
    mesh_pairs, landmarks = map(np.stack, zip(*observations, strict=True))
    weights = fit_weights(mesh_pairs[HOLDOUT_COUNT:], landmarks[HOLDOUT_COUNT:])
    predicted = np.stack([compute_landmarks(weights, pair) for pair in mesh_pairs[:HOLDOUT_COUNT]])
    errors_mm = np.linalg.norm(predicted - landmarks[:HOLDOUT_COUNT], axis=2).mean(axis=0)
    errors_mm = (errors_mm + errors_mm[get_mirror_indices()]) / 2
    with write_file_atomically(CALIBRATION_PATH) as temporary_path:
        np.savez_compressed(temporary_path, weights=weights, expected_errors_mm=errors_mm)
    print(f"Held-out error of landmarks 27-67 in x and y: {errors_mm[27:].mean():.2f} mm")


if __name__ == "__main__":
    main()
