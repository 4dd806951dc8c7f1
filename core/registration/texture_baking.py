"""Bake a scan's colors into a face image."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from core.mesh.colors import interpolate_colors
from core.mesh.mesh import Array, Mesh, Points, Texture, get_finite_mask
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.mesh.spatial_query import MeshQuery, compute_closest_barycentric_weights
from core.registration.template_masks import get_boundary_falloff
from core.template.face_texture import FACE_IMAGE_SIZE, fill_gaps, rasterize_values
from core.template.guide_attachment import attach_to_guide
from core.template.template import Template

TEXTURE_GRID_SIZE = FACE_IMAGE_SIZE // 4
"""UVs are interpolated between rays on this grid, except at the scan's seams and creases."""
VERTEX_COLOR_GRID_SIZE = FACE_IMAGE_SIZE // 2
SEARCH_DISTANCES_MM = (1.0, 6.0)
"""A ray starts this far outside the face. The short one cannot hit the other side of a crease."""
MAX_UV_CURVATURE_TEXELS = 2.0
MAX_POINT_DISTANCE_MM = 4.0
NEIGHBOR_COUNT = 5
FEATHER_WIDTH_TEXELS = 20
MIN_FEATHERED_GAP_TEXELS = 21


def bake_face_image(template: Template, vertices: Points, scanned: Array, scan: Mesh) -> Array:
    """Return the face image of the colored `scan`, for the (V, 3) `vertices` registered to it.

    Both are in mm and in one frame. `scanned` is the registration's (V,) mask.
    """
    falloff = get_boundary_falloff()
    if template.guide is not None:
        falloff = attach_to_guide(template).interpolation_matrix @ falloff
    # Unscanned vertices near the boundary lie under hair; the others under eyes, brows or a beard.
    is_usable = scanned | (falloff > 0.9)
    normals = compute_vertex_normals(vertices, template.triangles)
    size = TEXTURE_GRID_SIZE if scan.texture else VERTEX_COLOR_GRID_SIZE
    maps, _ = rasterize_values(template, np.column_stack([vertices, normals, is_usable]), size)
    mask = maps[..., 6] > 0.5
    rays = maps[..., :6]
    if scan.texture:
        image, is_known = _bake_texture(scan, scan.texture, rays, mask)
    else:
        image = np.zeros((size, size, 3), np.uint8)
        is_known = mask.copy()
        sample_colors = _sample_mesh_colors if len(scan.triangles) else _sample_point_colors
        image[mask], is_known[mask] = sample_colors(scan, rays[mask])
        image = _enlarge_image(fill_gaps(image, is_known), cv2.INTER_CUBIC)
        is_known = _enlarge_mask(is_known)
    return fill_gaps(image, _feather_mask(is_known))


def _bake_texture(scan: Mesh, texture: Texture, rays: Array, mask: Array) -> tuple[Array, Array]:
    """Return the face image and the mask of its hits, for a grid of `rays` within `mask`."""
    query = MeshQuery(scan.vertices, scan.triangles)
    height, width = texture.image.shape[:2]

    def find_texels(selected_rays: Array) -> Array:
        """Return the (N, 2) column and row in the scan's texture, or NaN for a miss."""
        indices, weights = _cast_rays(query, selected_rays)
        uv = np.einsum("nc,ncd->nd", weights, texture.corner_uv[indices])
        return np.where(indices[:, None] < 0, np.nan, (uv * [1, -1] + [0, 1]) * [width, height])

    coarse_texels = np.full((*mask.shape, 2), np.nan, np.float32)
    coarse_texels[mask] = find_texels(rays[mask])
    steps = np.linalg.norm(np.diff(coarse_texels, axis=1), axis=2)
    steps = steps[np.isfinite(steps)]
    texel_ratio = np.median(steps) * len(mask) / FACE_IMAGE_SIZE if len(steps) else 1
    curvatures = np.abs(cv2.Laplacian(coarse_texels, -1)).sum(axis=2)
    is_smooth = curvatures < MAX_UV_CURVATURE_TEXELS * texel_ratio
    is_interior = cv2.erode(mask.view(np.uint8), np.ones((5, 5))) > 0
    is_recast = _enlarge_mask(is_interior & ~is_smooth)
    texels = _enlarge_image(coarse_texels, cv2.INTER_LINEAR)
    texels[is_recast] = find_texels(_enlarge_image(rays, cv2.INTER_LINEAR)[is_recast])
    is_known = np.isfinite(texels[..., 0]) & _enlarge_mask(is_interior)
    texels[~is_known] = 0

    # A finer texture would alias, and `remap` takes at most 32,767 texels a side.
    scale = min(1, 1.3 / max(texel_ratio, 1), 2**14 / max(width, height))
    source = texture.image
    if scale < 1:
        reduced_size = (max(1, round(width * scale)), max(1, round(height * scale)))
        source = cv2.resize(source, reduced_size, interpolation=cv2.INTER_AREA)
        texels *= np.divide(reduced_size, (width, height), dtype=np.float32)
    image = cv2.remap(source, texels - 0.5, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
    return image, is_known


def _sample_mesh_colors(scan: Mesh, rays: Array) -> tuple[Array | None, Array]:
    indices, weights = _cast_rays(MeshQuery(scan.vertices, scan.triangles), rays)
    return interpolate_colors(scan, indices, weights), indices >= 0


def _sample_point_colors(cloud: Mesh, rays: Array) -> tuple[Array, Array]:
    """Return colors by Shepard's interpolation of the nearest points, and the mask of hits."""
    assert cloud.colors is not None
    is_finite = get_finite_mask(cloud.vertices)
    tree = KDTree(cloud.vertices[is_finite], balanced_tree=False)
    distances, indices = tree.query(rays[:, :3], NEIGHBOR_COUNT + 1, workers=-1)
    weights = distances[:, -1:] ** 2 - distances[:, :-1] ** 2 + 1e-9
    weights /= weights.sum(axis=1, keepdims=True)
    colors = np.einsum("nk,nkc->nc", weights, cloud.colors[is_finite][indices[:, :-1]])
    return colors.round(), distances[:, 0] < MAX_POINT_DISTANCE_MM


def _cast_rays(query: MeshQuery, rays: Array) -> tuple[Array, Array]:
    """Return the triangle (or -1) and barycentric weights under (N, 6) points with normals."""
    points = rays[:, :3].copy()
    normals = normalize_vectors(rays[:, 3:])
    indices = np.full(len(rays), -1)
    for distance_mm in SEARCH_DISTANCES_MM:
        missed = np.flatnonzero(indices < 0)
        depths, indices[missed] = query.cast_rays(
            points[missed] + distance_mm * normals[missed], -normals[missed], 2 * distance_mm
        )
        points[missed] += np.nan_to_num(distance_mm - depths)[:, None] * normals[missed]
    corners = query.vertices[query.triangles[indices].T]
    return indices, compute_closest_barycentric_weights(points, *corners)


def _feather_mask(is_known: Array) -> Array:
    """Return weights that fade to 0 towards wide gaps, whose outline would otherwise show."""
    kernel = np.ones((MIN_FEATHERED_GAP_TEXELS,) * 2)
    closed_mask = cv2.morphologyEx(is_known.view(np.uint8), cv2.MORPH_CLOSE, kernel)
    distances = cv2.distanceTransform(closed_mask, cv2.DIST_L2, 3)
    return np.asarray((distances / FEATHER_WIDTH_TEXELS).clip(0, 1) ** 2 * is_known)


def _enlarge_image(image: Array, interpolation: int) -> Array:
    return np.asarray(cv2.resize(image, (FACE_IMAGE_SIZE,) * 2, interpolation=interpolation))


def _enlarge_mask(mask: Array) -> Array:
    return _enlarge_image(mask.view(np.uint8), cv2.INTER_NEAREST) > 0
