"""Write a comparison's figures, tables, metrics.json and self-contained HTML report."""

import base64
import html
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from core.evaluation.comparison import ComparisonSummary, MethodMetrics, MethodScore
from core.evaluation.figures import PLOT_FUNCTIONS, compute_figure_size, format_figure_caption
from core.evaluation.tables import build_per_face_table, build_summary_tables
from core.progress import Progress, ProgressGenerator
from core.reporting.figure_export import serialize_figure
from core.reporting.tables import (
    serialize_csv,
    serialize_html,
    serialize_latex,
    serialize_latex_figure,
)
from core.storage.outputs import check_outputs, remove_output, write_output_bytes

FIGURE_FORMATS = ("svg", "pdf", "png")
TABLE_NAMES = ("table", "differences", "by_region", "by_label", "generation")
REPORT_FILE_NAMES = [
    "metrics.json",
    "report.html",
    "faces.csv",
    "captions.txt",
    *(f"{name}.{suffix}" for name in PLOT_FUNCTIONS for suffix in (*FIGURE_FORMATS, "tex")),
    *(f"{name}.{suffix}" for name in TABLE_NAMES for suffix in ("csv", "tex")),
]
HTML_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Face Studio evaluation</title>
<style>
body { font: 15px system-ui, sans-serif; color: #1b212b; max-width: 58em; margin: 2em auto }
figure { margin: 1.6em 0 }
img { max-width: 100% }
table { width: 100%; margin: 0.8em 0; border-collapse: collapse }
caption { text-align: left; font-weight: 600 }
td, th { padding: 0.35em 0.7em; text-align: right; border-bottom: 1px solid #ccd3dd }
td:first-child, th:first-child { text-align: left }
pre { white-space: pre-wrap; background: #eceff4; padding: 0.8em }
.warning { background: #ffedc7; padding: 0.6em }
</style>"""


def compute_metrics(summary: ComparisonSummary) -> dict[str, dict[str, Any]]:
    """Return the content of metrics.json, by method name."""
    return {
        score.name: _serialize_method(summary, score, method_metrics)
        for score, method_metrics in zip(summary.scores, summary.method_metrics, strict=True)
    }


def _serialize_method(
    summary: ComparisonSummary, score: MethodScore, method_metrics: MethodMetrics
) -> dict[str, Any]:
    """`mean_mm` is a vertex distance, or a surface distance if any method's topology differs."""
    comparison = summary.comparison
    has_vertex_distances = "mm" in comparison.measures
    distances = score.errors["mm" if has_vertex_distances else "surface"].distribution
    record: dict[str, Any] = {
        "mean_mm": distances.mean,
        "std_mm": distances.std,
        "distance": "vertex" if has_vertex_distances else "surface",
        "measure": summary.measure,
        "over": summary.granularity,
        "cut_off": summary.cutoff,
        "mean": method_metrics.mean,
        "std": method_metrics.std,
        "interval": method_metrics.confidence_interval,
        "auc": method_metrics.auc,
        "failure_rate": method_metrics.failure_rate,
        "by_region": dict(method_metrics.by_region),
        "by_label": dict(method_metrics.by_label),
        "means": {measure: errors.distribution.mean for measure, errors in score.errors.items()},
        "test_subjects": score.leakage_status,
        "faces": len(comparison.pairs),
        "subjects": len(set(comparison.subjects)),
        "left_out": [
            {
                "scan": match.entry.name,
                "matches": match.reference.name,
                "similarity": match.similarity,
            }
            for match in comparison.leaked_scans
        ],
        "missing_labels": score.missing_labels,
        "unscored_labels": comparison.unscored_labels,
    }
    if score.name in summary.differences:
        reference, difference = summary.differences[score.name]
        record["paired_difference"] = {
            "method": reference.name,
            "minus": score.name,
            "mean": difference.mean,
            "interval": difference.confidence_interval,
            "subjects": difference.subject_count,
            "verdict": difference.verdict,
        }
    if comparison.fold_pair_counts:
        face_errors = score.errors[summary.measure].by_face
        folds = np.split(face_errors, np.cumsum(comparison.fold_pair_counts)[:-1])
        record["by_fold"] = [float(fold.mean()) for fold in folds]
    if "3drmse" in score.errors:
        record["rmse3d"] = float(score.errors["3drmse"].by_face.mean())
    if score.sampling_metrics:
        record["samples"] = score.sampling_metrics.sample_count
        record["specificity_mm"] = score.sampling_metrics.specificity_mm
        record["specificity_std_mm"] = score.sampling_metrics.specificity_std_mm
        record["diversity_mm"] = score.sampling_metrics.diversity_mm
    return record


def _render_html_report(
    summary: ComparisonSummary, png_images: dict[str, bytes], command: str
) -> str:
    main_table, difference_table, *other_tables = map(
        serialize_html, build_summary_tables(summary).values()
    )
    images = [
        f'<figure><img alt="{name}" style="width: {summary.figure_options.width_mm:g}mm" '
        f'src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        f"<figcaption>{html.escape(format_figure_caption(name, summary))}</figcaption></figure>"
        for name, png in png_images.items()
    ]
    elements = [
        HTML_HEAD,
        f"<h1>Evaluation: {summary.comparison.task}</h1><p>{html.escape(summary.caption)}</p>",
        *(f'<p class="warning">{html.escape(warning)}</p>' for warning in summary.warnings),
        main_table,
        difference_table,
        *images,
        *other_tables,
        "<p>Intervals are over subjects: bootstrapped for a mean, and Student's for a difference. "
        "To repeat this result:</p>",
        f"<pre>{html.escape(command)}</pre></html>",
    ]
    return "\n".join(elements)


def check_report_outputs(output_directory: Path, overwrite: bool) -> None:
    """No input can collide with an output: evaluation reads only datasets, models and meshes."""
    check_outputs([output_directory / name for name in REPORT_FILE_NAMES], [], overwrite)


def write_report(
    summary: ComparisonSummary, output_directory: Path, command: str, overwrite: bool = False
) -> ProgressGenerator[None]:
    """Write REPORT_FILE_NAMES. The report shows `command`, the command line that reproduces it."""
    check_report_outputs(output_directory, overwrite=overwrite)
    contents = {"metrics.json": json.dumps(compute_metrics(summary), indent=1).encode()}
    captions = []
    for index, (name, draw) in enumerate(PLOT_FUNCTIONS.items()):
        yield Progress("Drawing the figures", index / len(PLOT_FUNCTIONS))
        file_names = (f"{name}.{suffix}" for suffix in FIGURE_FORMATS)
        size_inches = compute_figure_size(name, summary)
        files = serialize_figure(partial(draw, summary), *FIGURE_FORMATS, size_inches=size_inches)
        contents |= zip(file_names, files, strict=True)
        caption = " ".join([format_figure_caption(name, summary), *summary.warnings])
        latex = serialize_latex_figure(f"{name}.pdf", caption)
        contents[f"{name}.tex"] = latex.encode(errors="replace")
        captions.append(f"{name}: {caption}\n")
    contents["captions.txt"] = "\n".join(captions).encode(errors="replace")
    caption = " ".join([summary.caption, *summary.warnings])
    for name, table in build_summary_tables(summary).items():
        contents[f"{name}.csv"] = serialize_csv(table)
        contents[f"{name}.tex"] = serialize_latex(table, caption).encode(errors="replace")
    contents["faces.csv"] = serialize_csv(build_per_face_table(summary))
    png_images = {name: contents[f"{name}.png"] for name in PLOT_FUNCTIONS}
    report = _render_html_report(summary, png_images, command)
    contents["report.html"] = report.encode(errors="replace")
    for name in REPORT_FILE_NAMES:
        if name in contents:
            write_output_bytes(output_directory / name, contents[name])
        else:
            # A stale table from an earlier run would contradict the new files.
            remove_output(output_directory / name)
