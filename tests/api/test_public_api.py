import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import facestudio
from app.cli.main import COMMANDS, main
from core.mesh.mesh import Mesh
from tests.support.paths import PROJECT_DIRECTORY


@pytest.fixture(scope="module")
def scan_path(scan_files):
    return next(iter(scan_files))


@pytest.fixture(scope="module")
def registration(scan_path):
    return facestudio.register(str(scan_path))


def test_import_loads_no_other_package():
    program = "import sys, facestudio; print(*sys.modules)"
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=PROJECT_DIRECTORY, text=True
    )
    assert not {"numpy", "torch", "core", "app"} & set(output.split())


def test_every_command_has_a_documented_function():
    reference = (PROJECT_DIRECTORY / "docs/python-api.md").read_text()
    function_names = {name.replace("-", "_") for name in COMMANDS}
    assert function_names - {"screenshot"} <= set(facestudio.__all__)
    for name in facestudio.__all__:
        assert callable(getattr(facestudio, name))
        assert re.search(rf"`{name}\b", reference), name


def test_results_equal_the_command_output(scan_path, registration, tmp_path):
    assert main(["reconstruct", str(scan_path), "--out", str(tmp_path)]) == 0
    reconstruction = facestudio.reconstruct(registration)
    report = json.loads((tmp_path / f"{scan_path.stem}.json").read_text())
    assert reconstruction.summary().mean_mm == pytest.approx(report["mean_mm"])
    expected = facestudio.load_mesh(tmp_path / f"{scan_path.stem}.ply")
    assert np.allclose(facestudio.to_mesh(reconstruction).vertices, expected.vertices, atol=1e-3)


@pytest.mark.parametrize("convert", [facestudio.to_trimesh, facestudio.to_pyvista])
def test_conversion_keeps_order_colors_and_values(convert, template, rng):
    colors = rng.integers(256, size=template.vertices.shape, dtype=np.uint8)
    values = {"generated": np.ones(len(colors), bool)}
    mesh = Mesh(template.vertices, template.triangles, colors, values=values)
    restored = facestudio.load_mesh(convert(mesh))
    assert np.array_equal(restored.vertices, mesh.vertices)
    assert np.array_equal(restored.triangles, mesh.triangles)
    assert np.array_equal(restored.colors, colors)
    assert restored.values["generated"].all()
    cloud = Mesh(template.vertices, template.triangles[:0])
    assert facestudio.load_mesh(convert(cloud)).triangles.shape == (0, 3)


def test_trimesh_input_registers_like_its_file(scan_path, registration):
    result = facestudio.register(facestudio.to_trimesh(scan_path))
    assert np.allclose(result.vertices, registration.vertices, atol=1e-3)
    assert facestudio.difference(registration, result).volume_ml == pytest.approx(0, abs=0.01)


def test_translation_is_saved_as_generated_without_replacing_other_files(registration, tmp_path):
    translation = facestudio.translate(registration, {"happiness": 1})
    assert np.abs(translation.vertices - registration.vertices).max() > 2
    facestudio.save_mesh(translation, str(tmp_path / "smile.obj"))
    assert facestudio.load_mesh(tmp_path / "smile.obj").values["generated"].all()
    (tmp_path / "raw.ply").write_text("a scan")
    with pytest.raises(facestudio.StudioError, match="already exists"):
        facestudio.save_mesh(facestudio.enhance(registration), tmp_path / "raw.ply", overwrite=True)


def test_study_runs_from_string_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(facestudio.synth("study", subjects=12, labels=["neutral"]).entries) == 12
    assert facestudio.train("study", "run", method="pca", latent=4).validation_error_mm > 0
    facestudio.evaluate("study", "report", models=["run"], samples=0)
    metrics = json.loads(Path("report/metrics.json").read_text())
    assert metrics["run"]["mean_mm"] < metrics["Mean face"]["mean_mm"]
    (path,) = facestudio.generate("faces", count=1, model="run")
    assert facestudio.info(str(path))["vertices"] == 11_932


def test_invalid_arguments_are_named(scan_path):
    with pytest.raises(facestudio.StudioError, match="The unit is 'inch'"):
        facestudio.register(scan_path, unit="inch")
    with pytest.raises(TypeError, match="source is a list"):
        facestudio.register([1, 2, 3])


@pytest.mark.parametrize("page", ["command-line.md", "python-api.md"])
def test_documented_example_runs(page, scan_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scan.ply").write_bytes(scan_path.read_bytes())
    text = (PROJECT_DIRECTORY / "docs" / page).read_text()
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], {})
    assert facestudio.load_mesh("smiling.ply").values["generated"].all()
