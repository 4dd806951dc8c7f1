"""The Measure tool's heatmaps on the registered face."""

from dataclasses import dataclass

import numpy as np

from app.jobs.anthropometry import MeasureResult
from core.mesh.mesh import Scalars
from core.morphometrics.reports.scan_scales import Z_SCORE_SCALE, create_asymmetry_scale
from core.reporting.color_scales import ColorScale
from core.template.template import REGIONS


@dataclass(frozen=True, eq=False)
class Heatmap:
    values: Scalars
    scale: ColorScale
    caption: str


def create_asymmetry_heatmap(result: MeasureResult, regions: list[str]) -> Heatmap | None:
    """Return the asymmetry within `regions`, where `face` is all, or None if it is unmeasured."""
    values = result.face.asymmetry_mm
    if np.isnan(values).all():
        return None
    scale = create_asymmetry_scale(values)
    if "face" not in regions:
        region_indices = [REGIONS.index(region) for region in regions]
        is_shown = np.isin(result.request.scan.registration.template.regions, region_indices)
        values = np.where(is_shown, values, np.nan)
    caption = "Distance to the mirror image, mm. Red lies further out. Grey is not included."
    return Heatmap(values, scale, caption)


def create_z_score_heatmap(result: MeasureResult) -> Heatmap | None:
    if result.z_score_map is None:
        return None
    caption = "Z-scores. Red lies further out than in the reference. Grey was not measured."
    return Heatmap(result.z_score_map, Z_SCORE_SCALE, caption)
