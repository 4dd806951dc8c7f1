"""The midsagittal plane from a face's own symmetry, its profile, and the asymmetry about it."""

import numpy as np
import scipy

from core.mesh.align import Transform, align_point_to_plane, fit_procrustes
from core.mesh.graph import get_directed_edges
from core.mesh.mesh import Array, Points, Scalars
from core.mesh.normals import compute_vertex_areas, normalize_vectors
from core.mesh.spatial_query import MeshQuery
from core.morphometrics.anthropometry.face_surface import FaceSurface
from core.template.template import REGIONS, get_built_in_template

REFLECTION = np.array([-1.0, 1.0, 1.0])
PLANE_REGION_WEIGHTS = {"forehead": 1.0, "eyes": 2.0, "cheeks": 0.5}
"""The nose, mouth and chin are left out, because their deviation from the plane is measured."""
MIN_SYMMETRIC_FRACTION = 0.15
"""The plane needs this fraction of those regions to be scanned on both sides."""
ROBUST_SCALES_MM = (3.0, 1.5, 1.0, 1.0, 1.0)
SAMPLE_STRIDE = 3
PROFILE_SEARCH_MM = 2.5
MIN_REGION_FRACTION = 0.3
"""A region's asymmetry needs this fraction of its area to be scanned on both sides."""


def _get_mirror_indices() -> Array:
    mirror_indices = get_built_in_template().mirror_indices
    assert mirror_indices is not None
    return mirror_indices


def _fit_reflection(points: Points, images: Points, weights: Scalars) -> tuple[Array, Array]:
    """Return a point and the unit normal of the plane that best reflects `points` to `images`."""
    center = np.average((points + images) / 2, axis=0, weights=weights)
    covariance = (points - center).T @ (weights[:, None] * (images - center))
    return center, np.linalg.eigh(covariance + covariance.T)[1][:, 0]


def fit_midsagittal_frame(surface: FaceSurface) -> tuple[Transform, bool]:
    """Return the rigid transform to a frame whose x = 0 is the plane of symmetry, and True.

    The pitch about x is that of the best fit to the template. If too little of the face was scanned
    on both sides, return that fit alone, and False.
    """
    template = get_built_in_template()
    vertices = surface.vertices
    mirror_indices = _get_mirror_indices()
    to_template = fit_procrustes(
        vertices, template.vertices, template.areas * (surface.scanned + 1e-6), allow_scaling=True
    )
    origin = to_template.invert()(np.zeros(3))
    rotation = to_template.rotation
    region_weights = np.array([PLANE_REGION_WEIGHTS.get(name, 0.0) for name in REGIONS])
    all_weights = template.areas * region_weights[template.regions]
    is_paired = surface.scanned & surface.scanned[mirror_indices] & (all_weights > 0)
    if all_weights[is_paired].sum() < MIN_SYMMETRIC_FRACTION * all_weights.sum():
        return Transform(rotation, -rotation @ origin), False

    indices = np.flatnonzero(is_paired)[::SAMPLE_STRIDE]
    points = vertices[indices]
    center, normal = _fit_reflection(
        points, vertices[mirror_indices[indices]], all_weights[indices]
    )
    tree = scipy.spatial.KDTree(vertices)
    for scale_mm in ROBUST_SCALES_MM:
        images = points - 2 * np.outer((points - center) @ normal, normal)
        nearest = tree.query(images)[1]
        normals = surface.normals[nearest]
        residuals = np.vecdot(images - vertices[nearest], normals)
        # Geman-McClure weights, so that a one-sided swelling does not tilt the plane.
        weights = all_weights[indices] / (1 + (residuals / scale_mm) ** 2) ** 2
        weights *= surface.scanned[nearest] + 1e-6
        correction = align_point_to_plane(images, vertices[nearest], normals, weights)
        center, normal = _fit_reflection(points, correction(images), weights)

    x_axis = normal * np.sign(normal @ rotation[0])
    z_axis = normalize_vectors(np.cross(x_axis, rotation[1]))
    rotation = np.array([x_axis, np.cross(z_axis, x_axis), z_axis])
    origin -= x_axis * ((origin - center) @ x_axis)
    return Transform(rotation, -rotation @ origin), True


def extract_profile(surface: FaceSurface, to_midsagittal: Transform, scan: MeshQuery) -> Points:
    """Return the (N, 3) section of `scan` by the plane, from the top; NaN where it is unscanned."""
    template = get_built_in_template()
    edges = get_directed_edges(template.triangles)
    x = to_midsagittal(surface.vertices)[:, 0]
    edges = edges[(x[edges[:, 0]] > 0) != (x[edges[:, 1]] > 0)]
    edges = np.unique(np.sort(edges, axis=1), axis=0)
    weights = np.abs(x[edges[:, ::-1]])
    weights /= weights.sum(axis=1, keepdims=True)
    order = np.argsort(np.vecdot(weights, template.uv[edges, 1]))
    edges = edges[order]
    weights = weights[order]
    points = np.einsum("nc,ncd->nd", weights, surface.vertices[edges])
    normals = np.einsum("nc,ncd->nd", weights, surface.normals[edges])
    x_axis = to_midsagittal.rotation[0]
    directions = normalize_vectors(normals - np.outer(normals @ x_axis, x_axis))
    # Each ray starts slightly behind the point, so that one of the two hits a coincident scan.
    outward_mm = scan.cast_rays(points - 0.01 * directions, directions, PROFILE_SEARCH_MM)[0] - 0.01
    inward_mm = scan.cast_rays(points, -directions, PROFILE_SEARCH_MM)[0]
    offsets_mm = np.where(np.isnan(outward_mm) | (inward_mm < outward_mm), -inward_mm, outward_mm)
    offsets_mm[~surface.measurable[edges].all(axis=1)] = np.nan
    return points + offsets_mm[:, None] * directions


def compute_asymmetry(surface: FaceSurface, to_midsagittal: Transform) -> Scalars:
    """Return (V,) mm from the mirror image out to the skin; NaN if either is unscanned."""
    images = to_midsagittal.invert()(to_midsagittal(surface.vertices) * REFLECTION)
    closest = surface.query.find_closest_points(images)
    corners = surface.query.triangles[closest.triangle_indices]
    normals = np.einsum("nc,ncd->nd", closest.barycentric_weights, surface.normals[corners])
    distances_mm = np.vecdot(images - closest.points, normalize_vectors(normals))
    is_measured = surface.scanned & surface.scanned[corners].all(axis=1)
    return np.where(is_measured, distances_mm, np.nan)


def summarize_asymmetry(surface: FaceSurface, asymmetry_mm: Scalars) -> dict[str, float | None]:
    """Return the area-weighted root mean square in mm for `face` and each of REGIONS."""
    template = get_built_in_template()
    areas = compute_vertex_areas(surface.vertices, template.triangles)
    masks = {"face": np.ones(len(areas), bool)}
    masks |= {name: template.regions == index for index, name in enumerate(REGIONS)}
    by_region: dict[str, float | None] = dict.fromkeys(masks)
    for name, mask in masks.items():
        is_measured = mask & np.isfinite(asymmetry_mm)
        if areas[is_measured].sum() >= MIN_REGION_FRACTION * areas[mask].sum():
            mean_square = np.average(asymmetry_mm[is_measured] ** 2, weights=areas[is_measured])
            by_region[name] = float(np.sqrt(mean_square))
    return by_region
