import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from core.errors import BadFileError
from core.inference.heads.skin import generate_face_image
from core.inference.morph import FaceBlender
from core.models import pca
from core.models.architecture import Architecture
from core.models.bundle import load_model, save_model
from core.models.encoded_face import EncodedFace
from core.models.model import Gaussian
from core.models.paths import PRETRAINED_MODEL_DIRECTORY
from core.models.registry import build_network
from core.models.uv_sampling import UvSampler
from core.training.config import resolve_config
from tests.support.scan_factories import simulate_scan
from tests.support.training_data import build_examples


def test_paper_preset_matches_table_1(template):
    with torch.device("meta"):
        network = build_network(resolve_config("paper", {}).architecture, template)
        image = torch.empty(1, 3, 256, 256)
        shapes = []
    assert sum(weight.numel() for weight in network.parameters()) == 43_342_851
    for layer in network.modules():
        if isinstance(layer, torch.nn.AvgPool2d | torch.nn.Upsample):
            layer.register_forward_hook(
                lambda _, __, output: shapes.append(tuple(output.shape[1:3]))
            )
    code = network.encoder(image)
    assert code.shape == (1, 128)
    assert network.expansion(code).shape == (1, 128, 8, 8)
    assert network.decoder(network.expansion(code)).shape == (1, 3, 256, 256)
    assert shapes[:5] == [(256, 128), (384, 64), (512, 32), (640, 16), (768, 8)]
    assert shapes[5:] == [(128, 16), (128, 32), (128, 64), (128, 128), (128, 256)]


@pytest.fixture(scope="module")
def examples(dataset):
    return build_examples(dataset)


def test_absolute_position_maps_lie_in_unit_cube_and_round_trip(examples, template):
    architecture = Architecture(width=2, map_size=256, levels=5, linear_modes=0, offsets=False)
    network = build_network(architecture, template)
    network.initialize_from_data(examples)
    vertices = torch.from_numpy(examples.shapes.load_batch(examples.sources)[0])
    maps = network.uv_sampler.render_image(network.normalize_vertices(vertices))
    assert 0.8 < maps.abs().max() < 1
    assert (
        network.denormalize_vertices(network.uv_sampler.sample_vertices(maps)) - vertices
    ).abs().max() < 0.001


def test_uv_sampler_renders_constant_label_channels_and_passes_gradients(template):
    sampler = UvSampler(template, 32)
    vertex_values = torch.randn(2, len(template.vertices), 3)
    image = sampler.render_image(vertex_values, torch.tensor([[0.0, 1], [1, 0]]))
    assert torch.equal(image[:, 3:].mean(dim=(2, 3)), torch.tensor([[0.0, 1], [1, 0]]))
    image = torch.randn(2, 3, 32, 32, requires_grad=True)
    product = (sampler.sample_vertices(image) * vertex_values).sum()
    product.backward()
    assert (image.grad * image).sum().item() == pytest.approx(product.item(), abs=0.01)
    assert torch.allclose(sampler.sample_vertices(torch.ones(1, 3, 32, 32)), torch.ones(1))


def project_on_coarse_mesh(field, template):
    subdivision = template.subdivision[:, np.unique(template.subdivision.indices)].astype(float)
    gram = (subdivision.T @ subdivision).toarray()
    coarse = np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), subdivision.T @ field.reshape(-1, 3))
    return (subdivision @ coarse).ravel()


@pytest.mark.parametrize("small_file", [False, True])
def test_untrained_compact_network_equals_pca(examples, template, small_file):
    network = build_network(
        Architecture(latent=6, linear_modes=12, small_file=small_file), template
    )
    network.initialize_from_data(examples)
    shapes = examples.shapes
    vertices = shapes.load_batch(range(len(shapes)))[0]
    offsets = (vertices - shapes.mean).reshape(len(shapes), -1)
    axes = np.linalg.svd(offsets, full_matrices=False)[2][:6]
    if small_file:
        # The coarse mesh cannot hold the faces' fine relief, so the modes lose it.
        axes = np.stack([project_on_coarse_mesh(axis, template) for axis in axes])
    expected = offsets @ axes.T @ axes
    with torch.no_grad():
        result = network.denormalize_vertices(
            network(
                network.normalize_vertices(torch.from_numpy(vertices)),
                torch.zeros(len(vertices), 0),
            )
        )
    assert np.abs((result.numpy() - shapes.mean).reshape(offsets.shape) - expected).max() < 0.05


def test_gaussian_matches_code_covariance_with_sorted_axes(rng):
    codes = rng.normal(size=(500, 4)) @ rng.normal(size=(4, 4)) + 3
    gaussian = Gaussian.from_codes(codes)
    assert np.allclose(gaussian.axes.T @ gaussian.axes, np.cov(codes.T))
    assert (np.diff(np.linalg.norm(gaussian.axes, axis=1)) <= 0).all()


def encode_simulated_face(model, seed):
    face = simulate_scan(seed).ground_truth
    face = model.compute_alignment(face)(face)
    code = model.encode(face)
    return face, EncodedFace(code, face - model.decode(code), None)


def test_pretrained_model_reconstructs_unseen_subject():
    _, face = encode_simulated_face(load_model(), 11)
    assert np.linalg.norm(face.residual, axis=1).mean() < 0.4


def test_blend_reproduces_endpoints_and_interpolates_midpoint():
    model = load_model()
    (first_face, first_encoded) = encode_simulated_face(model, 11)
    (second_face, second_encoded) = encode_simulated_face(model, 12)
    blender = FaceBlender(model, [first_encoded, second_encoded])
    assert np.allclose(blender.blend_faces([1, 0]).vertices, first_face, atol=1e-3)
    assert np.allclose(blender.blend_faces([0, 1]).vertices, second_face, atol=1e-3)
    assert (
        np.abs(blender.blend_faces([0.5, 0.5]).vertices - (first_face + second_face) / 2).mean()
        < 0.1 * np.abs(first_face - second_face).mean()
    )
    assert np.allclose(
        blender.blend_faces([1, 0], raw_output=True).vertices, model.decode(first_encoded.code)
    )


def test_save_and_load_preserve_model(tmp_path, rng):
    model = load_model()
    save_model(model, tmp_path)
    reloaded = load_model(tmp_path)
    code = model.sample_code(rng)
    assert np.array_equal(reloaded.decode(code), model.decode(code))
    assert list(reloaded.code_distributions_by_label) == list(model.code_distributions_by_label)


def test_damaged_or_newer_bundle_raises_bad_file_error(tmp_path):
    directory = shutil.copytree(PRETRAINED_MODEL_DIRECTORY / "represent", tmp_path / "model")
    (directory / "weights.safetensors").write_bytes(b"truncated")
    with pytest.raises(BadFileError, match="damaged"):
        load_model(directory)
    (directory / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(BadFileError, match="newer Face Studio"):
        load_model(directory)


def test_blended_image_mixes_face_images_and_procedural_skin():
    model = load_model()
    face = model.encode_face(model.mean)
    images = [np.full((1024, 1024, 3), level, np.uint8) for level in (40, 200)]
    blender = FaceBlender(model, [*(replace(face, face_image=image) for image in images), face])
    assert np.all(blender.blend_images([0.75, 0.25, 0]) == 80)
    assert np.array_equal(blender.blend_images([0, 0, 1]), generate_face_image(model.template, 0))


def test_subspace_iteration_matches_the_dense_solver(rng, monkeypatch):
    offsets = (rng.normal(size=(200, 90)) / np.arange(1, 91)).astype(np.float32)
    expected = pca.compute_modes(offsets, 8).reshape(8, -1)
    monkeypatch.setattr(pca, "MAX_DENSE_SIZE", 0)
    actual = pca.compute_modes(offsets, 8).reshape(8, -1)
    assert np.allclose(actual.T @ actual, expected.T @ expected, atol=1e-3)
