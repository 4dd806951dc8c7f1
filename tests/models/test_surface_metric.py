import numpy as np
import pytest
import torch

from core.evaluation.reference_baselines import ReferenceBaselines
from core.mesh.normals import compute_vertex_normals
from core.models.architecture import Architecture
from core.models.bundle import load_model, read_model
from core.models.registry import build_network
from core.progress import finish
from core.tasks.train import train_model
from core.training.batch_loader import Batch
from core.training.config import resolve_config
from core.training.objective import Objective
from tests.support.paths import STORED_DIRECTORY
from tests.support.training_data import TINY_CONFIG, build_examples


@pytest.fixture(scope="module")
def examples(dataset):
    return build_examples(dataset)


def fit_pca(examples, **settings):
    architecture = Architecture(latent=12, linear_modes=12, width=0, hidden=0, **settings)
    network = build_network(architecture, examples.shapes.dataset.template)
    network.initialize_from_data(examples)
    return network


def compute_residuals(network, examples):
    """Return (N, V, 3) reconstruction residuals in mm, and their (N, V) normal components."""
    shapes = examples.shapes
    vertices = torch.from_numpy(shapes.load_batch(examples.sources)[0])
    output = network(network.normalize_vertices(vertices), torch.zeros(len(vertices), 0))
    residuals = (network.denormalize_vertices(output) - vertices).numpy()
    normals = compute_vertex_normals(shapes.mean, network.template.triangles)
    return residuals, np.einsum("nvd,vd->nv", residuals, normals)


def test_metric_trades_tangential_error_for_surface_error(examples):
    plain, plain_heights = compute_residuals(fit_pca(examples), examples)
    weighted, heights = compute_residuals(fit_pca(examples, tangential_weight=0.25), examples)
    assert (heights**2).mean() < 0.9 * (plain_heights**2).mean()
    assert (weighted**2).mean() > (plain**2).mean()


@pytest.mark.parametrize("small_file", [False, True])
def test_encoder_inverts_decoder_after_loading(examples, small_file):
    fitted = fit_pca(examples, tangential_weight=0.25, small_file=small_file)
    network = build_network(fitted.architecture, fitted.template)
    network.load_state_dict(fitted.state_dict())
    codes = torch.eye(12)
    torch.testing.assert_close(
        network.encode(network.decode(codes), torch.zeros(12, 0)), codes, rtol=0, atol=2e-3
    )


def test_loss_and_error_discount_sliding(examples):
    network = fit_pca(examples, tangential_weight=0.25)
    objective = Objective(network, resolve_config(None, {}))
    normals = network.metric.normals[None]
    tangents = torch.nn.functional.normalize(normals.cross(torch.ones(1, 1, 3), dim=2), dim=2)
    zeros = torch.zeros_like(normals)
    weights = torch.full(normals.shape[:2], 1 / normals.shape[1])
    batch = Batch(zeros, zeros, None, None, weights, None, None)
    assert objective.compute_error(normals, batch) == pytest.approx(1, rel=1e-3)
    assert objective.compute_error(tangents, batch) == pytest.approx(0.25, rel=1e-3)
    expected_loss = 0.25 * tangents.abs().mean().item()
    loss = objective.compute_reconstruction_loss(tangents, batch)
    assert loss == pytest.approx(expected_loss, rel=1e-3)


def test_compact_pca_and_the_baseline_share_the_metric(dataset, tmp_path):
    assert resolve_config(None, {}).tangential_weight == 0.25
    assert resolve_config("paper", {}).tangential_weight == 1
    sizes = {"latent": TINY_CONFIG["latent"], "linear_modes": TINY_CONFIG["latent"]}
    finish(train_model(dataset.directory, tmp_path, {"method": "pca"} | sizes))
    model = load_model(tmp_path)
    architecture = model.network.architecture
    assert architecture.tangential_weight == 0.25
    baselines = ReferenceBaselines(dataset, "represent", [])
    baseline = baselines.list_factories([architecture])[0]().latent_model
    face = dataset.load_shape(dataset.get_split_entries("test")[0])[0]
    assert np.allclose(
        baseline.encode_face(face).residual, model.encode_face(face).residual, atol=0.01
    )
    factories = baselines.list_factories([architecture, Architecture(latent=4)])
    assert [factory().name for factory in factories[:2]] == [
        "PCA 4, tangential weight 0.25",
        "PCA 4, tangential weight 1",
    ]


def test_stored_model_keeps_its_network_and_the_euclidean_metric():
    architecture = read_model(
        STORED_DIRECTORY / "1/study/models/3dfacegan-enhance"
    ).network.architecture
    assert architecture.tangential_weight == 1
    assert not architecture.displacement
