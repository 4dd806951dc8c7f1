"""Export measurements as text, tables and plots."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from core.editing.measure import Measurement
from core.registration.units import Unit
from core.reporting.plot_style import SERIES_COLORS, PlotTheme, create_axes
from core.reporting.tables import Cell, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COORDINATE_COLUMNS = [f"{axis}{point_number}" for point_number in "123" for axis in "xyz"]


def _get_length_conversion(length_unit: Unit | None) -> tuple[float, str]:
    """Return `(factor, unit_name)` for displaying a length that is in `length_unit`."""
    if length_unit is None:
        return 1, "units of the file"
    return length_unit.mm, "mm" if length_unit.is_known else "mm (approximate)"


def _compute_display_value(measurement: Measurement, length_unit: Unit | None) -> tuple[float, str]:
    """Return `(value, unit_name)`."""
    if measurement.kind == "angle":
        return measurement.compute_value(), "degrees"
    factor, unit_name = _get_length_conversion(length_unit)
    return factor * measurement.compute_value(), unit_name


def _pad_coordinates(coordinates: list[Cell]) -> list[Cell]:
    return coordinates + [None] * (len(COORDINATE_COLUMNS) - len(coordinates))


def format_measurement(measurement: Measurement, length_unit: Unit | None) -> str:
    value, unit_name = _compute_display_value(measurement, length_unit)
    suffix = "" if measurement.surface_kind == "scan" else f", on the {measurement.surface_kind}"
    kind = measurement.kind
    title = f"{measurement.name} ({kind})" if measurement.name else kind.capitalize()
    return f"{title}: {value:.2f} {unit_name}{suffix}"


def format_measurement_value(measurement: Measurement, length_unit: Unit | None) -> str:
    """Return short text such as `31.2 mm`, or `~31.2 mm` if the unit is not known."""
    value, unit_name = _compute_display_value(measurement, length_unit)
    if measurement.kind == "angle":
        return f"{value:.1f}\N{DEGREE SIGN}"
    if length_unit is None:
        return f"{value:.4g} {unit_name}"
    return f"{'' if length_unit.is_known else '~'}{value:.1f} mm"


def build_measurement_table(
    scans: Sequence[tuple[str, Unit | None, Sequence[Measurement]]],
) -> Table:
    """Return one row per measurement, from `(name, length_unit, measurements)` per scan.

    A profile's row is followed by one row per point of its polyline.
    """
    rows: list[list[Cell]] = []
    for name, length_unit, measurements in scans:
        for number, measurement in enumerate(measurements, 1):
            value, unit_name = _compute_display_value(measurement, length_unit)
            row: list[Cell] = [
                name,
                number,
                measurement.kind,
                value,
                unit_name,
                measurement.surface_kind,
            ]
            coordinates = _pad_coordinates(measurement.points.ravel().tolist())
            rows.append([*row, *coordinates, measurement.name])
            if measurement.kind == "profile":
                row = [name, number, "profile point", None, None, measurement.surface_kind]
                rows += [
                    [*row, *_pad_coordinates(point), measurement.name]
                    for point in measurement.polyline.tolist()
                ]
    header = ["scan", "number", "kind", "value", "unit", "surface", *COORDINATE_COLUMNS, "name"]
    return Table("Measurements", header, rows)


def draw_section(
    measurement: Measurement, length_unit: Unit | None, figure: "Figure", plot_theme: PlotTheme
) -> None:
    factor, unit_name = _get_length_conversion(length_unit)
    chord_positions, heights = factor * measurement.compute_section().T
    axes = create_axes(
        figure, plot_theme, f"From the chord, {unit_name}", f"From the first point, {unit_name}"
    )
    axes.plot(heights, chord_positions, color=SERIES_COLORS[4])
    axes.invert_yaxis()
    axes.set_aspect("equal", adjustable="datalim")
