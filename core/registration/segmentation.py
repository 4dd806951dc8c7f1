"""Classify the scanned surface around a face: skin, cover, beard or glasses."""

from functools import cache

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.special import softmax

from core.mesh.align import Transform
from core.mesh.mesh import Array, Points
from core.mesh.spatial_query import MeshQuery
from core.registration.depth import compute_pixel_centers
from core.registration.networks import SEGMENTATION_SHAPE, predict_class_logits
from core.synthetic.occluders import SurfaceClass

CENTER_MM = np.array([0.0, 0.0, -75.0])
"""The point inside the head at which all rays aim, in the face's frame."""
START_RADIUS_MM, MIN_RADIUS_MM = 150.0, 35.0
PIXEL_RADIANS = np.radians(1.25)
MIN_SKIN_ODDS = 3.0
"""To measure hair as skin is worse than to leave some skin out."""


@cache
def _get_directions() -> Points:
    """Return (H * W, 3) outward unit vectors: rows by elevation, columns by azimuth."""
    elevation, azimuth = np.meshgrid(
        *(compute_pixel_centers(count, PIXEL_RADIANS) for count in SEGMENTATION_SHAPE),
        indexing="ij",
    )
    horizontal = np.cos(elevation)
    directions = [horizontal * np.sin(azimuth), np.sin(elevation), horizontal * np.cos(azimuth)]
    return np.stack(directions, axis=2).reshape(-1, 3)


def render_radius_image(surface: MeshQuery, pose: Transform) -> tuple[Array, Array]:
    """Return (H, W) mm from CENTER_MM to the outermost surface or NaN, and the triangles hit.

    `pose` takes the face's frame to the surface's.
    """
    directions = _get_directions()
    origins = pose(CENTER_MM + START_RADIUS_MM * directions)
    distances, triangles = surface.cast_rays(origins, -directions @ (pose.scale * pose.rotation.T))
    radii = (START_RADIUS_MM - distances).astype(np.float32).reshape(SEGMENTATION_SHAPE)
    return np.where(radii > MIN_RADIUS_MM, radii, np.nan), triangles.reshape(radii.shape)


def segment_surface(surface: MeshQuery, pose: Transform) -> Array:
    """Return (len(SurfaceClass), H, W) probabilities, averaged with those of the mirror image.

    A pixel that shows no surface counts as skin, unless it is interpolated with one that does.
    """
    radii = render_radius_image(surface, pose)[0]
    direct, mirrored = softmax(predict_class_logits(np.stack([radii, radii[:, ::-1]])), axis=1)
    probabilities = (direct + mirrored[..., ::-1]) / 2 * ~np.isnan(radii)
    probabilities[SurfaceClass.SKIN] += 1e-3 * np.isnan(radii)
    return probabilities


def classify_points(probabilities: Array, points: Points) -> Array:
    """Return the (N,) SurfaceClass over (N, 3) `points` in the face's frame."""
    x, y, z = (points - CENTER_MM).T
    angles = np.stack([np.arctan2(y, np.hypot(x, z)), np.arctan2(x, z)])
    pixels = angles / PIXEL_RADIANS + (np.array(SEGMENTATION_SHAPE)[:, None] - 1) / 2
    samples = [map_coordinates(image, pixels, order=1, mode="nearest") for image in probabilities]
    samples[SurfaceClass.SKIN] /= MIN_SKIN_ODDS
    return np.argmax(samples, axis=0)
