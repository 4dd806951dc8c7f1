"""Color scales, which give both a heatmap's colors and its color bar."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from core.mesh.colors import UNSCANNED_COLOR
from core.mesh.mesh import Array, Scalars
from core.reporting.colormaps import get_colormap

SIGNIFICANCE_LEVEL = 0.05
NOT_SIGNIFICANT_COLOR = (232, 230, 226)


@dataclass(frozen=True, eq=False)
class ColorScale:
    label: str
    colors: Array
    """(N, 3) uint8, evenly spaced from position 0 to position 1."""
    ticks: list[tuple[float, str]]
    """The position and text of each tick."""
    compute_positions: Callable[[Scalars], Scalars]

    def compute_colors(self, values: Scalars) -> Array:
        """Return (V, 3) uint8 colors, which saturate at both ends. NaN gives UNSCANNED_COLOR."""
        positions = np.nan_to_num(self.compute_positions(values)).clip(0, 1)
        indices = np.minimum(positions * len(self.colors), len(self.colors) - 1).astype(int)
        colors = self.colors[indices]
        colors[np.isnan(values)] = UNSCANNED_COLOR
        return colors


def create_signed_scale(label: str, limit: float) -> ColorScale:
    """Return a scale from blue at -`limit` through white to red at `limit`."""
    ticks = [((step + 2) / 4, f"{limit * step / 2:+g}" if step else "0") for step in range(-2, 3)]
    return ColorScale(
        label, get_colormap(signed=True), ticks, lambda values: (values / limit + 1) / 2
    )


def _create_significance_scale() -> ColorScale:
    """Return a scale that is uniform above SIGNIFICANCE_LEVEL and logarithmic down to 0.001."""
    color_count = 250
    uniform_count = 50
    threshold_position = uniform_count / color_count

    def compute_positions(p_values: Scalars) -> Scalars:
        fractions = np.log(p_values.clip(0.001) / SIGNIFICANCE_LEVEL) / np.log(
            0.001 / SIGNIFICANCE_LEVEL
        )
        positions = threshold_position + (1 - threshold_position) * fractions
        return np.where(p_values > SIGNIFICANCE_LEVEL, threshold_position / 2, positions)

    stops = np.array([(255, 214, 92), (240, 110, 40), (150, 10, 40)])
    steps = np.linspace(0, 2, color_count - uniform_count)
    ramp = np.column_stack([np.interp(steps, range(3), channel) for channel in stops.T])
    colors = np.vstack([np.tile(NOT_SIGNIFICANT_COLOR, (uniform_count, 1)), ramp])
    tick_values = np.array([1, SIGNIFICANCE_LEVEL, 0.01, 0.001])
    tick_texts = ["n.s.", "0.05", "0.01", "≤ 0.001"]
    ticks = list(zip(compute_positions(tick_values).tolist(), tick_texts, strict=True))
    return ColorScale("Corrected p-value", colors.astype(np.uint8), ticks, compute_positions)


SIGNIFICANCE_SCALE = _create_significance_scale()
