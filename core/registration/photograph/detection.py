"""Find the faces in a picture, and the 468 points of each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from core.mesh.mesh import Array
from core.registration.face_mesh_network import IMAGE_SIZE, predict_face_mesh
from core.registration.photograph.crop import Crop
from core.registration.photograph.detector_network import CROP_SCALE, predict_candidates

LEVEL_COUNT = 4
"""The first level is the whole image, and each further one halves the tiles' side."""
MIN_TILE_SIDE = 160
TILE_OVERLAP = 1 / 3
MIN_PRESENCE_LOGIT = 5.0
SURE_PRESENCE_LOGIT = 18.0
SURE_DETECTOR_LOGIT = 1.2
"""A face needs one of these. Among hundreds of tiles, buttons and gravel pass the lower limits."""
MIN_FACE_PIXELS = 32
REFINEMENT_COUNT = 2
OUTER_EYE_CORNERS = [33, 263]


@dataclass(frozen=True, eq=False)
class DetectedFace:
    points: Array
    """(468, 3) pixels: x and y from the image's top left corner, and z toward the camera."""
    presence_logit: float

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The left, top, width and height of the face in pixels."""
        left, top = self.points[:, :2].min(axis=0)
        width, height = np.ptp(self.points[:, :2], axis=0)
        return round(left), round(top), round(width), round(height)

    @cached_property
    def crop(self) -> Crop:
        """The upright square around the face that the face mesh network expects."""
        right_eye, left_eye = self.points[OUTER_EYE_CORNERS, :2]
        angle = math.atan2(*(left_eye - right_eye)[::-1])
        axes = Crop(right_eye, 1, angle).axes
        upright = self.points[:, :2] @ axes.T
        center = (upright.min(axis=0) + upright.max(axis=0)) / 2
        return Crop(center @ axes, CROP_SCALE * np.ptp(upright, axis=0).max(), angle)


def detect_faces(image: Array) -> list[DetectedFace]:
    """Return the faces in an (H, W, 3) uint8 RGB `image`, from left to right."""
    faces = find_faces(image, list(_generate_tiles(image)))
    return sorted(faces, key=lambda face: face.crop.center[0])


def find_faces(image: Array, tiles: list[Crop]) -> list[DetectedFace]:
    """Return the faces that the detector finds in `tiles` and the face mesh network confirms."""
    candidates = [candidate for tile in tiles for candidate in predict_candidates(image, tile)]
    candidates.sort(key=lambda candidate: -candidate.logit)
    faces: list[DetectedFace] = []
    rejected_crops: list[Crop] = []
    for crop in (candidate.crop for candidate in candidates):
        if crop.side < CROP_SCALE * MIN_FACE_PIXELS or _is_inside_face(crop, faces):
            continue
        if any(_is_same_crop(crop, rejected) for rejected in rejected_crops):
            continue
        face = locate_points(image, crop)
        for _ in range(REFINEMENT_COUNT):
            face = face and locate_points(image, face.crop)
        if face and not _is_inside_face(face.crop, faces) and _is_confirmed(image, face):
            faces.append(face)
        else:
            rejected_crops.append(crop)
    return faces


def locate_points(image: Array, crop: Crop) -> DetectedFace | None:
    """Return the face that `crop` frames in `image`, or None if it shows none."""
    mesh = predict_face_mesh(crop.sample_image(image, IMAGE_SIZE))
    if mesh.presence_logit < MIN_PRESENCE_LOGIT:
        return None
    positions = crop.convert_to_image(mesh.points / IMAGE_SIZE)
    heights = -mesh.depths * crop.side / IMAGE_SIZE
    return DetectedFace(np.column_stack([positions, heights]), mesh.presence_logit)


def get_enclosing_tile(image: Array, angle: float = 0.0) -> Crop:
    return Crop(np.array(image.shape[1::-1]) / 2, max(image.shape[:2]), angle)


def _generate_tiles(image: Array) -> Iterator[Crop]:
    """Yield the whole image in four orientations, then overlapping upright tiles."""
    for quarter_turns in range(4):
        yield get_enclosing_tile(image, quarter_turns * math.pi / 2)
    for level in range(1, LEVEL_COUNT):
        side = max(image.shape[:2]) / 2**level
        if side < MIN_TILE_SIDE:
            return
        centers = [_compute_tile_centers(length, side) for length in image.shape[1::-1]]
        for center in product(*centers):
            yield Crop(np.array(center), side)


def _compute_tile_centers(length: int, side: float) -> Array:
    span = max(length - side, 0)
    tile_count = 1 + math.ceil(span / (side * (1 - TILE_OVERLAP)))
    return length / 2 + np.linspace(-span / 2, span / 2, tile_count)


def _is_confirmed(image: Array, face: DetectedFace) -> bool:
    if face.presence_logit >= SURE_PRESENCE_LOGIT:
        return True
    candidates = predict_candidates(image, replace(face.crop, side=1.3 * face.crop.side))
    return any(candidate.logit >= SURE_DETECTOR_LOGIT for candidate in candidates)


def _is_inside_face(crop: Crop, faces: list[DetectedFace]) -> bool:
    return any(
        math.dist(crop.center, face.crop.center) < 0.5 * face.crop.side / CROP_SCALE
        for face in faces
    )


def _is_same_crop(first: Crop, second: Crop) -> bool:
    return (
        math.dist(first.center, second.center) < 0.15 * first.side
        and abs(math.log(first.side / second.side)) < 0.3
        and math.cos(first.angle - second.angle) > 0.8
    )
