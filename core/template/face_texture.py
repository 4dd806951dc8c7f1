"""Face images: color images in a template's UV layout."""

from functools import lru_cache

import numpy as np
import scipy

from core.mesh.mesh import Array, Texture
from core.template.template import Template

FACE_IMAGE_SIZE = 1024
"""On the built-in template a texel is 0.25 mm wide on the cheeks and 0.3 mm on lids and lips."""


def create_face_texture(template: Template, image: Array) -> Texture:
    """Return the texture that maps the (S, S, 3) uint8 face `image` onto `template`."""
    return Texture(image, (template.uv * [1, -1] + [0, 1])[template.triangles])


def rasterize_values(template: Template, values: Array, size: int) -> tuple[Array, Array]:
    """Interpolate (V, C) `values` over a face image, `size` texels wide.

    Return the (size, size, C) float32 image, which is 0 outside the layout, and the (size, size)
    mask of the texels inside.
    """
    interpolation, is_covered = _build_interpolation(template, size)
    return (interpolation @ values.astype(np.float32)).reshape(size, size, -1), is_covered


@lru_cache(maxsize=4)
def _build_interpolation(template: Template, size: int) -> "tuple[scipy.sparse.csr_array, Array]":
    """Return the (size², V) matrix of barycentric weights, and the mask of its non-zero rows."""
    import cv2

    corners = (template.uv * size - 0.5)[template.triangles].astype(np.float32)
    edges = corners[:, 1:] - corners[:, :1]
    extents = np.abs(edges).max(axis=(1, 2))
    # A closed custom template has triangles that span the image, across the layout's seam.
    is_drawn = (extents < size / 4) & (np.abs(np.linalg.det(edges)) > 1e-9)
    index_image = np.full((size, size), -1, np.int32)
    fixed_point_corners = (corners * 16).round().astype(np.int32)
    order = np.argsort(-extents)
    for index in order[is_drawn[order]].tolist():
        cv2.fillConvexPoly(index_image, fixed_point_corners[index], index, cv2.LINE_8, 4)
    is_covered = index_image >= 0
    indices = index_image[is_covered]
    edges[~is_drawn] = np.eye(2)
    offsets = np.argwhere(is_covered)[:, ::-1].astype(np.float32) - corners[indices, 0]
    weights = np.einsum("nd,ndc->nc", offsets, np.linalg.inv(edges)[indices]).clip(-1, 2)
    weights = np.column_stack([1 - weights[:, 0] - weights[:, 1], weights])
    row_starts = np.append(0, 3 * is_covered.cumsum()).astype(np.int32)
    columns = template.triangles.astype(np.int32)[indices].ravel()
    shape = (size * size, len(template.vertices))
    return scipy.sparse.csr_array((weights.ravel(), columns, row_starts), shape), is_covered


def fill_gaps(image: Array, is_known: Array) -> Array:
    """Return (H, W, 3) uint8 `image` with smooth colors wherever (H, W) `is_known` is false.

    A float `is_known` from 0 to 1 fades between the fill and `image`. The fill is the pull-push
    interpolation of Gortler et al. 1996.
    """
    import cv2

    def fill_level(premultiplied: Array, weights: Array) -> Array:
        if max(weights.shape) == 1:
            return np.asarray(premultiplied / max(weights.item(), 1e-20))
        coarse_weights = cv2.pyrDown(weights)
        gain = 1 / np.maximum(coarse_weights, 0.5)
        coarse = fill_level(cv2.pyrDown(premultiplied) * gain[..., None], coarse_weights * gain)
        filled = cv2.pyrUp(coarse, dstsize=weights.shape[::-1])
        filled *= (1 - weights)[..., None]
        return np.asarray(filled + premultiplied)

    weights = np.asarray(is_known, np.float32)
    return np.asarray(cv2.convertScaleAbs(fill_level(image * weights[..., None], weights)))
