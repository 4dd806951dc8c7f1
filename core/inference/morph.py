"""Blend faces in a model's latent space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.inference.expression_transfer import extract_expression
from core.mesh.color_blending import blend_colors
from core.mesh.colors import DEFAULT_COLOR
from core.mesh.mesh import Array, Points
from core.models.encoded_face import EncodedFace
from core.models.model import LatentModel


@dataclass(frozen=True, eq=False)
class BlendedFace:
    vertices: Points
    code: Array
    colors: Array | None


def sample_random_face(
    model: LatentModel, rng: np.random.Generator, label: str | None, std_scale: float = 1
) -> EncodedFace:
    vertex_count = len(model.template.vertices)
    code = model.sample_code(rng, label, std_scale)
    return EncodedFace(code, np.zeros((vertex_count, 3), np.float32), None)


def compute_loop_weights(keyframe_count: int, phase: float) -> list[float]:
    """Return keyframe weights at `phase` of a loop with period 1, with smoothstep easing."""
    index, fraction = divmod(phase % 1 * keyframe_count, 1)
    weights = [0.0] * keyframe_count
    eased = fraction**2 * (3 - 2 * fraction)
    weights[int(index)] += 1 - eased
    weights[(int(index) + 1) % keyframe_count] += eased
    return weights


class FaceBlender:
    """Caches the codes, residuals and colors of `faces`, to blend them with varying weights."""

    def __init__(self, model: LatentModel, faces: Sequence[EncodedFace]) -> None:
        self.model = model
        self._codes = np.stack([face.code for face in faces])
        self._residuals = np.stack([face.residual for face in faces], dtype=np.float32)
        self.expressions: Array | None = None
        self._images = [face.face_image for face in faces]
        self._colors = None
        if any(face.colors is not None for face in faces):
            default_colors = np.broadcast_to(DEFAULT_COLOR, faces[0].residual.shape)
            colors = [default_colors if face.colors is None else face.colors for face in faces]
            self._colors = np.stack(colors, dtype=np.float32)

    def extract_expressions(self, rawscan_model: LatentModel) -> None:
        """Extract each face's expression with `rawscan_model`, to enable `expression_weights`."""
        shapes = self.model.decode_batch(self._codes) + self._residuals
        rotation = rawscan_model.compute_alignment(self.model.mean).rotation
        offsets = [extract_expression(rawscan_model, vertices) @ rotation for vertices in shapes]
        self.expressions = np.stack(offsets, dtype=np.float32)

    def blend_images(self, weights: Sequence[float]) -> Array:
        """Return the weighted mean of the face images. A face without one has procedural skin."""
        from core.inference.heads.skin import generate_face_image

        images = [
            generate_face_image(self.model.template, 0) if image is None else image
            for image in self._images
        ]
        self._images = [*images]
        indices = [index for index, weight in enumerate(weights) if weight]
        return blend_colors([images[i] for i in indices], [weights[i] for i in indices])

    def blend_faces(
        self,
        weights: Sequence[float],
        step: Array | float = 0,
        raw_output: bool = False,
        expression_weights: Sequence[float] | None = None,
    ) -> BlendedFace:
        """Return the weighted blend of the faces, with `step` added to the blended code.

        With `expression_weights`, `weights` apply to identity only. Unless `raw_output` is set, the
        faces' residuals are blended too, so that a weight of 1 reproduces that face exactly.
        """
        identity_weights = np.asarray(weights, np.float32)
        code = identity_weights @ self._codes + step
        vertices = self.model.decode(code)
        if not raw_output:
            vertices = vertices + np.einsum("f,fvd->vd", identity_weights, self._residuals)
        if expression_weights is not None and self.expressions is not None:
            weight_differences = np.asarray(expression_weights, np.float32) - identity_weights
            vertices = vertices + np.einsum("f,fvd->vd", weight_differences, self.expressions)
        if self._colors is None:
            return BlendedFace(vertices, code, None)
        colors = np.einsum("f,fvd->vd", identity_weights, self._colors)
        return BlendedFace(vertices, code, (colors + 0.5).astype(np.uint8))
