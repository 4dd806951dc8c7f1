import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from safetensors.torch import load_file

from app.cli.main import main
from app.launch import wait_for_jobs
from core.errors import StudioError
from core.inference.expression_transfer import transfer_expression
from core.io.meshes import read_mesh, write_mesh
from core.mesh.align import fit_procrustes
from core.models.bundle import load_rawscan_model
from core.models.paths import (
    PRETRAINED_MODEL_DIRECTORY,
    PRETRAINED_RAWSCAN_DIRECTORY,
    get_scan_dataset_directory,
)
from core.models.pointnet import PointNet
from core.models.registry import build_network
from core.progress import finish
from core.registration.register import RegistrationOptions
from core.registration.template_masks import get_inner_face_mask
from core.tasks.train import resume_training, train_model
from core.training.chamfer import compute_cloud_distances, find_closest_indices, get_valid_pair_mask
from core.training.config import resolve_config
from core.training.rawscan_objective import compute_shape_losses
from core.training.run_log import read_run_log
from tests.support.gui_driver import click_button, drop_files, open_tab
from tests.support.scan_factories import create_sphere, simulate_scan

SMALL_CONFIG = {
    "method": "rawscan",
    "latent": 8,
    "expression_latent": 4,
    "width": 8,
    "features": 48,
    "points": 128,
    "hidden": 16,
    "linear_modes": 10,
    "pretrain_batch": 8,
}


def run_command(*argv):
    return main([str(argument) for argument in argv])


def compute_aligned_distance_mm(actual, expected):
    mask = get_inner_face_mask()
    aligned = fit_procrustes(actual, expected, mask)(actual)
    return np.linalg.norm(aligned - expected, axis=1)[mask].mean()


@pytest.fixture(scope="module")
def scans_by_name():
    """Two subjects, each with a neutral and an expressive scan."""
    labels = ((60, "neutral"), (60, "surprise"), (61, "neutral"), (61, "happiness"))
    return {f"p{seed}_{label}": simulate_scan(seed, label) for seed, label in labels}


@pytest.fixture(scope="module")
def scan_directory(scans_by_name, tmp_path_factory):
    directory = tmp_path_factory.mktemp("raw") / "scans"
    for name, scan in scans_by_name.items():
        write_mesh(directory / f"{name}.ply", scan.mesh)
    return directory


def test_paper_preset_matches_published_layer_sizes(template):
    with torch.device("meta"):
        architecture = resolve_config("paper", {"method": "rawscan"}).architecture
        network = build_network(architecture, template)
    widths = [
        layer.out_features
        for layer in (*network.encoder.point_layers[::2], network.encoder.feature_layer)
    ]
    assert (network.encoder.point_layers[0].in_features, widths) == (3, [64, 64, 64, 128, 1024])
    for decoder in (network.identity, network.expression):
        assert decoder.hidden.weight.shape == (1024, 512)
        assert decoder.output.weight.shape == (template.vertices.size, 1024)


@pytest.mark.parametrize("locality", [0.0, 2.0])
def test_encoder_is_max_pooling_invariant_to_point_order_and_normal_sign(locality, rng):
    encoder = PointNet(resolve_config(None, SMALL_CONFIG | {"locality": locality})).eval()
    encoder.anchors.normal_(0, 30)
    points = torch.tensor(rng.normal(0, [40] * 3 + [0.6] * 3, (2, 50, 6)), dtype=torch.float32)
    expected = encoder(points.reshape(100, 1, 6)).reshape(2, 50, -1).amax(dim=1)
    shuffled = points[:, rng.permutation(50)] * torch.tensor([1, 1, 1, -1, -1, -1])
    assert torch.allclose(encoder(shuffled), expected, atol=1e-4)


def test_chamfer_uses_point_to_plane_distance_and_rejects_distant_pairs_and_holes():
    x, y = np.mgrid[0:40:2, 0:40:2].reshape(2, -1)
    cloud = np.column_stack([x, y, *np.zeros((3, len(x))), np.ones(len(x))])
    vertices = np.array([[11, 11, 0.3], [11, 11, -9], [45, 11, 0.3], [900, 0, 0]])
    assert get_valid_pair_mask(
        vertices, cloud[find_closest_indices(vertices, cloud[:, :3])]
    ).tolist() == [1, 0, 0, 0]
    assert compute_cloud_distances(vertices, cloud)[0][0] == pytest.approx(0.3)


def test_normal_and_edge_losses_match_analytic_values():
    flat = torch.tensor([[0.0, 0, 0], [4, 0, 0], [0, 4, 0]])
    normal, edge = compute_shape_losses(1.25 * flat, flat, torch.tensor([0, 0.6, -0.8]))
    assert (normal.item(), edge.item()) == pytest.approx((0.2, 0.25))


def read_final_synthetic_error_mm(run_directory):
    records = read_run_log(run_directory).loss_records
    errors_mm = [
        record["training_mm"] for record in records if record["stage"] == "synthetic faces"
    ]
    return np.mean(errors_mm[-20:])


@pytest.mark.parametrize("mode_count", [10, 0])
def test_training_from_scratch_reduces_error_through_both_stages(dataset, tmp_path, mode_count):
    rates = {"pretrain_rate": 5e-3, "mixed_rate": 1e-3} if mode_count else {}
    overrides = (
        SMALL_CONFIG
        | rates
        | {"linear_modes": mode_count, "synthetic_epochs": 2, "mixed_epochs": 2}
    )
    result = finish(train_model(dataset.directory, tmp_path / "run", overrides))
    records = read_run_log(tmp_path / "run").validation_records
    assert {record["stage"] for record in records} == {"start", "synthetic faces", "with raw scans"}
    assert result.validation_error_mm < 0.8 * records[0]["validation_mm"]
    model = load_rawscan_model(tmp_path / "run")
    assert model.encode(model.mean).shape == (12,)
    # Batch normalization's running statistics lower the validation error without any optimizer
    # step, so compare with a run on the same batches at a negligible learning rate.
    control_overrides = overrides | {"pretrain_rate": 1e-12, "mixed_epochs": 0}
    finish(train_model(dataset.directory, tmp_path / "control", control_overrides))
    control_error_mm = read_final_synthetic_error_mm(tmp_path / "control")
    assert read_final_synthetic_error_mm(tmp_path / "run") < 0.97 * control_error_mm


def test_resumed_run_equals_uninterrupted_run(dataset, tmp_path):
    overrides = SMALL_CONFIG | {"synthetic_epochs": 1, "mixed_epochs": 14, "steps": 8}
    finish(train_model(dataset.directory, tmp_path / "straight", overrides))
    training = train_model(dataset.directory, tmp_path / "stopped", overrides)
    next(progress for progress in training if progress.message.startswith("With raw scans"))
    training.close()
    finish(resume_training(dataset.directory, tmp_path / "stopped"))
    expected_weights, actual_weights = (
        load_file(tmp_path / name / "model/weights.safetensors") for name in ("straight", "stopped")
    )
    assert all(
        torch.equal(expected_weights[name], actual_weights[name]) for name in expected_weights
    )


def test_registration_handles_any_pose_and_unit_and_marks_unrefined_output_generated(tmp_path):
    scan = simulate_scan(62, "happiness", mm_per_unit=1000, random_pose=True)
    write_mesh(tmp_path / "in/face.ply", scan.mesh)
    write_mesh(tmp_path / "in/sphere.ply", create_sphere())
    for output_name, argv, max_error_mm in (
        ("unrefined", [], 1.5),
        ("refined", ["--refine"], 0.15),
    ):
        argv += ["--method", "rawscan", "--out", tmp_path / output_name]
        assert run_command("register", tmp_path / "in", *argv) == 1
        report = json.loads((tmp_path / output_name / "face.json").read_text())
        assert (report["status"], report["mm_per_unit"]) == ("ok", 1000)
        assert report["surface_mm"] < max_error_mm
        assert scan.compute_landmark_error_mm(np.array(report["landmarks"])) < 2.2
        assert ("generated" in read_mesh(tmp_path / output_name / "face.ply").values) == (
            output_name == "unrefined"
        )


def test_incompatible_model_or_template_raises_error(template):
    with pytest.raises(StudioError, match="--method rawscan"):
        load_rawscan_model(PRETRAINED_MODEL_DIRECTORY / "represent")
    with pytest.raises(StudioError, match="Only rawscan"):
        RegistrationOptions(network=load_rawscan_model().network)
    with pytest.raises(StudioError, match="their template"):
        build_network(
            resolve_config(None, SMALL_CONFIG), replace(template, guide=template.vertices)
        )


def test_training_on_scan_directory_fine_tunes_pretrained_model_and_registers(
    scan_directory, tmp_path, capsys
):
    run_directory = tmp_path / "run"
    argv = ("train", scan_directory, "--method", "rawscan", "--out", run_directory)
    assert run_command(*argv, "--steps", 3) == 0
    assert run_command(*argv, "--resume") == 0
    assert len(list(get_scan_dataset_directory(run_directory).glob("faces/*.points.npy"))) == 4
    assert (
        load_rawscan_model(run_directory).sources[:-1]
        == load_rawscan_model(PRETRAINED_RAWSCAN_DIRECTORY).sources
    )
    assert read_run_log(run_directory).validation_records[0]["validation_mm"] < 1.5
    scan = scan_directory / "p60_neutral.ply"
    assert (
        run_command(
            "register",
            scan,
            "--method",
            "rawscan",
            "--model",
            run_directory,
            "--out",
            tmp_path / "r",
        )
        == 0
    )


def test_transfer_expression_neutralizes_and_transfers_between_subjects(scans_by_name):
    model = load_rawscan_model()
    faces = {name: scan.ground_truth for name, scan in scans_by_name.items()}
    for name in ("p60_surprise", "p61_happiness"):
        neutral = faces[f"{name[:3]}_neutral"]
        neutralized = transfer_expression(model, faces[name], None)
        assert compute_aligned_distance_mm(
            neutralized, neutral
        ) < 0.5 * compute_aligned_distance_mm(faces[name], neutral)
    expected = simulate_scan(61, "surprise").ground_truth
    target_face = faces["p61_neutral"]
    transferred = transfer_expression(model, target_face, faces["p60_surprise"])
    assert compute_aligned_distance_mm(transferred, expected) < 0.6 * compute_aligned_distance_mm(
        target_face, expected
    )


def compute_lip_gap_mm(vertices, template):
    return np.linalg.norm(np.subtract(*vertices[template.landmarks[[62, 66]]]))


def test_commands_transfer_expression_and_interpolate_it_separately(
    scan_directory, tmp_path, template
):
    surprised = scan_directory / "p60_surprise.ply"
    neutral = scan_directory / "p61_neutral.ply"

    def run_and_read_vertices(*argv):
        output_directory = tmp_path / str(len(list(tmp_path.iterdir())))
        assert run_command(*argv, "--out", output_directory) == 0
        return read_mesh(sorted(output_directory.glob("*.ply"))[-1]).vertices

    assert (
        compute_lip_gap_mm(run_and_read_vertices("translate", surprised, "--take-off"), template)
        < 3
    )
    assert (
        compute_lip_gap_mm(
            run_and_read_vertices("translate", neutral, "--expression-of", surprised), template
        )
        > 7
    )
    interpolate_argv = ("interpolate", neutral, surprised, "--steps", 2, "--only")
    assert compute_lip_gap_mm(run_and_read_vertices(*interpolate_argv, "expression"), template) > 7
    assert compute_lip_gap_mm(run_and_read_vertices(*interpolate_argv, "identity"), template) < 3
    assert run_command("translate", neutral, "--out", tmp_path / "none") == 1


def test_compare_scores_each_method_against_reference_landmarks(
    scans_by_name, scan_directory, tmp_path, template
):
    landmarks = scans_by_name["p60_surprise"].ground_truth[template.landmarks]
    landmarks[27:36, 2] += 20
    np.savetxt(tmp_path / "p60_surprise.csv", landmarks, delimiter=",")
    assert (
        run_command("compare", scan_directory, "--landmarks", tmp_path, "--out", tmp_path / "out")
        == 0
    )
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert list(metrics) == ["basis (default)", "nicp", "rawscan", "rawscan, refined"]
    for method_metrics in metrics.values():
        assert method_metrics["landmarks_mm"]["nose"] == pytest.approx(20, abs=2)
        assert method_metrics["landmarks_mm"]["left eye"] < 3


def test_window_transfers_expression_and_blends_it_separately(window, scan_directory, template):
    drop_files(window, scan_directory / "p60_surprise.ply")
    translate = open_tab(window, "Translate")
    wait_for_jobs(window)
    assert compute_lip_gap_mm(translate.face.vertices, template) > 7
    QTest.keyClick(translate.expression_source_box, Qt.Key.Key_Down)
    wait_for_jobs(window)
    assert compute_lip_gap_mm(translate.face.vertices, template) < 3
    window.session.scan_store.select_scan(window.session.scan_store.items[0])
    QTest.keyClick(translate.expression_source_box, Qt.Key.Key_End)
    wait_for_jobs(window)
    assert compute_lip_gap_mm(translate.face.vertices, template) > 7

    morph = open_tab(window, "Morph")
    QTest.keyClick(morph.slider, Qt.Key.Key_Home)
    initial_vertices = morph.blend.vertices
    click_button(morph, "Blend the expression apart")
    wait_for_jobs(window)
    QTest.keyClick(morph.expression_slider, Qt.Key.Key_End)
    assert compute_lip_gap_mm(morph.blend.vertices, template) > 7
    QTest.keyClick(morph.expression_slider, Qt.Key.Key_Home)
    assert np.allclose(morph.blend.vertices, initial_vertices)


def test_window_trains_on_dropped_directory_and_compares_methods(
    window, scans_by_name, scan_directory, tmp_path, template
):
    workspace = open_tab(window, "Train")
    drop_files(window, scan_directory)
    workspace.panel.minutes_box.setValue(0.02)
    workspace.panel.directory_field.setText(str(tmp_path / "mine"))
    click_button(workspace, "Start training")
    wait_for_jobs(window)
    assert read_run_log(tmp_path / "mine").state == "finished"

    np.savetxt(
        tmp_path / "p60_neutral.csv",
        scans_by_name["p60_neutral"].ground_truth[template.landmarks],
        delimiter=",",
    )
    window.session.dataset_store.open_dataset(get_scan_dataset_directory(tmp_path / "mine"))
    evaluate = open_tab(window, "Evaluate")
    state = evaluate.state
    state.task.set_value("register")
    state.registration_state.set_directories(scan_directory, tmp_path)
    click_button(evaluate, "Evaluate")
    wait_for_jobs(window)
    assert state.registration_state.result.method_names[-1] == "mine (trained on 1 of these scans)"
    assert evaluate.table.model().rowCount() == 13
    assert evaluate.command_field.text().startswith("facestudio compare")
