"""A model's reconstruction of a registered scan. The window imports this before torch."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from core.mesh.mesh import Array, Points, Scalars
from core.models.encoded_face import EncodedFace
from core.registration.result import Registration
from core.reporting.error_statistics import ErrorSummary, summarize_errors

if TYPE_CHECKING:
    from core.models.model import LatentModel


@dataclass(frozen=True, eq=False)
class Reconstruction:
    registration: Registration
    vertices: Points
    """The model's raw output, in the registration's frame."""
    encoded_face: EncodedFace
    errors_mm: dict[str, Scalars]
    """Per vertex: `total` to the scan, `model` to the registration, and `registration`'s own."""

    def summary(self, error: str = "total") -> ErrorSummary:
        """Return the statistics of `errors_mm[error]` over the scanned area."""
        return summarize_errors(self.errors_mm[error], self.registration.weights)


class ModelOutput(NamedTuple):
    encoded_face: EncodedFace
    vertices: Points
    """The decoded face, in the frame of the input."""


def run_model(model: "LatentModel", vertices: Points, colors: Array | None) -> ModelOutput:
    """Encode and decode (V, 3) `vertices` in mm."""
    encoded_face = model.encode_face(vertices, colors)
    rotation = model.compute_alignment(vertices).rotation
    return ModelOutput(encoded_face, vertices - encoded_face.residual @ rotation)


def create_reconstruction(
    registration: Registration, output: ModelOutput, distances_mm: Scalars, *, with_image: bool
) -> Reconstruction:
    """`distances_mm` are from `output.vertices` to the scan. `with_image` bakes the face image."""
    encoded_face = output.encoded_face
    if with_image:
        encoded_face = replace(encoded_face, face_image=registration.face_image)
    errors_mm = {
        "total": distances_mm,
        "registration": registration.distances,
        "model": np.linalg.norm(output.vertices - registration.vertices, axis=1),
    }
    return Reconstruction(registration, output.vertices, encoded_face, errors_mm)
