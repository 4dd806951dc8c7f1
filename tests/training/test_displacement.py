import shutil
from itertools import islice

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.spatial.transform import Rotation

from core.datasets.dataset import open_dataset, store_shape
from core.errors import StudioError
from core.mesh.normals import compute_vertex_normals
from core.mesh.spatial_query import MeshQuery
from core.models.bundle import read_model
from core.models.mesh_operators import MeshOperators
from core.models.registry import build_network
from core.models.unet import UNet
from core.progress import finish
from core.tasks.train import resume_training, train_model
from core.training.config import resolve_config
from core.training.data_module import BatchSpec
from core.training.displacement_augmentation import AugmentedPairs
from core.training.displacement_objective import AdversarialDisplacementObjective
from core.training.run_log import read_run_log
from core.training.surface_matching import SurfaceMatcher
from core.training.surface_pairs import SurfacePairs
from tests.support.training_data import build_examples

CONFIG = {
    "task": "enhance",
    "latent": 4,
    "linear_modes": 8,
    "width": 4,
    "map_size": 32,
    "levels": 2,
    "hidden": 8,
    "pretrain_batch": 2,
    "pretrain_rate": 1e-2,
    "adversarial_batch": 2,
}


def to_tensor(*faces):
    return torch.tensor(np.stack(faces, axis=1), dtype=torch.float32)


def test_mesh_operators_match_numpy_normals_and_preserve_constants(template):
    operators = MeshOperators(template)
    normals = operators.compute_normals(to_tensor(template.vertices))[:, 0]
    expected = compute_vertex_normals(template.vertices, template.triangles)
    assert np.abs(normals.numpy() - expected).max() < 1e-3
    assert torch.allclose(operators.smooth_values(torch.ones(len(normals), 2), 3), torch.ones(1))


def test_matcher_recovers_heights_despite_pose_and_sliding(template, rng):
    target = template.vertices
    normals = compute_vertex_normals(target, template.triangles)
    is_bump = np.linalg.norm(target - target[template.landmarks[30]] - [40, 0, -25], axis=1) < 10
    heights = 1.0 * is_bump + rng.normal(0, 0.2, len(target))
    shifted = target + np.array([1.5, 1, 0])
    closest = MeshQuery(target, template.triangles).find_closest_points(shifted)
    source = closest.points - heights[:, None] * normals
    rotation = Rotation.from_rotvec([0.01, -0.015, 0.01]).as_matrix()
    is_scanned = torch.tensor(target[:, 1] < 50)[:, None]
    actual, is_valid = SurfaceMatcher(template)(
        to_tensor(source),
        to_tensor(normals),
        to_tensor(target @ rotation + [0.5, 0, 1]),
        to_tensor(normals @ rotation),
        is_scanned,
        torch.ones(len(target), 1),
    )
    is_valid = is_valid[:, 0].numpy()
    errors_mm = np.abs(actual[:, 0].numpy() - heights)
    assert np.median(errors_mm[is_valid]) < 0.04
    assert errors_mm[is_bump].mean() < 0.1
    assert is_valid[target[:, 1] < 40].mean() > 0.9
    assert not is_valid[target[:, 1] > 55].any()


@pytest.fixture(scope="module")
def pairs(noisy_dataset):
    examples = build_examples(noisy_dataset, "enhance")
    network = build_network(resolve_config(None, CONFIG).architecture, noisy_dataset.template)
    network.initialize_from_data(examples)
    return SurfacePairs(network, examples)


def create_batch_spec(indices, noise):
    return BatchSpec(indices, np.ones(len(indices), np.float32), noise, 0, 0.0)


def test_batch_equals_its_items_and_includes_clean_examples(pairs, rng):
    indices = np.arange(32)
    noise = rng.standard_normal((32, 5), np.float32)
    batch = AugmentedPairs(pairs).load_batch(create_batch_spec(indices, noise))
    part = AugmentedPairs(pairs).load_batch(create_batch_spec(indices[5:9], noise[5:9]))
    torch.testing.assert_close(part.sources, batch.sources[5:9])
    torch.testing.assert_close(part.heights, batch.heights[:, 5:9])
    noise_mm = (batch.heights.abs() * batch.vertex_weights).sum(dim=0)
    assert 0 < (noise_mm == 0).sum() < 10
    assert not torch.equal(batch.sources[noise_mm == 0], batch.clean_faces[noise_mm == 0])
    # Mixing keeps the noise level: 0.4 mm is the mean magnitude of the fixture's noise.
    assert noise_mm[noise_mm > 0].numpy() == pytest.approx(0.4, abs=0.05)


def test_discriminator_is_an_autoencoder_without_skip_connections(pairs, rng):
    objective = AdversarialDisplacementObjective(pairs.network, resolve_config(None, CONFIG))
    batch = AugmentedPairs(pairs).load_batch(
        create_batch_spec(np.arange(2), np.ones((2, 5), np.float32))
    )
    discriminator = objective.discriminator
    assert not any(isinstance(module, UNet) for module in discriminator.modules())
    codes = discriminator.encode(batch.clean_faces, batch.labels)
    reconstruction = discriminator(batch.clean_faces, batch.labels)
    assert codes.shape == (2, 4)
    assert torch.equal(reconstruction, discriminator.decode(codes))
    basis_codes = pairs.network.basis.compute_coefficients(batch.clean_faces)[:, :4]
    torch.testing.assert_close(codes, basis_codes)
    objective(batch)[0].backward()
    assert discriminator.decoder.output.weight.grad.any()
    assert pairs.network.gates.weight.grad.any()


@pytest.fixture(scope="module")
def biased_dataset(noisy_dataset, template, tmp_path_factory):
    """`noisy_dataset`, with ripples in the low-quality shapes that constant gates cannot remove."""
    directory = shutil.copytree(noisy_dataset.directory, tmp_path_factory.mktemp("data") / "biased")
    normals = compute_vertex_normals(template.vertices, template.triangles)
    ripples = np.sin(template.vertices[:, 1:2] / 4) * normals
    for entry, _ in noisy_dataset.get_quality_pairs():
        vertices, is_scanned = noisy_dataset.load_shape(entry)
        store_shape(directory, entry.key, vertices + ripples, is_scanned)
    return open_dataset(directory)


@pytest.fixture(scope="module")
def trained_run(biased_dataset, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("displacement")
    overrides = CONFIG | {"steps": 200, "small_file": True}
    finish(train_model(biased_dataset.directory, run_directory, overrides))
    return run_directory


def test_training_removes_errors_along_normals_only(trained_run, biased_dataset, template):
    records = read_run_log(trained_run).validation_records
    assert {record["stage"] for record in records} == {"start", "pre-training"}
    assert records[-1]["validation_mm"] < 0.7 * records[0]["validation_mm"]
    model = read_model(trained_run)
    low, high = next(
        pair
        for pair in biased_dataset.get_quality_pairs()
        if biased_dataset.split[pair[0].subject] == "test"
    )
    noisy, clean = (biased_dataset.load_shape(entry)[0] for entry in (low, high))
    alignment = model.compute_alignment(noisy)
    enhanced = alignment.invert()(model.predict(alignment(noisy)))
    surface = MeshQuery(clean, template.triangles)
    before_mm, after_mm = (
        surface.find_closest_points(vertices).distances.mean() for vertices in (noisy, enhanced)
    )
    assert after_mm < 0.5 * before_mm
    steps = enhanced - noisy
    heights = np.sum(steps * compute_vertex_normals(clean, template.triangles), axis=1)
    assert np.abs(heights).sum() > 0.95 * np.linalg.norm(steps, axis=1).sum()
    aligned = alignment(clean)
    assert np.linalg.norm(model.predict(aligned) - aligned, axis=1).mean() < 0.1


def test_fine_tuning_starts_from_the_parents_weights(trained_run, biased_dataset, tmp_path):
    overrides = {"steps": 1}
    finish(train_model(biased_dataset.directory, tmp_path, overrides, parent_directory=trained_run))
    parent_log = read_run_log(trained_run)
    initial_error_mm = read_run_log(tmp_path).validation_records[0]["validation_mm"]
    assert initial_error_mm == pytest.approx(parent_log.best_error_mm, rel=0.1)
    assert initial_error_mm < 0.7 * parent_log.validation_records[0]["validation_mm"]


def test_resumed_run_with_adversarial_stage_equals_uninterrupted_run(noisy_dataset, tmp_path):
    overrides = CONFIG | {"steps": 4, "pretrain_epochs": 1, "adversarial_epochs": 1}
    overrides["precision"] = "bf16"
    finish(train_model(noisy_dataset.directory, tmp_path / "straight", overrides))
    training = train_model(noisy_dataset.directory, tmp_path / "stopped", overrides)
    assert any(progress.message.startswith("Adversarial") for progress in islice(training, 9))
    training.close()
    finish(resume_training(noisy_dataset.directory, tmp_path / "stopped"))
    expected, actual = (read_run_log(tmp_path / name) for name in ("straight", "stopped"))
    assert actual.validation_records == expected.validation_records
    torch.testing.assert_close(
        *(load_file(tmp_path / name / "resume.safetensors") for name in ("straight", "stopped")),
        rtol=0,
        atol=0,
    )


def test_labels_reach_the_generator(dataset, tmp_path):
    overrides = CONFIG | {"task": "expression", "displacement": True, "steps": 2}
    finish(train_model(dataset.directory, tmp_path, overrides))
    model = read_model(tmp_path)
    difference = model.predict(model.mean, "happiness") - model.predict(model.mean, "neutral")
    assert np.linalg.norm(difference, axis=1).max() > 1


def test_only_compact_enhancement_displaces_by_default():
    enhancer = resolve_config(None, {"task": "enhance"})
    assert enhancer.displacement
    assert enhancer.supports_protection
    assert not resolve_config("paper", {"task": "enhance"}).displacement
    for overrides in ({"method": "ridge"}, {"method": "pix2pix"}, {"linear_modes": 0}):
        assert not resolve_config(None, {"task": "enhance"} | overrides).displacement
    autoencoder = resolve_config(None, {})
    assert resolve_config(None, {"task": "enhance"}, autoencoder.architecture) == enhancer
    assert resolve_config(None, {"task": "represent"}, enhancer.architecture) == autoencoder


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"displacement": True}, "requires the task"),
        ({"task": "enhance", "pretrain_on_pairs": False}, "pretrain_on_pairs = true"),
        ({"method": "v2", "adversarial_epochs": 0}, "above 0"),
    ],
)
def test_conflicting_settings_are_rejected(overrides, expected_message):
    with pytest.raises(StudioError, match=expected_message):
        resolve_config(None, overrides)
