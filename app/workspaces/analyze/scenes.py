"""What the viewports of each page show, as arrays and text."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from app.state.scan_item import ScanItem
from core.mesh.align import Transform
from core.mesh.colors import mark_unscanned_colors
from core.mesh.mesh import Array, Points
from core.mesh.render_buffers import RenderBuffers
from core.reporting import colormaps
from core.reporting.color_scales import SIGNIFICANCE_SCALE

if TYPE_CHECKING:
    from core.morphometrics.statistics.analysis import GroupAnalysis
    from core.morphometrics.statistics.sample import ShapeSample

HEATMAP_FLATNESS = 0.7
PREDICTION_STEPS = (-2, 0, 2)
"""The standard deviations of a numeric column at which its predicted faces are shown."""


@dataclass(frozen=True, eq=False)
class Scene:
    title: str
    caption: str
    vertices: Points
    colors: Array
    flatness: float = 0.0
    raw_scan: tuple[RenderBuffers, Transform] | None = None
    """A scan and its transform to the template's frame, which are drawn instead of `vertices`."""


def create_mean_scene(sample: "ShapeSample") -> Scene:
    colors = mark_unscanned_colors(None, sample.analyzed_mask)
    return Scene("Mean face", f"Of {len(sample.names):,} scans", sample.mean_shape, colors)


def create_exaggerated_scene(analysis: "GroupAnalysis", label: str, factor: float) -> Scene:
    """Return the mean face, moved by `factor` times the effect named `label`."""
    vertices = analysis.sample.mean_shape + factor * analysis.effects[label]
    colors = mark_unscanned_colors(None, analysis.tested_mask)
    return Scene(
        f"Effect \N{MULTIPLICATION SIGN} {factor:.1f}", "Computed, not a scan", vertices, colors
    )


def create_map_scenes(analysis: "GroupAnalysis", label: str, scale_mm: float) -> list[Scene]:
    """Return the heatmap of the effect named `label`, and the significance map."""
    mean_shape = analysis.sample.mean_shape
    effect_mm = np.nan_to_num(analysis.compute_effect_mm(label))
    effect_colors = colormaps.compute_difference_colors(effect_mm, analysis.tested_mask, scale_mm)
    p_colors = SIGNIFICANCE_SCALE.compute_colors(analysis.p_corrected)
    scope = "Any group: p" if len(analysis.effects) > 1 else "p"
    return [
        Scene("Effect in mm", label, mean_shape, effect_colors, HEATMAP_FLATNESS),
        Scene(
            "Significance",
            f"{scope}, corrected over all vertices",
            mean_shape,
            p_colors,
            HEATMAP_FLATNESS,
        ),
    ]


def create_group_scenes(analysis: "GroupAnalysis") -> list[Scene]:
    """Return each group's mean face or, for a numeric column, the faces that it predicts."""
    if analysis.group_means:
        return [
            Scene(
                name,
                f"Mean of {mean.subject_count:,} subject{'s' * (mean.subject_count != 1)}",
                mean.vertices,
                mark_unscanned_colors(None, mean.scanned),
            )
            for name, mean in analysis.group_means.items()
        ]
    name = analysis.config.by
    return [
        Scene(
            f"{name}: {step:+} SD" if step else f"{name}: mean",
            "Predicted by the regression",
            analysis.sample.mean_shape + step * analysis.effect,
            mark_unscanned_colors(None, analysis.tested_mask),
        )
        for step in PREDICTION_STEPS
    ]


def create_component_scene(sample: "ShapeSample", component_index: int, score_sd: float) -> Scene:
    vertices = sample.mean_shape + score_sd * sample.pca.components[component_index]
    title = f"PC{component_index + 1} at {score_sd:+.1f} SD"
    colors = mark_unscanned_colors(None, sample.analyzed_mask)
    return Scene(title, "Computed, not a scan", vertices, colors)


def create_row_scene(sample: "ShapeSample", row_index: int, item: ScanItem | None) -> Scene:
    """Return the open scan `item` once it is registered, and until then the sample's face."""
    name = sample.names[row_index]
    vertices = sample.coordinates[row_index]
    colors = mark_unscanned_colors(None, sample.scanned[row_index])
    if item and item.scan and (transform := item.display_transform):
        raw_scan = (item.scan.render_buffers, transform)
        return Scene(name, "The scan, also open in Inspect", vertices, colors, raw_scan=raw_scan)
    return Scene(name, "Registered and aligned", vertices, colors)
