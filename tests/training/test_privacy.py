"""A model that is trained with default settings reveals no scanned person."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.linalg import orth

from app.cli.main import main
from app.launch import wait_for_jobs
from benchmarks import attacks
from core.datasets.dataset import Dataset, Entry, PreprocessingConfig, store_shape
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.models.bundle import load_model, read_model
from core.models.paths import PRETRAINED_MODEL_DIRECTORY
from core.models.personal_data import PrivacyStatus
from core.models.protection.gaussians import fit_protected_gaussians
from core.models.protection.groups import group_by_label
from core.progress import finish
from core.synthetic.population import get_built_in_population
from core.tasks.train import resume_training, train_model
from core.template.template import get_built_in_template
from core.training.config import resolve_config
from core.training.protection import choose_privacy
from core.training.run_log import read_run_log
from tests.support.gui_driver import drop_files, open_tab
from tests.support.paths import STORED_DIRECTORY
from tests.support.training_data import TINY_CONFIG

TRAINING_COUNT = 12
MOLE_VERTEX = 5000
MOLE_HEIGHT_MM = 6.0
VERSION_1_DIRECTORY = STORED_DIRECTORY / "1"


def create_face(subject_index, label="neutral"):
    """Return a face with relief outside the built-in basis. Subject 0 also has a mole."""
    template = get_built_in_template()
    population = get_built_in_population()
    rng = np.random.default_rng([7, subject_index])
    person = population.sample_person(rng)
    face = attacks.make_relief(template, rng)
    face += template.subdivision @ population.create_head(
        person, population.sample_expression(person, label, rng)
    )
    if subject_index == 0:
        face[MOLE_VERTEX] += (
            MOLE_HEIGHT_MM * compute_vertex_normals(face, template.triangles)[MOLE_VERTEX]
        )
    return face


def write_scanned_dataset(directory, scans, training_count):
    """`scans` are (subject index, label, quality). Subjects from `training_count` on validate."""
    template = get_built_in_template()
    rng = np.random.default_rng(0)
    entries = []
    for index, (subject_index, label, quality) in enumerate(scans):
        entries.append(Entry(str(subject_index), label, quality, key=str(index), status="ok"))
        face = create_face(subject_index, label)
        face += rng.normal(0, 0.5, face.shape) if quality == "lo" else 0
        store_shape(directory, str(index), face, np.ones(len(face), bool))
    split = {
        entry.subject: "train" if int(entry.subject) < training_count else "validation"
        for entry in entries
    }
    template.save(directory / "template.npz")
    dataset = Dataset(directory, "scanned", entries, split, PreprocessingConfig("scans"))
    dataset.save_manifest()
    return dataset


@pytest.fixture(scope="module")
def scanned_dataset(tmp_path_factory):
    kinds = [("neutral", "hi"), ("happiness", "hi"), ("neutral", "lo")]
    scans = [(index, *kind) for index in range(TRAINING_COUNT + 3) for kind in kinds]
    return write_scanned_dataset(tmp_path_factory.mktemp("scanned"), scans, TRAINING_COUNT)


@pytest.fixture(scope="module")
def default_run(scanned_dataset, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("default")
    finish(train_model(scanned_dataset.directory, run_directory))
    return run_directory


@pytest.fixture(scope="module")
def pca_run(scanned_dataset, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("pca")
    finish(train_model(scanned_dataset.directory, run_directory, {"method": "pca", "latent": 128}))
    return run_directory


def get_offsets(model, subject_indices):
    faces = map(create_face, subject_indices)
    return np.stack(
        [model.compute_alignment(face)(face) - model.mean for face in faces], dtype="f4"
    )


def measure_errors(model, subject_indices):
    faces = model.mean + get_offsets(model, subject_indices)
    return attacks.measure_reconstruction_errors(model, faces, np.ones(faces.shape[:2], bool))


def compute_rank(matrix):
    return np.linalg.matrix_rank(matrix, rtol=1e-4)


def test_unmixing_recovers_face_from_pca_but_not_from_default_model(tmp_path):
    # Each group trains once and is unseen once, so that it does not matter whose faces are typical.
    groups = [range(TRAINING_COUNT), range(100, 100 + TRAINING_COUNT)]
    datasets = [
        write_scanned_dataset(
            tmp_path / f"dataset-{group.start}",
            [(index, "neutral", "hi") for index in group],
            group.stop,
        )
        for group in groups
    ]
    ratios = {}
    for name, overrides in {"default": {}, "pca": {"method": "pca", "latent": 128}}.items():
        errors_mm = np.zeros((2, 2))
        for index, dataset in enumerate(datasets):
            finish(train_model(dataset.directory, tmp_path / f"{name}-{index}", overrides))
            model = read_model(tmp_path / f"{name}-{index}")
            candidates = attacks.unmix_modes(
                model.network.basis.get_full_resolution_modes(), model.template.triangles
            )
            errors_mm[index] = [
                attacks.measure_recovery_errors(get_offsets(model, group), candidates).min()
                for group in groups
            ]
        ratios[name] = np.trace(errors_mm) / np.trace(errors_mm[::-1])
    assert ratios["pca"] < 0.6
    assert ratios["default"] > 0.8


def test_default_model_has_similar_training_and_unseen_error(default_run, pca_run):
    model = read_model(default_run)
    unseen_mm = measure_errors(model, range(100, 112)).mean()
    assert measure_errors(model, range(TRAINING_COUNT)).mean() > 0.6 * unseen_mm
    assert unseen_mm < 0.5 * measure_errors(read_model(pca_run), range(100, 112)).mean()


def test_fine_tuning_does_not_add_training_faces_to_basis(scanned_dataset, tmp_path):
    finish(
        train_model(
            scanned_dataset.directory,
            tmp_path,
            parent_directory=PRETRAINED_MODEL_DIRECTORY / "represent",
        )
    )
    model = read_model(tmp_path)
    unseen_mm = measure_errors(model, range(100, 112)).mean()
    assert measure_errors(model, range(TRAINING_COUNT)).mean() > 0.6 * unseen_mm
    assert not model.is_personal_data


def test_unique_mole_is_absent_from_mean_and_modes(default_run, pca_run, template):
    is_neighbor = np.zeros(len(template.vertices), bool)
    is_neighbor[template.triangles[(template.triangles == MOLE_VERTEX).any(axis=1)]] = True
    is_neighbor[MOLE_VERTEX] = False

    def measure_spikes(run_directory):
        weights = load_file(run_directory / "model/weights.safetensors")
        fields = np.concatenate([[weights["mean"] - template.vertices], weights["basis.modes"]])
        heights = np.linalg.norm(fields[:, MOLE_VERTEX] - fields[:, is_neighbor].mean(1), axis=1)
        return np.array([heights[0], np.linalg.norm(heights[1:])])

    assert (measure_spikes(default_run) < 0.25 * measure_spikes(pca_run)).all()


def test_code_gaussians_have_full_rank(default_run):
    model = load_model(default_run)
    assert list(model.code_distributions_by_label) == ["neutral", "happiness"]
    for gaussian in (model.code_distribution, *model.code_distributions_by_label.values()):
        assert compute_rank(gaussian.axes) == len(gaussian.mean)


def test_outlier_does_not_dominate_gaussian_component(rng):
    codes = rng.normal(size=(16, 64))
    codes[0] *= 10
    entries = [Entry(str(index), key=str(index)) for index in range(len(codes))]
    gaussian, _ = fit_protected_gaussians(codes, entries, np.ones(64))
    assert np.linalg.norm(gaussian.axes[0]) < 0.5 * np.linalg.norm(codes[0]) / len(codes) ** 0.5


def test_overall_mean_is_combination_of_subject_weighted_label_means():
    scans = [(index, "neutral") for index in range(9)] + [(0, "neutral")] * 20
    scans += [(index, "happiness") for index in range(8)] + [(3, "anger")]
    entries = [Entry(str(subject), label, key="") for subject, label in scans]
    groups = group_by_label(entries)
    assert compute_rank(np.stack([groups.overall_weights, *groups.weights.values()])) == 2
    is_first_subject = np.array([entry.subject == "0" for entry in entries])
    assert groups.weights["neutral"][is_first_subject].sum() == pytest.approx(1 / 9)


def test_weights_are_independent_of_data_below_min_subjects(tmp_path):
    weights = []
    for name, subject_indices in {"first": [0, 1], "second": [2, 3, 4]}.items():
        scans = [(index, "neutral", "hi") for index in subject_indices] * 5
        dataset = write_scanned_dataset(tmp_path / name, scans, TRAINING_COUNT)
        result = finish(train_model(dataset.directory, tmp_path / f"{name}-run"))
        assert "fewer than 8 training subjects" in result.privacy.get_notice()
        weights.append((tmp_path / f"{name}-run/model/weights.safetensors").read_bytes())
    assert weights[0] == weights[1]


def test_expression_regression_has_low_rank_and_translates(scanned_dataset, tmp_path):
    finish(train_model(scanned_dataset.directory, tmp_path, {"task": "expression"}))
    model = read_model(tmp_path)
    assert (
        max(
            compute_rank(coefficients[:-1].numpy()) for coefficients in model.network.regression[1:]
        )
        <= 3
    )
    neutral, happy = (create_face(100, label) for label in ("neutral", "happiness"))
    neutral, happy = (model.compute_alignment(face)(face) for face in (neutral, happy))
    error_mm, unchanged_mm = (
        np.linalg.norm(model.predict(neutral, label) - happy, axis=1).mean()
        for label in ("happiness", None)
    )
    assert error_mm < 0.7 * unchanged_mm


def test_enhancement_filter_does_not_span_training_noise(scanned_dataset, tmp_path):
    result = finish(train_model(scanned_dataset.directory, tmp_path, {"task": "enhance"}))
    model = read_model(tmp_path)
    stored = np.concatenate(
        [
            model.network.noisy_basis.get_projection_matrix(),
            model.network.basis.get_projection_matrix(),
        ]
    )
    span = orth(normalize_vectors(stored).T)
    for low, high in scanned_dataset.get_quality_pairs()[:3]:
        source, target = (scanned_dataset.load_shape(entry)[0] for entry in (low, high))
        noise = (source - target) @ model.compute_alignment(source).rotation.T
        # White noise has sqrt(320 / 35,796) = 0.09 of its norm in any unrelated span of this size.
        assert np.linalg.norm(normalize_vectors(noise.ravel()) @ span) < 0.13
    assert result.validation_error_mm < np.linalg.norm(noise, axis=1).mean()


def test_gradient_stages_require_min_subjects_and_validation_subject(scanned_dataset, default_run):
    assert not read_run_log(default_run).loss_records
    entries = [Entry(str(index), key="") for index in range(100)]
    config = resolve_config(None, {})
    assert choose_privacy(config, scanned_dataset, entries, None, True) == PrivacyStatus(
        is_protected=True
    )
    assert choose_privacy(config, scanned_dataset, entries, None, False).is_linear_only
    assert choose_privacy(config, scanned_dataset, entries[1:] * 2, None, True).is_linear_only


def test_protected_run_with_gradient_stages_resumes_exactly(scanned_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("core.training.protection.MIN_GRADIENT_SUBJECTS", TRAINING_COUNT)
    finish(train_model(scanned_dataset.directory, tmp_path / "straight", TINY_CONFIG))
    training = train_model(scanned_dataset.directory, tmp_path / "stopped", TINY_CONFIG)
    next(progress for progress in training if progress.message.startswith("Pre-training"))
    training.close()
    result = finish(resume_training(scanned_dataset.directory, tmp_path / "stopped"))
    assert result.privacy == PrivacyStatus(is_protected=True)
    straight, stopped = (
        (tmp_path / name / "model/weights.safetensors").read_bytes()
        for name in ("straight", "stopped")
    )
    assert straight == stopped


@pytest.mark.parametrize("task", ["represent", "enhance"])
def test_large_dataset_keeps_full_resolution_and_limited_rank(
    scanned_dataset, tmp_path, monkeypatch, task
):
    for module in ("compact", "protection.statistics"):
        monkeypatch.setattr(f"core.models.{module}.LARGE_SUBJECT_COUNT", TRAINING_COUNT)
    finish(train_model(scanned_dataset.directory, tmp_path, {"task": task}))
    model = read_model(tmp_path)
    unseen_mm = measure_errors(model, range(100, 112)).mean()
    assert 0.6 * unseen_mm < measure_errors(model, range(TRAINING_COUNT)).mean() < unseen_mm < 0.6


@pytest.mark.parametrize(
    ("preset", "overrides"),
    [
        ("paper", {}),
        (None, {"protect_subjects": False}),
        (None, {"linear_modes": 0}),
        (None, {"hidden": 4096}),
        (None, {"method": "ridge", "task": "enhance"}),
        (None, {"method": "coma"}),
        (None, {"method": "rawscan"}),
    ],
)
def test_unprotected_config_marks_personal_data_unless_synthetic(
    scanned_dataset, preset, overrides
):
    config = resolve_config(preset, overrides)
    synthetic = replace(scanned_dataset, preprocessing=None)
    assert choose_privacy(config, scanned_dataset, [], None, True).is_personal_data
    assert not choose_privacy(config, synthetic, [], None, True).is_personal_data


def test_personal_data_flag_is_stored_and_inherited(
    dataset, default_run, pca_run, tmp_path, capsys
):
    command = ["train", str(dataset.directory), "--out", str(tmp_path), "--from", str(pca_run)]
    assert main(command) == 0
    assert "This model is personal data" in capsys.readouterr().out
    for run_directory, expected in {default_run: False, pca_run: True, tmp_path: True}.items():
        assert (
            json.loads((run_directory / "model/model.json").read_text())["personal_data"]
            is expected
        )


def test_version_1_model_of_scanned_faces_is_personal_data(tmp_path):
    directory = shutil.copytree(VERSION_1_DIRECTORY / "model", tmp_path / "model")
    assert not read_model(directory).is_personal_data
    document = json.loads((directory / "model.json").read_text())
    document["sources"][0]["synthetic"] = False
    (directory / "model.json").write_text(json.dumps(document))
    assert read_model(directory).is_personal_data


def test_resuming_version_1_run_of_scanned_faces_marks_personal_data(tmp_path):
    stored = shutil.copytree(VERSION_1_DIRECTORY, tmp_path / "stored")
    replacements = {
        "dataset/dataset.json": ('"preparation": null', '"preparation": {"source": "scans"}'),
        "run/run.json": ('"synthetic": true', '"synthetic": false'),
    }
    for name, (old, new) in replacements.items():
        (stored / name).write_text((stored / name).read_text().replace(old, new))
    result = finish(resume_training(stored / "dataset", stored / "run"))
    assert result.privacy == PrivacyStatus(is_personal_data=True)
    assert json.loads((stored / "run/model/model.json").read_text())["personal_data"] is True


def test_train_workspace_shows_personal_data_notice(window, default_run, pca_run):
    workspace = open_tab(window, "Train")
    for run_directory, expected in {pca_run: True, default_run: False}.items():
        drop_files(window, run_directory)
        wait_for_jobs(window)
        assert workspace.privacy_notice.isVisible()
        assert ("is personal data" in workspace.privacy_notice.text()) is expected
