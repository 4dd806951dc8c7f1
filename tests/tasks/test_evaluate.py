import csv
import json
import shlex
import shutil
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
import trimesh

from app.cli.main import main
from core.datasets.dataset import Dataset, Entry, PreprocessingConfig, update_manifest
from core.errors import StudioError
from core.evaluation.comparison import ComparisonSummary, MethodMetrics, MetricOptions
from core.evaluation.config import EvaluationConfig
from core.evaluation.data_leakage import check_test_leakage
from core.evaluation.report import REPORT_FILE_NAMES, compute_metrics
from core.io.meshes import write_mesh
from core.mesh.mesh import Mesh
from core.models.bundle import read_model
from core.models.paths import PRETRAINED_MODEL_DIRECTORY
from core.progress import finish
from core.storage.outputs import RECORD_DIRECTORY
from core.tasks import tables
from core.tasks.evaluate import evaluate_methods
from core.tasks.synth import synthesize_dataset
from core.tasks.train import train_model
from tests.support.training_data import TINY_CONFIG

UNSAFE_NAME = "=1+1 <b>&$x$_%"
"""A model name that requires escaping in CSV, HTML, LaTeX and matplotlib."""


def test_report_has_expected_metrics_escapes_names_and_is_reproducible(
    dataset, tmp_path, monkeypatch
):
    run_directory = tmp_path / UNSAFE_NAME
    output_directory = tmp_path / "out"
    finish(train_model(dataset.directory, run_directory, {"method": "pca", "latent": 6}))
    argv = ["evaluate", str(dataset.directory), "--model", str(run_directory), "starter"]
    argv += ["--samples", "20", "--out", str(output_directory)]
    assert main(argv) == 0
    assert {path.name for path in output_directory.iterdir()} == {
        *REPORT_FILE_NAMES,
        RECORD_DIRECTORY,
    }

    metrics = json.loads((output_directory / "metrics.json").read_text())
    assert list(metrics) == [
        UNSAFE_NAME,
        "starter",
        f"{UNSAFE_NAME} (start)",
        "starter (linear start)",
        "PCA 6",
        f"PCA {len(dataset.get_split_entries('train')) - 1}",
        "Mean face",
    ]
    trained = metrics[UNSAFE_NAME]
    assert trained["mean_mm"] == pytest.approx(metrics["PCA 6"]["mean_mm"], rel=1e-3)
    assert metrics["starter"]["mean_mm"] < trained["mean_mm"] < metrics["Mean face"]["mean_mm"]
    assert metrics["starter"]["auc"] > trained["auc"] > metrics["Mean face"]["auc"]
    assert trained["interval"][0] < trained["mean_mm"] < trained["interval"][1]
    assert trained["diversity_mm"] > trained["specificity_mm"] / 2 > 1
    assert len({record["cut_off"] for record in metrics.values()}) == 1

    rows = list(csv.reader((output_directory / "table.csv").read_text("utf-8-sig").splitlines()))
    assert rows[1][:2] == ["'" + UNSAFE_NAME, repr(trained["mean_mm"])]
    latex = (output_directory / "table.tex").read_text()
    assert r"=1+1 \textless{}b\textgreater{}\&\$x\$\_\%" in latex
    report_html = (output_directory / "report.html").read_text()
    assert "<b>" not in report_html
    assert report_html.count('src="data:') == report_html.count("src=") == 3

    assert main(argv) == 1
    monkeypatch.chdir(tmp_path)
    command = unescape(report_html.split("<pre>")[1].split("</pre>")[0])
    assert main(shlex.split(command)[1:]) == 0
    assert json.loads((tmp_path / "evaluation/metrics.json").read_text()) == metrics


def summarize_evaluation(
    config: EvaluationConfig, options: MetricOptions | None = None
) -> ComparisonSummary:
    return ComparisonSummary(
        finish(evaluate_methods(config)).comparison, options or MetricOptions()
    )


def get_metrics_by_name(summary: ComparisonSummary) -> dict[str, MethodMetrics]:
    return dict(zip([score.name for score in summary.scores], summary.method_metrics, strict=True))


def test_expression_task_reports_baselines_and_metrics_by_label_and_region(noisy_dataset):
    summary = summarize_evaluation(
        EvaluationConfig(noisy_dataset.directory, (PRETRAINED_MODEL_DIRECTORY / "expression",))
    )
    metrics = get_metrics_by_name(summary)
    assert list(metrics) == [
        "starter",
        "starter (linear start)",
        "Ridge regression",
        "Mean offset",
        "Unchanged input",
        "Mean face",
    ]
    assert metrics["Mean offset"].mean < 0.5 * metrics["Unchanged input"].mean
    assert list(metrics["starter"].by_label) == ["happiness"]
    region_errors = metrics["Unchanged input"].by_region
    assert region_errors["mouth"] > 2 * region_errors["forehead"]


def test_enhance_task_defaults_to_3drmse_and_smoothing_reduces_error(noisy_dataset):
    config = EvaluationConfig(noisy_dataset.directory, task="enhance")
    summary = summarize_evaluation(config, MetricOptions(granularity="faces"))
    means = {name: metrics.mean for name, metrics in get_metrics_by_name(summary).items()}
    assert summary.measure == "3drmse"
    assert means["Smoothed input"] < means["Unchanged input"] < means["Mean face"]


def test_external_results_are_scored_in_any_topology_pose_and_unit(tmp_path):
    dataset = finish(synthesize_dataset(tmp_path / "data", 7, ["neutral"], seed=9))
    (entry,) = dataset.get_split_entries("test")
    target, _ = dataset.load_shape(entry)
    remeshed = trimesh.Trimesh(target, dataset.template.triangles, process=False).subdivide()
    vertices = np.array(remeshed.vertices)
    triangles = np.array(remeshed.faces)
    result_directory = tmp_path / "external"
    config = EvaluationConfig(dataset.directory, external_results=(("external", result_directory),))
    write_mesh(result_directory / "unrelated.ply", Mesh(vertices, triangles))
    with pytest.raises(StudioError, match=f"0 named {entry.key}"):
        finish(evaluate_methods(config))

    transformed_vertices = vertices[:, [1, 2, 0]] / 1000 + 0.3
    write_mesh(result_directory / f"{entry.key}.obj", Mesh(transformed_vertices, triangles))
    comparison = finish(evaluate_methods(config)).comparison
    external_mm, baseline_mm = (
        score.errors["surface"].distribution.mean for score in comparison.scores
    )
    assert external_mm < 0.02
    assert baseline_mm > 0.5
    assert comparison.measures == ["surface", "3drmse", "degrees"]
    assert comparison.scores[0].title == "external (?)"


def update_dataset(dataset: Dataset, **overrides) -> Dataset:
    return update_manifest(dataset.directory, lambda current: replace(current, **overrides))


def copy_as_prepared(dataset: Dataset, directory, rename_subject=str) -> Dataset:
    """Copy a synthetic dataset as a prepared one, whose id is the name of `directory`."""
    shutil.copytree(dataset.directory, directory)
    entries = [replace(entry, subject=rename_subject(entry.subject)) for entry in dataset.entries]

    def mark_prepared(copied: Dataset) -> Dataset:
        return replace(
            copied, id=directory.name, entries=entries, preprocessing=PreprocessingConfig("scans")
        )

    return update_manifest(directory, mark_prepared)


def get_leakage_status(model_directory, dataset: Dataset) -> str:
    return check_test_leakage(read_model(model_directory).sources, model_directory, dataset)


def test_leakage_is_detected_in_own_and_parent_training_data(tmp_path):
    # The default seed is that of the pretrained model's training set.
    synthetic = finish(synthesize_dataset(tmp_path / "data", 14, ["neutral"]))
    assert get_leakage_status(PRETRAINED_MODEL_DIRECTORY / "represent", synthetic) == "seen"
    prepared = copy_as_prepared(synthetic, tmp_path / "a")
    renamed = copy_as_prepared(synthetic, tmp_path / "b", str.upper)
    assert get_leakage_status(PRETRAINED_MODEL_DIRECTORY / "represent", prepared) == "held out"

    parent_run = tmp_path / "parent"
    finish(train_model(prepared.directory, parent_run, {"method": "pca"}))
    assert get_leakage_status(parent_run, prepared) == "held out"
    assert get_leakage_status(parent_run, renamed) == "unknown"
    extended = update_dataset(prepared, entries=[*prepared.entries, Entry("new", key="new")])
    assert get_leakage_status(parent_run, extended) == "held out"

    training_entry = prepared.get_split_entries("train")[0]
    leaked = copy_as_prepared(synthetic, tmp_path / "c")
    leaked = update_dataset(leaked, split=leaked.split | {training_entry.subject: "test"})
    child_run = tmp_path / "child"
    finish(train_model(leaked.directory, child_run, {}, parent_directory=parent_run))
    assert get_leakage_status(child_run, leaked) == "seen"
    assert get_leakage_status(child_run / "model", leaked) == "unknown"
    comparison = finish(
        evaluate_methods(EvaluationConfig(leaked.directory, (child_run,), sample_count=0))
    ).comparison
    assert comparison.scores[0].title == "child (trained on test subjects)"

    test_subject = prepared.get_split_entries("test")[0].subject
    reassigned_entries = [
        replace(entry, subject=test_subject) if entry == training_entry else entry
        for entry in extended.entries
    ]
    reassigned = update_dataset(extended, entries=reassigned_entries)
    assert get_leakage_status(parent_run, reassigned) == "unknown"


def test_paper_tables_resume_after_interruption(noisy_dataset, tmp_path, monkeypatch):
    overrides = {name: value for name, value in TINY_CONFIG.items() if name != "steps"}
    runs = {
        tables.FULL_MODEL_NAME: overrides,
        "AE": overrides | {"method": "ae", "linear_modes": 0},
    }
    monkeypatch.setattr(tables, "RUNS", dict.fromkeys(tables.RUNS, runs))
    interrupted = tables.write_paper_tables(noisy_dataset.directory, tmp_path, 0.002, 4)
    next(progress for progress in interrupted if "(2 of 4)" in progress.note)
    next(progress for progress in interrupted if "best" in progress.message)
    interrupted.close()

    resumed = tables.write_paper_tables(noisy_dataset.directory, tmp_path, 0.002, 4)
    notes = "".join(progress.note for progress in resumed)
    assert [f"({number} of 4)" in notes for number in (1, 2, 3, 4)] == [False, True, True, True]
    readme = (tmp_path / "README.md").read_text()
    for number in range(2, 7):
        assert f"## Table {number}" in readme
        assert (tmp_path / f"table{number}.tex").exists()
    assert all((tmp_path / f"figure{name}.pdf").exists() for name in ("6a", "6b", "10a", "10b"))
    with pytest.raises(StudioError, match="other minutes"):
        finish(tables.write_paper_tables(noisy_dataset.directory, tmp_path, 1))


@pytest.mark.parametrize("task", ["expression", "represent"])
def test_second_model_does_not_change_metrics_of_first(task, tmp_path):
    labels = ["neutral", "happiness", "surprise"]
    dataset = finish(synthesize_dataset(tmp_path / "all_labels", 7, labels, seed=9))
    training_dataset = finish(synthesize_dataset(tmp_path / "two_labels", 7, labels[:2], seed=9))
    first = PRETRAINED_MODEL_DIRECTORY / task
    second = tmp_path / "second"
    overrides = {"method": "ridge"} if task == "expression" else {"method": "pca", "latent": 2}
    finish(train_model(training_dataset.directory, second, overrides | {"task": task}))

    def summarize_models(*model_directories) -> ComparisonSummary:
        return summarize_evaluation(
            EvaluationConfig(dataset.directory, model_directories, sample_count=0)
        )

    summary = summarize_models(first, second)
    expected = compute_metrics(summarize_models(first))["starter"]
    assert compute_metrics(summary)["starter"] == expected
    if task == "expression":
        assert summary.comparison.labels == ["happiness", "surprise"]
        assert summary.scores[1].title == "second (lacks surprise)"
        assert "No method is scored on surprise" in summarize_models(second, first).warnings[0]
