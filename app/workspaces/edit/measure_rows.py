"""The rows of the Measure tool's table, each with its text and its drawing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from app.jobs.anthropometry import MeasureResult
from core.editing.measure import Measurement
from core.editing.measurement_reports import format_measurement, format_measurement_value
from core.mesh.mesh import Points
from core.morphometrics.anthropometry.landmark_definitions import describe_landmark
from core.morphometrics.anthropometry.view_selection import select_view_name
from core.registration.units import Unit

MISSING_VALUE_TEXT = "\N{EN DASH}"


class RowKey(NamedTuple):
    kind: Literal["manual", "standard", "asymmetry", "landmark"]
    name: str
    """By kind: the index in the document, the column, the region or the landmark."""


@dataclass(frozen=True, eq=False)
class MeasureRow:
    key: RowKey
    group: str
    name: str
    value_text: str
    description: str
    z_score: float | None = None
    needs_review: bool = False
    polyline: Points = field(default_factory=lambda: np.zeros((0, 3)))
    """(N, 3) in the scan's frame."""
    label: str = ""
    """The text that is drawn beside `polyline`."""
    landmark_names: tuple[str, ...] = ()
    view_name: str = ""
    """The standard view that shows `polyline` best, or "" to keep the camera."""


def create_manual_rows(
    measurements: tuple[Measurement, ...], unit: Unit | None
) -> Iterator[MeasureRow]:
    for index, measurement in enumerate(measurements):
        name = measurement.name or f"{measurement.kind.capitalize()} {index + 1}"
        value_text = format_measurement_value(measurement, unit)
        surface_kind = measurement.surface_kind
        suffix = "" if surface_kind == "scan" else f" ({surface_kind})"
        yield MeasureRow(
            RowKey("manual", str(index)),
            "Your own",
            name,
            value_text,
            format_measurement(measurement, unit),
            needs_review=surface_kind != "scan",
            polyline=measurement.polyline,
            label=f"{name}  {value_text}{suffix}",
        )


def create_automatic_rows(result: MeasureResult) -> Iterator[MeasureRow]:
    yield from _create_standard_rows(result)
    yield from _create_asymmetry_rows(result)
    yield from _create_landmark_rows(result)


def _create_standard_rows(result: MeasureResult) -> Iterator[MeasureRow]:
    face = result.face
    for measurement in face.measurements:
        definition = measurement.definition
        column = definition.column
        value_text = measurement.format_value()
        sentences = [f"{definition.name} ({definition.label})", definition.description]
        if measurement.note:
            sentences.append(f"{'Check' if value_text else 'No value'}: {measurement.note}")
        if score := result.z_scores.get(column):
            sentences.append(f"Reference: {score.expected:.2f} ± {score.sd:.2f}")
        is_renamed = column in result.request.document.measurement_names
        yield MeasureRow(
            RowKey("standard", column),
            definition.region[:1].upper() + definition.region[1:],
            definition.name,
            value_text or MISSING_VALUE_TEXT,
            " ".join(f"{sentence.rstrip('.')}." for sentence in sentences),
            z_score=score.z if score else None,
            needs_review=bool(value_text and measurement.note),
            polyline=result.request.scan.registration.to_scan(measurement.polyline),
            label=f"{definition.name if is_renamed else definition.label}  {value_text}".strip(),
            landmark_names=definition.landmark_names,
            view_name=select_view_name(face.to_midsagittal(measurement.polyline), definition.kind),
        )


def _create_asymmetry_rows(result: MeasureResult) -> Iterator[MeasureRow]:
    from core.morphometrics.anthropometry.result import get_asymmetry_column

    for region, rms_mm in result.face.asymmetry_by_region.items():
        score = result.z_scores.get(get_asymmetry_column(region))
        yield MeasureRow(
            RowKey("asymmetry", region),
            "Asymmetry",
            "Whole face" if region == "face" else region.capitalize(),
            MISSING_VALUE_TEXT if rms_mm is None else f"{rms_mm:.1f} mm",
            f"Asymmetry of the {region}: the root mean square distance to the mirror image, where "
            "both sides were scanned.",
            z_score=score.z if score else None,
            view_name="frontal",
        )


def _create_landmark_rows(result: MeasureResult) -> Iterator[MeasureRow]:
    face = result.face
    for name, point in face.landmarks.items():
        source = "moved" if name in face.moved_landmarks else "automatic"
        sentences = [describe_landmark(name)]
        if note := face.landmark_notes.get(name):
            sentences.append(f"Check: {note}")
        if np.isnan(point).any():
            source = "missing"
            sentences.append("Click on the scan to place it")
        yield MeasureRow(
            RowKey("landmark", name),
            "Landmarks",
            f"{name}  {describe_landmark(name).partition(':')[0]}",
            source,
            " ".join(f"{sentence}." for sentence in sentences),
            needs_review=bool(note),
            landmark_names=(name,),
        )
