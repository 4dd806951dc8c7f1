"""Rebuild head.npz: `python -m resources.recipes.whole_head ICT_CHECKOUT`."""

import sys
from pathlib import Path

import numpy as np

from core.inference.heads.head_model import HEAD_MODEL_PATH
from core.mesh.colors import MOUTH_COLOR
from core.mesh.graph import build_neighbor_mean_matrix
from core.mesh.mesh import Array, Mesh, Points, Scalars, Triangles
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.mesh.spatial_query import MeshQuery
from core.mesh.submesh import extract_submesh
from core.storage.atomic import write_file_atomically
from core.template.template import get_built_in_template
from resources.recipes.head_regression import fit_head_regression
from resources.recipes.head_skin import HeadSkin, build_head_skin
from resources.recipes.ict import EYEBALL_START, GUM_START, TOOTH_START
from resources.recipes.training_heads import IctHeads, align_ict_heads

SEED = 0
ATLAS_HEIGHT = 256
RAY_COUNT = 200
MOUTH_DEPTH_MM = 50
MIN_GUM_HEIGHT_MM = -14
MAX_GUM_HEIGHT_MM = 20
LIGHT_BIAS = (0, 0.3, 0.15)
"""Tilts ambient light upwards and forwards."""
TOOTH_COLOR = (234, 223, 204)
GUM_COLOR = (204, 112, 110)


def compute_exposure(
    points: Points, directions: Array, surface: MeshQuery, max_distance_mm: float = 60
) -> Scalars:
    """Return the (N,) fractions of (R, N, 3) rays from `points` that miss `surface`."""
    return np.mean(
        [surface.cast_rays(points, rays, max_distance_mm)[1] < 0 for rays in directions], 0
    )


def extract_mouth(ict: IctHeads, jaw_offsets: Points, rng: np.random.Generator) -> Mesh:
    """Return the teeth, gums and tongue that an open mouth shows, shaded by their depth."""
    first_corners = ict.triangles[:, 0]
    triangles = ict.triangles[(first_corners >= GUM_START) & (first_corners < EYEBALL_START)]
    vertices = ict.mean - ict.mean[ict.landmarks[[62, 66]]].mean(axis=0)
    opened = vertices + jaw_offsets
    normals = compute_vertex_normals(opened, triangles)
    directions = normalize_vectors(rng.normal([0, 0, 1], [0.6, 0.35, 0], (RAY_COUNT, 3)))
    exposure = compute_exposure(opened + 0.05 * normals, directions, MeshQuery(opened, triangles))
    is_visible = (exposure > 0.03) & (vertices[:, 2] > -MOUTH_DEPTH_MM)
    is_visible &= (vertices[:, 1] > MIN_GUM_HEIGHT_MM) & (vertices[:, 1] < MAX_GUM_HEIGHT_MM + 5)
    mouth = extract_submesh(
        vertices,
        triangles[is_visible[triangles].any(axis=1)],
        is_lower=np.linalg.norm(jaw_offsets, axis=1) > 3,
        is_tooth=np.arange(len(vertices)) >= TOOTH_START,
        exposure=exposure,
    )
    _, y, z = mouth.vertices.T
    is_tooth = mouth.values["is_tooth"]
    is_upper_tooth = is_tooth & ~mouth.values["is_lower"]
    light = np.exp(-(((z.max() - z) / np.where(is_upper_tooth, 27, 19)) ** 1.5))
    light = np.where(is_tooth, light, light**0.8)
    light *= 0.72 + 0.28 * mouth.values["exposure"]
    light *= np.interp(y, [MIN_GUM_HEIGHT_MM - 2, -10, 10, MAX_GUM_HEIGHT_MM], [0.3, 1, 1, 0.3])
    # What light reaches the back of the mouth has been reflected by mucosa, so it is red.
    colors = np.where(is_tooth[:, None], TOOTH_COLOR, GUM_COLOR) * light[:, None] ** [0.8, 1, 1.1]
    colors = np.maximum(colors, MOUTH_COLOR)
    return Mesh(mouth.vertices, mouth.triangles, colors.astype(np.uint8), values=mouth.values)


def compute_skin_exposure(skin: HeadSkin, rng: np.random.Generator) -> Scalars:
    """Return (S,) cosine-weighted ambient exposure."""
    normals = compute_vertex_normals(skin.vertices, skin.triangles)
    directions = normals + normalize_vectors(rng.normal(LIGHT_BIAS, 0.5, (RAY_COUNT, 1, 3)))
    surface = MeshQuery(skin.vertices, skin.triangles)
    exposure = compute_exposure(
        skin.vertices + 0.1 * normals, normalize_vectors(directions), surface
    )
    neighbor_means = build_neighbor_mean_matrix(skin.triangles, len(skin.vertices))
    return (exposure + neighbor_means @ exposure) / 2


def rasterize_atlas(corner_uv: Array, triangles: Triangles, values: Array, height: int) -> Array:
    """Return a (height, 2 * height, D) image of (S, D) `values`, continued beyond the charts."""
    corners = np.pad(corner_uv.reshape(-1, 2) * [2, -1] + [0, 1], [(0, 0), (0, 1)]) * height
    charts = MeshQuery(corners, np.arange(len(corners)).reshape(-1, 3))
    rows, columns = np.indices((height, 2 * height)).reshape(2, -1) + 0.5
    closest = charts.find_closest_points(np.column_stack([columns, rows, 0 * rows]))
    corner_values = values[triangles[closest.triangle_indices]]
    texels = np.einsum("nc,ncd->nd", closest.barycentric_weights, corner_values)
    return texels.reshape(height, 2 * height, -1)


def main() -> None:
    rng = np.random.default_rng(SEED)
    template = get_built_in_template()
    ict = align_ict_heads(Path(sys.argv[1]))
    skin = build_head_skin(template, ict)
    regression = fit_head_regression(template, ict, skin, rng)
    mouth = extract_mouth(ict, 0.6 * regression.jaw_offsets, rng)
    masks = np.column_stack([compute_skin_exposure(skin, rng), (skin.ear_heights / 4).clip(0, 1)])
    mask_maps = rasterize_atlas(skin.corner_uv, skin.triangles, 255 * masks, 2 * ATLAS_HEIGHT)
    positions = rasterize_atlas(skin.corner_uv, skin.triangles, skin.vertices, ATLAS_HEIGHT)
    with write_file_atomically(HEAD_MODEL_PATH) as temporary_path:
        np.savez_compressed(
            temporary_path,
            skin_vertices=skin.vertices.astype(np.float32),
            skin_triangles=skin.triangles.astype(np.int32),
            skin_uv=skin.corner_uv.astype(np.float32),
            face_corners=skin.face_corners.astype(np.int32),
            face_weights=skin.face_weights,
            rim_indices=skin.rim_indices,
            lid_indices=skin.lid_indices,
            teeth_vertices=mouth.vertices.astype(np.float32),
            teeth_triangles=mouth.triangles.astype(np.int32),
            teeth_colors=np.asarray(mouth.colors),
            teeth_is_lower=mouth.values["is_lower"],
            control_indices=regression.control_indices,
            control_weights=regression.control_weights,
            regression=regression.matrix.astype(np.float32),
            skin_modes=regression.skin_modes.astype(np.float16),
            atlas_positions=positions.astype(np.float16),
            atlas_exposure=mask_maps[..., 0].round().astype(np.uint8),
            atlas_ear_mask=mask_maps[..., 1].round().astype(np.uint8),
        )


if __name__ == "__main__":
    main()
