"""The report on one scan: its views, landmarks, measurements, asymmetry and z-scores."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from core.editing.measure import Measurement
from core.editing.measurement_reports import format_measurement
from core.mesh.align import Transform, transform_mesh
from core.mesh.mesh import Mesh, Points, Scalars, is_marked
from core.morphometrics.anthropometry.landmark_definitions import LANDMARK_DEFINITIONS
from core.morphometrics.anthropometry.result import FaceMeasurement, FaceMeasurements
from core.morphometrics.anthropometry.view_selection import select_view_name
from core.morphometrics.reports.face_figures import (
    PIXEL_COUNT,
    create_heatmap_figure,
    create_registered_mesh,
    create_view_image,
    fit_view_windows,
)
from core.morphometrics.reports.scan_scales import (
    Z_SCORE_SCALE,
    create_asymmetry_scale,
    is_extreme_z_score,
)
from core.registration.result import Registration
from core.reporting.document import (
    Block,
    Column,
    Fields,
    Figure,
    Image,
    KeyValues,
    Paragraph,
    Report,
    ReportTable,
    Section,
    TableCell,
    format_value,
)
from core.reporting.face_renderer import FaceRenderer, Rendering, ViewWindow
from core.reporting.images import Annotation, create_annotated_image

if TYPE_CHECKING:
    from core.morphometrics.anthropometry.reference import ZScore

VIEW_ORDER = (
    *("right_oblique", "frontal", "left_oblique"),
    *("right_lateral", "submental", "left_lateral"),
)
DETAIL_VIEWS = ("frontal", "right_lateral")
"""The views that are also printed enlarged, at DETAIL_PIXEL_COUNT."""
DETAIL_PIXEL_COUNT = 520
LABELLED_MEASUREMENTS = {
    "frontal": ("en-en", "al-al", "cph-cph", "ch-ch", "sn-gn"),
    "right_lateral": ("g-n-prn", "cm-sn-ls", "li-sl-pg", "n-sn", "sto-gn"),
}
"""The labels of the measurements that each view shows with their values."""
SUMMARY_MEASUREMENTS = (
    *("n-gn", "en-en", "al-al", "ch-ch", "cm-sn-ls"),
    *("g-n-prn", "g-sn-pg", "al-al / n-sn", "en-en / ex-ex"),
)
"""The first page shows the first SUMMARY_COUNT of these that have a value."""
SUMMARY_COUNT = 5
THUMBNAIL_WIDTH_MM = 22
THUMBNAIL_ASPECT_RATIO = 1.45
MIN_THUMBNAIL_HEIGHT_MM = 42
METHOD = (
    "A template was registered to the scan, and Farkas's soft-tissue landmarks were carried over "
    "from it. Those with a geometric definition were refined on the scan's surface. The landmarks "
    "are model-labelled: check them in the figures. The midsagittal plane is the face's plane of "
    "best symmetry, and all views are orthographic. A measurement is empty if one of its landmarks "
    "was not scanned. Right (_r) and left (_l) are the subject's."
)

type Renderings = Mapping[str, Rendering]


def create_scan_report(
    name: str,
    registration: Registration,
    face: FaceMeasurements,
    scan: Mesh | None = None,
    *,
    z_scores: Mapping[str, "ZScore"] | None = None,
    z_score_map: Scalars | None = None,
    reference_name: str = "",
    manual_measurements: Sequence[Measurement] = (),
) -> Report:
    """Return the report on the scan `name`.

    `scan` and `manual_measurements` are in the frame and unit of the scan's file. Without a `scan`
    that has triangles, the views show the registered face.
    """
    from_file = registration.to_scan.invert().compose_with(face.to_midsagittal)
    vertices = face.to_midsagittal(registration.vertices)
    if scan is not None and len(scan.triangles):
        mesh = transform_mesh(scan, from_file)
        surface_name = "The scan"
    else:
        mesh = transform_mesh(create_registered_mesh(registration), face.to_midsagittal)
        surface_name = "The template, fitted to the scan"
    renderer = FaceRenderer(mesh, vertices)
    renderings = {
        view_name: renderer.render_view(
            window, DETAIL_PIXEL_COUNT if view_name in DETAIL_VIEWS else PIXEL_COUNT
        )
        for view_name, window in fit_view_windows(vertices, VIEW_ORDER).items()
    }
    sections = [
        _create_view_section(renderings, face, surface_name),
        *_create_summary_sections(face),
        _create_landmark_section(renderings, face),
        _create_measurement_section(renderings, face, z_scores or {}),
    ]
    if manual_measurements:
        sections.append(
            _create_manual_section(renderings, manual_measurements, registration, from_file)
        )
    if np.isfinite(face.asymmetry_mm).any():
        sections.append(_create_asymmetry_section(vertices, registration, face))
    if z_score_map is not None:
        sections.append(_create_z_score_section(vertices, registration, z_score_map))
    sections.append(_create_method_section())
    fields = _create_fields(registration, face, is_marked(mesh, "sculpted"), reference_name)
    return Report("Facial measurements", name, face.status, face.reason, fields, sections)


def _create_fields(
    registration: Registration, face: FaceMeasurements, is_sculpted: bool, reference_name: str
) -> Fields:
    value_count = sum(measurement.value is not None for measurement in face.measurements)
    unit = registration.unit.name
    items = [
        ("Unit of the file", unit if face.has_known_unit else "unknown: only angles and ratios"),
        ("Measurements", f"{value_count} of {len(face.measurements)} have a value"),
    ]
    if is_sculpted:
        items.append(("Surface", "sculpted: the views show it as edited, not as scanned"))
    if not face.has_plane:
        items.append(("Midsagittal plane", "approximate: too little was scanned on both sides"))
    if face.moved_landmarks:
        items.append(("Edited landmarks", ", ".join(sorted(face.moved_landmarks))))
    if reference_name:
        items.append(("Reference", reference_name))
    return Fields(items)


def _create_view_section(
    renderings: Renderings, face: FaceMeasurements, surface_name: str
) -> Section:
    images = [
        create_view_image(rendering, has_scale_bar=face.has_known_unit and name == "frontal")
        for name, rendering in renderings.items()
    ]
    caption = (
        f"{surface_name}, at one scale in all views. Blue-grey surface, if any, was not scanned."
    )
    return Section("Standard views", [Figure(images, 3, caption)])


def _create_summary_sections(face: FaceMeasurements) -> list[Section]:
    values_by_label = {
        item.definition.label: (item.definition.name, item.format_value())
        for item in face.measurements
        if item.value is not None
    }
    values = [values_by_label[label] for label in SUMMARY_MEASUREMENTS if label in values_by_label]
    return [Section("Summary", [KeyValues(values[:SUMMARY_COUNT])])] if values else []


def _create_landmark_section(renderings: Renderings, face: FaceMeasurements) -> Section:
    paired: list[Annotation] = []
    midline = [Annotation(face.to_midsagittal(face.profile), has_markers=False)]
    for name, point in face.landmarks.items():
        annotation = Annotation(face.to_midsagittal(point[None]), name)
        (paired if name.endswith(("_r", "_l")) else midline).append(annotation)
    images = [
        create_view_image(renderings["frontal"], "Paired landmarks", paired, 2),
        create_view_image(renderings["right_lateral"], "Midline landmarks and profile", midline, 2),
    ]
    missing_names = [name for name, point in face.landmarks.items() if np.isnan(point).any()]
    caption = f"Missing landmarks: {', '.join(missing_names)}." if missing_names else ""
    return Section("Landmarks", [Figure(images, 2, caption)])


def _create_measurement_section(
    renderings: Renderings, face: FaceMeasurements, z_scores: Mapping[str, "ZScore"]
) -> Section:
    columns = [
        Column("", THUMBNAIL_WIDTH_MM, "left"),
        Column("Measurement", 66 if z_scores else 104, "left"),
        Column("Landmarks", 30, "left"),
        Column("Value", 20),
    ]
    if z_scores:
        columns += [Column("Reference mean ± SD", 25), Column("z", 13)]
    rows_by_region: dict[str, list[list[TableCell]]] = {}
    for measurement in face.measurements:
        definition = measurement.definition
        polyline = face.to_midsagittal(measurement.polyline)
        row = [
            TableCell(image=_create_thumbnail(renderings, polyline, definition.kind)),
            TableCell(
                definition.name, "; ".join(filter(None, [definition.description, measurement.note]))
            ),
            TableCell(definition.label),
            TableCell(measurement.format_value() or format_value(None)),
        ]
        if z_scores:
            row += _create_z_score_cells(measurement, z_scores.get(definition.column))
        rows_by_region.setdefault(definition.region, []).append(row)
    tables: list[Block] = [
        ReportTable(region[:1].upper() + region[1:], columns, rows)
        for region, rows in rows_by_region.items()
    ]
    return Section("Measurements", [_create_overview_figure(renderings, face), *tables])


def _create_overview_figure(renderings: Renderings, face: FaceMeasurements) -> Figure:
    images = []
    for view_name, labels in LABELLED_MEASUREMENTS.items():
        annotations = [
            Annotation(
                face.to_midsagittal(measurement.polyline),
                f"{measurement.definition.label} {measurement.format_value()}",
            )
            for measurement in face.measurements
            if measurement.definition.label in labels and measurement.value is not None
        ]
        images.append(create_view_image(renderings[view_name], "", annotations, 2))
    return Figure(images, 2, "A selection. The tables show every measurement.")


def _create_z_score_cells(measurement: FaceMeasurement, score: "ZScore | None") -> list[TableCell]:
    if score is None:
        return [TableCell(format_value(None))] * 2
    is_extreme = is_extreme_z_score(score.z)
    number_format = ".2f" if measurement.definition.unit == "ratio" else ".1f"
    return [
        TableCell(" ± ".join(format_value(x, number_format) for x in (score.expected, score.sd))),
        TableCell(f"{score.z:+z.1f}", is_highlighted=is_extreme),
    ]


def _create_thumbnail(renderings: Renderings, polyline: Points, kind: str) -> Image | None:
    """Return the part of a standard view that shows `polyline`, or None if it is empty."""
    points = polyline[np.isfinite(polyline).all(axis=1)]
    if not len(points):
        return None
    rendering = renderings[select_view_name(points, kind)]
    window = ViewWindow.from_points(rendering.window.view, points, THUMBNAIL_ASPECT_RATIO, 9)
    window = window.resize(window.size * max(1, MIN_THUMBNAIL_HEIGHT_MM / window.size[1]))
    return create_annotated_image(
        rendering, THUMBNAIL_WIDTH_MM, [Annotation(polyline)], window=window
    )


def _create_manual_section(
    renderings: Renderings,
    measurements: Sequence[Measurement],
    registration: Registration,
    from_file: Transform,
) -> Section:
    columns = [Column("", THUMBNAIL_WIDTH_MM, "left"), Column("Measurement", 154, "left")]
    rows = [
        [
            TableCell(image=_create_thumbnail(renderings, from_file(item.polyline), item.kind)),
            TableCell(format_measurement(item, registration.unit)),
        ]
        for item in measurements
    ]
    return Section("Manual measurements", [ReportTable("", columns, rows)])


def _create_asymmetry_section(
    vertices: Points, registration: Registration, face: FaceMeasurements
) -> Section:
    scale = create_asymmetry_scale(face.asymmetry_mm)
    figure = create_heatmap_figure(
        vertices,
        registration.template.triangles,
        scale.compute_colors(face.asymmetry_mm),
        scale,
        "Red skin lies further out than the same skin on the other side. Blue-grey skin was not "
        "scanned on both sides. The values below are root mean squares by region.",
    )
    values = [
        (region.capitalize(), format_value(None) if rms_mm is None else f"{rms_mm:.1f} mm")
        for region, rms_mm in face.asymmetry_by_region.items()
    ]
    return Section("Asymmetry", [figure, KeyValues(values)])


def _create_z_score_section(
    vertices: Points, registration: Registration, z_score_map: Scalars
) -> Section:
    figure = create_heatmap_figure(
        vertices,
        registration.template.triangles,
        Z_SCORE_SCALE.compute_colors(z_score_map),
        Z_SCORE_SCALE,
        "Red skin lies further out than in the reference, and blue skin further in. Blue-grey skin "
        "was not measured. On average, 5% of a typical face lies beyond ±2.",
    )
    return Section("Shape against the reference", [figure])


def _create_method_section() -> Section:
    columns = [
        Column("Landmark", 1, "left"),
        Column("Name", 2, "left"),
        Column("Definition", 7, "left"),
    ]
    rows = [
        [TableCell(stem), TableCell(definition.full_name), TableCell(definition.description)]
        for stem, definition in LANDMARK_DEFINITIONS.items()
    ]
    return Section("Method", [Paragraph(METHOD), ReportTable("", columns, rows)])
