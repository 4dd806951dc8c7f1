"""The population's facial actions: ICT-FaceKit's blend shapes, and two more parts of a smile."""

import numpy as np

from core.mesh.mesh import Array, Points
from resources.recipes.head import HeadCage
from resources.recipes.ict import combine_blend_shapes
from resources.recipes.ict_transfer import IctCage

FOLD_HEIGHT_MM = 2.0


def compute_fold_heights(rest_vertices: Points, shift_mm: float | Array = 0.0) -> Array:
    """Return the (..., C) unit profile of the nasolabial folds, moved outwards by `shift_mm`."""
    x, y, z = rest_vertices.T
    distances_mm = np.abs(x) - np.interp(y, [-60, -45, -25, -10], [31, 31, 25, 16]) - shift_mm
    envelope = np.exp(-((distances_mm / 11) ** 2) - ((y + 30) / 20) ** 2)
    return (z > -15) * np.tanh(distances_mm / 2) * envelope


def create_actions(head: HeadCage, ict: IctCage) -> dict[str, Points]:
    """Return (C, 3) offsets in mm at ICT-FaceKit's size, by the names of ARKit's blend shapes."""
    names = [
        name
        for name in head.model.facial_action_labels
        if not name.startswith(("eyeLook", "tongue"))
    ]
    names += ["cheekRaiserLeft", "cheekRaiserRight"]
    offsets = combine_blend_shapes(ict.expressions, ict.model.expression_names, names)
    actions = dict(zip(names, offsets, strict=True))
    folds = FOLD_HEIGHT_MM * compute_fold_heights(head.rest_vertices)[:, None] * [0, 0, 1]
    for side, sign in (("Left", 1), ("Right", -1)):
        actions[f"mouthCornerPull{side}"] = head.compute_action_offsets(f"mouthSmile{side}")
        actions[f"nasolabialFold{side}"] = folds * (sign * head.rest_vertices[:, :1] > 0)
    return actions
