"""Match the silhouette of a fitted face to the edges in a photograph."""

from dataclasses import dataclass
from functools import cache

import cv2
import igl
import numpy as np
from scipy.ndimage import gaussian_filter

from core.mesh.mesh import Array, Points
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.registration.photograph.camera import IMAGE_AXES, Camera
from core.registration.photograph.crop import Crop
from core.template.template import get_built_in_template

SECTOR_COUNT = 64
MAX_HEIGHT_MM = 55
"""Above this y on the template, the edge in a picture is usually hair."""
MAX_COSINE = 0.2
"""Between a silhouette vertex's normal and the view ray."""
PIXEL_MM = 0.6
SEARCH_MM = 9.0
SEARCH_WIDTH_MM = 4.0
"""The standard deviation of the true edge's offset from the silhouette."""
MIN_CONTRAST = 0.08
"""The slope in log color per mm at which an edge has half its full weight."""
EDGE_ERROR_MM = 1.2


@dataclass(frozen=True, eq=False)
class Outline:
    """N edge points, on whose tangents the given template vertices should lie."""

    vertex_indices: Array
    pixels: Array
    """(N, 2) positions in the image."""
    normals: Array
    """(N, 2) unit vectors that point out of the face, with y down."""
    weights: Array
    """(N,) inverse variances in 1/mm²."""


def find_outline(image: Array, vertices: Points, camera: Camera) -> Outline:
    """Return the edges of the RGB `image` near the silhouette of (V, 3) `vertices`."""
    indices, normals = _find_silhouette(vertices, camera)
    pixels = camera.project_points(vertices[indices])
    offsets_mm = np.arange(-SEARCH_MM, SEARCH_MM + PIXEL_MM / 2, PIXEL_MM)
    probes = pixels[:, None] + camera.pixels_per_mm * offsets_mm[:, None] * normals[:, None]
    profiles = _sample_log_colors(image, probes, camera)
    slopes = np.linalg.norm(np.gradient(profiles, PIXEL_MM, axis=1), axis=2) / np.sqrt(3)
    scores = slopes * np.exp(-0.5 * (offsets_mm / SEARCH_WIDTH_MM) ** 2)
    # An outline is continuous, so neighboring sectors support each other's edges.
    scores = gaussian_filter(scores, (1, 1), mode="nearest") + scores / 2
    rows = np.arange(len(indices))
    best = scores.argmax(axis=1)
    # The spread of the scores is large where there are several edges, as in hair.
    peaks = (scores / (scores[rows, best, None] + 1e-9)) ** 4 + 1e-9
    spreads = np.average((offsets_mm - offsets_mm[best, None]) ** 2, axis=1, weights=peaks)
    contrasts = slopes[rows, best] ** 2
    weights = contrasts / (contrasts + MIN_CONTRAST**2) / (EDGE_ERROR_MM**2 + spreads)
    edges = probes[rows, best]
    is_inside = ((edges > 2) & (edges < np.array(image.shape[1::-1]) - 2)).all(axis=1)
    return Outline(indices, edges, normals, weights * is_inside)


def _find_silhouette(vertices: Points, camera: Camera) -> tuple[Array, Array]:
    """Return the outermost vertex of each usable sector, from one temple to the other.

    The second result is their (N, 2) normals in the image.
    """
    template = get_built_in_template()
    offsets = camera.project_points(vertices) - camera.project_points(vertices.mean(axis=0)[None])
    up = (camera.rotation[:, 1] * IMAGE_AXES)[:2]
    angles = np.arctan2(offsets @ [-up[1], up[0]], offsets @ up) % (2 * np.pi)
    sectors = (angles * SECTOR_COUNT / (2 * np.pi)).astype(int)
    order = np.lexsort((-np.vecdot(offsets, offsets), sectors))
    indices = order[np.unique(sectors[order], return_index=True)[1]]
    normals = compute_vertex_normals(vertices, template.triangles)[indices]
    cosines = np.vecdot(normals, normalize_vectors(camera.position - vertices[indices]))
    is_usable = (np.abs(cosines) < MAX_COSINE) & (template.vertices[indices, 1] < MAX_HEIGHT_MM)
    is_usable &= ~np.isin(indices, _get_boundary_indices())
    image_normals = normalize_vectors((normals @ camera.rotation.T * IMAGE_AXES)[:, :2])
    return indices[is_usable], image_normals[is_usable]


def _sample_log_colors(image: Array, probes: Array, camera: Camera) -> Array:
    """Return the (N, M, 3) smoothed log colors at (N, M, 2) pixel positions `probes`."""
    size = 512
    crop = Crop(camera.center, size * PIXEL_MM * camera.pixels_per_mm)
    colors = cv2.GaussianBlur(crop.sample_image(image, size), (0, 0), 1)
    positions = ((probes - crop.center) / crop.side + 0.5) * size - 0.5
    samples = cv2.remap(colors, positions.astype(np.float32), None, cv2.INTER_LINEAR)
    return np.log(samples + 30.0)


@cache
def _get_boundary_indices() -> Array:
    return igl.boundary_loop(get_built_in_template().triangles)
