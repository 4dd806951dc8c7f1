"""The colors, line styles and axes that all plots use."""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.typing import LegendLocType

SERIES_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c8c8c")
"""The Okabe-Ito palette, which is distinguishable with any common color vision deficiency."""
LINE_STYLES = ("-", "--", ":", "-.")


@dataclass(frozen=True)
class PlotTheme:
    """Plot colors. The defaults are for a white background."""

    text: str = "#1b212b"
    line: str = "#ccd3dd"
    background: str = "#ffffff"


def get_line_style(index: int) -> dict[str, Any]:
    """Return the style of curve `index`. Dashes vary too, so coincident curves stay visible."""
    cycle, color_index = divmod(index, len(SERIES_COLORS))
    return {
        "color": SERIES_COLORS[color_index],
        "linestyle": LINE_STYLES[(color_index + cycle) % len(LINE_STYLES)],
    }


def escape_label(text: str) -> str:
    """Escape `text` so that matplotlib neither parses it as mathtext nor omits it from a legend."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def wrap_label(text: str, max_columns: int = 44) -> str:
    return escape_label(textwrap.fill(text, max_columns))


def create_axes(figure: "Figure", plot_theme: PlotTheme, x_label: str, y_label: str) -> "Axes":
    figure.set_facecolor(plot_theme.background)
    figure.set_layout_engine("constrained")
    axes = figure.add_subplot(facecolor=plot_theme.background)
    axes.set_xlabel(x_label, color=plot_theme.text, fontsize=9)
    axes.set_ylabel(y_label, color=plot_theme.text, fontsize=9)
    axes.tick_params(which="both", color=plot_theme.line, labelcolor=plot_theme.text, labelsize=8.5)
    axes.grid(color=plot_theme.line, linewidth=0.5)
    axes.set_axisbelow(True)
    for side, spine in axes.spines.items():
        spine.set(visible=side in ("left", "bottom"), color=plot_theme.line)
    return axes


def add_legend(axes: "Axes", plot_theme: PlotTheme, location: "LegendLocType") -> None:
    """`location` is a matplotlib legend location."""
    axes.legend(
        fontsize=8,
        labelcolor=plot_theme.text,
        facecolor=plot_theme.background,
        edgecolor="none",
        loc=location,
    )
