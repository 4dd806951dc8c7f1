import json
from dataclasses import replace

import numpy as np
import pytest

from app.cli.main import main
from core.datasets.examples import get_task_labels, get_task_pairs
from core.io.meshes import read_mesh, write_mesh
from core.mesh.align import fit_procrustes
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.mesh.spatial_query import MeshQuery
from core.models.bundle import load_for, read_model
from core.models.paths import PRETRAINED_MODEL_DIRECTORY
from core.models.ridge import fit_ridge
from core.progress import finish
from core.synthetic.scan_simulator import LOW_QUALITY
from core.tasks.train import train_model
from core.tasks.translate import Expressions
from core.training.run_log import read_run_log
from tests.support.scan_factories import simulate_scan
from tests.support.training_data import TINY_CONFIG, build_examples


def compute_aligned_distance_mm(actual, expected):
    return np.linalg.norm(fit_procrustes(actual, expected)(actual) - expected, axis=1).mean()


def test_ridge_recovers_linear_map_and_shrinks_noise_coefficients(rng):
    inputs = rng.normal(size=(200, 30))
    coefficients = rng.normal(size=30)
    solution = fit_ridge(
        inputs, np.column_stack([inputs @ coefficients + 2, rng.normal(size=200)]), np.arange(200)
    )
    assert np.allclose(solution[:, 0], [*coefficients, 2], atol=1e-3)
    assert np.abs(solution[:-1, 1]).max() < 0.03


def test_expression_pairs_cover_every_label_within_subject(dataset):
    labels = get_task_labels(dataset, "expression")
    pairs = get_task_pairs(dataset, "train", "expression", labels)
    assert len(pairs) == 3 * len(dataset.get_split_entries("train"))
    assert all(
        source.subject == target.subject and target.label == (label or source.label)
        for source, target, label in pairs
    )
    targets = build_examples(dataset, "expression").get_autoencoder_examples()
    target_labels = [targets.shapes.entries[index].label for index in targets.sources]
    assert target_labels == [labels[index] for index in targets.labels.argmax(axis=1)]


@pytest.fixture(scope="module")
def faces_by_label():
    return {
        label: simulate_scan(7, label).ground_truth
        for label in ("neutral", "happiness", "surprise")
    }


@pytest.mark.parametrize(
    ("source_label", "label"),
    [("neutral", "happiness"), ("happiness", "surprise"), ("surprise", "neutral")],
)
def test_pretrained_model_translates_between_expressions(faces_by_label, source_label, label):
    result = Expressions(load_for("expression"), faces_by_label[source_label]).mix({label: 1})
    assert compute_aligned_distance_mm(
        result, faces_by_label[label]
    ) < 0.45 * compute_aligned_distance_mm(faces_by_label[source_label], faces_by_label[label])


def test_mix_is_linear_in_strength_and_preserves_detail(faces_by_label, template):
    face = faces_by_label["happiness"].copy()
    cheek_index = template.landmarks[3]
    baseline = Expressions(load_for("expression"), face.copy())
    assert np.array_equal(baseline.mix({}), face)
    assert np.allclose(
        baseline.mix({"anger": 0.5}), (face + baseline.mix({"anger": 1})) / 2, atol=1e-4
    )
    neutral, sad, angry = (baseline.mix({label: 1}) for label in ("neutral", "sadness", "anger"))
    assert np.allclose(baseline.mix({"sadness": 1, "anger": 1}), sad + angry - neutral, atol=1e-3)
    face[cheek_index, 2] += 3
    with_bump = Expressions(load_for("expression"), face)
    assert (with_bump.mix({"anger": 1}) - angry)[cheek_index] == pytest.approx([0, 0, 3], abs=0.1)
    assert (
        np.abs(with_bump.mix({"anger": 1}, bare=True) - baseline.mix({"anger": 1}, bare=True)).max()
        < 0.3
    )
    nose_bridge_index = template.landmarks[28]
    assert np.linalg.norm((baseline.mix({"surprise": 1}) - face)[nose_bridge_index]) < 1


def interpolate_normals(normals, triangles, closest):
    corner_normals = normals[triangles[closest.triangle_indices]]
    return normalize_vectors(np.einsum("nc,ncd->nd", closest.barycentric_weights, corner_normals))


def test_enhance_command_denoises_and_translate_command_chains_enhancement(tmp_path, template):
    scan = simulate_scan(8, "neutral", LOW_QUALITY, mm_per_unit=1000, random_pose=True)
    colors = np.full((len(scan.mesh.vertices), 3), (200, 90, 40), np.uint8)
    write_mesh(tmp_path / "low_quality.ply", replace(scan.mesh, colors=colors))
    commands = {
        "register": [],
        "enhance": [],
        "translate": ["--enhance", "--label", "Surprise", "--strength", "0.8"],
    }
    for name, argv in commands.items():
        assert (
            main([name, str(tmp_path / "low_quality.ply"), "--out", str(tmp_path / name), *argv])
            == 0
        )
    registered, enhanced, surprised = (
        read_mesh(tmp_path / name / "low_quality.ply") for name in commands
    )
    ground_truth_query = MeshQuery(scan.ground_truth, template.triangles)
    scanned = registered.values["scanned"] > 0
    normals = compute_vertex_normals(scan.ground_truth, template.triangles)
    before, after = (
        ground_truth_query.find_closest_points(mesh.vertices[scanned])
        for mesh in (registered, enhanced)
    )
    assert np.median(after.distances) < np.median(before.distances)
    normal_errors = [
        1
        - np.vecdot(
            compute_vertex_normals(mesh.vertices, mesh.triangles)[scanned],
            interpolate_normals(normals, template.triangles, closest),
        )
        for mesh, closest in ((registered, before), (enhanced, after))
    ]
    assert np.median(normal_errors[1]) < 0.5 * np.median(normal_errors[0])
    landmarks = 1000 * np.array(
        json.loads((tmp_path / "translate/low_quality.json").read_text())["landmarks"]
    )
    assert np.linalg.norm(landmarks[62] - landmarks[66]) > 5
    assert np.allclose(landmarks, 1000 * surprised.vertices[template.landmarks], atol=0.01)
    assert surprised.values["generated"].all()
    assert (surprised.colors == (200, 90, 40)).all()


ENHANCEMENT_CONFIG = TINY_CONFIG | {"task": "enhance", "latent": 24, "pretrain_rate": 3e-3}


def test_enhancement_learns_with_linear_path(noisy_dataset, tmp_path):
    # Each bottleneck batch is the whole training set, so only the optimizer can change its error.
    overrides = ENHANCEMENT_CONFIG | {
        "displacement": False,
        "steps": 20,
        "bottleneck_steps": 200,
        "bottleneck_batch": 1000,
    }
    result = finish(train_model(noisy_dataset.directory, tmp_path, overrides))
    assert read_model(tmp_path).task == "enhance"
    run_log = read_run_log(tmp_path)
    assert [record["stage"] for record in run_log.validation_records].count("start") == 1
    assert result.validation_error_mm < 2
    errors_mm = [
        loss["training_mm"] for loss in run_log.loss_records if loss["stage"] == "bottleneck"
    ]
    assert errors_mm[-1] < 0.98 * errors_mm[0]


def test_enhancement_learns_without_linear_path(noisy_dataset, tmp_path):
    overrides = ENHANCEMENT_CONFIG | {"steps": 150, "linear_modes": 0}
    result = finish(train_model(noisy_dataset.directory, tmp_path, overrides))
    assert read_model(tmp_path).task == "enhance"
    records = read_run_log(tmp_path).validation_records
    # The first stage is an autoencoder, so the second measures its own initial error.
    assert [record["stage"] for record in records].count("start") == 2
    assert result.validation_error_mm < 9
    assert result.validation_error_mm < 0.9 * records[0]["validation_mm"]


@pytest.mark.parametrize(
    ("argv", "expected_message"),
    [
        (["translate", "a.ply", "--label", "joy"], "no label 'joy'; it has: neutral"),
        (["translate", "a.ply", "--label", "anger", "--strength", "nan"], "from 0 to 2"),
        (["enhance", "a.ply", "--model", "{pretrained}/represent"], "--task enhance"),
        (["reconstruct", "a.ply", "--model", "{pretrained}/enhance"], "--task represent"),
        (["train", "{data}", "--task", "enhance"], "low-quality scans"),
        (["generate", "--count", "1", "--unusual", "-1"], "from 0 to 3"),
    ],
)
def test_invalid_arguments_print_one_error_line_and_write_nothing(
    dataset, tmp_path, capsys, argv, expected_message
):
    argv = [
        argument.format(pretrained=PRETRAINED_MODEL_DIRECTORY, data=dataset.directory)
        for argument in argv
    ]
    assert main([*argv, "--out", str(tmp_path / "out")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line
    assert not list(tmp_path.iterdir())


def test_unusual_flag_scales_code_distance_from_mean(tmp_path):
    codes = []
    for std_scale in ("0", "1", "2"):
        assert (
            main(
                [
                    "generate",
                    "--count",
                    "1",
                    "--unusual",
                    std_scale,
                    "--out",
                    str(tmp_path / std_scale),
                ]
            )
            == 0
        )
        codes.append(
            np.array(json.loads((tmp_path / std_scale / "codes.json").read_text())["face_000.ply"])
        )
    assert np.allclose(codes[2] - codes[0], 2 * (codes[1] - codes[0]))
    assert np.linalg.norm(codes[1] - codes[0]) > 5
