"""Where each template vertex lies in a photograph, and how well the photograph shows it."""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from core.mesh.mesh import Array, Points, Scalars
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.mesh.spatial_query import MeshQuery
from core.registration.photograph.camera import Camera
from core.registration.photograph.detection import DetectedFace
from core.registration.photograph.face_fit import FaceFit, predict_points
from core.registration.photograph.point_model import get_point_model
from core.registration.template_masks import get_inner_face_mask, get_inner_lip_mask
from core.template.template import get_built_in_template

WARP_WIDTH_MM = 9.0
WARP_NOISE_RATIO = 0.15
"""The variance of a point's own error over that of the warp."""
COSINE_RANGE = (0.15, 0.45)
"""Of the angle between normal and view ray: confidence rises from 0 to 1 over this range."""
OUTLINE_MARGIN_MM = (3.0, 10.0)
"""The same for the distance inside the face's outline."""
FOREHEAD_MM = 14.0
"""How far the skin may extend above the topmost of the 468 points."""
RAY_OFFSET_MM = 2.0


def compute_ramp(values: Array, start: float, end: float) -> Array:
    """Return a smooth step that is 0 where `values` equal `start` and 1 where they equal `end`."""
    fractions = ((values - start) / (end - start)).clip(0, 1)
    return fractions**2 * (3 - 2 * fractions)


def project_vertices(vertices: Points, face: DetectedFace, fit: FaceFit) -> Array:
    """Return the (V, 2) pixel positions of the fitted `vertices`, warped onto `face`'s points.

    The warp is a Gaussian process on the fit's residuals. It puts lids and lips on their pixels
    even where the population cannot follow them.
    """
    model = get_point_model()
    # Elsewhere, the network's points mark nothing that is visible.
    is_feature = (
        get_inner_face_mask()[model.vertex_indices] | get_inner_lip_mask()[model.vertex_indices]
    )
    indices = model.vertex_indices[is_feature]
    expected = fit.camera.project_points(predict_points(model, fit))
    residuals = (face.points[:, :2] - expected)[is_feature]
    squared_distances = cdist(vertices, vertices[indices], "sqeuclidean")
    exponents = squared_distances.astype(np.float32) / np.float32(-2 * WARP_WIDTH_MM**2)
    kernel = np.exp(exponents.clip(-30))  # subnormal numbers are slow
    covariance = kernel[indices] + WARP_NOISE_RATIO * np.eye(len(residuals))
    coefficients = np.linalg.solve(covariance, residuals).astype(np.float32)
    return fit.camera.project_points(vertices) + kernel @ coefficients


def compute_visibility(vertices: Points, camera: Camera) -> Scalars:
    """Return (V,) values from 0 for hidden or grazing `vertices` to 1 for those facing `camera`."""
    triangles = get_built_in_template().triangles
    directions = normalize_vectors(camera.position - vertices)
    cosines = np.vecdot(compute_vertex_normals(vertices, triangles), directions)
    origins = vertices + RAY_OFFSET_MM * directions
    is_visible = MeshQuery(vertices, triangles).cast_rays(origins, directions)[1] < 0
    return compute_ramp(cosines, *COSINE_RANGE) * is_visible


def compute_outline_weights(pixels: Array, face: DetectedFace, camera: Camera) -> Scalars:
    """Return (V,) values that fall to 0 as (V, 2) `pixels` approach the outline of `face`."""
    points = face.points[:, :2]
    raised = points - FOREHEAD_MM * camera.pixels_per_mm * face.crop.axes[1]
    edges = ConvexHull(np.concatenate([points, raised])).equations
    distances = -(pixels @ edges[:, :2].T + edges[:, 2]).max(axis=1)
    return compute_ramp(distances / camera.pixels_per_mm, *OUTLINE_MARGIN_MM)
