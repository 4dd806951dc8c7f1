"""Serialize matplotlib figures as SVG, PDF and PNG."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING

from core.reporting.plot_style import PlotTheme

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_SIZE_INCHES = (7.2, 4.6)
DOTS_PER_INCH = 300


def serialize_figure(
    draw: Callable[["Figure", PlotTheme], None],
    *file_formats: str,
    size_inches: tuple[float, float] = FIGURE_SIZE_INCHES,
) -> list[bytes]:
    """Call `draw` once with the print theme, and return one file per format: svg, pdf or png."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(size_inches)
    draw(figure, PlotTheme())
    contents = []
    # Journals reject matplotlib's default Type 3 fonts; 42 selects TrueType.
    with rc_context({"pdf.fonttype": 42, "svg.hashsalt": "facestudio"}):
        for file_format in file_formats:
            buffer = io.BytesIO()
            figure.savefig(buffer, format=file_format, dpi=DOTS_PER_INCH)
            contents.append(buffer.getvalue())
            figure.set_layout_engine(None)  # the other formats reuse this layout
    return contents
