"""Align two scans on a stable region, and measure the distances and volume between them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigvalsh

from core.editing.comparison_settings import DEFAULT_STABLE_REGION, VertexIndices
from core.errors import StudioError
from core.mesh.align import Transform, align_point_to_plane, fit_procrustes
from core.mesh.graph import find_boundary_edges
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import compute_area_vectors, compute_vertex_areas, compute_vertex_normals
from core.mesh.smoothing import HeatSmoother
from core.mesh.spatial_query import MeshQuery
from core.morphometrics.difference.masks import create_painted_mask
from core.morphometrics.difference.result import (
    PAINTED_STABLE_REGION,
    STABLE_REGIONS,
    SurfaceDifference,
)
from core.morphometrics.difference.surface_gaps import GapProbe, ScannedFace
from core.registration.result import Registration
from core.template import identity
from core.template.template import REGIONS, Template

ROBUST_SCALES_MM = (3.0, 2.0, 1.0, 1.0, 0.5, 0.5, 0.3, 0.3, 0.2, 0.2)
"""Per iteration of the coarse alignment: the scale of the Geman-McClure weights."""
MIN_STABLE_VERTICES = 200
MAX_COARSE_VERTICES = 2500
MIN_CHANGE_MM = 0.01
MAX_UNCHANGED_MM = 0.3
"""Bounds on the blurred gap that counts as a change. The upper holds outside the stable region."""
BORDER_FRACTION = 0.15
"""The blurred mask of unmeasured vertices falls to this value about 6 mm from its boundary."""
MIN_PATCH_MM2 = 1200
"""A patch is noise unless its area times its mean gap over the limit exceeds this."""
MIN_SIMILARITY = 0.4
"""Below `identity.SAME_PERSON_THRESHOLD`, which misses many true pairs of low-quality scans."""
MAX_RESIDUAL_MM = 0.35
MAX_ERROR_AMPLIFICATION = 10.0
DENOISING_WIDTH_MM = 2.0
MAX_INTERPOLATED_ML = 0.5
MAX_INTERPOLATED_FRACTION = 0.15


@dataclass(frozen=True, eq=False)
class _Alignment:
    transform: Transform
    """From the first face's frame to the second's."""
    stable_mask: Array
    """(V,) the vertices of the stable region."""


def check_stable_region(stable_region: str, painted_indices: VertexIndices) -> None:
    names = [*STABLE_REGIONS, PAINTED_STABLE_REGION]
    if stable_region not in names:
        raise StudioError(
            f"There is no stable region {stable_region!r}; use one of {', '.join(names)}."
        )
    if stable_region == PAINTED_STABLE_REGION and not painted_indices:
        raise StudioError("The painted stable region is empty; paint it, or choose a named one.")


def compare_scans(
    before: Registration,
    after: Registration,
    stable_region: str = DEFAULT_STABLE_REGION,
    painted_indices: VertexIndices = (),
) -> SurfaceDifference:
    """Align the scans rigidly on `stable_region`, without scaling.

    It is a key of STABLE_REGIONS, or `painted` for the built-in template's `painted_indices`.
    """
    if "photo" in (before.source, after.source):
        raise StudioError("A face from a photograph is a likeness, and cannot be compared.")
    if not (before.unit.is_known and after.unit.is_known):
        name = "later" if before.unit.is_known else "earlier"
        raise StudioError(
            f"The length unit of the {name} scan is unknown; set it before comparing."
        )
    check_stable_region(stable_region, painted_indices)
    template = before.template
    stable_mask = _create_stable_mask(template, stable_region, painted_indices) & after.scanned
    transform = fit_procrustes(before.vertices, after.vertices, template.areas * stable_mask + 1e-9)
    later_face = ScannedFace(after.vertices, template.triangles, after.scanned, after.scan.surface)
    difference = _measure_difference(before, later_face, _Alignment(transform, stable_mask))
    return replace(
        difference,
        generated=before.generated or after.generated,
        reason="; ".join(_list_review_reasons(difference, after, stable_region)),
        stable_region=stable_region,
        later=after,
    )


def measure_asymmetry(registration: Registration) -> SurfaceDifference:
    """Return distances that are positive where the scan lies outside its aligned reflection."""
    reflection = np.array([-1, 1, 1])
    template = registration.template
    scan = registration.scan.surface
    midline_x = registration.vertices[template.landmarks[27:31], 0].mean()
    mirrored = ScannedFace(
        registration.vertices * reflection,
        template.triangles,
        registration.scanned,
        MeshQuery(scan.vertices * reflection, scan.triangles),
    )
    transform = Transform(np.eye(3), np.array([-2 * midline_x, 0, 0]))
    difference = _measure_difference(
        registration, mirrored, _Alignment(transform, registration.scanned)
    )
    return replace(
        difference,
        signed_mm=-difference.signed_mm,
        smoothed_mm=-difference.smoothed_mm,
        volumes_ml=-difference.volumes_ml,
        unfiltered_volumes_ml=-difference.unfiltered_volumes_ml,
        area_changes_mm2=-difference.area_changes_mm2,
    )


def _create_stable_mask(
    template: Template, stable_region: str, painted_indices: VertexIndices
) -> Array:
    if stable_region == PAINTED_STABLE_REGION:
        return create_painted_mask(painted_indices, template)
    region_indices = [REGIONS.index(region) for region in STABLE_REGIONS[stable_region]]
    return np.isin(template.regions, region_indices)


def _compute_error_amplification(difference: SurfaceDifference) -> float:
    """Return the face's maximum normal offset under a rigid motion, per mm on `stable_mask`.

    Both offsets are root mean squares. The ratio is large for a small or nearly spherical region.
    """
    registration = difference.registration
    normals = compute_vertex_normals(registration.vertices, registration.template.triangles)
    jacobian = np.hstack([np.cross(registration.vertices, normals), normals])
    moments = []
    for mask in (difference.compared_mask, difference.compared_mask & difference.stable_mask):
        weights = difference.areas_mm2 * mask
        moments.append(jacobian.T @ (weights[:, None] * jacobian) / weights.sum())
    smallest_ratio = eigvalsh(moments[1], moments[0])[0]
    return float(max(smallest_ratio, 1e-12) ** -0.5)


def _list_review_reasons(
    difference: SurfaceDifference, after: Registration, stable_region: str
) -> list[str]:
    reasons = []
    registrations = {"earlier": difference.registration, "later": after}
    for name, registration in registrations.items():
        if registration.status != "ok":
            reasons.append(f"in the {name} scan, {registration.reason}")
        if registration.generated:
            reasons.append(f"the {name} surface is a model's output, not a scan")
    descriptors = [
        identity.compute_identity_descriptor(
            registration.vertices, registration.scanned, registration.template
        )
        for registration in registrations.values()
    ]
    is_described = all(descriptor.any() for descriptor in descriptors)
    if is_described and identity.compute_similarity(*descriptors) < MIN_SIMILARITY:
        reasons.append("the two scans do not look like one person")
    if difference.residual_mm > MAX_RESIDUAL_MM:
        reasons.append(
            f"the stable region ({stable_region}) fits only to {difference.residual_mm:.2f} mm, "
            f"and the limit is {MAX_RESIDUAL_MM} mm"
        )
    is_painted = stable_region == PAINTED_STABLE_REGION
    if is_painted and _compute_error_amplification(difference) > MAX_ERROR_AMPLIFICATION:
        reasons.append(
            "the painted stable region is too small or too flat to fix the alignment; "
            "add skin that faces another way, such as the bridge of the nose"
        )
    interpolated_ml = np.abs(difference.volumes_ml[~difference.compared_mask]).sum()
    total_ml = np.abs(difference.volumes_ml).sum()
    if interpolated_ml > max(MAX_INTERPOLATED_ML, MAX_INTERPOLATED_FRACTION * total_ml):
        reasons.append(f"{interpolated_ml:.1f} mL of the change is interpolated across holes")
    return reasons


def _measure_difference(
    first: Registration, second: ScannedFace, initial: _Alignment
) -> SurfaceDifference:
    template = first.template
    probe = GapProbe(
        ScannedFace(first.vertices, template.triangles, first.scanned, first.scan.surface)
    )
    stable_mask = initial.stable_mask & first.scanned
    if stable_mask.sum() < MIN_STABLE_VERTICES:
        raise StudioError(
            f"Only {stable_mask.sum()} vertices of the stable region are in both scans, "
            f"expected at least {MIN_STABLE_VERTICES}; choose another region."
        )
    alignment = _align_coarsely(probe, second, replace(initial, stable_mask=stable_mask))
    for _ in range(2):
        alignment = _refine_alignment(probe, second, alignment)
    gaps_mm, compared = probe.measure_gaps(second, alignment.transform)
    measured = compared | _find_holes(probe, template, compared)
    # Erode the mask: sparse hair near the hairline is misclassified as skin.
    measured &= probe.blur_values(~measured, np.ones_like(measured)) < BORDER_FRACTION
    compared &= measured
    filled_mm = np.where(compared, gaps_mm, probe.interpolate_values(gaps_mm, compared))
    triangles = template.triangles[measured[template.triangles].all(axis=1)]
    signed_mm = gaps_mm * probe.cosines
    volumes_ml = _sweep_volumes(probe.points, filled_mm[:, None] * probe.directions, triangles)
    smoothed_gaps_mm = _denoise_values(first, filled_mm)
    displaced_vertices = first.vertices + smoothed_gaps_mm[:, None] * probe.directions
    return SurfaceDifference(
        registration=first,
        points=probe.points,
        signed_mm=signed_mm,
        smoothed_mm=smoothed_gaps_mm * probe.cosines,
        prominences_mm=np.abs(probe.blur_values(signed_mm * compared, measured)),
        compared_mask=compared,
        unfiltered_volumes_ml=volumes_ml,
        areas_mm2=probe.areas,
        area_changes_mm2=compute_vertex_areas(displaced_vertices, template.triangles) - probe.areas,
        stable_mask=stable_mask,
        later_to_earlier=alignment.transform.invert(),
        generated=first.generated,
        volumes_ml=volumes_ml * _detect_changes(probe, signed_mm, compared, stable_mask),
        residual_mm=_compute_weighted_median(
            np.abs(signed_mm), probe.areas * (stable_mask & compared)
        ),
    )


def _denoise_values(registration: Registration, values: Scalars) -> Scalars:
    """Smooth (V,) `values`, and add back the smoothed residual to preserve a peak's height.

    Without smoothing, noise would add to the area of the displaced surface.
    """
    smooth = HeatSmoother(
        registration.vertices, registration.template.triangles, DENOISING_WIDTH_MM
    )
    smoothed = smooth(values[:, None])
    return (2 * smoothed - smooth(smoothed))[:, 0]


def _align_coarsely(probe: GapProbe, second: ScannedFace, initial: _Alignment) -> _Alignment:
    """Robust point-to-plane ICP on the stable region."""
    indices = np.flatnonzero(initial.stable_mask)
    indices = indices[:: 1 + len(indices) // MAX_COARSE_VERTICES]
    transform = initial.transform
    for scale_mm in ROBUST_SCALES_MM:
        points = transform(probe.points[indices])
        closest = second.scan.find_closest_points(points)
        weights = probe.areas[indices] / (1 + (closest.distances / scale_mm) ** 2) ** 2
        normals = probe.normals[indices] @ transform.rotation.T
        transform = transform.compose_with(
            align_point_to_plane(points, closest.points, normals, weights)
        )
    return replace(initial, transform=transform)


def _refine_alignment(probe: GapProbe, second: ScannedFace, initial: _Alignment) -> _Alignment:
    """Least squares on the skin whose blurred gap is within the noise, with a margin to the rest.

    An error of 0.01 mm over the whole face is 0.4 mL. The stable region alone leaves more than
    that at the chin, so skin outside it counts too if it has moved less than MAX_UNCHANGED_MM.
    """
    gaps_mm, compared = probe.measure_gaps(second, initial.transform)
    targets = probe.points + gaps_mm[:, None] * probe.directions
    correction = Transform(np.eye(3), np.zeros(3))
    for _ in range(3):
        residuals = np.sum((targets - correction(probe.points)) * probe.normals, axis=1)
        changed = _detect_changes(probe, residuals, compared, initial.stable_mask)
        weights = (
            probe.areas * compared * (1 - changed + 1e-6 * initial.stable_mask) / (1 + residuals**2)
        )
        correction = align_point_to_plane(probe.points, targets, probe.normals, weights)
    return replace(initial, transform=correction.compose_with(initial.transform))


def _detect_changes(
    probe: GapProbe, gaps_mm: Scalars, compared: Array, stable_mask: Array
) -> Scalars:
    """Return (V,) 1 where the blurred gap is beyond the noise of the stable region, fading to 0."""
    blurred_mm = np.abs(probe.blur_values(gaps_mm, compared))
    # For normal noise, 4.5 medians of the absolute value are three standard deviations.
    noise_mm = 4.5 * _compute_weighted_median(blurred_mm, probe.areas * (stable_mask & compared))
    limit_mm = np.clip(noise_mm, MIN_CHANGE_MM, np.where(stable_mask, np.inf, MAX_UNCHANGED_MM))
    is_changed = blurred_mm > limit_mm
    patches = probe.label_patches(is_changed)
    is_changed &= np.bincount(patches, probe.areas * blurred_mm / limit_mm)[patches] > MIN_PATCH_MM2
    return (1.5 * probe.blur_values(is_changed, compared)).clip(0, 1)


def _compute_weighted_median(values: Scalars, weights: Scalars) -> float:
    if not weights.any():
        raise StudioError("The scans overlap at 0 vertices of the stable region; choose another.")
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _find_holes(probe: GapProbe, template: Template, compared: Array) -> Array:
    """Return (V,) True on the patches that were not compared and that compared skin surrounds."""
    patches = probe.label_patches(~compared)
    outline = np.setdiff1d(find_boundary_edges(template.triangles), template.lips)
    areas = np.bincount(patches, template.areas)
    # A closed head has no outline, and its unscanned back is no hole.
    is_small = areas[patches] < 0.25 * template.areas[compared].sum()
    return ~compared & ~np.isin(patches, patches[outline]) & is_small


def _sweep_volumes(points: Points, displacements: Points, triangles: Triangles) -> Scalars:
    """Return (V,) per-vertex volumes in mL that `triangles` sweep, by Simpson's rule."""
    mean_areas = sum(
        weight * compute_area_vectors(points + fraction * displacements, triangles)
        for fraction, weight in ((0, 1 / 6), (0.5, 4 / 6), (1, 1 / 6))
    )
    volumes_mm3 = np.einsum("fd,fcd->fc", mean_areas, displacements[triangles]) / 3
    return np.bincount(triangles.ravel(), volumes_mm3.ravel(), len(points)) / 1000
