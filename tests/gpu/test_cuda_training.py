"""Training on CUDA. `python -m benchmarks.gpu` runs this file on a node without Qt or VTK.

It must not use tests/conftest.py's fixtures. FACESTUDIO_TEST_DEVICE=cpu runs it without a GPU.
"""

import os
import shutil

import pytest
import torch

from core.datasets.dataset import open_dataset
from core.models.bundle import read_model
from core.progress import finish
from core.tasks.synth import synthesize_dataset
from core.tasks.train import resume_training, train_model
from core.training import devices
from core.training.methods import get_methods
from core.training.run_log import read_run_log
from tests.support.paths import STORED_DIRECTORY
from tests.support.step_gradients import assert_gradients_close, compute_step_gradients
from tests.support.training_data import TINY_CONFIG, add_noisy_copies

DEVICE = os.getenv("FACESTUDIO_TEST_DEVICE", "cuda")
pytestmark = pytest.mark.skipif(
    DEVICE != "cpu" and not torch.cuda.is_available(), reason="CUDA is not available"
)

BASE_CONFIG = TINY_CONFIG | {
    "width": 8,
    "pretrain_epochs": 2,
    "adversarial_epochs": 2,
    "pretrain_rate": 1e-3,
    "adversarial_rate": 1e-3,
    "protect_subjects": False,
    "compile": "off",
}
RAWSCAN_CONFIG = {"features": 48, "points": 128, "synthetic_epochs": 1, "mixed_epochs": 30}
CASES = {
    **{name: {"method": name, "task": method.tasks[-1]} for name, method in get_methods().items()},
    "3dfacegan": {"task": "represent"},
    "paper": {"task": "represent", "linear_modes": 0},
    "displacement": {"task": "enhance"},
    "rawscan": {"method": "rawscan", "task": "represent", **RAWSCAN_CONFIG},
}
CLOSED_FORM_CASES = {"pca", "ridge"}
ITERATIVE_CASES = [name for name in CASES if name not in CLOSED_FORM_CASES]


@pytest.fixture(scope="module")
def synthetic_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data") / "set"
    labels = ["neutral", "happiness"]
    return add_noisy_copies(
        finish(synthesize_dataset(directory, 12, labels, include_hierarchy=False))
    )


@pytest.fixture
def case(request, tmp_path):
    """The `(dataset, overrides)` of a name in CASES."""
    if request.param.startswith("coma"):
        # A new mesh hierarchy would need VTK, and the stored dataset has one.
        directory = shutil.copytree(STORED_DIRECTORY / "1/study/prepared", tmp_path / "dataset")
        dataset = open_dataset(directory)
    else:
        dataset = request.getfixturevalue("synthetic_dataset")
    if request.param in CLOSED_FORM_CASES:
        return dataset, CASES[request.param] | {"latent": 4, "protect_subjects": False}
    return dataset, BASE_CONFIG | CASES[request.param]


def read_validation_errors_mm(run_directory):
    return [record["validation_mm"] for record in read_run_log(run_directory).validation_records]


# These are the slowest, so they are first in the workers' queue.
@pytest.mark.parametrize(
    ("case", "precision", "max_relative_error"),
    [("paper", "fp32", 0.03), ("paper", "bf16", 0.1), ("3dfacegan", "bf16", 0.1)],
    indirect=["case"],
)
def test_compiled_gradients_match_eager_fp32(case, precision, max_relative_error):
    dataset, overrides = case
    torch.compiler.reset()
    expected = compute_step_gradients(dataset, overrides | {"precision": "fp32"}, DEVICE)
    compiled_overrides = overrides | {"precision": precision, "compile": "on"}
    actual = compute_step_gradients(dataset, compiled_overrides, DEVICE)
    assert_gradients_close(actual, expected, max_relative_error)


@pytest.mark.parametrize("case", sorted(CLOSED_FORM_CASES), indirect=True)
def test_closed_form_method_matches_cpu(case, tmp_path):
    dataset, overrides = case
    actual = finish(train_model(dataset.directory, tmp_path / "gpu", overrides, device=DEVICE))
    expected = finish(train_model(dataset.directory, tmp_path / "cpu", overrides, device="cpu"))
    assert actual.validation_error_mm == pytest.approx(expected.validation_error_mm, rel=1e-3)


@pytest.mark.parametrize("case", ITERATIVE_CASES, indirect=True)
def test_resumed_run_matches_uninterrupted_run(case, tmp_path, monkeypatch):
    monkeypatch.setattr("core.models.baselines.pgan.INVERSION_STEPS", 2)
    dataset, overrides = case
    finish(train_model(dataset.directory, tmp_path / "straight", overrides, device=DEVICE))
    expected_errors_mm = read_validation_errors_mm(tmp_path / "straight")
    assert len(set(expected_errors_mm)) > 2

    run_directory = tmp_path / "resumed"
    training = train_model(dataset.directory, run_directory, overrides, device=DEVICE)
    step_progress = (progress for progress in training if "best" in progress.message)
    next(progress for progress in step_progress if progress.fraction > 0.6)
    training.close()
    assert read_run_log(run_directory).state == "paused"
    finish(resume_training(dataset.directory, run_directory, DEVICE))

    run_log = read_run_log(run_directory)
    assert run_log.state == "finished"
    assert run_log.device == devices.get_device_name(torch.device(DEVICE))
    # CUDA's atomic additions are not deterministic, so the runs are not bit-identical.
    assert read_validation_errors_mm(run_directory) == pytest.approx(expected_errors_mm, rel=5e-3)
    assert all(weight.is_cpu for weight in read_model(run_directory).network.parameters())


@pytest.mark.parametrize("case", ITERATIVE_CASES, indirect=True)
def test_fp32_and_bf16_gradients_match_cpu(case):
    dataset, overrides = case
    expected = compute_step_gradients(dataset, overrides | {"precision": "fp32"}, "cpu")
    # cuDNN runs fp32 convolutions in TF32, which has a 10-bit mantissa. bf16 has 7 bits.
    for precision, max_relative_error in (("fp32", 0.03), ("bf16", 0.1)):
        actual = compute_step_gradients(dataset, overrides | {"precision": precision}, DEVICE)
        assert_gradients_close(actual, expected, max_relative_error)
