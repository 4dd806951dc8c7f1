"""Track one face's expression and head rotation through the frames of a video."""

from dataclasses import dataclass, replace

import numpy as np

from core.mesh.mesh import Array, Points
from core.registration.photograph.crop import Crop
from core.registration.photograph.detection import (
    DetectedFace,
    find_faces,
    get_enclosing_tile,
    locate_points,
)
from core.registration.photograph.face_fit import (
    FaceFit,
    compute_residuals,
    initialize_fit,
    predict_points,
    update_fit,
)
from core.registration.photograph.point_model import (
    IDENTITY_MODE_COUNT,
    PointModel,
    compute_displacements,
    get_point_model,
)
from core.synthetic.population import get_built_in_population

CALIBRATION_FRAME_COUNT = 8
"""The identity is refined over this many frames after a face appears, and is then fixed."""
NOISE_FRACTION = 0.3
"""How much of the network's correlated error varies between the frames of one person."""
JITTER_MM = 0.8
"""A point's motion between frames is damped if it is below about this."""
SEARCH_OFFSETS = (0.0, -0.25, 0.25)
"""The x of the tiles that successive frames search, as fractions of the frame's width."""


@dataclass(frozen=True, eq=False)
class TrackedFace:
    displacement: Points
    """(V, 3) mm on the built-in template, from a neutral face to the tracked expression."""
    rotation: Array
    """(3, 3) of the head: `points @ rotation.T` turns a face as the camera sees it, unmirrored."""
    strengths: Array
    """(A,) in the order of `Population.action_names`."""


class FaceTracker:
    """Follows the largest face until it is lost. It keeps no pixels."""

    def __init__(self) -> None:
        self._face: DetectedFace | None = None
        self._fit: FaceFit | None = None
        self._model = get_point_model()
        self._tracked_frame_count = 0
        self._search_count = 0
        self._rest_strengths = np.zeros(0)

    def track(self, frame: Array) -> TrackedFace | None:
        """Return the face in the (H, W, 3) uint8 RGB `frame`, or None if it shows none."""
        self._face = face = self._follow_face(frame) or self._search_face(frame)
        if face is None:
            return None
        is_calibrated = self._tracked_frame_count >= CALIBRATION_FRAME_COUNT
        model = self._model if is_calibrated else get_point_model()
        fit = self._fit or initialize_fit(model, face)
        self._fit = fit = update_fit(model, face, fit, fixes_identity=is_calibrated)
        self._tracked_frame_count += 1
        if self._tracked_frame_count == CALIBRATION_FRAME_COUNT:
            self._model = _personalize_model(model, face, fit)
        if not is_calibrated:
            # Low brows cannot be told from a frown in one picture, and would frown throughout.
            is_frown = np.char.startswith(get_built_in_population().action_names, "browDown")
            self._rest_strengths = fit.strengths * is_frown
        strengths = fit.strengths - self._rest_strengths
        displacement = compute_displacements(np.pad(strengths, (IDENTITY_MODE_COUNT, 0)))
        return TrackedFace(displacement, fit.camera.rotation, strengths)

    def _follow_face(self, frame: Array) -> DetectedFace | None:
        if not (self._face and self._fit and (face := locate_points(frame, self._face.crop))):
            return None
        motions = face.points - self._face.points
        # Removing the common translation first lets a moving head keep a steady expression.
        translation = np.median(motions, axis=0)
        motions -= translation
        squares = np.sum(motions[:, :2] ** 2, axis=1, keepdims=True)
        jitter = (JITTER_MM * self._fit.camera.pixels_per_mm) ** 2
        gains = (squares + 0.3 * jitter) / (squares + jitter)
        return replace(face, points=self._face.points + translation + gains * motions)

    def _search_face(self, frame: Array) -> DetectedFace | None:
        """Search the whole frame and one smaller tile, where a distant face is found."""
        self._fit = None
        self._tracked_frame_count = 0
        whole = get_enclosing_tile(frame)
        offset = SEARCH_OFFSETS[self._search_count % len(SEARCH_OFFSETS)] * frame.shape[1]
        self._search_count += 1
        tile = Crop(whole.center + np.array([offset, 0]), whole.side / 2)
        faces = find_faces(frame, [whole, tile])
        return max(faces, key=lambda face: face.crop.side, default=None)


def _personalize_model(model: PointModel, face: DetectedFace, fit: FaceFit) -> PointModel:
    """Return `model` without its error on this person, which would damp their expressions."""
    residuals = compute_residuals(face, fit.camera, predict_points(model, fit))
    return replace(
        model,
        mean=model.mean + residuals @ fit.camera.rotation,
        noise_factors=NOISE_FRACTION * model.noise_factors,
    )
