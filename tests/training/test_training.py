import errno
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from core.datasets.dataset import update_manifest
from core.datasets.split import extend_split
from core.errors import StudioError
from core.models.bundle import load_model, read_model
from core.models.paths import PRETRAINED_MODEL_DIRECTORY
from core.progress import finish
from core.tasks.synth import synthesize_dataset
from core.tasks.train import resume_training, train_model
from core.training import devices
from core.training.config import TrainingConfig, resolve_config
from core.training.objective import Objective
from core.training.run_log import read_run_log
from core.training.sampling import get_batch_indices
from core.training.schedule import compute_learning_rate
from tests.support.paths import PROJECT_DIRECTORY
from tests.support.training_data import TINY_CONFIG


def test_paper_preset_schedule_matches_publication():
    config = resolve_config("paper", {})
    pretraining, adversarial = config.method_spec.plan_stages(config, 2560, 2560)
    assert pretraining.batch_size == 32
    assert pretraining.step_count == 300 * 80
    assert adversarial.batch_size == 16
    assert adversarial.step_count == 300 * 160
    assert [
        compute_learning_rate(1, epoch / 300, 0.05) for epoch in (29, 30, 299)
    ] == pytest.approx([1, 0.95, 0.55])
    indices = np.concatenate(
        [get_batch_indices(replace(pretraining, example_count=80), step, 0) for step in range(5)]
    )
    assert sorted(indices[:80]) == sorted(indices[80:]) == list(range(80))


@pytest.mark.parametrize(
    ("method", "expected_names"),
    [
        ("3dfacegan", ["bottleneck", "pre-training", "adversarial"]),
        ("ae", ["bottleneck", "pre-training"]),
        ("v2", ["adversarial"]),
    ],
)
def test_ablation_omits_stage_and_durations_sum_to_time_budget(method, expected_names):
    config = TrainingConfig(method=method, minutes=2)
    plan = config.method_spec.plan_stages(config, 90, 90)
    assert [stage.name for stage in plan] == expected_names
    assert sum(stage.duration_seconds for stage in plan) == pytest.approx(120)


def read_validation_errors_mm(run_directory):
    return [record["validation_mm"] for record in read_run_log(run_directory).validation_records]


def test_compact_training_reduces_error_and_keeps_best_checkpoint(dataset, tmp_path):
    # From 4 components on, PCA leaves nothing that 18 subjects could teach the nonlinear layers.
    overrides = {"latent": 2, "bottleneck_steps": 100, "steps": 12, "pretrain_rate": 2e-3}
    result = finish(train_model(dataset.directory, tmp_path, TINY_CONFIG | overrides))
    assert (
        result.validation_error_mm
        == min(read_validation_errors_mm(tmp_path))
        < read_validation_errors_mm(tmp_path)[0]
    )
    assert read_run_log(tmp_path).state == "finished"
    bundle = b"".join(path.read_bytes() for path in (tmp_path / "model").iterdir())
    assert dataset.entries[0].subject.encode() not in bundle
    assert str(dataset.directory).encode() not in bundle


# With offsets the untrained network outputs the mean face, which is already within 5 mm.
@pytest.mark.parametrize(("offsets", "max_error_ratio"), [(False, 0.3), (True, 0.7)])
def test_paper_network_reduces_validation_error(dataset, tmp_path, offsets, max_error_ratio):
    architecture = {"width": 6, "map_size": 16, "levels": 2, "latent": 16, "offsets": offsets}
    schedule = {"method": "ae", "steps": 150, "pretrain_rate": 1e-3, "pretrain_batch": 4}
    result = finish(train_model(dataset.directory, tmp_path, architecture | schedule, "paper"))
    assert result.validation_error_mm < max_error_ratio * read_validation_errors_mm(tmp_path)[0]
    assert load_model(tmp_path).decode(np.zeros(16)).shape == dataset.template.vertices.shape


def read_checkpoint_tensors(run_directory):
    return load_file(run_directory / "model/weights.safetensors") | load_file(
        run_directory / "resume.safetensors"
    )


@pytest.mark.parametrize(
    "overrides", [TINY_CONFIG, TINY_CONFIG | {"linear_modes": 0, "task": "expression"}]
)
def test_resuming_after_every_step_equals_uninterrupted_run(dataset, tmp_path, overrides):
    overrides = overrides | {
        "steps": 4,
        "bottleneck_steps": 2,
        "adversarial_epochs": 6,
        "pretrain_epochs": 12,
    }
    finish(train_model(dataset.directory, tmp_path / "straight", overrides))
    run_directory = tmp_path / "stopped"
    stop_count = 0
    training = train_model(dataset.directory, run_directory, overrides)
    while any("best" in progress.message for progress in islice(training, 9)):
        training.close()
        assert read_run_log(run_directory).state == "paused"
        training = resume_training(dataset.directory, run_directory)
        stop_count = stop_count + 1
    assert stop_count >= 4
    expected = read_checkpoint_tensors(tmp_path / "straight")
    actual = read_checkpoint_tensors(run_directory)
    assert expected.keys() == actual.keys()
    assert all(torch.equal(expected[key], actual[key]) for key in expected)
    assert read_validation_errors_mm(run_directory) == read_validation_errors_mm(
        tmp_path / "straight"
    )


def test_two_processes_match_one_with_same_global_batch(dataset, tmp_path):
    overrides = TINY_CONFIG | {
        "pretrain_batch": 7,
        "pretrain_rate": 1e-3,
        "adversarial_rate": 1e-3,
        "steps": 8,
    }
    (tmp_path / "tiny.toml").write_text(
        "".join(f"{key} = {value}\n" for key, value in overrides.items())
    )
    launcher_argv = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    argv = [
        "train",
        dataset.directory,
        "--out",
        tmp_path / "two",
        "--config",
        tmp_path / "tiny.toml",
    ]
    main_path = PROJECT_DIRECTORY / "main.py"
    completed_process = subprocess.run(
        [sys.executable, *launcher_argv, main_path, *argv, "--device", "cpu"],
        capture_output=True,
        text=True,
    )
    assert completed_process.returncode == 0, completed_process.stderr
    assert completed_process.stdout.count("Trained on") == 1
    finish(train_model(dataset.directory, tmp_path / "one", overrides, device="cpu"))
    assert np.ptp(read_validation_errors_mm(tmp_path / "one")) > 0.003
    assert read_validation_errors_mm(tmp_path / "two") == pytest.approx(
        read_validation_errors_mm(tmp_path / "one"), abs=1e-4
    )
    assert read_run_log(tmp_path / "two").device == "the CPU x 2"


def test_out_of_memory_splits_batch_without_changing_result(dataset, tmp_path, monkeypatch):
    overrides = TINY_CONFIG | {"method": "ae", "bottleneck_steps": 0, "pretrain_rate": 1e-3}
    finish(train_model(dataset.directory, tmp_path / "unlimited", overrides))
    original_forward = Objective.forward
    max_batch_size = 3

    def forward_with_memory_limit(self, batch):
        if len(batch.sources) > max_batch_size:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return original_forward(self, batch)

    monkeypatch.setattr(Objective, "forward", forward_with_memory_limit)
    # A zero budget also disables the in-memory cache of shapes.
    monkeypatch.setattr("core.training.batch_loader.get_memory_budget_bytes", lambda _: 0)
    finish(train_model(dataset.directory, tmp_path / "memory_limited", overrides))
    assert read_validation_errors_mm(tmp_path / "memory_limited") == pytest.approx(
        read_validation_errors_mm(tmp_path / "unlimited"), abs=1e-4
    )
    max_batch_size = 0
    with pytest.raises(StudioError, match=r"out of memory.*resume"):
        finish(train_model(dataset.directory, tmp_path / "out_of_memory", overrides))
    max_batch_size = 8
    finish(resume_training(dataset.directory, tmp_path / "out_of_memory"))
    assert read_validation_errors_mm(tmp_path / "out_of_memory") == pytest.approx(
        read_validation_errors_mm(tmp_path / "unlimited"), abs=1e-4
    )


def test_disk_full_reports_error_and_resume_succeeds(dataset, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    training = train_model(dataset.directory, tmp_path, TINY_CONFIG)
    list(islice(training, 12))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        with pytest.raises(StudioError, match=r"No space left.*resume"):
            finish(training)
    assert not list(tmp_path.rglob(".partial*"))
    assert finish(resume_training(dataset.directory, tmp_path)).validation_error_mm == min(
        read_validation_errors_mm(tmp_path)
    )


def test_divergence_reports_error_and_leaves_finite_weights(dataset, tmp_path):
    with pytest.raises(StudioError, match="diverged"):
        finish(train_model(dataset.directory, tmp_path, TINY_CONFIG | {"pretrain_rate": 1e20}))
    assert np.isfinite(load_model(tmp_path).decode(np.zeros(4))).all()
    assert all(tensor.isfinite().all() for tensor in read_checkpoint_tensors(tmp_path).values())
    assert "diverged" in read_run_log(tmp_path).message


def test_duration_estimate_precedes_first_step(dataset, tmp_path):
    overrides = {"width": 16, "map_size": 128, "pretrain_epochs": 10**6}
    training = train_model(dataset.directory, tmp_path, overrides, "paper", device="cpu")
    assert next(progress.note for progress in training if progress.note).endswith(" days.")
    training.close()
    assert not read_run_log(tmp_path).loss_records


def test_resume_rejects_changed_dataset(tmp_path):
    dataset = finish(synthesize_dataset(tmp_path / "data", 6, ["neutral"]))
    finish(train_model(dataset.directory, tmp_path / "run", {"method": "pca"}))
    excluded_entry = dataset.get_split_entries("train")[0]
    update_manifest(
        dataset.directory,
        lambda manifest: replace(
            manifest,
            entries=[
                replace(entry, excluded=entry == excluded_entry) for entry in manifest.entries
            ],
        ),
    )
    with pytest.raises(StudioError, match="has changed"):
        finish(resume_training(dataset.directory, tmp_path / "run"))


@pytest.mark.parametrize("task", ["represent", "expression"])
def test_training_never_reads_test_split(dataset, tmp_path, monkeypatch, task):
    split_names = set()
    original_load_shape = type(dataset).load_shape

    def record_and_load_shape(self, entry):
        split_names.add(self.split[entry.subject])
        return original_load_shape(self, entry)

    monkeypatch.setattr(type(dataset), "load_shape", record_and_load_shape)
    finish(train_model(dataset.directory, tmp_path, TINY_CONFIG | {"task": task, "steps": 1}))
    assert split_names == {"train", "validation"}


@pytest.mark.parametrize("task", ["represent", "expression"])
def test_fine_tuning_pretrained_model_outperforms_training_from_scratch(dataset, tmp_path, task):
    overrides = {"task": task, "steps": 1, "bottleneck_steps": 0}
    tuned = finish(
        train_model(
            dataset.directory,
            tmp_path / "tuned",
            overrides,
            parent_directory=PRETRAINED_MODEL_DIRECTORY / task,
        )
    )
    from_scratch = finish(train_model(dataset.directory, tmp_path / "fresh", overrides))
    assert tuned.validation_error_mm < 0.5 * from_scratch.validation_error_mm
    model = read_model(tmp_path / "tuned")
    assert len(model.sources) == 2
    assert model.labels == (["neutral", "happiness"] if task == "expression" else [])


DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_errors_match_fp32_within_one_percent(dataset, tmp_path, device):
    overrides = TINY_CONFIG | {"linear_modes": 0, "pretrain_rate": 3e-3, "steps": 10}
    for precision in ("bf16", "fp32"):
        finish(
            train_model(
                dataset.directory,
                tmp_path / precision,
                overrides | {"precision": precision},
                device=device,
            )
        )
    bf16_errors = read_validation_errors_mm(tmp_path / "bf16")
    fp32_errors = read_validation_errors_mm(tmp_path / "fp32")
    assert bf16_errors != fp32_errors
    assert bf16_errors == pytest.approx(fp32_errors, rel=0.01)
    assert not devices.should_use_bf16(TrainingConfig(), torch.device("cpu"))


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"widht": 3}, "no setting 'widht'"),
        ({"width": "8"}, "an integer"),
        ({"latent": 0}, "cannot be 0"),
        ({"method": "pgan", "task": "enhance"}, "cannot learn"),
        ({"width": 0, "linear_modes": 0}, "both be 0"),
        ({"map_size": 50}, "multiple of 16"),
    ],
)
def test_invalid_override_raises_descriptive_error(overrides, expected_message):
    with pytest.raises(StudioError, match=expected_message):
        TrainingConfig().apply_overrides(overrides)


def test_split_is_85_to_15_and_stable_when_subjects_are_added():
    initial_split = extend_split({}, map(str, range(40)))
    extended_split = extend_split(initial_split, map(str, range(200)))
    assert initial_split.items() <= extended_split.items()
    assert Counter(initial_split.values())["test"] == 6
    assert Counter(extended_split.values()) == {"train": 153, "validation": 17, "test": 30}


def test_train_command_imports_no_graphics_or_geometry_library(dataset, tmp_path):
    program = (
        "import sys; from app.cli.main import main; assert main(sys.argv[1:]) == 0; "
        "libraries = {'PySide6', 'vtkmodules', 'trimesh', 'igl', 'embreex', 'fcpw'}; "
        "assert not libraries & set(sys.modules)"
    )
    argv = [
        "train",
        dataset.directory,
        "--out",
        tmp_path,
        "--task",
        "represent",
        "--latent",
        "8",
        "--minutes",
        "0.02",
    ]
    subprocess.run([sys.executable, "-c", program, *argv], check=True)
    assert len(load_model(tmp_path).code_distribution.mean) == 8
