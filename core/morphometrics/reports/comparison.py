"""The report on the change between two scans, and over a series of visits."""

from functools import partial

from core.mesh.align import transform_mesh
from core.mesh.mesh import Points
from core.morphometrics.difference.colors import compute_heatmap_colors, compute_mask_colors
from core.morphometrics.difference.comparison import Comparison
from core.morphometrics.difference.plots import draw_profiles, draw_visits
from core.morphometrics.difference.regions import CHANGE_THRESHOLD_MM, RegionChange
from core.morphometrics.difference.result import SurfaceDifference
from core.morphometrics.difference.visits import VisitSeries
from core.morphometrics.reports.face_figures import (
    create_heatmap_figure,
    create_registered_mesh,
    create_view_rows,
)
from core.registration.result import summarize_reasons
from core.reporting.color_scales import create_signed_scale
from core.reporting.document import (
    Fields,
    Figure,
    KeyValues,
    Paragraph,
    Report,
    ReportTable,
    Section,
)
from core.reporting.images import Annotation, create_plot_image
from core.reporting.tables import Cell, Table

VIEW_NAMES = ("right_lateral", "frontal", "left_lateral", "submental")
REGION_COLUMNS = {
    "volume_ml": "Volume, mL",
    "unfiltered_volume_ml": "Unfiltered volume, mL",
    "peak_change_mm": "Largest change, mm",
    "mean_change_mm": "Mean change, mm",
    "changed_area_mm2": "Changed area, mm²",
    "area_change_mm2": "Change in area, mm²",
    "area_mm2": "Area, mm²",
}
"""The column title of each field of `RegionChange`."""
VISIT_COLUMNS = ("volume_ml", "peak_change_mm")
METHOD = (
    "A template was registered to each scan. The scans were aligned rigidly on the stable region, "
    "and then on all unchanged skin; nothing was scaled. Distances run along the earlier scan's "
    "normals, on skin that both scans show. The volume is that swept by the skin that changed by "
    "more than the scans' noise, interpolated across holes; the unfiltered volume includes changes "
    f"within the noise. The changed area moved by more than {CHANGE_THRESHOLD_MM} mm. A change of "
    "expression counts as a change. Right and left are the subject's."
)


def create_comparison_report(comparison: Comparison) -> Report:
    difference = comparison.difference
    vertices = difference.to_midsagittal(difference.points)
    scale_kind = "fixed" if comparison.is_scale_fixed else "fitted to this comparison"
    fields = [
        ("Before", comparison.before_name),
        ("After", comparison.after_name),
        ("Stable region", difference.stable_region),
        ("Colour scale", f"±{comparison.color_scale_mm:g} mm, {scale_kind}"),
    ]
    profile_plot = create_plot_image(partial(draw_profiles, comparison.profiles), 78)
    sections = [
        _create_change_section(comparison, vertices),
        _create_view_section(difference, vertices),
        Section("Profiles", [Figure([profile_plot], 1, "The two cuts cross at the + mark.")]),
    ]
    if comparison.series:
        sections.append(_create_visit_section(comparison.series, comparison.plotted_regions))
    sections += [
        _create_stable_region_section(difference, vertices),
        Section("Method", [Paragraph(METHOD)]),
    ]
    review = summarize_reasons([difference.reason, *(item.reason for item in comparison.regions)])
    return Report(
        "Change between scans",
        f"{comparison.before_name} \N{RIGHTWARDS ARROW} {comparison.after_name}",
        review["status"],
        review["reason"],
        Fields(fields),
        sections,
    )


def _create_change_section(comparison: Comparison, vertices: Points) -> Section:
    difference = comparison.difference
    summary = [
        ("Change in volume", f"{difference.volume_ml:+z.2f} mL"),
        ("Mean absolute distance", f"{difference.mean_mm:.2f} mm"),
        ("Residual on the stable region", f"{difference.residual_mm:.2f} mm"),
    ]
    notes = [
        Annotation(vertices[[index]], f"{distance_mm:+z.2f} mm")
        for index in comparison.note_indices
        if (distance_mm := difference.compute_local_mean_mm(index)) is not None
    ]
    caption = (
        "Red skin moved outwards and blue skin inwards. Blue-grey skin was not compared."
        f"{' Painted regions are outlined.' if comparison.painted_masks else ''}"
    )
    figure = create_heatmap_figure(
        vertices,
        difference.registration.template.triangles,
        compute_heatmap_colors(
            difference, comparison.color_scale_mm, comparison.painted_masks.values()
        ),
        create_signed_scale("Change, mm", comparison.color_scale_mm),
        caption,
        notes,
    )
    header = ["Region", *REGION_COLUMNS.values(), "Compared, %"]
    table = Table("Change by region", header, list(map(_create_region_row, comparison.regions)))
    return Section("Change", [KeyValues(summary), figure, ReportTable.from_table(table)])


def _create_region_row(region: RegionChange) -> list[Cell]:
    row: list[Cell] = [region.name]
    for name in REGION_COLUMNS:
        value = getattr(region, name)
        row.append(round(value) if value is not None and name.endswith("mm2") else value)
    return [*row, round(100 * region.coverage)]


def _create_view_section(difference: SurfaceDifference, vertices: Points) -> Section:
    to_midsagittal = difference.to_midsagittal
    meshes = {
        "Before": transform_mesh(create_registered_mesh(difference.registration), to_midsagittal)
    }
    if difference.later:
        meshes["After"] = transform_mesh(
            create_registered_mesh(difference.later),
            difference.later_to_earlier.compose_with(to_midsagittal),
        )
    caption = "The registered faces, aligned and at one scale. Blue-grey surface was not scanned."
    return Section("Standard views", [create_view_rows(meshes, vertices, VIEW_NAMES, caption)])


def _create_visit_section(series: VisitSeries, region_names: list[str]) -> Section:
    rows: list[list[Cell]] = []
    for visit in series.visits:
        if not visit.difference:
            rows.append([visit.name, visit.time_text, None, None, None, "baseline"])
            continue
        for name in region_names:
            values = [getattr(visit.regions[name], column) for column in VISIT_COLUMNS]
            reason = visit.get_review_reason(name)
            status = f"review: {reason}" if reason else "ok"
            rows.append([visit.name, visit.time_text, name, *values, status])
    header = [
        "Scan",
        "Visit",
        "Region",
        *(REGION_COLUMNS[name] for name in VISIT_COLUMNS),
        "Status",
    ]
    plot = create_plot_image(partial(draw_visits, series, region_names), 68)
    table = ReportTable.from_table(Table("Change from the baseline", header, rows))
    return Section("Visits", [Figure([plot], 1), table])


def _create_stable_region_section(difference: SurfaceDifference, vertices: Points) -> Section:
    figure = create_heatmap_figure(
        vertices,
        difference.registration.template.triangles,
        compute_mask_colors(difference, difference.stable_mask),
        None,
        "The scans were aligned on the green skin, which is taken as unchanged.",
    )
    return Section("Stable region", [figure])
