import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from app.cli.main import main
from core.datasets.dataset import Dataset, update_manifest
from core.errors import StudioError
from core.evaluation.config import CrossValidationConfig, EvaluationConfig
from core.evaluation.starting_point import load_starting_point
from core.models.bundle import load_for, read_model
from core.models.paths import PRETRAINED_MODEL_DIRECTORY
from core.models.registry import build_network
from core.progress import finish
from core.tasks.cross_validate import cross_validate
from core.tasks.evaluate import evaluate_methods
from core.tasks.parent_model import select_parent
from core.tasks.synth import synthesize_dataset
from core.tasks.train import train_model
from core.training.run_log import read_run_log
from tests.support.paths import STORED_DIRECTORY
from tests.support.training_data import TINY_CONFIG, build_examples

STUDY_DIRECTORY = STORED_DIRECTORY / "1/study"
FAST_CONFIG = TINY_CONFIG | {"bottleneck_rate": 0.03}


def evaluate_run(coarse_dataset, run_directory):
    config = EvaluationConfig(coarse_dataset.directory, (run_directory,), sample_count=0)
    scores = finish(evaluate_methods(config)).comparison.scores
    return {score.name: score.errors["mm"].distribution.mean for score in scores}


def test_stored_and_recovered_starting_points_equal_the_untrained_linear_path(
    coarse_dataset, tmp_path
):
    run_directory = tmp_path / "run"
    finish(train_model(coarse_dataset.directory, run_directory, FAST_CONFIG))
    errors_mm = evaluate_run(coarse_dataset, run_directory)
    assert errors_mm["run (start)"] == pytest.approx(errors_mm["PCA 4"], rel=1e-4)
    assert errors_mm["run (start)"] != pytest.approx(errors_mm["run"], rel=1e-4)
    stored_mm = evaluate_run(coarse_dataset, run_directory / "start")["start"]
    assert stored_mm == pytest.approx(errors_mm["run (start)"], rel=1e-5)
    shutil.rmtree(run_directory / "start")
    recovered_mm = evaluate_run(coarse_dataset, run_directory)["run (linear start)"]
    assert recovered_mm == pytest.approx(errors_mm["run (start)"], rel=1e-5)


@pytest.mark.parametrize("name", ["adversarial", "baseline", "bottleneck", "pre-training"])
def test_released_run_has_a_starting_point(name):
    run_directory = STUDY_DIRECTORY / "runs" / name
    model = read_model(run_directory)
    _, start = load_starting_point(model, run_directory)
    assert np.isfinite(start.predict(model.mean)).all()


def test_folds_never_load_their_test_subjects_and_resume(coarse_dataset, tmp_path, monkeypatch):
    config = CrossValidationConfig(coarse_dataset.directory, 2, tmp_path / "cv", FAST_CONFIG)
    loaded_subjects = set()
    load_shape = Dataset.load_shape

    def record_subject(dataset, entry):
        loaded_subjects.add(entry.subject)
        return load_shape(dataset, entry)

    interrupted = cross_validate(config)
    next(progress for progress in interrupted if progress.note == "Fold 2 of 2: training")
    monkeypatch.setattr(Dataset, "load_shape", record_subject)
    next(progress for progress in interrupted if "best" in progress.message)
    interrupted.close()
    splits = json.loads((tmp_path / "cv/cross-validation.json").read_text())["folds"]
    assert {splits[1][subject] for subject in loaded_subjects} == {"train", "validation"}
    assert read_run_log(tmp_path / "cv/fold-2/3dfacegan").state == "paused"

    notes = []
    _, resumed = finish(cross_validate(config), lambda progress: notes.append(progress.note))
    assert [note for note in notes if note.startswith("Fold")] == ["Fold 2 of 2: training"]
    _, straight = finish(cross_validate(replace(config, output_directory=tmp_path / "straight")))
    errors_mm = resumed.comparison.scores[0].errors["mm"].by_face
    assert np.array_equal(errors_mm, straight.comparison.scores[0].errors["mm"].by_face)
    keys = [target.key for _, target, _ in resumed.comparison.pairs]
    assert len(keys) == len(set(keys))
    assert set(resumed.comparison.subjects) == set(splits[0])
    case = resumed.predict_pair(len(keys) - 1, [0], False)
    assert case.errors_mm[0][case.scanned].mean() == pytest.approx(errors_mm[-1], rel=1e-4)

    with pytest.raises(StudioError, match="other values of: folds"):
        finish(cross_validate(replace(config, fold_count=3)))
    with pytest.raises(StudioError, match="whom the folds would test"):
        finish(cross_validate(replace(config, parent=tmp_path / "cv/fold-1/3dfacegan")))


def test_cross_validate_command_writes_figures_for_a_paper(coarse_dataset, tmp_path, capsys):
    argv = ["cross-validate", str(coarse_dataset.directory), "--folds", "2", "--method", "pca"]
    argv += ["--latent", "128", "--legend", "pca=Ours", "--figure-width", "single"]
    assert main([*argv, "--out", str(tmp_path)]) == 0
    assert "too few subjects" in capsys.readouterr().out
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    run_name, start_name, baseline_name, _ = metrics
    assert (run_name, start_name) == ("pca", "pca (start)")
    assert int(baseline_name.removeprefix("PCA ").split("-")[-1]) < metrics["pca"]["faces"]
    assert metrics[start_name]["paired_difference"]["verdict"] == "identical"
    assert metrics["Mean face"]["paired_difference"]["verdict"] == "too few subjects to tell"
    svg = (tmp_path / "ced.svg").read_text()
    assert "Ours (start)" in svg
    assert "test faces" not in svg
    assert "2-fold cross-validation" in (tmp_path / "ced.tex").read_text()
    with Image.open(tmp_path / "heatmaps.png") as image:
        assert 25.4 * image.width / image.info["dpi"][0] == pytest.approx(89, abs=0.2)


def test_starter_is_the_default_parent_only_where_it_suits(dataset, tmp_path):
    def get_parent(dataset, parent=None, **overrides):
        return select_parent(parent, None, overrides, [dataset])[0]

    assert get_parent(dataset) == PRETRAINED_MODEL_DIRECTORY / "represent"
    assert get_parent(dataset, task="expression") == PRETRAINED_MODEL_DIRECTORY / "expression"
    assert get_parent(dataset, "scratch") is None
    assert get_parent(dataset, method="pca") is None
    assert get_parent(dataset, width=2) is None
    entries = [replace(dataset.entries[0], subject=str(index)) for index in range(100)]
    split = {entry.subject: "train" for entry in entries}
    assert get_parent(replace(dataset, entries=entries, split=split)) is None
    # The default seed is that of the starter's training set.
    assert get_parent(finish(synthesize_dataset(tmp_path / "seen", 14, ["neutral"]))) is None


def test_smile_label_uses_the_starters_happiness(dataset, tmp_path):
    entries = [
        replace(entry, label=entry.label.replace("happiness", "smile")) for entry in dataset.entries
    ]
    shutil.copytree(dataset.directory, tmp_path / "data")
    renamed = update_manifest(tmp_path / "data", lambda stored: replace(stored, entries=entries))
    starter = load_for("expression")
    expected = starter.predict(starter.mean, "happiness")
    assert np.array_equal(starter.predict(starter.mean, "smile"), expected)
    network = build_network(starter.network.architecture, starter.template, ["neutral", "smile"])
    examples = build_examples(renamed, "expression")
    network.load_parent_weights(starter.network, examples.select_indices(np.arange(0)))
    tuned = replace(starter, network=network)
    assert np.allclose(tuned.predict(starter.mean, "smile"), expected, atol=1e-3)
