import csv
from dataclasses import replace

import numpy as np
import pytest

import facestudio
from app.cli.main import main
from core.io.meshes import write_mesh


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_directory_gives_a_row_per_scan_in_its_own_frame(scan_files, template, tmp_path, capsys):
    scan = list(scan_files.values())[1]
    directory = tmp_path / "scans"
    directory.mkdir()
    write_mesh(directory / "=smile.ply", scan.mesh)
    (directory / "broken.obj").write_text("not a mesh")
    generated = {"generated": np.ones(len(scan.mesh.vertices), bool)}
    write_mesh(directory / "model.ply", replace(scan.mesh, values=generated))
    (tmp_path / "norms.csv").write_text("measurement,mean,sd,sex\nen_en_mm,30,2,f\nen_en_mm,9,1,m")
    (tmp_path / "mine.csv").write_text("name,kind,landmarks\nRoot,distance,g se\n")
    output_directory = tmp_path / "out"
    argv = ["measure", directory, "--out", output_directory, "--report", "html", "--sex", "F"]
    argv += ["--reference", tmp_path / "norms.csv", "--definitions", tmp_path / "mine.csv"]
    argv = list(map(str, argv))
    assert main(argv) == 1
    assert "model.ply is marked as generated" in capsys.readouterr().err

    smile, *failed = read_table(output_directory / "measurements.csv")
    assert [(row["scan"], row["status"], row["en_en_mm"]) for row in failed] == [
        ("broken.obj", "failed", ""),
        ("model.ply", "failed", ""),
    ]
    assert (smile["scan"], smile["status"], smile["unit"]) == ("'=smile.ply", "review", "m")
    true_canthi = scan.ground_truth[template.landmarks[[39, 42]]]
    width_mm = float(smile["en_en_mm"])
    assert width_mm == pytest.approx(1000 * np.linalg.norm(np.subtract(*true_canthi)), abs=2)
    assert float(smile["en_en_mm_z"]) == pytest.approx((width_mm - 30) / 2, abs=1e-3)
    assert 70 < float(smile["n_prn_sn_deg"]) < 120
    assert 8 < float(smile["g_se_mm"]) < 30
    landmarks = {row["landmark"]: row for row in read_table(output_directory / "landmarks.csv")}
    right_canthus = [float(landmarks["en_r"][axis]) for axis in "xyz"]
    assert right_canthus == pytest.approx(true_canthi[0], abs=0.002)
    assert [path.name for path in output_directory.glob("*.html")] == ["=smile.html"]
    assert f"{width_mm:.1f} mm" in (output_directory / "=smile.html").read_text("utf-8")

    assert main(argv) == 1
    assert "already exists" in capsys.readouterr().err


def test_photograph_is_not_measured(tmp_path):
    (tmp_path / "face.jpg").write_bytes(b"\xff\xd8")
    [row] = facestudio.measure(tmp_path / "face.jpg", tmp_path / "out")
    assert (row.status, row.values) == ("failed", {})
    assert "is a photograph" in row.reason


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"age": 30}, "need --reference"),
        ({"age": -1}, "The age is -1"),
        ({"report": "docx"}, "report format is 'docx'"),
        ({"reference": "absent.csv"}, "Cannot read absent.csv"),
    ],
)
def test_invalid_arguments_write_nothing(scan_files, tmp_path, arguments, expected_message):
    with pytest.raises(facestudio.StudioError, match=expected_message):
        facestudio.measure(list(scan_files), tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()
