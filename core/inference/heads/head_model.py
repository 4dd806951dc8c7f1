"""The built-in head: what surrounds a face on the template, and how it follows that face."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

import resources
from core.errors import StudioError
from core.mesh.align import Transform, fit_procrustes
from core.mesh.mesh import Array, Points, Triangles
from core.template.template import Template, get_built_in_template

HEAD_MODEL_PATH = resources.RESOURCE_DIRECTORY / "head.npz"
BONE_COUNT = 4
"""The right eyeball, the left eyeball, the upper dental arch and the lower one."""
BONE_PARAMETER_COUNT = 7
"""A rotation vector, a translation in mm and a scale."""


@dataclass(frozen=True, eq=False)
class HeadModel:
    """The arrays of head.npz, in mm in the template's frame.

    The skin has S vertices: first the P that lie on the template, then the completed ones.
    """

    skin_vertices: Points
    skin_triangles: Triangles
    skin_uv: Array
    """(F, 3, 2) in the atlas, whose left half is the face image and right half the completion."""
    face_corners: Array
    """(P, 3) the template vertices that each skin vertex on the face interpolates."""
    face_weights: Array
    """(P, 3) barycentric weights of `face_corners`."""
    rim_indices: Array
    """(2, N) skin vertices along the right and the left lid margin; see `get_eye_rims`."""
    lid_indices: Array
    """(2, L) skin vertices that can touch the right and the left eyeball."""
    teeth_vertices: Points
    """(T, 3) teeth, gums and tongue, relative to the point where the lips meet."""
    teeth_triangles: Triangles
    teeth_colors: Array
    teeth_is_lower: Array
    control_indices: Array
    """(C,) the template vertices that the regression reads."""
    control_weights: Array
    """(C,) their weights in the alignment to the template."""
    regression: Array
    """(3C + 1, BONE_COUNT * BONE_PARAMETER_COUNT + M); the last row is the intercept."""
    skin_modes: Array
    """(M, S, 3) smooth offsets of the skin."""
    atlas_positions: Array
    """(H, 2H, 3) the skin's position at each texel of the atlas."""
    atlas_exposure: Array
    """(H, 2H) uint8, the fraction of ambient light that reaches each texel."""
    atlas_ear_mask: Array
    """(H, 2H) uint8."""

    def sample_face(self, face_vertices: Points, indices: Array | slice = slice(None)) -> Points:
        """Return the skin vertices `indices`, all below P, for (V, 3) `face_vertices`."""
        corners = face_vertices.take(self.face_corners[indices], axis=0)
        return np.einsum("...c,...cd->...d", self.face_weights[indices], corners)


@dataclass(frozen=True, eq=False)
class HeadPose:
    """Transforms into the frame of one face."""

    face: Transform
    """From the template's frame."""
    eyes: tuple[Transform, Transform]
    """From a right and a left eyeball that are centered at the origin."""
    arches: tuple[Transform, Transform]
    """From the upper and the lower of `HeadModel.teeth_vertices`."""
    mode_weights: Array
    """(M,) weights of `HeadModel.skin_modes`."""


@cache
def get_head_model() -> HeadModel:
    with np.load(HEAD_MODEL_PATH) as stored:
        arrays = dict(stored)
    return HeadModel(
        **{
            name: array.astype(np.float32) if array.dtype == np.float16 else array
            for name, array in arrays.items()
        }
    )


def supports_heads(template: Template) -> bool:
    """Return whether eyes, teeth and a whole head can be bound to faces on `template`."""
    return template.has_same_topology(get_built_in_template())


def check_head_support(template: Template) -> None:
    if not supports_heads(template):
        raise StudioError(
            "Eyes, teeth and whole heads require the built-in template "
            f"({len(get_built_in_template().vertices):,} vertices); this template has a different "
            f"topology ({len(template.vertices):,} vertices)."
        )


def compute_pose_features(
    face_vertices: Points, control_indices: Array, control_weights: Array
) -> tuple[Transform, Array]:
    """Return the similarity from the template to the face, and the regression's (3C + 1,) input."""
    rest = get_built_in_template().vertices[control_indices]
    controls = face_vertices[control_indices]
    transform = fit_procrustes(rest, controls, control_weights, allow_scaling=True)
    return transform, np.append(transform.invert()(controls) - rest, 1).astype(np.float32)


def estimate_head_pose(face_vertices: Points) -> HeadPose:
    """Return the pose for (V, 3) `face_vertices` of any identity, expression, pose and size.

    The regression separates identity from expression, so an expression moves only the lower arch.
    """
    model = get_head_model()
    face, features = compute_pose_features(
        face_vertices, model.control_indices, model.control_weights
    )
    outputs = (features @ model.regression).astype(float)
    bones, mode_weights = np.split(outputs, [BONE_COUNT * BONE_PARAMETER_COUNT])
    bones = bones.reshape(BONE_COUNT, -1)
    rotations = scipy.spatial.transform.Rotation.from_rotvec(bones[:, :3]).as_matrix()
    right_eye, left_eye, upper_arch, lower_arch = (
        Transform(rotation, bone[3:6], bone[6]).compose_with(face)
        for rotation, bone in zip(rotations, bones, strict=True)
    )
    return HeadPose(face, (right_eye, left_eye), (upper_arch, lower_arch), mode_weights)
