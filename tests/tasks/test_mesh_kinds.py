import json
from dataclasses import replace

import numpy as np
import pytest

import facestudio
from app.cli.main import main
from core.errors import StudioError
from core.inference.heads.scan_rig import bind_scan
from core.io.meshes import read_mesh, write_mesh
from core.mesh.mesh import Mesh, Texture
from core.models.bundle import load_for
from core.tasks.translate import write_expression_targets
from tests.support.gltf_files import parse_glb, read_glb_attribute
from tests.support.scan_factories import COARSE_QUALITY, simulate_scan

MM_PER_UNIT = 1000


@pytest.fixture(scope="module")
def scan_path(tmp_path_factory):
    quality = replace(COARSE_QUALITY, step_mm=2.4)
    scan = simulate_scan(101, quality=quality, mm_per_unit=MM_PER_UNIT, random_pose=True).mesh
    rng = np.random.default_rng(0)
    image = rng.integers(170, 190, (300, 400, 3), np.uint8)
    corner_uv = rng.random((len(scan.vertices), 2))[scan.triangles]
    corner_uv[:50] = 0.5  # These triangles make texture seams.
    path = tmp_path_factory.mktemp("scans") / "anna.obj"
    write_mesh(path, replace(scan, texture=Texture(image, corner_uv)))
    return path


@pytest.fixture(scope="module")
def registration(scan_path):
    return facestudio.register(scan_path)


def get_part_names(path):
    root = parse_glb(path)[0]
    return [root["materials"][item["material"]]["name"] for item in root["meshes"][0]["primitives"]]


def test_translate_at_zero_writes_the_scan_with_its_texture(scan_path, tmp_path):
    options = ["--label", "surprise", "--strength", "0", "--mesh", "scan"]

    assert main(["translate", str(scan_path), *options, "--out", str(tmp_path)]) == 0

    scan = read_mesh(scan_path)
    result = read_mesh(tmp_path / "anna.glb")
    assert MM_PER_UNIT * np.abs(result.vertices[: len(scan.vertices)] - scan.vertices).max() < 0.01
    assert np.array_equal(result.texture.image[:300], scan.texture.image)
    assert result.values["generated"].all()
    assert json.loads((tmp_path / "anna.json").read_text())["generated"]
    assert get_part_names(tmp_path / "anna.glb") == ["skin"]
    normals = read_glb_attribute(tmp_path / "anna.glb", "NORMAL").reshape(-1, 3)
    assert np.allclose(np.linalg.norm(normals, axis=1), 1, atol=1e-4)


def test_api_deforms_the_scan_in_its_own_frame(scan_path, registration, tmp_path):
    scan = read_mesh(scan_path)
    surprised = facestudio.translate(registration, {"surprise": 1})

    facestudio.save_mesh(surprised, tmp_path / "surprised.glb", mesh="scan", scan=scan_path)

    result = read_mesh(tmp_path / "surprised.glb")
    assert {"skin", "teeth", "left_eye"} < set(get_part_names(tmp_path / "surprised.glb"))
    assert np.array_equal(result.texture.image[:300], scan.texture.image)
    vertices = result.vertices[: len(scan.vertices)]
    chin_index = registration.template.landmarks[8]
    chin, expected = registration.to_scan(
        np.array([registration.vertices[chin_index], surprised.vertices[chin_index]])
    )
    index = np.linalg.norm(scan.vertices - chin, axis=1).argmin()
    error = (vertices[index] - scan.vertices[index]) - (expected - chin)
    assert MM_PER_UNIT * np.linalg.norm(error) < 1 < MM_PER_UNIT * np.linalg.norm(expected - chin)


def test_api_refuses_a_missing_or_different_scan(scan_path, registration):
    scan = read_mesh(scan_path)
    with pytest.raises(StudioError, match="needs the argument scan"):
        facestudio.to_mesh(registration, mesh="scan")
    with pytest.raises(StudioError, match="expected the scan that was registered"):
        facestudio.to_mesh(
            registration, mesh="scan", scan=replace(scan, vertices=scan.vertices + 1)
        )
    with pytest.raises(StudioError, match="expected one of template, scan, head"):
        facestudio.to_mesh(registration, mesh="bust")


def test_interpolate_starts_at_the_upright_scan(scan_path, tmp_path):
    facestudio.interpolate(scan_path, scan_path, tmp_path, steps=2, mesh="scan")

    scan = read_mesh(scan_path)
    vertices = read_mesh(tmp_path / "step_000.glb").vertices[: len(scan.vertices)]
    distances_mm, expected = (
        np.linalg.norm(points - points[0], axis=1) for points in (vertices, scan.vertices)
    )
    assert np.allclose(distances_mm, MM_PER_UNIT * expected, atol=0.01)
    assert abs(vertices[vertices[:, 2].argmax(), 0]) < 5


def test_generate_writes_heads_but_no_scans(tmp_path):
    with pytest.raises(StudioError, match="generate has none"):
        facestudio.generate(tmp_path, count=1, mesh="scan")

    (path,) = facestudio.generate(tmp_path, count=1, mesh="head")

    assert path.name == "face_000.glb"
    assert {"face", "teeth", "eyes"} < set(get_part_names(path))
    assert read_mesh(path).texture is not None


def test_animated_glb_has_every_label_for_every_part(scan_path, registration, tmp_path):
    model = load_for("expression")
    rig = bind_scan(read_mesh(scan_path), registration)
    face = Mesh(registration.vertices, registration.template.triangles)

    write_expression_targets(tmp_path / "face.glb", face, model, rig)

    root = parse_glb(tmp_path / "face.glb")[0]
    accessors = root["accessors"]
    primitives = dict(zip(rig.parts, root["meshes"][0]["primitives"], strict=True))
    for primitive in primitives.values():
        counts = [accessors[target["POSITION"]]["count"] for target in primitive["targets"]]
        expected_count = accessors[primitive["attributes"]["POSITION"]]["count"]
        assert counts == [expected_count] * len(model.labels)
    assert "TEXCOORD_0" in primitives["skin"]["attributes"]
    teeth = accessors[primitives["teeth"]["attributes"]["POSITION"]]
    assert teeth["max"][0] - teeth["min"][0] > 0.04
    surprise = primitives["teeth"]["targets"][model.labels.index("surprise")]
    assert accessors[surprise["POSITION"]]["min"][1] < -0.005
