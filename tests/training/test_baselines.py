import numpy as np
import pytest
import torch

from core.datasets.examples import Examples, get_evaluation_pairs
from core.models.baselines.coma import (
    CHEBYSHEV_ORDER,
    ChebyshevConvolution,
    compute_scaled_laplacian,
)
from core.models.baselines.pgan import Pgan
from core.models.bundle import load_model, read_model
from core.models.sparse_product import SparseProduct
from core.progress import finish
from core.tasks.train import train_model
from core.training.config import resolve_config
from core.training.initialization import create_initial_network
from core.training.run_log import read_run_log
from core.training.validation import compute_mean_error_mm
from tests.support.training_data import build_examples

SMALL_CONFIG = {"width": 2, "latent": 8, "map_size": 16, "levels": 2, "pretrain_rate": 3e-3}


@pytest.mark.parametrize(("input_channels", "output_channels"), [(2, 3), (3, 2)])
def test_chebyshev_convolution_equals_laplacian_polynomial(
    dataset, input_channels, output_channels
):
    level = dataset.template.levels[-1]
    laplacian = compute_scaled_laplacian(level.triangles, len(level.source_indices))
    eigenvalues, eigenvectors = np.linalg.eigh(laplacian.toarray())
    assert eigenvalues[0] == pytest.approx(-1)
    layer = ChebyshevConvolution(SparseProduct(laplacian), input_channels, output_channels)
    values = torch.randn(len(level.source_indices), 1, input_channels)
    terms = [
        (eigenvectors * np.cos(k * np.arccos(eigenvalues.clip(-1, 1)))) @ eigenvectors.T
        for k in range(CHEBYSHEV_ORDER)
    ]
    expected = sum(
        term @ values[:, 0].numpy() @ weight
        for term, weight in zip(terms, layer.weight.detach().numpy(), strict=True)
    )
    assert np.allclose(layer(values)[:, 0].detach(), expected, atol=1e-4)


def test_mesh_level_keeps_quarter_of_vertices_and_upsamples_accurately(dataset):
    vertices = dataset.template.vertices
    level = dataset.template.levels[0]
    assert len(level.source_indices) == pytest.approx(len(vertices) / 4, rel=0.05)
    upsampled = np.einsum(
        "nc,ncd->nd",
        level.barycentric_weights,
        vertices[level.source_indices][level.corner_indices],
    )
    assert np.linalg.norm(upsampled - vertices, axis=1).mean() < 0.7


def test_pca_retains_98_percent_of_variance(dataset, tmp_path):
    finish(train_model(dataset.directory, tmp_path, {"method": "pca"}))
    examples = build_examples(dataset)
    offsets = (examples.shapes.load_batch(examples.sources)[0] - examples.shapes.mean).reshape(
        len(examples), -1
    )
    cumulative_variances = np.cumsum(np.linalg.eigvalsh(offsets @ offsets.T)[::-1])
    component_count = len(load_model(tmp_path).code_distribution.mean)
    assert (
        cumulative_variances[component_count - 2]
        < 0.98 * cumulative_variances[-1]
        <= cumulative_variances[component_count - 1]
    )


@pytest.mark.parametrize(
    ("method", "task"),
    [
        ("coma", "represent"),
        ("coma-vae", "represent"),
        ("pix2pix", "expression"),
        ("pix2pixhd", "enhance"),
    ],
)
def test_baseline_learns_and_saved_bundle_reproduces_validation_error(
    noisy_dataset, tmp_path, method, task
):
    steps = {"pix2pix": 40, "coma": 300, "coma-vae": 500}.get(method, 100)
    overrides = SMALL_CONFIG | {"method": method, "task": task, "steps": steps, "width": 4}
    result = finish(train_model(noisy_dataset.directory, tmp_path, overrides))
    assert (
        result.validation_error_mm
        < 0.95 * read_run_log(tmp_path).validation_records[0]["validation_mm"]
    )
    model = read_model(tmp_path)
    training_examples = build_examples(noisy_dataset, task)
    config = resolve_config(None, overrides)
    initial_network = create_initial_network(
        config, model.labels, training_examples, training_examples, None
    )
    assert compute_mean_error_mm(model.network, training_examples) < 0.95 * compute_mean_error_mm(
        initial_network, training_examples
    )
    pairs = get_evaluation_pairs(noisy_dataset, "validation", task, model.labels)
    examples = Examples.from_pairs(noisy_dataset, pairs, model.labels, model.network.mean.numpy())
    assert compute_mean_error_mm(model.network, examples) == pytest.approx(
        result.validation_error_mm, rel=1e-4
    )


def test_pgan_reaches_full_resolution_and_uses_unit_normal_prior(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("core.models.baselines.pgan.INVERSION_STEPS", 2)
    finish(train_model(dataset.directory, tmp_path, SMALL_CONFIG | {"method": "pgan", "steps": 10}))
    model = load_model(tmp_path)
    assert model.network.generate_image(torch.zeros(1, 8)).shape == (1, 3, 16, 16)
    assert np.array_equal(model.code_distribution.axes, np.eye(8))
    torch.manual_seed(0)
    untrained = Pgan(model.network.architecture, dataset.template, [])
    assert not torch.equal(model.network.outputs[-1].weight, untrained.outputs[-1].weight)


def test_pgan_inversion_recovers_generated_face(template):
    torch.manual_seed(0)
    network = Pgan(
        resolve_config(None, SMALL_CONFIG | {"method": "pgan"}).architecture, template, []
    ).requires_grad_(False)
    face = network.decode(torch.randn(1, 8))
    assert (network(face, face[:, :0, 0]) - face).abs().mean() < 0.1 * face.abs().mean()
