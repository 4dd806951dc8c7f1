"""Every mesh format preserves provenance and Slicer's coordinate system."""

import numpy as np
import pytest
import trimesh
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkFiltersSources import vtkSphereSource
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader, vtkSTLWriter
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
from vtkmodules.vtkIOPLY import vtkPLYReader, vtkPLYWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLPolyDataWriter

from core.errors import BadFileError
from core.io.coordinate_systems import get_coordinate_system, label_coordinate_system
from core.io.landmarks import Landmarks, read_landmarks, read_scan_landmarks, write_landmarks
from core.io.meshes import WRITERS, read_mesh, write_mesh
from core.mesh.mesh import Mesh, get_scanned_mask, is_marked
from core.tasks.convert import convert_file

RELEASED_COMMENT = "Face Studio generated surface: a model's output, not a scan"
SPHERE = trimesh.creation.icosphere(2)
VERTICES = np.array(SPHERE.vertices)
TRIANGLES = np.array(SPHERE.faces)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("note", ["Face Studio", RELEASED_COMMENT, "A long note\n" * 9])
def test_conversion_preserves_generated_mask(tmp_path, suffix, note):
    values = {"generated": np.ones(len(VERTICES), bool)}
    write_mesh(tmp_path / f"a{suffix}", Mesh(VERTICES, TRIANGLES, values=values), note)
    convert_file(tmp_path / f"a{suffix}", tmp_path / "b.ply")
    assert read_mesh(tmp_path / "b.ply").values["generated"].all()


@pytest.mark.parametrize("suffix", WRITERS)
def test_generated_comment_sets_generated_mask(tmp_path, suffix):
    write_mesh(tmp_path / f"a{suffix}", Mesh(VERTICES, TRIANGLES), RELEASED_COMMENT)
    assert read_mesh(tmp_path / f"a{suffix}").values["generated"].all()


@pytest.mark.parametrize("suffix", WRITERS)
def test_unmodified_scan_has_default_provenance(tmp_path, suffix):
    values = {"generated": np.zeros(len(VERTICES), bool), "scanned": np.ones(len(VERTICES), bool)}
    write_mesh(tmp_path / f"a{suffix}", Mesh(VERTICES, TRIANGLES, values=values))
    mesh = read_mesh(tmp_path / f"a{suffix}")
    assert not is_marked(mesh, "generated")
    assert get_scanned_mask(mesh).all()
    assert get_coordinate_system(mesh) == "LPS"


@pytest.mark.parametrize("suffix", WRITERS)
def test_conversion_preserves_per_vertex_provenance(tmp_path, rng, suffix):
    names = ("generated", "scanned", "sculpted")
    values = {name: rng.random(len(VERTICES)) < 0.5 for name in names}
    write_mesh(tmp_path / "source.ply", Mesh(VERTICES, TRIANGLES, values=values))
    convert_file(tmp_path / "source.ply", tmp_path / f"a{suffix}")
    mesh = read_mesh(tmp_path / f"a{suffix}")
    assert mesh.colors is None
    for name in names:
        assert np.array_equal(mesh.values[name][mesh.triangles], values[name][TRIANGLES]), name
    if suffix != ".vtp":
        reference_mesh = trimesh.load_mesh(tmp_path / f"a{suffix}", process=False)
        assert np.allclose(reference_mesh.triangles, SPHERE.triangles, atol=1e-6)


def test_obj_with_mismatched_mask_vertex_count_is_rejected(tmp_path):
    path = tmp_path / "a.obj"
    write_mesh(path, Mesh(VERTICES, TRIANGLES, values={"scanned": VERTICES[:, 0] > 0}))
    path.write_text(path.read_text() + "v 0 0 0\n")
    with pytest.raises(BadFileError, match="`scanned` comment is for 162 vertices, and it has 163"):
        read_mesh(path)


def test_stl_omits_triangles_that_are_not_finite(tmp_path):
    vertices = np.vstack([[np.nan] * 3, VERTICES[1:]])
    write_mesh(tmp_path / "a.stl", Mesh(vertices, TRIANGLES))
    mesh = read_mesh(tmp_path / "a.stl")
    assert np.allclose(mesh.vertices[mesh.triangles], vertices[TRIANGLES[TRIANGLES.all(axis=1)]])


def write_slicer_mesh(path, system):
    """Write a sphere with the VTK writer and header that Slicer uses, and return its points."""
    source = vtkSphereSource(center=(120, 90, 5))
    source.Update()
    surface = source.GetOutput()
    points = vtk_to_numpy(surface.GetPoints().GetData()).copy()
    header = f"3D Slicer output. SPACE={system}"
    if path.suffix == ".obj":
        path.write_text(f"# {header}\n\n" + "".join(f"v {x} {y} {z}\n" for x, y, z in points))
        return points
    writers = {".vtk": vtkPolyDataWriter, ".stl": vtkSTLWriter, ".ply": vtkPLYWriter}
    writer = writers.get(path.suffix, vtkXMLPolyDataWriter)()
    if path.suffix == ".vtp":
        field = vtkStringArray(name="SPACE")
        field.InsertNextValue(system)
        surface.GetFieldData().AddArray(field)
    elif path.suffix == ".ply":
        writer.AddComment(f"SPACE={system}")
    else:
        writer.SetHeader(header)
    if path.stem == "binary":
        writer.SetFileTypeToBinary()
    writer.SetInputData(surface)
    writer.SetFileName(str(path))
    writer.Write()
    return points


@pytest.mark.parametrize("mesh_system", ["RAS", "LPS"])
@pytest.mark.parametrize(
    "name", ["a.obj", "a.ply", "a.vtp", "text.stl", "binary.stl", "text.vtk", "binary.vtk"]
)
def test_landmarks_are_converted_to_slicer_mesh_coordinate_system(tmp_path, name, mesh_system):
    points = write_slicer_mesh(tmp_path / name, mesh_system)
    mesh = read_mesh(tmp_path / name)
    assert np.allclose(mesh.vertices.mean(axis=0), points.mean(axis=0), atol=1e-3)
    for landmark_system in ("RAS", "LPS"):
        x, y, z = points[0] * (1 if landmark_system == mesh_system else np.array([-1, -1, 1]))
        text = f"# CoordinateSystem = {landmark_system}\n1,{x},{y},{z},0,0,0,1,1,1,0,prn,,\n"
        (tmp_path / "a.fcsv").write_text(text)
        landmarks = read_scan_landmarks(tmp_path / "a.fcsv", tmp_path / name)
        assert np.allclose(landmarks.points, points[:1])


def read_slicer_header(path):
    readers = {".obj": vtkOBJReader, ".stl": vtkSTLReader, ".ply": vtkPLYReader}
    reader = readers.get(path.suffix, vtkXMLPolyDataReader)(file_name=str(path))
    reader.Update()
    if path.suffix == ".vtp":
        return "SPACE=" + reader.GetOutput().GetFieldData().GetAbstractArray("SPACE").GetValue(0)
    if path.suffix == ".ply":
        comments = reader.GetComments()
        return " ".join(map(comments.GetValue, range(comments.GetNumberOfValues())))
    return reader.GetComment() if path.suffix == ".obj" else reader.GetHeader()


@pytest.mark.parametrize("suffix", WRITERS)
def test_ras_mesh_is_written_with_the_header_that_slicer_reads(tmp_path, suffix):
    values = {"generated": np.ones(len(VERTICES), bool), "scanned": VERTICES[:, 0] > 0}
    path = tmp_path / f"a{suffix}"
    write_mesh(path, label_coordinate_system(Mesh(VERTICES, TRIANGLES, values=values), "RAS"))
    mesh = read_mesh(path)
    assert get_coordinate_system(mesh) == "RAS"
    assert np.allclose(mesh.vertices[mesh.triangles], SPHERE.triangles, atol=1e-6)
    assert suffix == ".glb" or "SPACE=RAS" in read_slicer_header(path)


@pytest.mark.parametrize("suffix", [".fcsv", ".mrk.json", ".csv", ".pp"])
def test_round_trip_preserves_ras_landmarks(tmp_path, suffix):
    write_landmarks(tmp_path / f"a{suffix}", Landmarks(["prn"], np.array([[1.0, 2, 3]]), "RAS"))
    assert read_landmarks(tmp_path / f"a{suffix}").convert_to("RAS").points.tolist() == [[1, 2, 3]]
