import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from app.cli.main import COMMANDS, main
from core.datasets.dataset import open_dataset
from core.io.meshes import read_mesh, write_mesh
from core.mesh.align import fit_procrustes
from core.mesh.spatial_query import MeshQuery
from core.models.bundle import load_model
from tests.support.paths import PROJECT_DIRECTORY
from tests.support.scan_factories import create_sphere

MAIN_SCRIPT = PROJECT_DIRECTORY / "main.py"


def run_command(*argv):
    return main([str(argument) for argument in argv])


def read_json(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("argv", [[], *([name] for name in COMMANDS)])
def test_help_does_not_import_numpy_qt_or_torch(argv):
    completed_process = subprocess.run(
        [sys.executable, "-X", "importtime", MAIN_SCRIPT, *argv, "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert completed_process.stdout.startswith("usage: facestudio")
    assert not any(name in completed_process.stderr for name in ("numpy", "PySide6", "torch"))


def test_register_writes_results_in_scan_frame_and_unit(scan_files, tmp_path, template):
    assert run_command("register", next(iter(scan_files)).parent, "--out", tmp_path) == 0
    for path, scan in scan_files.items():
        report = read_json(tmp_path / f"{path.stem}.json")
        mesh = read_mesh(tmp_path / f"{path.stem}.ply")
        assert report["status"] == "ok"
        assert report["reason"] == ""
        assert report["mm_per_unit"] == scan.mm_per_unit
        assert scan.compute_landmark_error_mm(np.array(report["landmarks"])) < 2
        assert 0 < report["surface_mm"] < 0.25
        assert report["seconds"] > 0
        assert np.array_equal(mesh.triangles, template.triangles)
        distances = np.linalg.norm(mesh.vertices - scan.ground_truth, axis=1)
        assert np.median(distances) * scan.mm_per_unit < 2


def test_reconstruct_reports_errors_that_match_its_output_mesh(scan_files, tmp_path):
    path, scan = list(scan_files.items())[1]
    assert run_command("reconstruct", path, "--out", tmp_path) == 0
    report = read_json(tmp_path / f"{path.stem}.json")
    mesh = read_mesh(tmp_path / f"{path.stem}.ply")
    scanned_mask = mesh.values["scanned"] > 0
    stored_errors_mm = mesh.values["error_mm"]
    query = MeshQuery(scan.mesh.vertices, scan.mesh.triangles)
    expected_errors_mm = 1000 * query.find_closest_points(mesh.vertices).distances
    assert np.allclose(stored_errors_mm[scanned_mask], expected_errors_mm[scanned_mask], atol=0.01)
    assert np.isnan(stored_errors_mm[~scanned_mask]).all()
    assert report["surface_mm"] < report["mean_mm"] < report["model_mm"] < 0.7
    assert mesh.values["generated"].all()


def test_invalid_files_report_one_error_each_and_batch_continues(scan_files, tmp_path, capsys):
    (tmp_path / "letter.obj").write_text("Dear doctor")
    write_mesh(tmp_path / "ball.ply", create_sphere())
    invalid_paths = [tmp_path / name for name in ("letter.obj", "ball.ply", "gone.stl")]
    valid_path = next(iter(scan_files))
    assert run_command("reconstruct", *invalid_paths, valid_path, "--out", tmp_path / "out") == 1
    lines = capsys.readouterr().err.splitlines()
    assert all(path.name in line for path, line in zip(invalid_paths, lines, strict=True))
    assert [path.name for path in (tmp_path / "out").glob("*.ply")] == ["anna.ply"]
    assert read_json(tmp_path / "out/ball.json") == {"status": "failed", "reason": lines[1]}


def test_overwrite_requires_flag_and_never_replaces_inputs(scan_files, tmp_path, capsys):
    scan = Path(shutil.copy(next(iter(scan_files)), tmp_path))
    original_content = scan.read_bytes()
    assert run_command("register", scan, "--out", tmp_path, "--overwrite") == 1
    assert run_command("convert", scan, scan, "--overwrite") == 1
    assert scan.read_bytes() == original_content
    (tmp_path / "existing.obj").write_text("existing")
    assert run_command("convert", scan, tmp_path / "existing.obj") == 1
    assert "already exists" in capsys.readouterr().err
    assert run_command("synth", "--subjects", 1, "--out", tmp_path) == 1
    assert run_command("convert", scan, tmp_path / "existing.obj", "--overwrite") == 1
    assert (tmp_path / "existing.obj").read_text() == "existing"
    write_mesh(tmp_path / "ball.ply", create_sphere())
    assert run_command("convert", tmp_path / "ball.ply", tmp_path / "copy.obj") == 0
    assert run_command("convert", scan, tmp_path / "copy.obj", "--overwrite") == 0
    assert np.allclose(read_mesh(tmp_path / "copy.obj").vertices, read_mesh(scan).vertices)


def test_scans_with_same_file_name_get_distinct_results(scan_files, tmp_path):
    for subject, scan in zip(("ann", "bob"), scan_files.values(), strict=True):
        write_mesh(tmp_path / "in" / subject / "scan.ply", scan.mesh)
    assert run_command("register", tmp_path / "in", "--out", tmp_path / "out") == 0
    assert [read_json(tmp_path / f"out/{name}_scan.json")["unit"] for name in ("ann", "bob")] == [
        "mm",
        "m",
    ]


def test_info_reports_vertex_and_triangle_counts(scan_files, capsys):
    path, scan = next(iter(scan_files.items()))
    assert run_command("info", path, "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert report["vertices"] == len(scan.mesh.vertices)
    assert report["faces"] == len(scan.mesh.triangles)


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".vtp"])
def test_info_does_not_import_torch_or_rendering(scan_files, tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    assert run_command("convert", next(iter(scan_files)), path) == 0
    argv = [sys.executable, "-X", "importtime", MAIN_SCRIPT, "info", path]
    imports = subprocess.run(argv, capture_output=True, text=True, check=True).stderr
    if suffix == ".vtp":  # -X importtime does not cover the worker process that reads it
        argv[3:] = ["-c", "import core.io.vtk"]
        imports += subprocess.run(argv, capture_output=True, text=True, check=True).stderr
    assert "core.io.meshes" in imports
    assert not any(name in imports for name in ("torch", "vtkRendering", "PySide6"))


def test_register_does_not_import_torch(scan_files, tmp_path):
    argv = [sys.executable, "-X", "importtime", MAIN_SCRIPT, "register", next(iter(scan_files))]
    process = subprocess.run([*argv, "--out", tmp_path], capture_output=True, text=True, check=True)
    assert "core.registration.networks" in process.stderr
    assert "torch" not in process.stderr


def test_interpolate_writes_evenly_spaced_codes_between_scans(scan_files, tmp_path):
    assert run_command("interpolate", *scan_files, "--steps", 3, "--out", tmp_path) == 0
    codes = read_json(tmp_path / "codes.json")
    first, middle, last = np.array(list(codes.values()))
    assert np.allclose(middle, (first + last) / 2, atol=1e-4)
    for name, scan in zip(("step_000.ply", "step_002.ply"), scan_files.values(), strict=True):
        vertices = read_mesh(tmp_path / name).vertices
        ground_truth = scan.ground_truth * scan.mm_per_unit
        aligned = fit_procrustes(vertices, ground_truth)(vertices)
        assert np.median(np.linalg.norm(aligned - ground_truth, axis=1)) < 1.5


def test_generated_meshes_match_decoded_codes(tmp_path):
    assert run_command("generate", "--count", 2, "--label", "happiness", "--out", tmp_path) == 0
    codes = read_json(tmp_path / "codes.json")
    assert len(codes) == 2
    for name, code in codes.items():
        assert np.allclose(
            read_mesh(tmp_path / name).vertices, load_model().decode(np.array(code)), atol=1e-3
        )


def test_model_trained_on_synthetic_dataset_reconstructs_scan(scan_files, tmp_path):
    dataset_directory = tmp_path / "data"
    run_directory = tmp_path / "run"
    config_path = tmp_path / "small.toml"
    config_path.write_text("width = 2\nmap_size = 32\n")
    assert run_command("synth", "--subjects", 8, "--out", dataset_directory) == 0
    assert len(open_dataset(dataset_directory).entries) == 8 * 6
    options = ["--steps", 5, "--latent", 7, "--config", config_path]
    assert run_command("train", dataset_directory, "--out", run_directory, *options) == 0
    options = ["--model", run_directory, "--out", tmp_path / "out"]
    assert run_command("reconstruct", next(iter(scan_files)), *options) == 0
    assert len(read_json(tmp_path / "out/anna.json")["code"]) == 7


@pytest.mark.parametrize(
    ("argv", "expected_message"),
    [
        (["train", "nowhere", "--out", "run"], "no such directory"),
        (["synth", "--subjects", "1", "--labels", "joy", "--out", "set"], "no label 'joy'"),
        (["generate", "--count", "1", "--label", "joy", "--out", "x"], "no label 'joy'"),
        (["reconstruct", "a.obj", "--model", ".", "--out", "x"], "not a model"),
        (["register", ".", "--out", "x"], "no mesh files"),
        (["regster"], "no file or command called regster"),
    ],
)
def test_invalid_input_prints_one_error_line_and_writes_nothing(
    argv, expected_message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(argv) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line
    assert not list(tmp_path.iterdir())


def test_screenshot_renders_scan_and_heatmap(scan_files, tmp_path):
    argv = [
        "screenshot",
        next(iter(scan_files)),
        "--workspace",
        "inspect",
        "--out",
        tmp_path / "x.png",
    ]
    completed_process = subprocess.run(
        [sys.executable, MAIN_SCRIPT, *argv], capture_output=True, text=True, check=True
    )
    assert "Traceback" not in completed_process.stderr
    red, green, blue = np.asarray(Image.open(tmp_path / "x.png").convert("RGB"), int).T
    assert ((red > green + 10) & (green > blue + 8)).mean() > 0.05  # skin
    assert ((blue > green + 30) & (red > green + 15)).mean() > 0.005  # the low end of the heatmap


def test_documented_python_example_runs(scan_files, tmp_path, monkeypatch, capsys):
    markdown = (PROJECT_DIRECTORY / "docs/command-line.md").read_text()
    shutil.copy(next(iter(scan_files)), tmp_path / "scan.ply")
    monkeypatch.chdir(tmp_path)
    exec(markdown.split("```python")[1].split("```")[0])
    assert capsys.readouterr().out.startswith("ok 0.")
