import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from app.cli.main import main
from core.errors import StudioError
from core.models.bundle import load_model, save_model
from core.progress import finish
from core.tasks.train import train_model
from core.training import methods
from core.training.config import resolve_config
from core.training.run_log import read_run_log
from core.training.schedule import TRAINING
from tests.support.paths import PROJECT_DIRECTORY
from tests.support.training_data import TINY_CONFIG

EXTRA_METHOD_DIRECTORY = Path(__file__).with_name("extra_methods")


@pytest.fixture
def _toy_method(monkeypatch):
    """Make the methods package discover `toy.py`, as if that file had been added to it."""
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(EXTRA_METHOD_DIRECTORY)])
    methods.get_methods.cache_clear()
    yield
    methods.get_methods.cache_clear()


def list_imported_modules(program):
    program += "; import sys; print(*sys.modules)"
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=PROJECT_DIRECTORY, text=True
    )
    return set(output.split())


@pytest.mark.usefixtures("_toy_method")
def test_method_in_one_new_file_trains_evaluates_and_saves(dataset, tmp_path, rng, capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    assert "toy" in capsys.readouterr().out

    run_directory = tmp_path / "toy-run"
    flags = ["--method", "toy", "--latent", "8", "--steps", "150", "--out", str(run_directory)]
    assert main(["train", str(dataset.directory), *flags]) == 0
    errors_mm = [
        record["validation_mm"] for record in read_run_log(run_directory).validation_records
    ]
    assert min(errors_mm) < 0.8 * errors_mm[0]

    flags = ["--model", str(run_directory), "--samples", "4", "--out", str(tmp_path / "report")]
    assert main(["evaluate", str(dataset.directory), *flags]) == 0
    metrics = json.loads((tmp_path / "report/metrics.json").read_text())
    assert metrics["toy-run"]["mean_mm"] < metrics["Mean face"]["mean_mm"]

    model = load_model(run_directory)
    save_model(model, tmp_path / "copy")
    code = model.sample_code(rng)
    assert np.array_equal(load_model(tmp_path / "copy").decode(code), model.decode(code))


def test_listing_methods_imports_neither_torch_nor_numpy():
    modules = list_imported_modules("from core.training.methods import get_methods; get_methods()")
    assert not modules & {"torch", "numpy"}


def test_loading_a_model_imports_no_objective_and_no_other_network():
    modules = list_imported_modules("from core.models.bundle import load_model; load_model()")
    assert not modules & {"core.training.objective", "core.models.baselines", "core.models.rawscan"}


@pytest.mark.parametrize("name", ["coma", "coma-vae", "pgan", "pix2pix", "pix2pixhd"])
def test_baseline_without_linear_path_has_no_bottleneck_stage(name):
    method = methods.get_method(name)
    config = resolve_config(None, TINY_CONFIG | {"method": name, "task": method.tasks[0]})
    assert min(config.linear_modes, config.bottleneck_steps) > 0
    assert [stage.kind for stage in method.plan_stages(config, 40, 40)] == [TRAINING]


def test_baseline_ignores_linear_path_settings(dataset, tmp_path):
    overrides = TINY_CONFIG | {"method": "pix2pix", "task": "expression"}
    actual = finish(train_model(dataset.directory, tmp_path / "with", overrides))
    expected = finish(
        train_model(dataset.directory, tmp_path / "without", overrides | {"linear_modes": 0})
    )
    assert actual.validation_error_mm == expected.validation_error_mm


@pytest.mark.parametrize(
    ("preset", "name", "expected_message"),
    [
        (None, "comma", "no method 'comma'; use one of 3dfacegan, ae"),
        ("paper", "coma", "no preset 'paper' for coma; use compact"),
    ],
)
def test_unknown_method_or_preset_lists_the_choices(preset, name, expected_message):
    with pytest.raises(StudioError, match=expected_message):
        resolve_config(preset, {"method": name})
