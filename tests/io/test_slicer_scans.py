"""A SPACE=RAS scan is aligned with its landmarks, and its results stay in RAS."""

import numpy as np
import pytest

from core.io.coordinate_systems import get_coordinate_system
from core.io.landmarks import Landmarks, read_landmarks, write_landmarks
from core.io.meshes import read_mesh, write_mesh
from core.mesh.mesh import Mesh
from core.progress import finish
from core.tasks.batch import ScanBatch
from core.tasks.convert import convert_file
from core.tasks.register import register_scans
from tests.support.scan_factories import simulate_scan

LANDMARK_INDICES = [30, 36, 45, 48, 54]
OFFSET = np.array([120, 90, 0])


@pytest.mark.parametrize("suffix", [".fcsv", ".csv"])
def test_registering_ras_scan_with_landmarks_preserves_coordinate_system(
    tmp_path, template, suffix
):
    scan = simulate_scan(101)
    mesh = Mesh(scan.mesh.vertices + OFFSET, scan.mesh.triangles)
    write_mesh(tmp_path / "a.obj", mesh, "3D Slicer output. SPACE=RAS")
    expected = scan.ground_truth[template.landmarks[LANDMARK_INDICES]] + OFFSET
    landmark_path = tmp_path / f"a{suffix}"
    write_landmarks(
        landmark_path, Landmarks([f"ibug{i + 1}" for i in LANDMARK_INDICES], expected, "RAS")
    )

    output_directory = tmp_path / "results"
    (outcome,) = finish(
        register_scans(
            ScanBatch([tmp_path / "a.obj"], output_directory, landmarks_path=landmark_path)
        )
    )
    assert outcome.report["status"] == "ok"
    result = read_mesh(output_directory / "a.ply")
    assert get_coordinate_system(result) == "RAS"
    assert np.allclose(result.vertices[template.landmarks[LANDMARK_INDICES]], expected, atol=2)
    convert_file(output_directory / "a.json", tmp_path / "result.mrk.json")
    points_in_lps = read_landmarks(tmp_path / "result.mrk.json").points[LANDMARK_INDICES]
    assert np.allclose(points_in_lps, expected * [-1, -1, 1], atol=2)
