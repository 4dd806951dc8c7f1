"""The result of a registration. It does not import torch, which keeps start-up fast."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from core.io.coordinate_systems import CoordinateSystem
from core.mesh.align import Transform
from core.mesh.mesh import Array, Points, Scalars
from core.mesh.normals import compute_vertex_areas
from core.registration.deferred_image import DeferredImage
from core.registration.scan_region import ScanRegion
from core.registration.units import Unit
from core.template.template import Template

Status = Literal["ok", "review", "failed"]


def summarize_reasons(reasons: list[str]) -> dict[str, str]:
    """Return the `status` and `reason` of a result that rests on several registrations."""
    reason = "; ".join(filter(None, reasons))
    return {"status": "review" if reason else "ok", "reason": reason}


@dataclass(frozen=True)
class QualityMetrics:
    """Lengths are for a face scaled to the template's size."""

    landmark_uncertainty_mm: float
    """The landmark network's estimate of its own mean error."""
    landmark_residual_mm: float
    """Mean distance from the detected landmarks to those of the result."""
    fit_residual_mm: float
    """Median distance from the population's closest face to the scan."""
    surface_residual_mm: float
    coverage: float
    """The fraction of the inner face that has scan under it."""
    folded_fraction: float
    """The area fraction whose normal flipped during refinement."""
    stretched_fraction: float
    """The area fraction that more than doubled or halved during refinement."""
    feature_coverage: dict[str, float]
    """For each eye, the nose, the mouth and the chin: the fraction that has scan under it."""
    feature_occlusion: dict[str, float]
    """For the same features: the fraction that hair or an object covers."""
    shape_deviation: float
    """The root mean square weight of the population's finer modes, in standard deviations."""
    face_size: float
    """In the scan's unit, over the template's."""
    face_count: int
    """1, or 2 if the scan holds at least one other face."""
    landmark_outliers: list[int]
    """The 1-based numbers of user landmarks far from the network's prediction."""


@dataclass(frozen=True, eq=False)
class Registration:
    template: Template
    vertices: Points
    """In mm, moved rigidly onto the template."""
    landmarks: Points
    """(68, 3) in the same frame."""
    landmarks_scanned: Array
    """(68,) true where scanned skin lies under the landmark."""
    scanned: Array
    """(V,) true where scan lay under the vertex, false where it was filled in."""
    colors: Array | None
    distances: Scalars
    """(V,) mm from each scanned vertex to the scan."""
    to_scan: Transform
    """From these mm to the scan's own frame and unit."""
    unit: Unit
    status: Status
    reason: str
    quality_metrics: QualityMetrics | None
    """None for a photograph."""
    seconds: float
    scan: ScanRegion
    generated: bool
    """Whether the vertices, or the surface that was registered, are a model's output."""
    point_cloud: Array | None
    """The points that `rawscan` read."""
    coordinate_system: CoordinateSystem = "LPS"
    """Of the scan's file, and so of what `to_scan` returns."""
    source: Literal["scan", "photo"] = "scan"
    deferred_face_image: DeferredImage = field(default_factory=DeferredImage)

    @property
    def face_image(self) -> Array | None:
        """(S, S, 3) uint8 colors in the template's UV layout, or None for a colorless scan.

        A scan's image is baked on first use.
        """
        return self.deferred_face_image.get_image()

    @cached_property
    def weights(self) -> Scalars:
        """(V,) averaging weights: the vertex area in mm², or 0 if unscanned."""
        return compute_vertex_areas(self.vertices, self.template.triangles) * self.scanned

    def transfer_landmarks(self, vertices: Points) -> Points:
        """Return the landmarks displaced by the deformation from `self.vertices` to `vertices`."""
        return self.landmarks + (vertices - self.vertices)[self.template.landmarks]

    @property
    def surface_mm(self) -> float:
        return float(np.average(self.distances, weights=self.weights))
