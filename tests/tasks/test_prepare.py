import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from distributed import LocalCluster

from app.cli.main import main
from core.datasets.dataset import get_shape_path, open_dataset, update_manifest
from core.datasets.scan_discovery import discover_scans
from core.errors import StudioError
from core.io.meshes import read_mesh, write_mesh
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Mesh
from core.parallel import pool
from core.progress import finish
from core.storage.locks import acquire_write_lock
from core.tasks import prepare
from core.tasks.prepare import PrepareOptions, prepare_dataset
from tests.support.fault_injection import wait_for_processes_to_exit
from tests.support.paths import PROJECT_DIRECTORY
from tests.support.scan_factories import create_head_with_eyeballs, create_sphere, simulate_scan


def run_command(*argv):
    return main([str(argument) for argument in argv])


@pytest.fixture
def registered_files(monkeypatch):
    """The names of the files passed to `register`, in call order."""
    file_names = []
    register = prepare.register

    def record_and_register(*args):
        file_names.append(args[-1])
        return register(*args)

    monkeypatch.setattr(prepare, "register", record_and_register)
    return file_names


def test_prepare_reports_failed_scans_and_training_excludes_them(scan_directory, tmp_path, capsys):
    assert run_command("prepare", scan_directory, "--out", tmp_path / "set") == 1
    captured = capsys.readouterr()
    assert "No usable face was found in ball.ply" in captured.err
    assert "Low-high pairs: 1. Left out: 1 failed." in captured.out
    dataset = open_dataset(tmp_path / "set")
    assert [
        (entry.file, entry.subject, entry.label, entry.quality)
        for entry in dataset.entries
        if entry.is_usable
    ] == [
        ("ann_happiness_hi.ply", "ann", "happiness", "hi"),
        ("ann_happiness_lo.ply", "ann", "happiness", "lo"),
        ("bob/scan.ply", "bob", "neutral", "hi"),
        ("cy/scan.ply", "cy", "neutral", "hi"),
    ]
    for entry, seed in zip(dataset.entries[-2:], (51, 52), strict=True):
        vertices, scanned_mask = dataset.load_shape(entry)
        ground_truth = simulate_scan(seed).ground_truth
        aligned = fit_procrustes(vertices, ground_truth, scanned_mask)(vertices)
        assert np.linalg.norm(aligned - ground_truth, axis=1)[scanned_mask].mean() < 1.5
    assert run_command("train", dataset.directory, "--out", tmp_path / "run", "--steps", 1) == 0
    assert "(left out: 1 failed)" in capsys.readouterr().out


def test_update_registers_only_new_and_changed_scans_and_keeps_edits(
    scan_directory, tmp_path, registered_files
):
    output_directory = tmp_path / "set"
    initial_dataset = finish(prepare_dataset(scan_directory, output_directory, PrepareOptions()))
    update_manifest(
        output_directory,
        lambda manifest: replace(
            manifest, entries=[replace(entry, label="edited") for entry in manifest.entries]
        ),
    )
    registered_files.clear()
    write_mesh(scan_directory / "ball.ply", simulate_scan(53).mesh)
    (scan_directory / "ann_happiness_lo.ply").rename(scan_directory / "dee.ply")
    updated_dataset = finish(prepare_dataset(scan_directory, output_directory, PrepareOptions()))
    assert registered_files == ["ball.ply", "dee.ply"]
    assert initial_dataset.split.items() <= updated_dataset.split.items()
    assert [entry.label for entry in updated_dataset.entries] == ["edited"] * 5 + ["neutral"]
    assert updated_dataset.format_unusable_counts() == "1 missing"


def test_cancelled_prepare_resumes_without_repeating_scans(
    scan_directory, tmp_path, registered_files
):
    steps = prepare_dataset(scan_directory, tmp_path / "set", PrepareOptions())
    while len(registered_files) < 2:
        next(steps)
    steps.close()
    assert open_dataset(tmp_path / "set").format_unusable_counts() == "3 waiting"
    dataset = finish(prepare_dataset(scan_directory, tmp_path / "set", PrepareOptions()))
    assert dataset.format_unusable_counts() == "1 failed"
    assert len(registered_files) == len(set(registered_files)) == 5


def test_prepare_rejects_other_source_locked_dataset_and_existing_directory(
    scan_directory, tmp_path
):
    finish(
        prepare.create_dataset(
            tmp_path / "set", scan_directory, discover_scans(scan_directory), PrepareOptions()
        )
    )
    with pytest.raises(StudioError, match="was not made from"):
        finish(prepare_dataset(scan_directory / "bob", tmp_path / "set", PrepareOptions()))
    with acquire_write_lock(tmp_path / "set"), pytest.raises(StudioError, match="Another process"):
        finish(prepare_dataset(scan_directory, tmp_path / "set", PrepareOptions()))
    with pytest.raises(StudioError, match="already exists"):
        finish(prepare_dataset(scan_directory, scan_directory / "bob", PrepareOptions()))


def load_usable_shapes(dataset):
    return [dataset.load_shape(entry)[0] for entry in dataset.entries if entry.is_usable]


def test_process_pool_and_cluster_match_serial_result(scan_directory, tmp_path, monkeypatch):
    serial_dataset = finish(prepare_dataset(scan_directory, tmp_path / "serial", PrepareOptions()))
    monkeypatch.setattr(pool, "ITEMS_PER_PROCESS", 2)
    pool_dataset = finish(prepare_dataset(scan_directory, tmp_path / "pooled", PrepareOptions()))
    with LocalCluster(
        n_workers=1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    ) as cluster:
        cluster_dataset = finish(
            prepare_dataset(
                scan_directory,
                tmp_path / "cluster",
                PrepareOptions(),
                scheduler=cluster.scheduler_address,
            )
        )
    for dataset in (pool_dataset, cluster_dataset):
        assert dataset.format_unusable_counts() == "1 failed"
        assert (
            np.abs(
                np.subtract(load_usable_shapes(serial_dataset), load_usable_shapes(dataset))
            ).mean()
            < 0.02
        )


@pytest.mark.skipif(
    sys.platform != "linux" or os.cpu_count() < 2, reason="requires /proc and at least 2 cores"
)
def test_killed_prepare_leaves_no_workers_and_rerun_succeeds(tmp_path, template, rng):
    for index in range(60):
        write_mesh(
            tmp_path / f"in/s{index}.obj",
            Mesh(template.vertices * rng.uniform(0.9, 1.1), template.triangles),
        )
    argv = ["prepare", tmp_path / "in", "--registered", "--out", tmp_path / "set"]
    process = subprocess.Popen(
        [sys.executable, PROJECT_DIRECTORY / "main.py", *argv], start_new_session=True
    )
    while not list(tmp_path.glob("set/faces/[!.]*.npy")):
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(signal.SIGKILL)
    process.wait()

    assert wait_for_processes_to_exit(process.pid)
    assert run_command(*argv) == 0
    assert len(load_usable_shapes(open_dataset(tmp_path / "set"))) == 60


def test_registered_meshes_keep_their_topology_through_training_and_reconstruction(
    scan_files, tmp_path, capsys
):
    heads = [create_head_with_eyeballs(seed) for seed in range(60, 65)]
    for index, head in enumerate(heads):
        write_mesh(tmp_path / f"in/p{index}.ply", Mesh(head.vertices / 1000, head.triangles))
    write_mesh(tmp_path / "in/stray.ply", create_sphere())
    assert run_command("prepare", tmp_path / "in", "--registered", "--out", tmp_path / "set") == 1
    assert "stray.ply does not have the vertices and triangles" in capsys.readouterr().err
    for shape, head in zip(load_usable_shapes(open_dataset(tmp_path / "set")), heads, strict=True):
        assert np.abs(fit_procrustes(shape, head.vertices)(shape) - head.vertices).max() < 0.001
    assert run_command("train", tmp_path / "set", "--out", tmp_path / "run", "--steps", 2) == 0
    scan = next(iter(scan_files))
    assert (
        run_command("reconstruct", scan, "--model", tmp_path / "run", "--out", tmp_path / "a") == 0
    )
    assert (
        run_command("register", scan, "--template", tmp_path / "set", "--out", tmp_path / "b") == 0
    )
    for directory_name in "ab":
        assert np.array_equal(
            read_mesh(tmp_path / directory_name / "anna.ply").triangles, heads[0].triangles
        )


def test_register_output_keeps_units_and_scanned_mask(scan_files, tmp_path, template):
    assert run_command("register", *scan_files, "--out", tmp_path / "in") == 0
    dataset = finish(
        prepare_dataset(tmp_path / "in", tmp_path / "set", PrepareOptions(registered=True))
    )
    assert dataset.template.guide is None
    assert [entry.unit for entry in dataset.entries] == ["mm", "m"]
    for entry in dataset.entries:
        scanned_mask = dataset.load_shape(entry)[1]
        assert not scanned_mask.all()
        assert np.array_equal(
            scanned_mask, read_mesh(tmp_path / "in" / entry.file).values["scanned"]
        )


def test_registered_option_rejects_raw_scans(scan_directory, tmp_path):
    with pytest.raises(StudioError, match="do not share their triangles"):
        finish(prepare_dataset(scan_directory, tmp_path / "set", PrepareOptions(registered=True)))


def test_landmark_files_constrain_registration(scan_files, tmp_path, template):
    path, scan = next(iter(scan_files.items()))
    (tmp_path / "in").mkdir()
    shutil.copy(path, tmp_path / "in")
    (tmp_path / "in/anna.json").write_text(
        json.dumps({"landmarks": scan.ground_truth[template.landmarks].tolist()})
    )
    dataset = finish(
        prepare_dataset(
            tmp_path / "in", tmp_path / "set", PrepareOptions(), landmarks=tmp_path / "in"
        )
    )
    vertices = dataset.load_shape(dataset.entries[0])[0][template.landmarks[17:]]
    ground_truth = scan.ground_truth[template.landmarks[17:]]
    assert (
        np.linalg.norm(
            fit_procrustes(vertices, ground_truth)(vertices) - ground_truth, axis=1
        ).mean()
        < 0.3
    )
    assert get_shape_path(dataset.directory, dataset.entries[0].key, ".png").exists()
