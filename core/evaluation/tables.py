"""Build the tables of a comparison."""

from core.evaluation.comparison import MEASURE_LABELS, ComparisonSummary
from core.reporting.tables import Cell, Table


def build_main_table(summary: ComparisonSummary) -> Table:
    rows: list[list[Cell]] = [
        [
            score.title,
            method_metrics.mean,
            *(method_metrics.confidence_interval or (None, None)),
            method_metrics.std,
            method_metrics.auc,
            100 * method_metrics.failure_rate,
            score.errors["degrees"].distribution.mean,
        ]
        for score, method_metrics in zip(summary.scores, summary.method_metrics, strict=True)
    ]
    title = (
        f"{MEASURE_LABELS[summary.measure]}, over {summary.granularity}, "
        f"with a cut-off of {summary.cutoff:g}"
    )
    header = ["Method", "Mean", "95% from", "95% to", "Std", "AUC", "Failed, %", "Normals, °"]
    return Table(title, header, rows)


def build_difference_table(summary: ComparisonSummary) -> Table:
    """Return one row for each of `summary.scores[1:]`."""
    rows: list[list[Cell]] = []
    for score in summary.scores[1:]:
        reference, difference = summary.differences[score.name]
        interval = difference.confidence_interval or (None, None)
        rows.append([reference.title, score.title, difference.mean, *interval, difference.verdict])
    title = (
        f"{MEASURE_LABELS[summary.measure]}: paired differences over "
        f"{len(set(summary.comparison.subjects))} subjects"
    )
    header = [
        "Method",
        "Compared with",
        "Difference",
        "95% from",
        "95% to",
        "Verdict on the method",
    ]
    return Table(title, header, rows)


def build_sampling_table(summary: ComparisonSummary) -> Table | None:
    """Return specificity and diversity by method, or None if no method was sampled."""
    sampled = [
        (score.title, score.sampling_metrics) for score in summary.scores if score.sampling_metrics
    ]
    if not sampled:
        return None
    rows: list[list[Cell]] = [
        [name, metrics.specificity_mm, metrics.specificity_std_mm, metrics.diversity_mm]
        for name, metrics in sampled
    ]
    rows.append(["The test faces", None, None, summary.comparison.test_diversity_mm])
    _, first_metrics = sampled[0]
    title = f"Specificity and diversity of {first_metrics.sample_count:,} samples, mm"
    return Table(title, ["Method", "Specificity", "Std", "Diversity"], rows)


def build_summary_tables(summary: ComparisonSummary) -> dict[str, Table]:
    """Return the summary tables, keyed by file stem."""
    region_means = [method_metrics.by_region for method_metrics in summary.method_metrics]
    label_means = [method_metrics.by_label for method_metrics in summary.method_metrics]
    tables = {
        "table": build_main_table(summary),
        "differences": build_difference_table(summary),
        "by_region": _build_grouped_table(summary, "region", region_means),
        "by_label": _build_grouped_table(summary, "label", label_means),
    }
    if table := build_sampling_table(summary):
        tables["generation"] = table
    return tables


def build_per_face_table(summary: ComparisonSummary) -> Table:
    """Return one row per test pair, with one error column per method."""
    rows: list[list[Cell]] = [
        [
            source.file or source.key,
            target.subject,
            target.label,
            *(float(errors.by_face[index]) for errors in summary.errors),
        ]
        for index, (source, target, _) in enumerate(summary.comparison.pairs)
    ]
    header = ["Input", "Subject", "Label", *(score.title for score in summary.scores)]
    return Table(f"{MEASURE_LABELS[summary.measure]}, face by face", header, rows)


def _build_grouped_table(
    summary: ComparisonSummary, grouping: str, group_means: list[dict[str, float]]
) -> Table:
    rows: list[list[Cell]] = [
        [score.title, *means.values()]
        for score, means in zip(summary.scores, group_means, strict=True)
    ]
    title = f"{MEASURE_LABELS[summary.measure]}: the mean by {grouping}"
    return Table(title, ["Method", *group_means[0]], rows)
