"""MediaPipe's short-range BlazeFace (Bazarevsky et al. 2019): the faces in a square crop."""

from dataclasses import dataclass
from functools import cache

import numpy as np

import resources
from core.mesh.mesh import Array
from core.registration.opencv_network import get_network
from core.registration.photograph.crop import Crop

DETECTOR_PATH = resources.RESOURCE_DIRECTORY / "face_mesh_detector.tflite"
IMAGE_SIZE = 128
ANCHOR_GRIDS = ((16, 2), (8, 6))
"""For each output layer: the cells on a side, and the anchors per cell."""
MIN_LOGIT = 0.0
CROP_SCALE = 1.5
"""The side of the face mesh network's input over that of the face."""


@dataclass(frozen=True, eq=False)
class FaceCandidate:
    crop: Crop
    """Upright, and framed for the face mesh network."""
    logit: float


def predict_candidates(image: Array, tile: Crop) -> list[FaceCandidate]:
    """Return overlapping candidates for faces that span at least about a fifth of `tile`."""
    pixels = tile.sample_image(image, IMAGE_SIZE).transpose(2, 0, 1)[None]
    regressions, logits = get_network(DETECTOR_PATH).compute_outputs(
        {"": pixels / np.float32(127.5) - 1}, ("regressors", "classificators")
    )
    candidates = []
    for index in np.flatnonzero(logits.ravel() > MIN_LOGIT):
        offset, size, right_eye, left_eye = regressions[0, index, :8].reshape(4, 2) / IMAGE_SIZE
        eye_x, eye_y = left_eye - right_eye
        crop = Crop(
            center=tile.convert_to_image(_get_anchors()[index] + offset),
            side=float(CROP_SCALE * tile.side * size.max()),
            angle=float(tile.angle + np.arctan2(eye_y, eye_x)),
        )
        candidates.append(FaceCandidate(crop, float(logits[0, index, 0])))
    return candidates


@cache
def _get_anchors() -> Array:
    """Return the (896, 2) x and y of the anchors, from 0 to 1."""
    return np.concatenate(
        [
            ((np.indices((side, side))[::-1].reshape(2, -1).T + 0.5) / side).repeat(count, axis=0)
            for side, count in ANCHOR_GRIDS
        ]
    )
