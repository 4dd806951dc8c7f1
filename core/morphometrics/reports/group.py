"""The report on a group analysis: the test, its maps, the groups' means and the PCA."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from core.mesh.mesh import Mesh
from core.mesh.normals import compute_vertex_areas
from core.morphometrics.reports.face_figures import create_heatmap_figure, create_view_rows
from core.morphometrics.reports.group_plots import draw_pca_scores, select_effect_scale_mm
from core.morphometrics.statistics.analysis import GroupAnalysis
from core.morphometrics.statistics.export import create_effect_table
from core.morphometrics.statistics.sample import MIN_COVERAGE
from core.reporting.color_scales import SIGNIFICANCE_SCALE, create_signed_scale
from core.reporting.document import (
    Block,
    Fields,
    Figure,
    KeyValues,
    Paragraph,
    Report,
    ReportTable,
    Section,
)
from core.reporting.images import create_plot_image
from core.reporting.tables import Cell, Table
from core.template.template import REGIONS, Template

MEAN_VIEWS = ("right_lateral", "frontal", "left_oblique", "submental")
MAX_DRAWN_GROUP_COUNT = 4
MAX_COMPARED_GROUP_COUNT = 8
"""With more groups, the table of pairwise distances is omitted."""
MAX_COMPONENT_COUNT = 8
MAX_ROW_COUNT = 1000
METHOD = (
    "Shape was regressed on the tested column and the covariates. The p-values come from "
    "permuting the residuals of the covariates' model (Freedman-Lane), with subjects and not scans "
    "as the independent units. On a surface, each vertex is tested for its displacement along the "
    "normal, and for its relief against the surrounding skin. "
    "Local p-values are corrected for the family-wise error by the "
    "largest statistic of each permutation. A point is analysed only if at least "
    f"{MIN_COVERAGE:.0%} of the scans cover it, and only in those scans. An association does not "
    "show a cause."
)


def create_group_report(analysis: GroupAnalysis, dataset_name: str) -> Report:
    """A sample of landmarks without a surface gets tables instead of maps."""
    template = analysis.sample.template
    sections = [_create_result_section(analysis)]
    if template:
        sections += [
            _create_significance_section(analysis, template),
            _create_effect_section(analysis, template),
        ]
    else:
        sections.append(_create_landmark_section(analysis))
    if analysis.group_means:
        sections.append(_create_group_section(analysis))
    sections += [
        _create_pca_section(analysis),
        Section("Method", [Paragraph(METHOD)]),
        _create_scan_section(analysis),
    ]
    subject = f"{dataset_name}, by {analysis.column.name}"
    fields = _create_fields(analysis)
    return Report("Group analysis", subject, analysis.status, analysis.reason, fields, sections)


def _create_fields(analysis: GroupAnalysis) -> Fields:
    sample = analysis.sample
    data_kind = "Registered scans" if sample.template else "Landmarks"
    items = [
        ("Data", "Simulated faces, not real people" if sample.is_simulated else data_kind),
        ("Design", analysis.describe_design()),
        ("Alignment", sample.describe_alignment()),
    ]
    if analysis.config.filters:
        filters = (f"{name} = {value}" for name, value in analysis.config.filters)
        items.append(("Only scans with", ", ".join(filters)))
    if analysis.notes:
        items.append(("Notes", " ".join(analysis.notes)))
    return Fields([*items, ("Random seed", str(analysis.config.seed))])


def _create_result_section(analysis: GroupAnalysis) -> Section:
    point_kind = "vertices" if analysis.sample.template else "landmarks"
    values = [
        ("Overall p-value", f"{analysis.p_value:.3g}"),
        ("Variation explained, R²", f"{analysis.r_squared:.1%}"),
        (f"Significant {point_kind}", f"{analysis.significant_mask.sum():,}"),
        ("Subjects", f"{analysis.subject_count:,}"),
    ]
    return Section("Result", [KeyValues(values), Paragraph(analysis.describe_result())])


def _create_significance_section(analysis: GroupAnalysis, template: Template) -> Section:
    figure = create_heatmap_figure(
        analysis.sample.mean_shape,
        template.triangles,
        SIGNIFICANCE_SCALE.compute_colors(analysis.p_corrected),
        SIGNIFICANCE_SCALE,
        "On the mean face. Light grey skin is not significant (n.s.), which does not show that it "
        "has no effect. Blue-grey skin was not tested.",
    )
    return Section("Significance", [figure, _create_region_table(analysis, template)])


def _create_region_table(analysis: GroupAnalysis, template: Template) -> ReportTable:
    areas = compute_vertex_areas(analysis.sample.mean_shape, template.triangles)
    effect_mm = analysis.effect_mm
    rows: list[list[Cell]] = []
    for index, name in enumerate(REGIONS):
        mask = analysis.tested_mask & (template.regions == index)
        if not mask.any():
            rows.append([name, None, None, None, None])
            continue
        values = effect_mm[mask]
        rows.append(
            [
                name,
                float(np.average(100 * analysis.significant_mask[mask], weights=areas[mask])),
                float(np.average(values, weights=areas[mask])),
                float(values[np.abs(values).argmax()]),
                float(analysis.p_corrected[mask].min()),
            ]
        )
    header = [
        "Region",
        "Significant area, %",
        "Mean effect, mm",
        "Largest effect, mm",
        "Smallest corrected p",
    ]
    table = Table(f"By region: {analysis.effect_label}", header, rows)
    return ReportTable.from_table(table, [".1f", ".2f", ".2f", ".3g"])


def _create_effect_section(analysis: GroupAnalysis, template: Template) -> Section:
    labels = list(dict.fromkeys([analysis.effect_label, *analysis.effects]))
    effects_mm = {
        label: analysis.compute_effect_mm(label) for label in labels[:MAX_DRAWN_GROUP_COUNT]
    }
    limit_mm = select_effect_scale_mm(analysis)
    blocks: list[Block] = []
    for label, effect_mm in effects_mm.items():
        scale = create_signed_scale(f"Effect in mm: {label}", limit_mm)
        caption = (
            "Along the mean face's normals, adjusted for any covariates, whether or not it is "
            "significant. Red is outwards and blue inwards."
        )
        blocks.append(
            create_heatmap_figure(
                analysis.sample.mean_shape,
                template.triangles,
                scale.compute_colors(effect_mm),
                scale,
                caption,
            )
        )
    if len(labels) > len(effects_mm):
        blocks.append(Paragraph(f"{len(effects_mm)} of {len(labels)} effects are shown."))
    return Section("Effect", blocks)


def _create_landmark_section(analysis: GroupAnalysis) -> Section:
    header = ["Landmark", "Effect in x", "Effect in y", "Effect in z", "Length", "Corrected p"]
    table = replace(create_effect_table(analysis), header=header)
    blocks = _create_table_blocks(table, [".3g"] * 5)
    return Section("Effect", [*blocks, Paragraph("Lengths are in the unit of the file.")])


def _create_group_section(analysis: GroupAnalysis) -> Section:
    means = analysis.group_means
    rows: list[list[Cell]] = [[name, mean.subject_count] for name, mean in means.items()]
    blocks = _create_table_blocks(Table("", [analysis.column.name, "Subjects"], rows))
    if len(means) <= MAX_COMPARED_GROUP_COUNT:
        rows = [[*names, value] for names, value in analysis.compute_group_distances().items()]
        header = ["Group", "Compared with", "Procrustes distance of the means"]
        blocks.append(ReportTable.from_table(Table("", header, rows), [".4f"]))
    if template := analysis.sample.template:
        meshes = {
            name: Mesh(mean.vertices, template.triangles, values={"scanned": mean.scanned})
            for name, mean in list(means.items())[:MAX_DRAWN_GROUP_COUNT]
        }
        caption = "Mean faces, not adjusted for covariates. Blue-grey surface is extrapolated."
        if len(meshes) < len(means):
            caption += f" {len(meshes)} of {len(means)} groups are shown."
        blocks.insert(0, create_view_rows(meshes, analysis.sample.mean_shape, MEAN_VIEWS, caption))
    return Section("Groups", blocks)


def _create_pca_section(analysis: GroupAnalysis) -> Section:
    sample = analysis.sample
    draw = partial(draw_pca_scores, sample.pca, analysis.column, subjects=sample.subjects)
    caption = "One point per scan. Lines, if any, join the scans of a subject."
    percentages = 100 * sample.pca.variance_fractions[:MAX_COMPONENT_COUNT]
    header = ["", *(f"PC{index + 1}" for index in range(len(percentages)))]
    rows: list[list[Cell]] = [
        ["Variance, %", *percentages.tolist()],
        ["Cumulative, %", *percentages.cumsum().tolist()],
    ]
    blocks: list[Block] = [
        Figure([create_plot_image(draw, 85)], 1, caption),
        ReportTable.from_table(Table("", header, rows), [".1f"] * len(percentages)),
    ]
    return Section("Principal components", blocks)


def _create_scan_section(analysis: GroupAnalysis) -> Section:
    sample = analysis.sample
    rows: list[list[Cell]] = [
        [
            entry.name,
            entry.subject,
            value,
            entry.status,
            distance,
        ]
        for entry, value, distance in zip(
            sample.entries,
            analysis.column.values,
            sample.procrustes_distances.tolist(),
            strict=True,
        )
    ]
    header = ["Scan", "Subject", analysis.column.name, "Status", "Procrustes distance"]
    return Section("Scans", _create_table_blocks(Table("", header, rows), [".6g", "", ".4f"]))


def _create_table_blocks(table: Table, number_formats: Sequence[str] = ()) -> list[Block]:
    """Return the first MAX_ROW_COUNT rows of `table`, and a note if it has more."""
    head = replace(table, rows=table.rows[:MAX_ROW_COUNT])
    blocks: list[Block] = [ReportTable.from_table(head, number_formats)]
    if len(table.rows) > MAX_ROW_COUNT:
        blocks.append(Paragraph(f"The first {MAX_ROW_COUNT:,} of {len(table.rows):,} are listed."))
    return blocks
