"""The mouth cavity mesh that is rendered behind the lips. It is never exported."""

from functools import cache

import numpy as np

from core.mesh.mesh import Mesh, Points, Triangles


def create_mouth_cavity(lips: Points) -> Mesh:
    """Return a shallow cavity attached to `lips`, the (N, 3) mouth boundary of an upright face."""
    depth = np.array([0, 0, 0.3 * np.ptp(lips[:, 0])])
    vertices = np.vstack([lips, lips - depth / 2, lips.mean(axis=0) - depth])
    return Mesh(vertices, _get_cavity_triangles(len(lips)))


@cache
def _get_cavity_triangles(loop_length: int) -> Triangles:
    """Return a triangle strip from the front loop to the back loop, then a fan to the apex."""
    front = np.arange(loop_length)
    next_front = np.roll(front, -1)
    back = loop_length + front
    next_back = loop_length + next_front
    apex = np.full(loop_length, 2 * loop_length)
    corners = [(front, next_front, next_back), (front, next_back, back), (back, next_back, apex)]
    return np.concatenate([np.stack(indices, axis=1) for indices in corners])
