"""Face detection, landmark and segmentation networks on depth images.

`resources.recipes.network_architectures` defines them, and `network_export` writes their graphs.
"""

from typing import NamedTuple

import numpy as np

import resources
from core.mesh.mesh import Array
from core.registration.opencv_network import get_network

DETECTOR_PATH = resources.RESOURCE_DIRECTORY / "face_finder.onnx"
DETECTOR_PIXEL_MM = 5.0
DETECTOR_STRIDE = 8

LANDMARK_PATH = resources.RESOURCE_DIRECTORY / "landmarks.onnx"
LANDMARK_OUTPUTS = ("landmarks", "expected_errors_mm")
LANDMARK_PIXEL_MM = 1.4
LANDMARK_IMAGE_SIZE = 128
LANDMARK_MAX_DEPTH_MM = 110.0

SEGMENTATION_PATH = resources.RESOURCE_DIRECTORY / "segmentation.onnx"
SEGMENTATION_OUTPUTS = ("logits",)
SEGMENTATION_SHAPE = (112, 176)


class DetectionGrid[T](NamedTuple):
    """Face predictions for each cell of a coarse grid. Shapes begin with (B, H, W)."""

    cells: T
    """(H, W, 2) where the cells are, in mm."""
    logits: T
    centers: T
    """x and y in mm."""
    axes: T
    """(..., 3, 2) the face's y and z axes in the view, not yet of unit length."""
    log_sizes: T
    """The face's size over the template's."""


def predict_detection_grid(depth: Array) -> DetectionGrid[Array]:
    """Return a batch of one for (H, W) `depth` in mm. H and W are multiples of DETECTOR_STRIDE."""
    network = get_network(DETECTOR_PATH)
    return DetectionGrid(*network.compute_outputs({"": depth[None]}, DetectionGrid._fields))


def predict_landmarks(depths: Array) -> tuple[Array, Array]:
    """Return (B, 68, 3) landmarks and (B, 68) expected errors in mm, for (B, H, W) `depths`."""
    network = get_network(LANDMARK_PATH)
    # With larger batches, OpenCV's rounding depends on its number of threads.
    outputs = [
        network.compute_outputs({"": depths[start : start + 2]}, LANDMARK_OUTPUTS)
        for start in range(0, len(depths), 2)
    ]
    landmarks, errors_mm = zip(*outputs, strict=True)
    return np.concatenate(landmarks, dtype=float), np.concatenate(errors_mm, dtype=float)


def predict_class_logits(radii: Array) -> Array:
    """Return (B, len(SurfaceClass), H, W) logits for (B, H, W) `radii` in mm."""
    return get_network(SEGMENTATION_PATH).compute_outputs({"": radii}, SEGMENTATION_OUTPUTS)[0]
