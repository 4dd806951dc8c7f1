"""MediaPipe's Attention Mesh (Grishchenko et al. 2020): 468 points from a picture of a face.

OpenCV cannot run the model's three custom operators, so the model is stored as the two graphs on
either side of them, and `_refine_regions` does their work.
"""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import map_coordinates

import resources
from core.mesh.mesh import Array
from core.registration.opencv_network import get_network

BACKBONE_PATH = resources.RESOURCE_DIRECTORY / "face_mesh_backbone.tflite"
REGION_NETWORK_PATH = resources.RESOURCE_DIRECTORY / "face_mesh_regions.tflite"
REGIONS_PATH = resources.RESOURCE_DIRECTORY / "face_mesh_regions.json"
BACKBONE_OUTPUTS = ("output_mesh", "conv_faceflag", "p_re_lu_3")
"""The tensors of the points, the presence logit and the feature map."""
IMAGE_SIZE = 192
POINT_COUNT = 468
FEATURE_STRIDE = 4
REGION_SIZE = 16
REGION_SCALE = 1.5
"""The size of a region's crop over that of its points' bounding box."""


@dataclass(frozen=True, eq=False)
class FaceMesh:
    points: Array
    """(468, 2) x to the right and y down, in pixels from the image's top left corner."""
    depths: Array
    """(468,) away from the camera, in the same unit and from an arbitrary origin."""
    presence_logit: float
    """The log odds that the image shows a face."""


@dataclass(frozen=True, eq=False)
class FaceRegion:
    """The lips or an eye with its brow, which the region network refines."""

    input_name: str
    output_name: str
    point_indices: list[int]
    axis_indices: list[int]
    """The two points whose direction is the crop's x axis."""


def predict_face_mesh(image: Array) -> FaceMesh:
    """Return the mesh of a (192, 192, 3) uint8 RGB `image`, top row first.

    The face must be upright and centred, and span about two thirds of the image's height.
    """
    if image.shape != (IMAGE_SIZE, IMAGE_SIZE, 3):
        raise ValueError(f"image has shape {image.shape}; expected {(IMAGE_SIZE, IMAGE_SIZE, 3)}")
    inputs = {"": image.transpose(2, 0, 1)[None] / np.float32(255)}
    mesh, logit, features = get_network(BACKBONE_PATH).compute_outputs(inputs, BACKBONE_OUTPUTS)
    points = mesh.reshape(POINT_COUNT, 3).astype(float)
    return FaceMesh(_refine_regions(points[:, :2], features), points[:, 2], float(logit.item()))


def _refine_regions(points: Array, features: Array) -> Array:
    """Return (468, 2) `points` with each region predicted from (1, 32, 48, 48) `features`."""
    regions = _get_regions()
    transforms = [_compute_crop_transform(points, region) for region in regions]
    crop_pixels = np.dstack(np.meshgrid(range(REGION_SIZE), range(REGION_SIZE)))
    crops = {
        region.input_name: _sample_features(features, crop_pixels @ axes + origin / FEATURE_STRIDE)
        for region, (axes, origin) in zip(regions, transforms, strict=True)
    }
    output_names = [region.output_name for region in regions]
    outputs = get_network(REGION_NETWORK_PATH).compute_outputs(crops, output_names)
    refined = points.copy()
    for region, (axes, origin), output in zip(regions, transforms, outputs, strict=True):
        refined[region.point_indices] = output.reshape(-1, 2) @ axes + origin
    return refined


def _sample_features(features: Array, pixels: Array) -> Array:
    """Return (1, C, H, W) bilinear samples at the (H, W, 2) x and y in `pixels`, 0 outside."""
    coordinates = pixels.transpose(2, 0, 1)[::-1]
    samples = [
        map_coordinates(channel, coordinates, order=1, mode="grid-constant")
        for channel in features[0]
    ]
    return np.stack(samples)[None]


def _compute_crop_transform(points: Array, region: FaceRegion) -> tuple[Array, Array]:
    """Return (2, 2) `axes` and (2,) `origin`: a region's point p is at `p @ axes + origin`."""
    start, end = points[region.axis_indices]
    angle = np.arctan2(*(end - start)[::-1])
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    aligned = points[region.point_indices] @ rotation.T
    size = REGION_SCALE * np.ptp(aligned, axis=0)
    corner = (aligned.min(axis=0) + aligned.max(axis=0) - size) / 2
    return size[:, None] * rotation / (REGION_SIZE * FEATURE_STRIDE), corner @ rotation


@cache
def _get_regions() -> list[FaceRegion]:
    return [FaceRegion(**fields) for fields in json.loads(REGIONS_PATH.read_bytes())]
